// A job's collective allocation, and the binding of its GPU.
#include <algorithm>
#include <set>
#include <thread>

#include "client/src/base/digest.hpp"
#include "client/src/job/job.hpp"
#include "common/cuda/openable.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {
namespace {

impl::Address start_of(const wire::Extent& extent) {
  return {extent.heap() == wire::GPU_HEAP ? impl::Region::gpu_heap : impl::Region::host_heap,
          extent.offset()};
}

/// How long an allocation that has found too little memory waits for released memory to come back. The first
/// try again is at once, and all `kMostShortages` pauses together are about 2.5 s.
Duration pause_after(std::uint32_t shortages) {
  constexpr std::uint32_t kMostDoublings = 8;
  return shortages < 2 ? Duration()
                       : std::chrono::milliseconds(1U << std::min(shortages - 2, kMostDoublings));
}

}  // namespace

farheap_team* Job::make_team(std::vector<int> ranks, const Team* parent) {
  auto team = std::make_unique<farheap_team>(*this, std::move(ranks));
  const std::uint64_t bytes = team->table().workspace_bytes();
  void* workspace =
      allocate(*team, {.memory = FARHEAP_HOST, .bytes = bytes, .is_workspace = true, .parent = parent});
  team->move_into(workspace);
  const std::scoped_lock lock(teams_mutex_);
  return teams_.emplace(workspace, std::move(team)).first->second.get();
}

/// Ranks meet in the allocation of the workspace, which knows only their set. So the set fixes the order.
farheap_team* Job::form_team(std::span<const int> ranks) {
  try {
    check_members(ranks);
  } catch (const Failure& failure) {
    refuse_team(ranks, failure.what());
    throw;
  }
  return make_team({ranks.begin(), ranks.end()});
}

void Job::check_members(std::span<const int> ranks) const {
  for (const int member : ranks) check_rank(member);
  if (std::adjacent_find(ranks.begin(), ranks.end(), std::greater_equal()) != ranks.end() ||
      !std::binary_search(ranks.begin(), ranks.end(), rank())) {
    throw Failure(Code::invalid_argument, "rank ", rank(),
                  " cannot form the team; list distinct ranks in rising order, the caller among them");
  }
}

/// Only a list with this rank in it shows who might be waiting.
void Job::refuse_team(std::span<const int> ranks, const std::string& reason) {
  std::set<int> members;
  std::ranges::copy_if(ranks, std::inserter(members, members.end()),
                       [&](int member) { return impl::is_rank(context(), member); });
  if (members.contains(rank())) refuse_allocation(Team(*this, {members.begin(), members.end()}), reason);
}

/// Once a team's workspace has been released and the GPU is done with it, this rank will enter no more of its
/// calls.
void Job::dissolve_team(const wire::Extent& workspace) {
  const void* start = impl::mapped(context(), start_of(workspace), rank());
  std::unique_lock lock(teams_mutex_);
  const auto entry = teams_.extract(start);
  lock.unlock();
  if (entry) entry.mapped()->depart();
}

void* Job::allocate(const Team& team, const AllocParams& wanted) {
  check();
  wire::Allocate request = describe_allocation(team, wanted);
  const KeyedMutex::Lock turn(allocating_, request.id());
  const std::string activity =
      world_ == nullptr ? "was joining" : cat("waited in allocation ", ++allocations_);
  std::unique_lock lock(control_mutex_, std::defer_lock);
  for (;;) {
    lock.lock();
    vote(request, team, wanted);
    lock.unlock();
    const wire::Reply outcome = await_outcome(request.id(), activity);
    if (outcome.has_allocated()) {
      lock.lock();
      return take_allocation(outcome.allocated(), team, wanted);
    }
    lock.lock();
    apply_heap_changes();
    heaps_->unmap_retired();  // their memory is needed now
    lock.unlock();
    if (outcome.retry() > request.shortages()) std::this_thread::sleep_for(pause_after(outcome.retry()));
    request.set_shortages(outcome.retry());
  }
}

void Job::refuse_allocation(const Team& team, const std::string& reason) {
  const bool is_new_team = team.table().meeting == nullptr;
  const Failure refusal(Code::disagreement, "nothing is allocated, since rank ", rank(),
                        " had a bad argument: ", reason.substr(0, kMaxReasonBytes / 4));
  try {
    allocate(team, {.memory = FARHEAP_HOST, .is_workspace = is_new_team, .refusal = refusal});
  } catch (const Failure&) {
    check();  // unless the job has failed, this is the refusal itself
  }
}

/// A team's workspace has the same offset on all its ranks, and no other live team has that offset. So it
/// tells teams of the same ranks apart.
wire::Allocate Job::describe_allocation(const Team& team, const AllocParams& wanted) const {
  constexpr std::uint64_t kLeastAlignment = 256;
  const bool is_implied =
      wanted.alignment < kLeastAlignment && (wanted.alignment & (wanted.alignment - 1)) == 0;
  wire::Allocate request;
  request.set_heap(wanted.memory == FARHEAP_GPU ? wire::GPU_HEAP : wire::HOST_HEAP);
  request.set_bytes(wanted.bytes);
  request.set_alignment(is_implied ? kLeastAlignment : wanted.alignment);
  request.set_adopts(wanted.adopted.has_value());
  request.set_is_workspace(wanted.is_workspace);
  if (team.size() < size()) {
    request.mutable_team()->Add(team.ranks().begin(), team.ranks().end());
    std::sort(request.mutable_team()->begin(), request.mutable_team()->end());
  }

  const Team* caller = wanted.is_workspace ? wanted.parent : &team;
  if (caller != nullptr) request.set_workspace(impl::locate(context(), caller->table().meeting, 1).offset);
  Digest id;
  id.add(caller != nullptr ? 1 : 0);
  id.add(wanted.is_workspace ? 1 : 0);
  id.add(request.workspace());
  for (const std::uint32_t member : request.team()) id.add(member);
  request.set_id(id.value());
  return request;
}

/// A rank that cannot take part votes all the same, so that the others get its error instead of waiting.
void Job::vote(wire::Allocate allocate, const Team& team, const AllocParams& wanted) {
  check();
  apply_heap_changes();
  Descriptor adopted;
  try {
    if (wanted.refusal) throw Failure(*wanted.refusal);
    if (wanted.memory == FARHEAP_GPU) {
      bind_gpu();
      heaps_->gpu()->check_not_capturing();
    }
    report_settled_releases();
    // Unmapping can wait for a kernel, and that kernel may be waiting for what follows this allocation.
    const GpuContext* side = heaps_->gpu();
    if (heaps_->has_retired() && (side == nullptr || Releases::is_idle(side->gpu()))) heaps_->unmap_retired();
    if (identity_.checks) heaps_->live_for_kernels()->check_room(team.ranks());
    if (wanted.adopted) adopted = share_whole(wanted);
  } catch (const Failure& failure) {
    check();
    *allocate.mutable_error() = to_wire_error(failure);
  }
  allocate.set_settling_bytes(releases_.settling_bytes());
  wire::Request request;
  *request.mutable_allocate() = std::move(allocate);
  link_.send(request, adopted.get());
}

void Job::report_settled_releases() {
  const GpuContext* side = heaps_->gpu();
  const std::vector<wire::Extent> settled = releases_.take_settled(side != nullptr ? &side->gpu() : nullptr);
  if (settled.empty()) return;
  for (const wire::Extent& extent : settled) {
    dissolve_team(extent);
    if (identity_.checks)
      heaps_->live_for_kernels()->remove(impl::mapped(context(), start_of(extent), rank()));
  }
  quiet();  // no operation of ours may land in the space once it is reused
  report_releases(settled, true);
}

/// Another team may need the memory, though this rank never allocates again.
void Job::report_releases_if_idle() {
  const std::unique_lock lock(control_mutex_, std::try_to_lock);
  if (!lock || left_ || heaps_->gpu() != nullptr) return;
  const impl::Ticket completed =
      impl::load_acquire(&context().ring->completed);  // pairs with `RingReader::publish`
  const std::vector<wire::Extent> allocations =
      releases_.take_completed([&] { return impl::load_relaxed(&context().producer->reserved); }, completed);
  for (const wire::Extent& extent : allocations) {
    const std::scoped_lock teams(teams_mutex_);
    teams_.erase(impl::mapped(context(), start_of(extent), rank()));  // if it was one's workspace
  }
  report_releases(allocations, false);
}

void Job::report_releases(const std::vector<wire::Extent>& allocations, bool precedes_allocate) {
  for (std::size_t first = 0; first < allocations.size(); first += kMaxReleasesPerRequest) {
    const std::span part =
        std::span(allocations).subspan(first, std::min(kMaxReleasesPerRequest, allocations.size() - first));
    wire::Request request;
    request.mutable_released()->mutable_allocations()->Add(part.begin(), part.end());
    request.mutable_released()->set_precedes_allocate(precedes_allocate);
    link_.send(request);
  }
}

wire::Reply Job::await_outcome(std::uint64_t allocation, const std::string& activity) {
  const Clock::time_point since = Clock::now();
  const Duration period(identity_.wait_report_ns);
  Duration next_reminder = period;
  wire::Blame blame;
  for (std::string awaited;;) {
    wire::Reply reply = receive(activity + awaited, allocation, since, blame).reply;
    if (!reply.has_awaited()) return reply;
    awaited = " for " + printable(reply.awaited());
    blame = reply.blame();
    if (const Duration waited = Clock::now() - since; waited >= next_reminder) {
      log(cat("has ", activity, awaited, " for ", format_duration(waited)), FARHEAP_LOG_WARNING);
      next_reminder += period;
    }
  }
}

void* Job::take_allocation(const wire::Extent& extent, const Team& team, const AllocParams& wanted) {
  apply_heap_changes();
  if (!heaps_->holds(start_of(extent), extent.bytes(), rank()))
    throw_failure("");  // another thread failed to map it
  void* pointer = impl::mapped(context(), start_of(extent), rank());
  releases_.add_live(pointer, extent, wanted.is_workspace);
  if (!identity_.checks) return pointer;
  for (LiveAllocations* live : {heaps_->live_for_kernels(), heaps_->live()})
    live->add(pointer, std::max<std::uint64_t>(wanted.bytes, 1), team.ranks());
  return pointer;
}

/// Whichever thread comes first applies the changes of all, since an allocation can lie in another's new
/// chunk.
void Job::apply_heap_changes() {
  try {
    for (const Received& change : link_.take_heap_changes()) change_heaps(change);
  } catch (const Failure& failure) {
    abandon(failure.what());  // the other ranks have the allocation, so there is no way back
    throw_failure("");
  }
}

void Job::change_heaps(const Received& change) {
  for (const wire::Extent& chunk : change.reply.retired().chunks())
    heaps_->retire_chunk(start_of(chunk), chunk.bytes());
  if (!change.reply.has_chunk()) return;
  const auto owner = static_cast<int>(change.reply.chunk().rank());
  const wire::Extent& extent = change.reply.chunk().extent();
  heaps_->map_chunk(owner, start_of(extent), extent.bytes(), change.attachment,
                    change.reply.chunk().native_atomics());
  if (!change.attachment)
    log(cat("reaches the GPU memory of rank ", owner,
            " through the proxy: ", printable(change.reply.chunk().why_proxied())));
  if (owner == rank() && world_ != nullptr) {
    log(cat("grew its ", extent.heap() == wire::GPU_HEAP ? "GPU" : "host", " heap by ",
            format_size(extent.bytes())));
  }
}

void Job::release(const void* pointer) {
  if (pointer == nullptr || is_inherited()) return;
  if (identity_.checks) {  // first, since the address can be allocated again once it is released
    heaps_->live()->remove(pointer);
    const GpuContext* side = heaps_->gpu();
    if (side == nullptr || Releases::is_idle(side->gpu())) heaps_->live_for_kernels()->remove(pointer);
  }
  if (releases_.release(pointer)) return;
  throw Failure(Code::invalid_argument, hex(reinterpret_cast<std::uintptr_t>(pointer)),
                " is not the start of an allocation of this job, or has been released already");
}

void* Job::peer_pointer(const void* pointer, int rank) const {
  if (is_inherited())
    throw Failure(Code::invalid_argument,
                  "a forked child cannot use its parent's job; look the pointer up before the fork");
  check_rank(rank);
  const impl::Address address = check_mapped(pointer, 1, "the pointer");
  return heaps_->holds(address, 1, rank) ? impl::mapped(context(), address, rank) : nullptr;
}

void Job::bind_gpu() {
  if (heaps_->gpu() != nullptr) return;
  auto gpu = std::make_unique<cuda::Gpu>(cuda::Gpu::current());
  const cuda::RelaxedCaptureScope relaxed_capture;
  wire::Request request;
  request.mutable_bind_gpu()->set_uuid(gpu->uuid());
  for (const std::string& address : cuda::openable_gpus()) request.mutable_bind_gpu()->add_openable(address);
  link_.send(request);
  const Received ring = receive("was binding its GPU");
  try {
    heaps_->bind_gpu(std::move(gpu), ring.attachment);
  } catch (const Failure& failure) {
    abandon(failure.what());
    throw_failure("");
  }
  log(cat("bound ", request.bind_gpu().uuid()), ring.reply.placement());
}

GpuContext& Job::gpu() {
  check();
  if (heaps_->gpu() == nullptr) {
    const std::scoped_lock lock(control_mutex_);
    bind_gpu();
  }
  return *heaps_->gpu();
}

farheap_device Job::device() { return {gpu().kernel_context().address, rank(), size()}; }

}  // namespace farheap::client
