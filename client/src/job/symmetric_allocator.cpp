#include "client/src/job/symmetric_allocator.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <thread>

#include "client/src/base/digest.hpp"
#include "client/src/memory/sharing.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {
namespace {

/// A team's first allocations go to the daemon one by one, since most teams make only a few.
constexpr std::uint64_t kRoundsWithoutSlab = 4;
/// On a busy GPU, the releases from one slab are still settling while those from the next are queued.
constexpr std::uint64_t kMostUnreportedBytes = 2 * Slab::kMostBytes;
/// The daemon counts a slab as one allocation, so a rank that nears its limit lets it count each.
constexpr std::size_t kMostLiveToCarve = kMaxAllocations / 8;

Allocation::Kind kind_of(const wire::Allocate& request) {
  if (request.is_workspace()) return Allocation::Kind::workspace;
  return Slab::serves(request) ? Allocation::Kind::small : Allocation::Kind::large;
}

/// Ranks with the same digest carve the same extent, or ask for the same new slab.
std::uint64_t digest_of(const wire::Allocate& request, const Slab& slab) {
  Digest digest;
  digest.add(request.heap());
  for (const std::uint64_t number : {request.bytes(), request.alignment(), slab.next, slab.end, slab.demand})
    digest.add(number);
  return digest.value();
}

impl::Address start_of(const wire::Extent& extent) {
  return {extent.heap() == wire::GPU_HEAP ? impl::Region::gpu_heap : impl::Region::host_heap,
          extent.offset()};
}

/// How long an allocation that has found too little memory waits for released memory to come back. The first
/// retry is immediate, and all `kMostShortages` pauses together take about 2.5 s.
Duration pause_after(std::uint32_t shortages) {
  constexpr std::uint32_t kMostDoublings = 8;
  if (shortages < 2) return {};
  return std::chrono::milliseconds(1U << std::min(shortages - 2, kMostDoublings));
}

}  // namespace

void* SymmetricAllocator::allocate(const AllocGroup& group, const AllocParams& params) {
  state_.check();
  Call call{group, params, make_request(group, params), ""};
  const KeyedMutex::Lock one_at_a_time(allocating_, call.request.id());
  std::optional<cuda::RelaxedCaptureScope> relaxed_capture;
  if (params.is_internal) {
    call.activity = "allocated memory for a team's calls";
    if (state_.heaps().gpu() != nullptr) relaxed_capture.emplace();
  } else {
    call.activity = is_joining() ? "was joining" : "waited in allocation " + std::to_string(++allocations_);
  }
  if (std::optional<Allocation> carved = try_to_carve(call)) return add_live(std::move(*carved), call);
  return add_live({ask_daemon(call), kind_of(call.request), ++answers_}, call);
}

std::optional<Allocation> SymmetricAllocator::try_to_carve(const Call& call) {
  Ballot* ballot = call.group.ballot;
  if (ballot == nullptr) return std::nullopt;
  const std::uint64_t round = ballot->start_round();
  if (round <= kRoundsWithoutSlab || !Slab::serves(call.request)) return std::nullopt;

  std::optional<Slab> slab = take_slab_if_ready(call);
  if (!slab) {
    ballot->veto(call.activity);
    return std::nullopt;
  }
  const Ballot::Result result = ballot->vote(digest_of(call.request, *slab), call.activity);

  std::unique_lock lock(state_.control_mutex());
  if (result == Ballot::Result::closed) {
    slabs_.keep(call.group.workspace, *slab);
    return std::nullopt;
  }
  if (result == Ballot::Result::divided) {  // perhaps a rank has given up its slab
    slabs_.give_up(*slab);
    return std::nullopt;
  }
  if (!slab->has_room_for(call.request)) {
    slabs_.give_up(*slab);
    lock.unlock();
    Call for_slab = call;
    for_slab.request.set_slab_bytes(slab->next_size(call.request));
    slab->refill(ask_daemon(std::move(for_slab)), ++answers_);
    lock.lock();
  }
  wire::Extent extent = slabs_.carve(*slab, call.request);
  slabs_.keep(call.group.workspace, *slab);
  return Allocation{std::move(extent), Allocation::Kind::small, slab->answer};
}

/// Returns nothing if the rank has an error to tell the others, or work that is due at a request to the
/// daemon.
std::optional<Slab> SymmetricAllocator::take_slab_if_ready(const Call& call) {
  const std::scoped_lock lock(state_.control_mutex());
  apply_heap_changes();
  // The checking mode learns from a report that kernels have finished with an allocation.
  if (!releases_.has_only_small(state_.identity().checks ? 0 : kMostUnreportedBytes)) return std::nullopt;
  if (state_.heaps().has_retired() || releases_.live() >= kMostLiveToCarve) return std::nullopt;
  try {
    prepare_rank(call);
    check_room(call);
  } catch (const Failure&) {
    return std::nullopt;  // `send_request` will meet the same error
  }
  return slabs_.take(call.group.workspace, call.request);
}

wire::Extent SymmetricAllocator::ask_daemon(Call call) {
  std::unique_lock lock(state_.control_mutex());
  for (;;) {
    send_request(call);
    lock.unlock();
    const wire::Reply outcome = await_outcome(call.request.id(), call.activity);
    lock.lock();
    apply_heap_changes();
    if (outcome.has_allocated()) {
      const wire::Extent& extent = outcome.allocated();
      if (!state_.heaps().holds(start_of(extent), extent.bytes(), state_.rank()))
        state_.throw_failure("");  // another thread failed to map it
      return extent;
    }
    state_.heaps().unmap_retired();  // their memory is needed now
    if (outcome.retry() > call.request.shortages()) {
      slabs_.give_up_all();
      lock.unlock();
      std::this_thread::sleep_for(pause_after(outcome.retry()));
      lock.lock();
    }
    call.request.set_shortages(outcome.retry());
  }
}

void SymmetricAllocator::refuse(const AllocGroup& group, const std::string& reason) {
  const bool is_new_team = group.workspace == nullptr;
  const Failure refusal(Code::disagreement, "nothing is allocated, since rank ", state_.rank(),
                        " had a bad argument: ", reason.substr(0, kMaxReasonBytes / 4));
  try {
    allocate(group, {.memory = FARHEAP_HOST, .is_workspace = is_new_team, .refusal = refusal});
  } catch (const Failure&) {
    state_.check();  // unless the job has failed, this is the refusal itself
  }
}

/// A team's workspace has the same offset on all its ranks, and no other live team has that offset. So the
/// offset can be a part of the request's id.
wire::Allocate SymmetricAllocator::make_request(const AllocGroup& group, const AllocParams& params) const {
  constexpr std::uint64_t kLeastAlignment = 256;
  // Zero and the smaller powers of two are raised. Any other value is left for the daemon to check.
  const bool is_implied =
      params.alignment < kLeastAlignment && (params.alignment & (params.alignment - 1)) == 0;
  wire::Allocate request;
  request.set_heap(params.memory == FARHEAP_GPU ? wire::GPU_HEAP : wire::HOST_HEAP);
  request.set_bytes(params.bytes);
  request.set_alignment(is_implied ? kLeastAlignment : params.alignment);
  request.set_adopts(params.adopted.has_value());
  request.set_is_workspace(params.is_workspace);
  request.set_is_internal(params.is_internal);
  if (std::ssize(group.ranks) < state_.size()) {
    request.mutable_team()->Add(group.ranks.begin(), group.ranks.end());
    std::sort(request.mutable_team()->begin(), request.mutable_team()->end());
  }

  if (group.workspace != nullptr)
    request.set_workspace(impl::locate(state_.context(), group.workspace, 1).offset);
  Digest id;
  id.add(group.workspace != nullptr ? 1 : 0);
  id.add(params.is_workspace ? 1 : 0);
  id.add(params.is_internal ? 1 : 0);
  id.add(request.workspace());
  for (const std::uint32_t member : request.team()) id.add(member);
  request.set_id(id.value());
  return request;
}

/// Binds a GPU if the call needs one, and throws if this rank cannot take part.
void SymmetricAllocator::prepare_rank(const Call& call) {
  if (call.params.refusal) throw Failure(*call.params.refusal);
  if (call.params.memory != FARHEAP_GPU) return;
  state_.bind_gpu();
  if (!call.params.is_internal) state_.heaps().gpu()->check_not_capturing();
}

/// Throws if the checking mode cannot follow another allocation.
void SymmetricAllocator::check_room(const Call& call) const {
  if (state_.identity().checks) state_.heaps().live_for_kernels()->check_room(call.group.ranks);
}

/// A rank that cannot take part still sends a request, so that the other ranks get its error instead of
/// waiting.
void SymmetricAllocator::send_request(Call& call) {
  state_.check();
  apply_heap_changes();
  wire::Request request;
  wire::Allocate& allocate = *request.mutable_allocate();
  allocate = call.request;
  Descriptor adopted;
  try {
    prepare_rank(call);
    if (call.params.memory == FARHEAP_GPU) call.delivery_pause = state_.heaps().delivery()->pause();
    if (!call.params.is_internal) return_unused_memory();
    check_room(call);
    if (call.params.adopted) adopted = share_adopted(call.params);
  } catch (const Failure& failure) {
    state_.check();
    *allocate.mutable_error() = to_wire_error(failure);
  }
  allocate.set_settling_bytes(releases_.settling_bytes());
  state_.connection().send(request, adopted.get());
}

/// It may call CUDA in ways that break a graph capture.
void SymmetricAllocator::return_unused_memory() {
  report_settled_releases();
  report_releases(slabs_.take_unused(), true);
  // Unmapping can wait for a kernel, and that kernel may be waiting for what follows this allocation.
  if (state_.heaps().has_retired() && state_.is_gpu_idle()) state_.heaps().unmap_retired();
}

Descriptor SymmetricAllocator::share_adopted(const AllocParams& params) const {
  void* own = *params.adopted;
  if (params.bytes == 0 || params.bytes % kChunkStep != 0)
    refuse_to_share(cat("it has ", params.bytes, " bytes, and a heap adopts only multiples of ",
                        format_size(kChunkStep)));
  if (impl::locate(state_.context(), own, 1).region != impl::Region::none)
    refuse_to_share("it is in a heap already");
  Shared shared = params.memory == FARHEAP_GPU
                      ? share_gpu_memory(state_.heaps().gpu()->gpu(), own, params.bytes)
                      : share_host_memory(own, params.bytes);
  if (shared.pieces.size() != 1 || shared.memory.offset() != 0 ||
      (params.memory == FARHEAP_GPU && shared.pieces[0].second != params.bytes)) {
    refuse_to_share("a heap adopts only the whole of one cuMemCreate allocation, or a memfd from its start");
  }
  return std::move(shared.pieces[0].first);
}

wire::Reply SymmetricAllocator::await_outcome(std::uint64_t allocation, const std::string& activity) {
  const Clock::time_point since = Clock::now();
  const Duration period(state_.identity().wait_report_ns);
  Duration next_reminder = period;
  wire::Blame blame;
  std::string awaited;
  for (;;) {
    wire::Reply reply = state_.receive(activity + awaited, allocation, since, blame).reply;
    if (!reply.has_awaited()) return reply;
    awaited = " for " + printable(reply.awaited());
    blame = reply.blame();
    if (const Duration waited = Clock::now() - since; waited >= next_reminder) {
      state_.log(cat("has ", activity, awaited, " for ", format_duration(waited)), FARHEAP_LOG_WARNING);
      next_reminder += period;
    }
  }
}

void* SymmetricAllocator::add_live(Allocation allocation, const Call& call) {
  void* pointer = own_pointer(allocation.extent);
  releases_.add_live(pointer, std::move(allocation));
  if (!state_.identity().checks) return pointer;
  for (LiveAllocations* live : {state_.heaps().live_for_kernels(), state_.heaps().live()})
    live->add(pointer, std::max<std::uint64_t>(call.params.bytes, 1), call.group.ranks);
  return pointer;
}

/// Whichever thread comes first applies the changes of all threads, because one team's allocation can lie in
/// a chunk that was added for another.
void SymmetricAllocator::apply_heap_changes() {
  try {
    for (const Received& change : state_.connection().take_heap_changes()) change_heaps(change);
  } catch (const Failure& failure) {
    state_.abandon(failure.what());  // the other ranks already have the allocation
    state_.throw_failure("");
  }
}

void SymmetricAllocator::change_heaps(const Received& change) {
  for (const wire::Extent& chunk : change.reply.retired().chunks())
    state_.heaps().retire_chunk(start_of(chunk), chunk.bytes());
  if (!change.reply.has_chunk()) return;
  const auto owner = static_cast<int>(change.reply.chunk().rank());
  const wire::Extent& extent = change.reply.chunk().extent();
  farheap_log_level level = FARHEAP_LOG_INFO;
  std::string why_proxied = printable(change.reply.chunk().why_proxied());
  if (const std::optional<Failure> refusal =
          state_.heaps().map_chunk(owner, start_of(extent), extent.bytes(), change.attachment,
                                   change.reply.chunk().native_atomics())) {
    why_proxied =
        cat("the rank ", refusal->what(), "; if it is in a container, give that all of the job's GPUs");
    wire::Request request;
    request.mutable_mapping_failed()->set_rank(owner);
    request.mutable_mapping_failed()->set_reason(why_proxied);
    state_.connection().send(request);
    if (!std::exchange(has_warned_of_mapping_, true)) level = FARHEAP_LOG_WARNING;
  }
  if (!why_proxied.empty())
    state_.log(cat("reaches the GPU memory of rank ", owner, " through the proxy: ", why_proxied), level);
  if (owner == state_.rank() && !is_joining()) {
    state_.log(cat("grew its ", extent.heap() == wire::GPU_HEAP ? "GPU" : "host", " heap by ",
                   format_size(extent.bytes())));
  }
}

void SymmetricAllocator::release(const void* pointer) {
  if (pointer == nullptr || state_.is_inherited()) return;
  if (state_.identity().checks) {  // first, since the address can be allocated again once it is released
    state_.heaps().live()->remove(pointer);
    if (state_.is_gpu_idle()) state_.heaps().live_for_kernels()->remove(pointer);
  }
  if (releases_.release(pointer)) return;
  throw Failure(Code::invalid_argument, hex(reinterpret_cast<std::uintptr_t>(pointer)),
                " is not the start of an allocation of this job, or has been released already");
}

/// A large allocation may be adopted memory, which the job lets go of only when an allocation in that heap
/// reaches the daemon. A workspace takes its team's slabs with it.
void SymmetricAllocator::give_up_slabs_after(const Allocation& released) {
  if (released.kind != Allocation::Kind::small) slabs_.give_up_all();
}

void SymmetricAllocator::report_settled_releases() {
  const GpuContext* gpu = state_.heaps().gpu();
  std::vector<Allocation> settled = releases_.take_settled(gpu != nullptr ? &gpu->gpu() : nullptr);
  if (settled.empty()) return;
  for (const Allocation& allocation : settled) {
    const void* pointer = own_pointer(allocation.extent);
    handlers_.in_allocation(pointer);
    give_up_slabs_after(allocation);
    if (state_.identity().checks) state_.heaps().live_for_kernels()->remove(pointer);
  }
  operations_.quiet();  // no operation of this rank may write to the space once it is reused
  report_releases(join_extents(std::move(settled)), true);
}

void SymmetricAllocator::report_releases_if_idle() {
  const std::unique_lock lock(state_.control_mutex(), std::try_to_lock);
  if (!lock || state_.has_left()) return;
  if (state_.heaps().gpu() == nullptr) report_completed_releases();
  slabs_.give_up_idle();
  report_releases(slabs_.take_unused(), false);
}

void SymmetricAllocator::return_slabs() {
  slabs_.give_up_all();
  report_releases(slabs_.take_unused(), false);
}

void SymmetricAllocator::report_completed_releases() {
  const impl::Ticket completed =
      impl::load_acquire(&state_.context().ring->completed);  // pairs with `RingReader::publish`
  std::vector<Allocation> allocations = releases_.take_completed(
      [&] { return impl::load_relaxed(&state_.context().producer->reserved); }, completed);
  for (const Allocation& allocation : allocations) {
    handlers_.at_heartbeat(own_pointer(allocation.extent));
    give_up_slabs_after(allocation);
  }
  report_releases(join_extents(std::move(allocations)), false);
}

void SymmetricAllocator::report_releases(const std::vector<wire::Extent>& allocations,
                                         bool precedes_allocate) {
  for (std::size_t first = 0; first < allocations.size(); first += kMaxReleasesPerRequest) {
    const std::span part =
        std::span(allocations).subspan(first, std::min(kMaxReleasesPerRequest, allocations.size() - first));
    wire::Request request;
    request.mutable_released()->mutable_allocations()->Add(part.begin(), part.end());
    request.mutable_released()->set_precedes_allocate(precedes_allocate);
    state_.connection().send(request);
  }
}

void* SymmetricAllocator::peer_pointer(const void* pointer, int rank) const {
  if (state_.is_inherited())
    throw Failure(Code::invalid_argument,
                  "a forked child cannot use its parent's job; look the pointer up before the fork");
  const ArgumentChecks checks(state_);
  checks.check_rank(rank);
  const impl::Address address = checks.check_mapped(pointer, 1, "the pointer");
  return state_.heaps().holds(address, 1, rank) ? impl::mapped(state_.context(), address, rank) : nullptr;
}

void* SymmetricAllocator::own_pointer(const wire::Extent& extent) const {
  return impl::mapped(state_.context(), start_of(extent), state_.rank());
}

}  // namespace farheap::client
