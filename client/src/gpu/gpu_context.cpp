#include "client/src/gpu/gpu_context.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "common/environment.hpp"
#include "common/units.hpp"

namespace farheap::client {
namespace {

std::shared_ptr<void> find_sharers(std::uint64_t job_tag, cuda::Ordinal ordinal) {
  static std::mutex mutex;
  static auto* all = new std::map<std::pair<std::uint64_t, cuda::Ordinal>, std::weak_ptr<void>>;
  const std::scoped_lock lock(mutex);
  std::erase_if(*all, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<void>& known = (*all)[{job_tag, ordinal}];
  std::shared_ptr<void> sharers = known.lock();
  if (!sharers) known = sharers = std::make_shared<char>();
  return sharers;
}

}  // namespace

GpuContext::GpuContext(std::unique_ptr<cuda::Gpu> gpu, const Descriptor& ring) : GpuContext(std::move(gpu)) {
  ring_ = Mapping::shared(ring, sizeof(impl::Ring));
  ring_pin_.emplace(*gpu_, ring_.data(), ring_.size());
}

void GpuContext::load_kernels() {
  flags_ = Mapping::anonymous(4 * kKiB);
  if (kernel_image() == nullptr) return;
  flags_pin_.emplace(*gpu_, flags_.data(), flags_.size());
  arrivals_.emplace(*gpu_, stream_);
  const auto names = {TransferCall::kKernel, RowsCall::kKernel, ControlCall::kKernel, CollectiveCall::kKernel,
                      GroupCall::kKernel,    CopyCall::kKernel, BatchCall::kKernel};
  try {
    kernels_.emplace(*gpu_, kernel_image(), names);
  } catch (const Failure& failure) {
    if (failure.code() != Code::incompatible) throw;
    kernel_problem_ = failure.what();
  }
}

const cuda::Kernels& GpuContext::kernels() const {
  if (kernels_) return *kernels_;
  if (!kernel_problem_.empty())
    throw Failure(Code::unavailable, "this call needs a kernel, but ", kernel_problem_);
  throw Failure(
      Code::unavailable,
      "this call needs a kernel, and libfarheap was built without the CUDA Toolkit; build it with one");
}

void GpuContext::check_health() const {
  const cuda::RelaxedCaptureScope relaxed_capture;
  stream_.check_health();
}

void GpuContext::check_not_capturing() const {
  const cuda::Current current(*gpu_);
  int status = 0;
  cuda::check(cuda::driver().is_capturing(nullptr, &status), "allocate");
  const cuda::Result result = cuda::driver().query_stream(stream_.handle());
  if (result != cuda::kNotReady) cuda::check(result, "allocate");
}

template <class Value>
Value* GpuContext::upload(std::span<const Value> values) {
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  std::byte* device = uploads_.emplace_back(*gpu_, values.size_bytes()).data();
  copy(device, values.data(), values.size_bytes(), false);
  return reinterpret_cast<Value*>(device);
}

std::shared_ptr<void> GpuContext::take_storage(std::size_t bytes) {
  const std::size_t size = std::bit_ceil(bytes);
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  std::vector<std::byte*>& spare = spare_[size];
  if (spare.empty()) spare.push_back(uploads_.emplace_back(*gpu_, size).data());
  std::byte* storage = spare.back();
  spare.pop_back();
  return {storage, [this, &spare](std::byte* unused) {
            const std::scoped_lock again(mutex_);
            spare.push_back(unused);
          }};
}

/// The state of the team's launches and the table's lists follow the table.
Uploaded<impl::TeamTable> GpuContext::upload(const impl::TeamTable& team) {
  const std::size_t size = team.size;
  const std::size_t bytes = sizeof team + sizeof(LaunchState) + size * sizeof(int) +
                            (2 * size + team.groups + 1) * sizeof(std::uint16_t);
  std::shared_ptr<void> storage = take_storage(bytes);
  std::vector<std::byte> contents(sizeof team + sizeof(LaunchState));
  const auto append = [&]<class T>(const T* list, std::size_t count) {
    const auto* place = reinterpret_cast<const T*>(static_cast<std::byte*>(storage.get()) + contents.size());
    const auto added = std::as_bytes(std::span(list, count));
    contents.insert(contents.end(), added.begin(), added.end());
    return place;
  };
  impl::TeamTable image = team;
  image.ranks = append(team.ranks, size);
  image.members = append(team.members, size);
  image.positions = append(team.positions, size);
  image.group_starts = append(team.group_starts, team.groups + 1);
  std::memcpy(contents.data(), &image, sizeof image);
  copy(storage.get(), contents.data(), bytes, false);
  const auto* table = static_cast<impl::TeamTable*>(storage.get());
  return {image, table, std::move(storage)};
}

/// Running kernels may be reading the table, so each part is written before the one that announces it.
void GpuContext::update_memory(const impl::TeamTable* uploaded, const impl::TeamTable& team) {
  auto* table = const_cast<impl::TeamTable*>(uploaded);
  copy(table->gpu_workspaces, team.gpu_workspaces, sizeof team.gpu_workspaces, false);
  copy(&table->memory, &team.memory, offsetof(impl::TeamMemory, ready), false);
  copy(&table->memory.ready, &team.memory.ready, sizeof team.memory.ready, false);
}

void GpuContext::install_context(const impl::JobContext& host) {
  const impl::ProducerState start{};
  impl::JobContext image = host;
  std::vector<impl::Peer> peers(host.peers, host.peers + host.size);
  peers.resize(std::max<std::size_t>(peers.size(), impl::kPeersAfterContext));
  const std::size_t peer_bytes = peers.size() * sizeof(impl::Peer);
  auto* context = reinterpret_cast<impl::JobContext*>(
      upload<std::byte>(std::vector<std::byte>(sizeof image + peer_bytes)));
  kernel_peers_ = reinterpret_cast<impl::Peer*>(context + 1);
  copy(kernel_peers_, peers.data(), peer_bytes, false);
  peer_gpus_ = std::vector<std::atomic<PeerGpu>>(host.size);
  image.peers = kernel_peers_;
  image.ring = &ring();
  image.producer = upload(std::span(&start, 1));
  if (host.world != nullptr) world_table_ = upload(*host.world);
  image.world = world_table_.address;
  copy(context, &image, sizeof image, false);
  kernel_context_ = {image, context};
  mps_guard_.emplace(*gpu_, host.ring != nullptr ? *host.ring : ring());
  count_blocks(host.size);
  sharers_ = find_sharers(host.job_tag, gpu_->ordinal());
}

/// The kernels of one process do not take turns, so its ranks must all fit the GPU at once.
unsigned GpuContext::most_waiting_blocks() const {
  const auto sharers = static_cast<unsigned>(std::max(sharers_.use_count(), 1L));
  return std::clamp(multiprocessors_ / sharers, 1U, most_waiting_blocks_);
}

/// The GPU spreads blocks over its multiprocessors, and a rank that is late may first have to run a kernel
/// that needs an empty one. So each waiting block counts as a whole multiprocessor.
///
/// Under MPS, all the job's ranks may be on this GPU, and the driver counts only this rank's share of it. If
/// nobody has set a share, other jobs may have waiting blocks there too.
void GpuContext::count_blocks(int ranks) {
  constexpr int kMostSharers = 16;
  constexpr int kJobsOfGpu = 4;
  const int own = std::max(gpu_->attribute(cuda::kMultiprocessors), 1);
  multiprocessors_ = own;
  most_waiting_blocks_ = own;
  if (!is_under_mps()) return;
  const std::string share = variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE").value_or("100");
  const auto percent = static_cast<int>(std::clamp(std::strtol(share.c_str(), nullptr, 10), 1L, 100L));
  const int of_job = percent < 100 ? own * 100 / percent : own / kJobsOfGpu;
  most_waiting_blocks_ = std::clamp(of_job / std::min(ranks, kMostSharers), 1, own);
}

/// A running kernel may read the entry, and keep what it has read. So each word is written whole, and the
/// heap last.
void GpuContext::update_peer(int rank, const impl::Peer& peer) {
  impl::Peer& entry = kernel_peers_[rank];
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  stream_.write(&entry.native_atomics, &peer.native_atomics, sizeof peer.native_atomics);
  stream_.write(&entry.heap_for_atomics, &peer.heap_for_atomics, sizeof peer.heap_for_atomics);
  stream_.write(&entry.heaps[1], &peer.heaps[1], sizeof peer.heaps[1]);
  stream_.synchronize();
}

bool GpuContext::is_shared_with(int rank, const void* in_its_heap) {
  std::atomic<PeerGpu>& known = peer_gpus_[rank];
  if (known == PeerGpu::unknown) known = gpu_->holds(in_its_heap) ? PeerGpu::same : PeerGpu::other;
  return known == PeerGpu::same;
}

void GpuContext::zero(void* data, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  stream_.zero(data, bytes);
  stream_.synchronize();
}

}  // namespace farheap::client
