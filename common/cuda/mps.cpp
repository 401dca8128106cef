#include "common/cuda/mps.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "common/descriptor.hpp"
#include "common/pipe.hpp"
#include "common/units.hpp"

namespace farheap::cuda {
namespace {

constexpr const char* kControlProgram = "nvidia-cuda-mps-control";
constexpr Duration kControlTimeout = std::chrono::seconds(4);

/// It uses `vfork`, since `posix_spawn` would allocate memory for its redirections.
[[gnu::noinline]] pid_t start_control_program(int input, int output) {
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const pid_t child = vfork();
  if (child != 0) return child;
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  execlp(kControlProgram, kControlProgram, nullptr);
  _exit(127);
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
}

/// A series of commands to the MPS control daemon, which share one deadline.
class MpsControl {
 public:
  /// Calls `visit` with the process ids of each client and of its server. Returns false if there is no list.
  template <class Visit>
  bool for_each_client(Visit visit) {
    std::optional<std::string_view> table = ask_until("ps\n", "PID");
    if (!table) return false;
    struct stat own_namespace {};
    stat("/proc/self/ns/pid", &own_namespace);
    for (std::size_t end = table->find('\n'); end != std::string_view::npos;
         end = table->find('\n', end + 1)) {
      pid_t client = 0;
      pid_t server = 0;
      unsigned long long space = 0;
      // The columns are PID, ID, SERVER, DEVICE and NAMESPACE.
      const int fields = std::sscanf(table->data() + end + 1, "%d %*d %d %*s %llu", &client, &server, &space);
      if (fields == 3 && space == own_namespace.st_ino) visit(client, server);
    }
    return true;
  }

  bool terminate(pid_t client, pid_t server) {
    std::array<char, 64> command{};
    std::snprintf(command.data(), command.size(), "terminate_client %d %d\n", server, client);
    return ask_until(command.data(), "0\n").has_value();
  }

 private:
  /// Repeats the command, since the control daemon refuses a caller while it serves another. That happens
  /// when the ranks of a job end together.
  std::optional<std::string_view> ask_until(std::string_view command, std::string_view start_of_answer) {
    if (!has_mps_control()) return std::nullopt;
    while (Clock::now() < deadline_) {
      const std::string_view answer = ask(command);
      if (answer.starts_with(start_of_answer)) return answer;
      if (answer.empty()) break;
      poll(nullptr, 0, 5 + getpid() % 16);
    }
    return std::nullopt;
  }

  /// The answer is followed by a null byte. It is empty if the program cannot be run.
  std::string_view ask(std::string_view command) {
    Pipe input = Pipe::try_create();
    Pipe output = Pipe::try_create();
    if (write(input.writer.get(), command.data(), command.size()) < 0 || !output.reader) return {};
    input.writer = {};
    const pid_t child = start_control_program(input.reader.get(), output.writer.get());
    if (child < 0) return {};
    output.writer = {};

    std::size_t bytes = 0;
    bool has_ended = false;
    while (!has_ended && bytes + 1 < answer_.size() && Clock::now() < deadline_) {
      pollfd source{.fd = output.reader.get(), .events = POLLIN};
      if (poll(&source, 1, 50) <= 0) continue;
      const ssize_t count = read(source.fd, &answer_[bytes], answer_.size() - 1 - bytes);
      has_ended = count <= 0;
      if (!has_ended) bytes += count;
    }
    if (!has_ended) kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    answer_[bytes] = '\0';
    return {answer_.data(), bytes};
  }

  Clock::time_point deadline_ = Clock::now() + kControlTimeout;
  /// The buffer is too large for the stack of a signal handler. So only one thread at a time may use this
  /// class.
  static inline std::array<char, 256 * kKiB> answer_;
};

}  // namespace

bool has_mps_control() {
  const char* directory = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  const Descriptor pipes(open(directory != nullptr ? directory : "/tmp/nvidia-mps", O_PATH | O_CLOEXEC));
  return pipes && faccessat(pipes.get(), "control", F_OK, 0) == 0;
}

std::vector<pid_t> list_mps_clients() {
  std::vector<pid_t> clients;
  MpsControl().for_each_client([&](pid_t client, pid_t /*server*/) {
    if (std::ranges::count(clients, client) == 0) clients.push_back(client);
  });
  return clients;
}

bool terminate_mps_client(pid_t client) {
  MpsControl control;
  pid_t its_server = 0;
  control.for_each_client([&](pid_t listed, pid_t server) {
    if (listed == client) its_server = server;
  });
  return its_server != 0 && control.terminate(client, its_server);
}

}  // namespace farheap::cuda
