#include "tools/launch/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <thread>

#include "common/argument_list.hpp"
#include "common/descriptor.hpp"
#include "common/pipe.hpp"

namespace farheap::cli {
namespace {

/// Returns only if it fails.
void try_exec(const Launch& launch) {
  if (launch.own_group) setpgid(0, 0);
  for (const auto& [theirs, ours] : launch.descriptors) {
    const int result = theirs == ours ? fcntl(ours, F_SETFD, 0) : dup2(ours, theirs);
    if (result < 0) return;
  }
  for (const auto& [name, value] : launch.variables) {
    const int result = value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
    if (result != 0) return;
  }
  execvp(launch.command.at(0).c_str(), ArgumentList(launch.command).get());
}

}  // namespace

std::string Exit::describe() const {
  return signal != 0 ? cat("was killed by signal ", signal, " (", strsignal(signal), ')')
                     : cat("exited with status ", code);
}

Process::Process(const Launch& launch) {
  Pipe pipe = Pipe::create();
  const Descriptor error_reader = std::move(pipe.reader);
  Descriptor error_writer = std::move(pipe.writer);
  start([&] {
    try_exec(launch);
    const int error = errno;
    return write(error_writer.get(), &error, sizeof error) > 0 ? 127 : 126;
  });
  error_writer = {};
  if (int error = 0; read(error_reader.get(), &error, sizeof error) > 0) {
    waitpid(id_, nullptr, 0);
    throw Failure(Code::unavailable, "cannot start ", quote(launch.command.front()), ": ",
                  describe_errno(error));
  }
}

Process::Process(const std::function<int()>& body) { start(body); }

void Process::start(const std::function<int()>& body) {
  std::fflush(nullptr);
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) throw_errno("start a process");
  if (id_ > 0) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  const int code = body();
  std::fflush(nullptr);
  _exit(code);
}

Process::~Process() {
  if (exit_) return;
  signal(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  if (!exit_) kill(id_, number);
}

std::optional<Exit> Process::wait(Duration timeout) {
  for (const auto start = Clock::now(); !exit_; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (int status = 0; waitpid(id_, &status, WNOHANG) == id_) {
      exit_ =
          WIFSIGNALED(status) ? Exit{128 + WTERMSIG(status), WTERMSIG(status)} : Exit{WEXITSTATUS(status), 0};
    }
    if (exit_ || Clock::now() - start >= timeout) break;
  }
  return exit_;
}

Exit Process::wait_for_end() {
  for (siginfo_t ignored{}; !wait();) {
    if (waitid(P_PID, id_, &ignored, WEXITED | WNOWAIT) != 0 && errno != EINTR)
      throw_errno("wait for a process");
  }
  return *exit_;
}

void exec_program(const Launch& launch) {
  try_exec(launch);
  throw_errno(cat("start ", quote(launch.command.front())));
}

std::string sibling_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

}  // namespace farheap::cli
