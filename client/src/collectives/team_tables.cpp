#include "client/src/collectives/team_tables.hpp"

#include <algorithm>

namespace farheap::client {
namespace {

std::vector<std::uint32_t> nodes_of(const JobState& state, const std::vector<int>& ranks) {
  std::vector<std::uint32_t> nodes(ranks.size());
  std::ranges::transform(ranks, nodes.begin(), [&](int rank) { return state.node_index(rank); });
  return nodes;
}

}  // namespace

TeamTables::TeamTables(JobState& state, std::vector<int> ranks, impl::ScratchSizes sizes)
    : state_(state), ranks_(std::move(ranks)), layout_(nodes_of(state, ranks_)) {
  static_cast<impl::Topology&>(table_) = layout_.topology(index_of(state.rank()));
  table_.label = state.context().world == nullptr ? 0 : impl::Fault::kOtherTeam;
  table_.ranks = ranks_.data();
  table_.memory.sizes = sizes;
}

int TeamTables::index_of(int rank) const {
  const auto found = std::ranges::find(ranks_, rank);
  return found == ranks_.end() ? -1 : static_cast<int>(found - ranks_.begin());
}

const impl::TeamTable* TeamTables::uploaded() {
  GpuContext& gpu = state_.gpu();
  const std::scoped_lock lock(mutex_);
  if (for_kernels_.address == nullptr)
    for_kernels_ = table_.label == 0 ? gpu.world_table() : gpu.upload(table_);
  return for_kernels_.address;
}

impl::TeamTable TeamTables::kernel_copy() {
  uploaded();
  const std::scoped_lock lock(mutex_);
  impl::TeamTable copy = for_kernels_.copy;
  copy.memory = table_.memory;
  std::ranges::copy(table_.gpu_workspaces, copy.gpu_workspaces);
  return copy;
}

/// Binding a GPU uploads the world's table, and does so under the control mutex.
void TeamTables::publish(unsigned ready, const std::function<void(impl::TeamTable&)>& change) {
  const std::scoped_lock lock(state_.control_mutex(), mutex_);
  change(table_);
  impl::store_release(&table_.memory.ready, table_.memory.ready | ready);
  GpuContext* gpu = state_.heaps().gpu();
  const impl::TeamTable* on_gpu =
      gpu != nullptr && table_.label == 0 ? gpu->world_table().address : for_kernels_.address;
  if (gpu != nullptr && on_gpu != nullptr) gpu->update_memory(on_gpu, table_);
}

}  // namespace farheap::client
