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
  wire::Allocate request = make_request(group, params);
  const KeyedMutex::Lock one_at_a_time(allocating_, request.id());
  const std::string activity = is_joining() ? "was joining" : cat("waited in allocation ", ++allocations_);
  std::unique_lock lock(state_.control_mutex(), std::defer_lock);
  std::shared_ptr<void> delivery_pause;
  for (;;) {
    lock.lock();
    send_request(request, group, params, delivery_pause);
    lock.unlock();
    const wire::Reply outcome = await_outcome(request.id(), activity);
    if (outcome.has_allocated()) {
      lock.lock();
      return take_allocation(outcome.allocated(), group, params);
    }
    lock.lock();
    apply_heap_changes();
    state_.heaps().unmap_retired();  // their memory is needed now
    lock.unlock();
    if (outcome.retry() > request.shortages()) std::this_thread::sleep_for(pause_after(outcome.retry()));
    request.set_shortages(outcome.retry());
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
  if (std::ssize(group.ranks) < state_.size()) {
    request.mutable_team()->Add(group.ranks.begin(), group.ranks.end());
    std::sort(request.mutable_team()->begin(), request.mutable_team()->end());
  }

  if (group.workspace != nullptr)
    request.set_workspace(impl::locate(state_.context(), group.workspace, 1).offset);
  Digest id;
  id.add(group.workspace != nullptr ? 1 : 0);
  id.add(params.is_workspace ? 1 : 0);
  id.add(request.workspace());
  for (const std::uint32_t member : request.team()) id.add(member);
  request.set_id(id.value());
  return request;
}

/// A rank that cannot take part still sends a request, so that the other ranks get its error instead of
/// waiting.
void SymmetricAllocator::send_request(wire::Allocate allocate, const AllocGroup& group,
                                      const AllocParams& params, std::shared_ptr<void>& delivery_pause) {
  state_.check();
  apply_heap_changes();
  Descriptor adopted;
  try {
    if (params.refusal) throw Failure(*params.refusal);
    if (params.memory == FARHEAP_GPU) {
      state_.bind_gpu();
      delivery_pause = state_.heaps().delivery()->pause();
      state_.heaps().gpu()->check_not_capturing();
    }
    report_settled_releases();
    // Unmapping can wait for a kernel, and that kernel may be waiting for what follows this allocation.
    if (state_.heaps().has_retired() && state_.is_gpu_idle()) state_.heaps().unmap_retired();
    if (state_.identity().checks) state_.heaps().live_for_kernels()->check_room(group.ranks);
    if (params.adopted) adopted = share_adopted(params);
  } catch (const Failure& failure) {
    state_.check();
    *allocate.mutable_error() = to_wire_error(failure);
  }
  allocate.set_settling_bytes(releases_.settling_bytes());
  wire::Request request;
  *request.mutable_allocate() = std::move(allocate);
  state_.connection().send(request, adopted.get());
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

void* SymmetricAllocator::take_allocation(const wire::Extent& extent, const AllocGroup& group,
                                          const AllocParams& params) {
  apply_heap_changes();
  if (!state_.heaps().holds(start_of(extent), extent.bytes(), state_.rank()))
    state_.throw_failure("");  // another thread failed to map it
  void* pointer = own_pointer(extent);
  releases_.add_live(pointer, extent, params.is_workspace);
  if (!state_.identity().checks) return pointer;
  for (LiveAllocations* live : {state_.heaps().live_for_kernels(), state_.heaps().live()})
    live->add(pointer, std::max<std::uint64_t>(params.bytes, 1), group.ranks);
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
  state_.heaps().map_chunk(owner, start_of(extent), extent.bytes(), change.attachment,
                           change.reply.chunk().native_atomics());
  if (!change.attachment)
    state_.log(cat("reaches the GPU memory of rank ", owner,
                   " through the proxy: ", printable(change.reply.chunk().why_proxied())));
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

void SymmetricAllocator::report_settled_releases() {
  const GpuContext* gpu = state_.heaps().gpu();
  const std::vector<wire::Extent> settled = releases_.take_settled(gpu != nullptr ? &gpu->gpu() : nullptr);
  if (settled.empty()) return;
  for (const wire::Extent& extent : settled) {
    handlers_.in_allocation(own_pointer(extent));
    if (state_.identity().checks) state_.heaps().live_for_kernels()->remove(own_pointer(extent));
  }
  operations_.quiet();  // no operation of this rank may write to the space once it is reused
  report_releases(settled, true);
}

void SymmetricAllocator::report_releases_if_idle() {
  const std::unique_lock lock(state_.control_mutex(), std::try_to_lock);
  if (!lock || state_.has_left() || state_.heaps().gpu() != nullptr) return;
  const impl::Ticket completed =
      impl::load_acquire(&state_.context().ring->completed);  // pairs with `RingReader::publish`
  const std::vector<wire::Extent> allocations = releases_.take_completed(
      [&] { return impl::load_relaxed(&state_.context().producer->reserved); }, completed);
  for (const wire::Extent& extent : allocations) handlers_.at_heartbeat(own_pointer(extent));
  report_releases(allocations, false);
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
