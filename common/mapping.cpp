#include "common/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstdint>

#include "common/units.hpp"

namespace farheap {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kUnbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::byte* map(std::byte* at, std::size_t bytes, int protection, int flags, int file,
               std::size_t offset = 0) {
  void* data = mmap(at, bytes, protection, flags, file, static_cast<off_t>(offset));
  if (data == MAP_FAILED) throw_errno(cat("map ", format_size(bytes)));
  madvise(data, bytes, MADV_DONTFORK);
  return static_cast<std::byte*>(data);
}

}  // namespace

Descriptor create_sealed_memory(const char* name, std::size_t bytes) {
  // The kernel would answer with SIGXFSZ, which ends a process that has not asked otherwise.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    throw Failure(Code::exhausted, "cannot create ", format_size(bytes),
                  " of shared memory: it is a file, and ", program_invocation_short_name,
                  " has a file size limit of ", format_size(limit.rlim_cur),
                  "; raise it with ulimit -f, or with LimitFSIZE in a systemd unit");
  }
  auto file =
      Descriptor::checked(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory");
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
    throw_errno(cat("create ", format_size(bytes), " of shared memory"));
  }
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_errno("seal shared memory");
  }
  return file;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

Mapping Mapping::shared(const Descriptor& file, std::size_t bytes, std::size_t offset) {
  return {map(nullptr, bytes, kReadWrite, MAP_SHARED, file.get(), offset), bytes};
}

Mapping Mapping::anonymous(std::size_t bytes) {
  return {map(nullptr, bytes, kReadWrite, kUnbacked, -1), bytes};
}

Mapping Mapping::reserve(std::size_t bytes, std::size_t alignment) {
  std::byte* unaligned = map(nullptr, bytes + alignment, PROT_NONE, kUnbacked, -1);
  const auto address = reinterpret_cast<std::uintptr_t>(unaligned);
  const std::size_t lead = round_up(address, alignment) - address;
  if (lead > 0) munmap(unaligned, lead);
  munmap(unaligned + lead + bytes, alignment - lead);
  return {unaligned + lead, bytes};
}

void Mapping::place(std::size_t offset, const Descriptor& file, std::size_t bytes) {
  map(data_ + offset, bytes, kReadWrite, MAP_SHARED | MAP_FIXED, file.get());
  madvise(data_ + offset, bytes, MADV_DOFORK);
}

void Mapping::vacate(std::size_t offset, std::size_t bytes) {
  map(data_ + offset, bytes, PROT_NONE, kUnbacked | MAP_FIXED, -1);
}

}  // namespace farheap
