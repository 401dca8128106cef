#include "daemon/memory/gpus.hpp"

#include <algorithm>
#include <list>

#include "daemon/base/log.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// A pin serves every GPU but belongs to one, which it therefore keeps open.
struct PinnedArenas {
  PinnedArenas(cuda::Ordinal ordinal, const std::vector<std::span<std::byte>>& arenas) : owner(ordinal) {
    for (const std::span<std::byte> arena : arenas) pins.emplace_back(owner, arena.data(), arena.size());
  }

  cuda::Gpu owner;
  std::list<cuda::Pin> pins;
};

/// Throws with `Code::not_found` if the process does not see the GPU.
cuda::Ordinal find_gpu(const std::string& uuid) {
  if (const std::optional<cuda::Ordinal> ordinal = cuda::Gpu::find(uuid)) return *ordinal;
  std::string known;
  for (const std::string& other : cuda::Gpu::all_uuids()) known += cat(known.empty() ? "" : ", ", other);
  throw Failure(Code::not_found, "the daemon cannot see ", quote(uuid), ", only ", known,
                "; restart it with that GPU in CUDA_VISIBLE_DEVICES");
}

/// A GPU about which the driver gives an error is nobody's peer, so that it does not close the others.
GpuLinks find_links(cuda::Ordinal ordinal) {
  const cuda::Driver& driver = cuda::driver();
  GpuLinks links{.ordinal = static_cast<std::uint32_t>(ordinal)};
  const int count = std::min(cuda::Gpu::count(), 64);
  for (cuda::Ordinal other = 0; other < count; ++other) {
    int maps = 1;
    int native = 1;
    const bool is_known =
        other == ordinal ||
        (driver.can_access_peer(&maps, ordinal, other) == cuda::kSuccess &&
         driver.peer_attribute(&native, cuda::kNativePeerAtomics, ordinal, other) == cuda::kSuccess);
    links.maps |= std::uint64_t{is_known && maps != 0} << other;
    links.native_atomics |= std::uint64_t{is_known && native != 0} << other;
  }
  return links;
}

/// Throws unless the GPU has what heaps and `CopyStream` take for granted.
void check_abilities(OpenGpu& gpu) {
  if (const std::size_t unit = cuda::mapping_granularity(gpu.device); unit > kChunkStep) {
    throw Failure(Code::unavailable, gpu.uuid, " maps memory in units of ", format_size(unit),
                  ", and farheap needs ", format_size(kChunkStep),
                  " or less; use another GPU, or host memory");
  }
  gpu.zeroing.check_tracking();
}

}  // namespace

Gpus::Gpus(EventLoop& loop, const Settings& settings, const topology::Machine& machine)
    : loop_(loop),
      linger_(settings.gpu_linger),
      scatter_(settings.scatter),
      peers_(settings.gpu_peers),
      pci_tree_(topology::discover_pci_tree(machine)),
      health_(loop),
      opener_(loop) {}

/// Work that is still queued holds its GPU, which must not be destroyed by its own thread.
Gpus::~Gpus() {
  health_.stop();
  opener_.stop();
  std::vector<std::shared_ptr<OpenGpu>> gpus;
  for (const auto& [uuid, weak] : opened_) {
    if (auto gpu = weak.lock()) gpus.push_back(std::move(gpu));
  }
  for (const auto& gpu : gpus) gpu->thread.stop();
  loop_.discard_posts();
  for (const auto& gpu : gpus) gpu->thread.stop();
}

std::shared_ptr<OpenGpu> Gpus::open(cuda::Ordinal ordinal) {
  if (auto gpu = opened_[ordinal].lock()) return gpu;

  auto gpu = std::make_shared<OpenGpu>(loop_, ordinal);
  check_abilities(*gpu);
  gpu->pinned_arenas = pinned_arenas_.lock();
  if (!gpu->pinned_arenas) {
    gpu->pinned_arenas = std::make_shared<PinnedArenas>(ordinal, arenas_);
    pinned_arenas_ = gpu->pinned_arenas;
  }
  gpu->description = cat(gpu->device.name(), " (", gpu->uuid, ')');
  gpu->links = keep_trusted(find_links(ordinal), peers_, gpu->all_bus_ids, pci_tree_);
  load_delivery_kernel(*gpu);
  log::info("opened ", gpu->description);
  opened_[ordinal] = gpu;
  return gpu;
}

void Gpus::load_delivery_kernel(OpenGpu& gpu) const {
  const void* image = delivery::kernel_image();
  if (image == nullptr) return;
  try {
    gpu.delivery_kernel = std::make_unique<cuda::Kernels>(
        gpu.device, image, std::initializer_list<const char*>{delivery::BatchCall::kKernel});
    gpu.can_rely_on_kernel =
        scatter_ == Scatter::kernel || (scatter_ == Scatter::automatic && gpu.device.is_time_sliced());
  } catch (const Failure& failure) {
    if (scatter_ == Scatter::kernel) throw Failure(failure.code(), failure.what(), "; set scatter to writes");
    log::warning("short operations will reach ", gpu.description, " slowly: ", failure.what());
  }
}

void Gpus::open_gpu_queue(const std::string& uuid, Opened done) {
  auto gpu_queue = std::make_shared<std::shared_ptr<GpuQueue>>();
  opener_.submit(
      [this, uuid, gpu_queue] {
        const std::shared_ptr<OpenGpu> gpu = open(find_gpu(uuid));
        *gpu_queue = gpu->thread.keep(std::make_unique<GpuQueue>(gpu));
      },
      [this, uuid, gpu_queue, done = std::move(done)](const std::optional<Failure>& failure) {
        if (failure) {
          const auto refuse = [done](const Failure& reason) { done(nullptr, reason); };
          return health_.on_open_failure(uuid, *failure, refuse);
        }
        open_[(*gpu_queue)->gpu->uuid] = {(*gpu_queue)->gpu, Clock::now()};
        done(std::move(*gpu_queue), std::nullopt);
      });
}

void Gpus::find_paths(std::vector<Pair> pairs, const Found& done) {
  const auto paths = std::make_shared<std::vector<GpuPath>>();
  if (std::ranges::all_of(pairs, [](const Pair& pair) { return pair.first == pair.second; })) {
    for (const auto& [from, to] : pairs) paths->push_back(choose_path(from->links, to->links));
    return done(*paths, std::nullopt);
  }
  opener_.submit(
      [this, pairs = std::move(pairs), paths] {
        for (const auto& [from, to] : pairs) paths->push_back(peer_links_.find_path(from, to));
      },
      [paths, done](const std::optional<Failure>& failure) {
        if (failure) paths->clear();
        done(*paths, failure);
      });
}

void Gpus::check_health() {
  for (const auto& [uuid, entry] : open_) health_.check(*entry.gpu);
}

void Gpus::close_unused() {
  const Clock::time_point now = Clock::now();
  for (auto entry = open_.begin(); entry != open_.end();) {
    auto& [gpu, last_used] = entry->second;
    if (gpu.use_count() > 1) last_used = now;
    if (now - last_used <= linger_) {
      ++entry;
      continue;
    }
    log::info("closing ", gpu->description);
    opener_.submit([last = std::move(gpu)]() mutable { last.reset(); }, [](const std::optional<Failure>&) {});
    entry = open_.erase(entry);
  }
}

std::vector<std::string> Gpus::describe() const {
  std::vector<std::string> descriptions;
  descriptions.reserve(open_.size());
  for (const auto& [uuid, entry] : open_) descriptions.push_back(entry.gpu->description);
  return descriptions;
}

}  // namespace farheap::daemon
