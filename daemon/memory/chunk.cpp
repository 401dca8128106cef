#include "daemon/memory/chunk.hpp"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <cstring>

#include "daemon/memory/open_gpu.hpp"
#include "daemon/memory/registered.hpp"

namespace farheap::daemon {

void check_fits_in_host(std::uint64_t bytes_each, std::uint64_t ranks) {
  struct sysinfo host {};
  if (sysinfo(&host) != 0) return;
  const std::uint64_t total = (host.totalram + host.totalswap) * host.mem_unit;
  if (bytes_each * ranks > total) {
    throw Failure(Code::exhausted, "the host has ", format_size(total), " of memory and ",
                  format_size(bytes_each), " are needed for each of ", ranks, " ranks; allocate less");
  }
}

Chunk::Chunk(std::uint64_t offset, std::uint64_t bytes, std::shared_ptr<OpenGpu> gpu,
             const RegistrationPlan& plan, Descriptor offered)
    : offset_(offset),
      bytes_(bytes),
      gpu_(std::move(gpu)),
      is_adopted_(offered),
      descriptor_(std::move(offered)) {
  if (gpu_) {
    if (!is_adopted_) descriptor_ = cuda::create_shareable_memory(gpu_->device, bytes);
    cuda::Reservation& view = gpu_view_.emplace(gpu_->device, bytes);
    view.place(0, descriptor_, bytes);
    data_ = view.data();
    if (!is_adopted_) {
      start_zeroing(offset, bytes, true);
      finish_zeroing();
    }
  } else {
    if (!is_adopted_) descriptor_ = create_sealed_memory("farheap-heap", bytes);
    if (is_adopted_ && size_of_offered_file(descriptor_) < bytes)
      throw Failure(Code::invalid_argument, "cannot adopt the memory: it runs past the end of its file");
    host_view_ = Mapping::shared(descriptor_, bytes);
    data_ = host_view_.data();
  }
  registrations_.open(plan, {data_, bytes}, gpu_ ? &gpu_->device : nullptr);
}

Chunk::Chunk(const std::shared_ptr<Registered>& region)
    : offset_(0),
      bytes_(region->bytes()),
      is_adopted_(true),
      data_(region->data()),
      region_registrations_(region, &region->nic_registrations()) {}

Chunk::~Chunk() {
  if (is_discarded_ && !is_adopted_ && !gpu_) madvise(data_, bytes_, MADV_REMOVE);
}

void Chunk::start_zeroing(std::uint64_t offset, std::uint64_t bytes, bool pinned) {
  if (gpu_) {
    gpu_->zeroing.zero(at(offset), bytes);
    return;
  }
  const auto page = static_cast<std::uint64_t>(getpagesize());
  const std::uint64_t end = offset + bytes;
  const std::uint64_t first_page = round_up(offset, page);
  const std::uint64_t last_page = end / page * page;
  if (pinned || registrations_.pins() || first_page >= last_page ||
      madvise(at(first_page), last_page - first_page, MADV_REMOVE) != 0) {
    std::memset(at(offset), 0, bytes);
  } else {
    std::memset(at(offset), 0, first_page - offset);
    std::memset(at(last_page), 0, end - last_page);
  }
}

void Chunk::finish_zeroing() {
  if (gpu_) gpu_->zeroing.synchronize();
}

}  // namespace farheap::daemon
