// A job's collective allocation, and the binding of its GPU.
#include <algorithm>

#include "client/src/job.hpp"
#include "common/cuda/openable.hpp"
#include "proto/problem.hpp"

namespace farheap::client {
namespace {

impl::Address start_of(const wire::Extent& extent) {
  return {extent.heap() == wire::GPU_HEAP ? impl::Region::gpu_heap : impl::Region::host_heap,
          extent.offset()};
}

}  // namespace

farheap_team* Job::make_team(std::vector<int> ranks) {
  std::list<farheap_team> made;
  farheap_team& team = made.emplace_back(*this, std::move(ranks));
  team.move_into(allocate(
      team, {.memory = FARHEAP_HOST, .bytes = team.table().workspace_bytes(), .is_workspace = true}));
  const std::scoped_lock lock(teams_mutex_);
  teams_.splice(teams_.end(), made);
  return &team;
}

/// Ranks meet in the allocation of the workspace, which knows only their set. So the set fixes the order.
farheap_team* Job::form_team(std::span<const int> ranks) {
  for (const int member : ranks) check_rank(member);
  if (std::adjacent_find(ranks.begin(), ranks.end(), std::greater_equal()) != ranks.end() ||
      !std::binary_search(ranks.begin(), ranks.end(), rank())) {
    throw Failure(Code::invalid_argument, "rank ", rank(),
                  " cannot form the team; list distinct ranks in rising order, the caller among them");
  }
  return make_team({ranks.begin(), ranks.end()});
}

/// Once a team's workspace has been released and the GPU is done with it, this rank will enter no more of its
/// calls.
void Job::dissolve_team(const wire::Extent& workspace) {
  const void* start = impl::mapped(table(), start_of(workspace), rank());
  const std::scoped_lock lock(teams_mutex_);
  teams_.remove_if([&](const Team& team) {
    if (team.table().meeting == start) team.depart();
    return team.table().meeting == start;
  });
}

void* Job::allocate(const Team& team, const Wanted& wanted) {
  check();
  const std::scoped_lock lock(control_mutex_);
  const std::string activity =
      world_ == nullptr ? "was joining" : cat("waited in allocation ", ++allocations_);
  link_.send(vote(team, wanted));
  for (bool has_adopted = false;;) {
    const Received received = receive(activity);
    has_adopted |= received.reply.chunk().adopted();
    if (received.reply.has_allocated()) {
      if (wanted.adopted && !has_adopted) {
        abandon("a daemon of the job is too old to adopt memory; upgrade it");
        throw_failure("");
      }
      void* pointer = impl::mapped(table(), start_of(received.reply.allocated()), rank());
      releases_.add_live(pointer, received.reply.allocated());
      if (identity_.checks) {
        for (LiveAllocations* live : {heaps_->live(), heaps_->live_for_kernels()})
          live->add(pointer, std::max<std::uint64_t>(wanted.bytes, 1), team.ranks());
      }
      return pointer;
    }
    try {
      change_heaps(received);
    } catch (const Failure& failure) {
      abandon(failure.what());  // the other ranks have the allocation, so there is no way back
      throw_failure("");
    }
    if (received.reply.has_retired()) link_.send(vote(team, wanted));
  }
}

/// A rank that cannot take part votes all the same, so that the others get its error instead of waiting.
wire::Request Job::vote(const Team& team, const Wanted& wanted) {
  const auto& [memory, bytes, alignment, adopted, is_workspace] = wanted;
  constexpr std::uint64_t kLeastAlignment = 256;
  const bool is_implied = alignment < kLeastAlignment && (alignment & (alignment - 1)) == 0;
  wire::Request request;
  wire::Allocate& vote = *request.mutable_allocate();
  vote.set_heap(memory == FARHEAP_GPU ? wire::GPU_HEAP : wire::HOST_HEAP);
  vote.set_bytes(bytes);
  vote.set_alignment(is_implied ? kLeastAlignment : alignment);
  vote.set_adopts(adopted.has_value());
  vote.set_is_workspace(is_workspace);
  if (team.size() < size()) {
    vote.mutable_team()->Add(team.ranks().begin(), team.ranks().end());
    std::sort(vote.mutable_team()->begin(), vote.mutable_team()->end());
  }
  try {
    if (memory == FARHEAP_GPU) bind_gpu();
    const GpuSide* side = heaps_->gpu();
    if (memory == FARHEAP_GPU) side->check_not_capturing();
    for (const wire::Extent& extent : releases_.take_settled(side != nullptr ? &side->gpu() : nullptr)) {
      *vote.add_released() = extent;
      dissolve_team(extent);
      if (identity_.checks)
        heaps_->live_for_kernels()->remove(impl::mapped(table(), start_of(extent), rank()));
    }
    if (vote.released_size() > 0) quiet();  // no operation of ours may land in the space once it is reused
    if (identity_.checks) heaps_->live_for_kernels()->check_room();
    if (adopted) offer_whole(wanted);
  } catch (const Failure& failure) {
    check();
    *vote.mutable_problem() = to_problem(failure);
  }
  return request;
}

void Job::change_heaps(const Received& change) {
  for (const wire::Extent& chunk : change.reply.retired().chunks())
    heaps_->unmap_chunk(start_of(chunk), chunk.bytes());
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
    const GpuSide* side = heaps_->gpu();
    if (side == nullptr || Releases::is_idle(side->gpu())) heaps_->live_for_kernels()->remove(pointer);
  }
  if (releases_.release(pointer)) return;
  throw Failure(Code::invalid_argument, hex(reinterpret_cast<std::uintptr_t>(pointer)),
                " is not the start of an allocation of this job, or has been released already");
}

void* Job::peer_pointer(const void* pointer, int rank) const {
  check_rank(rank);
  const impl::Address address = check_mapped(pointer, 1, "the pointer");
  return heaps_->holds(address, 1, rank) ? impl::mapped(table(), address, rank) : nullptr;
}

void Job::bind_gpu() {
  if (heaps_->gpu() != nullptr) return;
  auto gpu = std::make_unique<cuda::Gpu>(cuda::Gpu::current());
  const cuda::BesideCapture beside;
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

GpuSide& Job::gpu() {
  check();
  if (heaps_->gpu() == nullptr) {
    const std::scoped_lock lock(control_mutex_);
    bind_gpu();
  }
  return *heaps_->gpu();
}

farheap_device Job::device() { return {gpu().kernel_table().address, rank(), size()}; }

}  // namespace farheap::client
