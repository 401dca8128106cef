#include "client/src/collectives/team_scratch.hpp"

#include <algorithm>
#include <bit>

#include "farheap/impl/collectives/executor.hpp"

namespace farheap::client {
namespace {

using impl::TeamMemory;
using impl::Traits;

/// A program may take a handle for each of hundreds of teams, which says little about what they will run.
constexpr int kMostTeamsForHandles = 16;

}  // namespace

unsigned TeamScratch::parts_for(bool on_gpu) const {
  const impl::TeamTable& team = tables_.host();
  if (!on_gpu) return Traits::kHostScratch;
  return Traits::kHostScratch | Traits::kGpuScratch |
         (team.allows_gpu_rounds() ? TeamMemory::kGpuWorkspace : 0);
}

/// A rank that never votes costs the others their patience each time, so they try ever more seldom.
void TeamScratch::prepare(const impl::Call& call, bool on_gpu) {
  const unsigned parts = parts_for(on_gpu);
  if (has_asked(parts) || !call.moves_data() || (call.team.size == 1 && !call.premultiplies())) return;
  const std::uint64_t bytes =
      call.team.is_flat() || call.is(FARHEAP_ALL_TO_ALL) ? call.bytes() : impl::tree_bytes(call);
  const bool fits_workspace = !call.is_uneven() && bytes <= impl::host_round_bytes(tables_.host(), 0) &&
                              (call.team.is_flat() || !call.is(FARHEAP_ALL_TO_ALL));
  if (fits_workspace && has_asked(parts & TeamMemory::kGpuWorkspace)) return;
  if (std::has_single_bit(++calls_)) vote(on_gpu, std::max(call.source_bytes(), call.destination_bytes()));
}

/// Before their first allocation on the GPU, ranks are far apart, since each takes its time to start CUDA.
bool TeamScratch::prepare_for_kernels() {
  if (has_asked(parts_for(true)) || tables_.host().size == 1 || teams_with_scratch_ >= kMostTeamsForHandles)
    return true;
  const std::uint64_t handles = ++handles_;
  const bool is_early = handles == 1 && !job_.state.heaps().has_gpu_chunks();
  if (!is_early && std::has_single_bit(handles)) vote(true);
  has_wish_ = !has_asked(parts_for(true));
  return !has_wish_;
}

void TeamScratch::grant_wish() {
  if (has_wish_.exchange(false) && teams_with_scratch_ < kMostTeamsForHandles) vote(true);
}

/// A rank waits about as long as the call would take without scratch. On a GPU whose ranks take turns, each
/// step through the workspace costs a time slice.
Duration TeamScratch::patience_for(bool on_gpu, std::uint64_t bytes) const {
  using namespace std::chrono_literals;
  const Duration step = on_gpu && job_.state.gpu().gpu().is_time_sliced() ? Duration(5ms) : Duration(20us);
  const auto steps = static_cast<std::int64_t>(bytes / impl::Workspace::kRoundBytes);
  return std::clamp<Duration>(steps * step, 250ms, 30s);
}

void TeamScratch::vote(bool on_gpu, std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (has_asked(parts_for(on_gpu))) return;
  ScratchVote::Words& words = words_->at(has_asked(Traits::kHostScratch) ? 1 : 0);
  const ScratchVote::Result result =
      ScratchVote(job_.state, tables_.ranks(), words).cast(on_gpu, patience_for(on_gpu, bytes));
  if (result != ScratchVote::Result::postponed)
    add_or_warn(parts_for(result == ScratchVote::Result::with_gpu));
}

void TeamScratch::reserve(bool on_gpu) {
  const std::scoped_lock lock(mutex_);
  add(parts_for(on_gpu) & ~allocated_);
}

void TeamScratch::add_gpu_workspace() {
  const unsigned part = parts_for(true) & TeamMemory::kGpuWorkspace;
  if (has_asked(part) || tables_.host().size == 1) return;
  const std::scoped_lock lock(mutex_);
  add_or_warn(part);
}

void TeamScratch::add_or_warn(unsigned parts) {
  const unsigned missing = parts & ~asked_;
  try {
    add(missing);
  } catch (const Failure& failure) {
    job_.state.check();
    asked_ |= missing;
    job_.state.log(cat("has no room for a team's scratch, so that team's long collectives will be slow: ",
                       failure.what()),
                   FARHEAP_LOG_WARNING);
  }
}

void TeamScratch::add(unsigned parts) {
  for (const unsigned part : {TeamMemory::kGpuWorkspace, Traits::kHostScratch, Traits::kGpuScratch}) {
    if ((parts & part) == 0) continue;
    add_part(part);
    allocated_ |= part;
    asked_ |= part;
  }
}

/// A rank that has not mapped the GPUs of its node keeps the GPU's parts to itself, so the team does without
/// them.
void TeamScratch::add_part(unsigned part) {
  const impl::ScratchSizes sizes = tables_.host().memory.sizes;
  if (part == Traits::kHostScratch) {
    unsigned char* scratch = allocate(FARHEAP_HOST, sizes.host);
    ++teams_with_scratch_;
    return tables_.publish(part, [&](impl::TeamTable& table) { table.memory.host_scratch = scratch; });
  }
  unsigned char* own =
      allocate(FARHEAP_GPU, part == Traits::kGpuScratch ? sizes.gpu() : sizeof(impl::GpuWorkspace));
  if (!maps_gpus_of_node()) return;
  if (part == Traits::kGpuScratch)
    return tables_.publish(part, [&](impl::TeamTable& table) { table.memory.gpu_scratch = own; });
  const impl::JobContext& context = job_.state.context();
  tables_.publish(part, [&](impl::TeamTable& table) {
    for (int index = 0; index < table.size; ++index) {
      unsigned char* theirs = impl::mapped(context, impl::locate(context, own, 1), table.ranks[index]);
      table.gpu_workspaces[index] = theirs;
    }
    table.memory.gpu_workspace = reinterpret_cast<impl::GpuWorkspace*>(own);
  });
}

unsigned char* TeamScratch::allocate(farheap_memory memory, std::uint64_t bytes) {
  constexpr std::uint64_t kAlignment = 1024;
  const AllocGroup group{tables_.ranks(), tables_.host().workspace};
  allocations_.push_back(job_.allocator.allocate(
      group, {.memory = memory, .bytes = bytes, .alignment = kAlignment, .is_internal = true}));
  return static_cast<unsigned char*>(allocations_.back());
}

bool TeamScratch::maps_gpus_of_node() const {
  const impl::JobContext& context = job_.state.context();
  return std::ranges::all_of(tables_.ranks(), [&](int rank) {
    return !impl::is_on_node(context, rank) ||
           impl::mapped(context, {impl::Region::gpu_heap, 0}, rank) != nullptr;
  });
}

void TeamScratch::release() {
  const std::scoped_lock lock(mutex_);
  asked_ = ~0U;
  if ((std::exchange(allocated_, 0) & Traits::kHostScratch) != 0) --teams_with_scratch_;
  for (void* allocation : std::exchange(allocations_, {})) job_.allocator.release(allocation);
}

}  // namespace farheap::client
