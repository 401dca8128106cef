#include "daemon/memory/gpus.hpp"

#include <list>

#include "daemon/base/log.hpp"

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

GpuLinks find_links(cuda::Ordinal ordinal) {
  const cuda::Driver& driver = cuda::driver();
  GpuLinks links{.ordinal = static_cast<std::uint32_t>(ordinal)};
  int count = 0;
  cuda::check(driver.device_count(&count), "count GPUs");
  for (cuda::Ordinal other = 0; other < std::min(count, 64); ++other) {
    int maps = 1;
    int native = 1;
    if (other != ordinal) {
      cuda::check(driver.can_access_peer(&maps, ordinal, other), "ask about peer access");
      cuda::check(driver.peer_attribute(&native, cuda::kNativePeerAtomics, ordinal, other),
                  "ask about peer atomics");
    }
    links.maps |= std::uint64_t{maps != 0} << other;
    links.native_atomics |= std::uint64_t{native != 0} << other;
  }
  return links;
}

}  // namespace

Gpus::Gpus(EventLoop& loop, const Settings& settings, const topology::Machine& machine)
    : loop_(loop),
      linger_(settings.gpu_linger),
      scatter_(settings.scatter),
      peers_(settings.gpu_peers),
      pci_tree_(topology::discover_pci_tree(machine)),
      opener_(loop) {}

/// Work that is still queued holds its GPU, which must not be destroyed by its own thread.
Gpus::~Gpus() {
  opener_.stop();
  std::vector<std::shared_ptr<OpenGpu>> gpus;
  for (const auto& [uuid, weak] : opened_) {
    if (auto gpu = weak.lock()) gpus.push_back(std::move(gpu));
  }
  for (const auto& gpu : gpus) gpu->thread.stop();
  loop_.discard_posts();
  for (const auto& gpu : gpus) gpu->thread.stop();
}

std::shared_ptr<OpenGpu> Gpus::open(const std::string& uuid) {
  const cuda::Ordinal ordinal = cuda::Gpu::find(uuid);
  if (auto gpu = opened_[uuid].lock()) return gpu;

  auto gpu = std::make_shared<OpenGpu>(loop_, ordinal);
  gpu->pinned_arenas = pinned_arenas_.lock();
  if (!gpu->pinned_arenas) {
    gpu->pinned_arenas = std::make_shared<PinnedArenas>(ordinal, arenas_);
    pinned_arenas_ = gpu->pinned_arenas;
  }
  gpu->description = cat(gpu->device.name(), " (", uuid, ')');
  gpu->links = keep_trusted(find_links(ordinal), peers_, gpu->all_bus_ids, pci_tree_);
  try {
    if (const void* image = delivery::kernel_image()) {
      gpu->delivery_kernel = std::make_unique<cuda::Kernels>(
          gpu->device, image, std::initializer_list<const char*>{delivery::BatchCall::kKernel});
      gpu->can_rely_on_kernel =
          scatter_ == Scatter::kernel || (scatter_ == Scatter::automatic && gpu->device.is_time_sliced());
    }
  } catch (const Failure& failure) {
    if (scatter_ == Scatter::kernel) throw Failure(failure.code(), failure.what(), "; set scatter to writes");
    log::warning("short operations will reach ", gpu->description, " slowly: ", failure.what());
  }
  log::info("opened ", gpu->description);
  opened_[uuid] = gpu;
  return gpu;
}

void Gpus::open_gpu_queue(const std::string& uuid, Opened done) {
  auto gpu_queue = std::make_shared<std::shared_ptr<GpuQueue>>();
  opener_.submit(
      [this, uuid, gpu_queue] {
        const std::shared_ptr<OpenGpu> gpu = open(uuid);
        *gpu_queue = gpu->thread.keep(std::make_unique<GpuQueue>(gpu));
      },
      [this, uuid, gpu_queue, done = std::move(done)](const std::optional<Failure>& failure) {
        if (*gpu_queue) open_[uuid] = {(*gpu_queue)->gpu, Clock::now()};
        done(std::move(*gpu_queue), failure);
      });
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
