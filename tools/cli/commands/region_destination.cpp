#include "tools/cli/commands/region_destination.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <charconv>
#include <csignal>

#include "common/pipe.hpp"
#include "common/random.hpp"

namespace farheap::cli {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> draft_to_remove = nullptr;

void remove_draft_and_end(int signal) {
  if (const char* draft = draft_to_remove) unlink(draft);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

/// The number of the descriptor that a path such as /dev/stdout or /dev/fd/3 stands for. Opening such a path
/// again would lose the position in the file, and that it is appended to.
std::optional<int> own_descriptor_at(fs::path path) {
  constexpr int kMostLinks = 40;
  if (path == "-") return STDOUT_FILENO;
  std::error_code error;
  const fs::path descriptors = fs::canonical("/proc/self/fd", error);
  for (int links = 0; links < kMostLinks && !error; ++links) {
    const fs::path directory = fs::canonical(fs::absolute(path, error).parent_path(), error);
    const std::string name = path.filename();
    int number = -1;
    if (!error && directory == descriptors) std::from_chars(name.data(), name.data() + name.size(), number);
    if (number >= 0 && name == cat(number)) return number;
    path = directory / fs::read_symlink(path, error);
  }
  return std::nullopt;
}

}  // namespace

/// A handler removes the file before a signal ends the process. For SIGKILL a second process waits for the
/// end of this one. It has a group of its own, so that a signal to the command's group spares it.
DraftName::DraftName(const fs::path& directory) : path_(directory / cat(".farheap-", hex(random_id()))) {
  Pipe pipe = Pipe::create();
  const Descriptor reader = std::move(pipe.reader);
  pipe_to_remover_ = std::move(pipe.writer);
  remover_ = fork();
  if (remover_ < 0) throw_errno("start a process");
  if (remover_ == 0) {
    dup2(reader.get(), STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    pollfd end{.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&end, 1, -1) < 0) continue;
    unlink(path_.c_str());
    _exit(0);
  }
  setpgid(remover_, remover_);

  draft_to_remove = path_.c_str();
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    if (std::signal(signal, remove_draft_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);  // as under nohup
  }
}

DraftName::~DraftName() {
  unlink(path_.c_str());
  draft_to_remove = nullptr;
  pipe_to_remover_ = {};
  waitpid(remover_, nullptr, 0);
}

RegionDestination::RegionDestination(const std::string& path)
    : description_(path == "-" ? "standard output" : quote(path)), action_(cat("write ", description_)) {
  std::signal(SIGXFSZ, SIG_IGN);
  if (const std::optional<int> own = own_descriptor_at(path)) {
    file_ = Descriptor::checked(fcntl(*own, F_DUPFD_CLOEXEC, 0), action_);
    return;
  }
  std::error_code none;
  const fs::file_status before = fs::status(path, none);
  if (exists(before) && !is_regular_file(before)) {
    file_ = Descriptor::checked(open(path.c_str(), O_WRONLY | O_CLOEXEC), action_);
    return;
  }
  path_ = exists(before) ? fs::canonical(path) : fs::absolute(path);
  draft_.emplace(path_.parent_path());
  file_ = Descriptor::checked(open(draft_->c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), action_);
  if (exists(before)) fchmod(file_.get(), static_cast<mode_t>(before.permissions()));
}

void RegionDestination::append(const std::byte* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t written = write(file_.get(), data + done, bytes - done);
    if (written >= 0) {
      done += written;
    } else if (errno == EAGAIN) {  // whoever has opened the descriptor has made it non-blocking
      pollfd room{.fd = file_.get(), .events = POLLOUT};
      poll(&room, 1, -1);
    } else if (errno == EFBIG) {
      throw Failure(Code::exhausted, "cannot ", action_, ": it would pass the limit on a file's size; ",
                    "raise `ulimit -f`, or choose another file system");
    } else {
      throw_errno(action_);
    }
  }
}

void RegionDestination::finish() {
  if (draft_ && (fsync(file_.get()) != 0 || rename(draft_->c_str(), path_.c_str()) != 0))
    throw_errno(action_);
}

}  // namespace farheap::cli
