#include "client/src/gpu/gpu_context.hpp"

#include <algorithm>
#include <bit>

#include "common/units.hpp"

namespace farheap::client {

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
                      MeetingCall::kKernel,  FoldCall::kKernel, CopyCall::kKernel,    BatchCall::kKernel};
  kernels_.emplace(*gpu_, kernel_image(), names);
}

const cuda::Kernels& GpuContext::kernels() const {
  if (kernels_) return *kernels_;
  throw Failure(
      Code::unavailable,
      "this call needs a kernel, and libfarheap was built without the CUDA Toolkit; build it with one");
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

/// The table's three lists follow it.
Uploaded<impl::TeamTable> GpuContext::upload(const impl::TeamTable& team) {
  std::vector<int> lists(team.ranks, team.ranks + team.size);
  lists.insert(lists.end(), team.neighbours, team.neighbours + team.neighbour_count());
  lists.insert(lists.end(), team.node_starts, team.node_starts + team.nodes + 1);
  const std::size_t list_bytes = lists.size() * sizeof(int);
  std::shared_ptr<void> storage = take_storage(sizeof team + list_bytes);
  auto* table = static_cast<impl::TeamTable*>(storage.get());

  impl::TeamTable image = team;
  image.ranks = reinterpret_cast<int*>(table + 1);
  image.neighbours = image.ranks + team.size;
  image.node_starts = image.neighbours + team.neighbour_count();
  copy(table + 1, lists.data(), list_bytes, false);
  copy(table, &image, sizeof image, false);
  return {table, image, std::move(storage)};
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
  kernel_context_ = {context, image};
  mps_guard_.emplace(*gpu_, host.ring != nullptr ? *host.ring : ring());
}

void GpuContext::update_peer(int rank, const impl::Peer& peer) {
  copy(kernel_peers_ + rank, &peer, sizeof peer, false);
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
