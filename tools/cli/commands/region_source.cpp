#include "tools/cli/commands/region_source.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "common/units.hpp"

namespace farheap::cli {

RegionSource::RegionSource(const std::string& path)
    : action_(cat("read ", path == "-" ? "standard input" : quote(path))),
      file_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status {};
  if (!file_ || fstat(file_.get(), &status) != 0)
    throw Failure(Code::invalid_argument, "cannot ", action_, ": ", describe_errno(errno));
  if (S_ISREG(status.st_mode))
    bytes_ = status.st_size - std::min(status.st_size, lseek(file_.get(), 0, SEEK_CUR));
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) buffer_pipe();
  if (bytes_ == 0) {
    throw Failure(Code::invalid_argument, "cannot ", action_,
                  ": a region is filled from a regular file or a pipe that is not empty");
  }
}

void RegionSource::buffer_pipe() {
  constexpr std::size_t kBufferBytes = 8 * kMiB;
  const std::uint64_t most = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize() / 2;
  fcntl(file_.get(), F_SETFL, fcntl(file_.get(), F_GETFL) & ~O_NONBLOCK);
  do {
    std::vector<std::byte>& buffer = buffered_.emplace_back(kBufferBytes);
    buffer.resize(read_file(buffer.data(), buffer.size()));
    bytes_ += buffer.size();
    if (bytes_ > most) {
      throw Failure(Code::exhausted, "cannot ", action_, ": a pipe may bring half of the machine's memory, ",
                    format_size(most), "; load it from a regular file");
    }
  } while (buffered_.back().size() == kBufferBytes);
}

std::size_t RegionSource::read_file(std::byte* to, std::size_t bytes) const {
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t got = ::read(file_.get(), to + done, bytes - done);
    if (got < 0) throw_errno(action_);
    if (got == 0) break;
    done += got;
  }
  return done;
}

void RegionSource::read(std::byte* to, std::size_t bytes) {
  std::size_t done = 0;
  while (done < bytes && !buffered_.empty()) {
    const std::vector<std::byte>& buffer = buffered_.front();
    const std::size_t count = std::min(bytes - done, buffer.size() - taken_);
    std::copy_n(buffer.data() + taken_, count, to + done);
    done += count;
    taken_ += count;
    if (taken_ < buffer.size()) break;
    buffered_.pop_front();
    taken_ = 0;
  }
  if (read_file(to + done, bytes - done) < bytes - done)
    throw Failure(Code::unavailable, "cannot ", action_, ": it has become shorter; try again");
}

}  // namespace farheap::cli
