#include "daemon/memory/registered.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/memory/gpus.hpp"
#include "proto/attach.pb.h"

namespace farheap::daemon {
namespace {

/// It bounds the address space that one registration can take from the daemon.
constexpr std::uint64_t kLargest = 1024 * kGiB;

void require(bool condition, std::string_view otherwise) {
  if (!condition) throw Failure(Code::invalid_argument, "cannot register the memory: ", otherwise);
}

}  // namespace

std::uint64_t size_of_offered_file(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct statfs system {};
  struct stat status {};
  require(seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstatfs(file.get(), &system) == 0 &&
              system.f_type == TMPFS_MAGIC && fstat(file.get(), &status) == 0,
          "its file could shrink; use memfd_create with MFD_ALLOW_SEALING and without MFD_HUGETLB");
  require(static_cast<std::uint64_t>(status.st_size) <= kLargest, "its file is larger than 1 TiB");
  return status.st_size;
}

Registered::Registered(const wire::Register& request, const std::vector<Piece>& pieces,
                       std::shared_ptr<OpenGpu> gpu, const RegistrationPlan& plan)
    : gpu_(std::move(gpu)), bytes_(request.bytes()) {
  check_size(bytes_);
  if (request.has_host_file()) {
    map_file(pieces, request.offset());
  } else {
    std::uint64_t shared = 0;
    if (request.has_gpu_pieces()) shared = map_pieces(pieces);
    if (request.has_cuda_ipc()) shared = open_ipc(request.cuda_ipc());
    if (request.has_new_cuda_ipc()) shared = create_ipc();
    check_within(request.offset(), shared);
    data_ += request.offset();
  }
  registrations_.open(plan, {data_, bytes_}, gpu_ ? &gpu_->device : nullptr);
}

void Registered::check_size(std::uint64_t bytes) {
  require(bytes > 0 && bytes <= kLargest, "its size must be from 1 byte to 1 TiB");
}

void Registered::check_within(std::uint64_t offset, std::uint64_t shared) const {
  require(offset <= shared && bytes_ <= shared - offset, "it runs past the end of its allocation");
}

/// Maps no more than was charged for.
void Registered::map_file(const std::vector<Piece>& pieces, std::uint64_t offset) {
  require(pieces.size() == 1, "one file must be offered");
  check_within(offset, size_of_offered_file(pieces[0].memory));
  const std::uint64_t lead = offset % static_cast<std::uint64_t>(getpagesize());
  file_ = Mapping::shared(pieces[0].memory, lead + bytes_, offset - lead);
  data_ = file_.data() + lead;
}

std::uint64_t Registered::map_pieces(const std::vector<Piece>& pieces) {
  std::uint64_t total = 0;
  for (const Piece& piece : pieces) {
    require(piece.bytes <= kLargest - total, "its pieces are larger than 1 TiB");
    total += piece.bytes;
  }
  cuda::Reservation& range = pieces_.emplace(gpu_->device, total);
  std::uint64_t offset = 0;
  for (const Piece& piece : pieces) {
    range.place(offset, piece.memory, piece.bytes);
    offset += piece.bytes;
  }
  data_ = range.data();
  return total;
}

std::uint64_t Registered::open_ipc(const std::string& handle) {
  cuda::IpcHandle ipc{};
  require(handle.size() == ipc.bytes.size(), "its cuIpc handle has the wrong size");
  handle.copy(ipc.bytes.data(), ipc.bytes.size());
  const cuda::OpenedMemory& memory = opened_.emplace(gpu_->device, ipc);
  data_ = memory.data();
  return memory.size();
}

/// A smaller allocation would share its page, and so its handle, with others of the daemon's.
std::uint64_t Registered::create_ipc() {
  const std::uint64_t whole = round_up(bytes_, 2 * kMiB);
  data_ = created_.emplace(gpu_->device, whole).data();
  gpu_->zeroing.zero(data_, whole);
  gpu_->zeroing.synchronize();
  const cuda::Current current(gpu_->device);
  cuda::IpcHandle ipc{};
  cuda::check(cuda::driver().ipc_handle(&ipc, data_), "make a cuIpc handle");
  cuda_ipc_.assign(ipc.bytes.data(), ipc.bytes.size());
  return bytes_;
}

}  // namespace farheap::daemon
