#include "client/src/bootstrap/daemon_start.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "client/src/base/process.hpp"
#include "common/argument_list.hpp"
#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"

namespace farheap::client {
namespace {

namespace fs = std::filesystem;

fs::path find_library() noexcept {
  Dl_info library{};
  std::error_code none;
  return dladdr(reinterpret_cast<void*>(&find_library), &library) != 0
             ? fs::canonical(library.dli_fname, none)
             : "";
}

/// It is found when the library is loaded, since the library's path may be relative to that moment's
/// directory.
const fs::path kLibrary = find_library();

std::string find_farheapd() {
  std::vector<fs::path> places{kLibrary.parent_path() / "../bin",
                               kLibrary.parent_path() / FARHEAP_LIB_TO_BIN};
  std::istringstream path(variable("PATH").value_or(""));
  for (std::string place; std::getline(path, place, ':');) places.emplace_back(place);
  for (const fs::path& place : places) {
    const fs::path program = (place / "farheapd").lexically_normal();
    if (place.is_absolute() && access(program.c_str(), X_OK) == 0) return program;
  }
  throw Failure(Code::unavailable, "no daemon runs, and farheapd is neither in ",
                quote(places.front().lexically_normal().string()),
                " nor on the PATH; install it there, or point FARHEAP_SOCKET at a daemon");
}

/// The daemon outlives this rank and serves others, so it gets only the variables that tune it and its
/// libraries. `entry` is NAME=VALUE.
bool is_passed_on(std::string_view entry) {
  constexpr std::array kTuning{
      "FARHEAP_",
      "FI_",
      "UCX_",
      "IBV_",
      "MLX5_",
      "RDMAV_",
      "SLINGSHOT_",
      "GRPC_",
      "OPENSSL_",
      "CUDA_MPS_",
      "CUDA_CACHE_",
      "ASAN_",
      "LSAN_",
      "TSAN_",
      "UBSAN_",
      "HOME=",
      "PATH=",
      "LD_LIBRARY_PATH=",
      "TZ=",
      "SLURM_CPU_BIND_TYPE=",
      "SLURM_CPU_BIND_LIST=",
      "CUDA_VISIBLE_DEVICES=MIG-"};  // a process reaches only the instance that it names
  constexpr std::array kOfRanks{"FARHEAP_RANK", "FARHEAP_JOB", "FARHEAP_RUN=", "FARHEAP_UNIQUE_ID="};
  constexpr std::array kOfClusters{
      "FARHEAP_CONFIG=",  "FARHEAP_LISTEN=",       "FARHEAP_ADVERTISE=",   "FARHEAP_REGISTRY=",
      "FARHEAP_TLS_DIR=", "FARHEAP_ETCD_TLS_DIR=", "FARHEAP_SECRET_FILE=", "FARHEAP_METRICS="};
  const auto matches = [&](const char* start) { return entry.starts_with(start); };
  return std::ranges::any_of(kTuning, matches) && std::ranges::none_of(kOfRanks, matches) &&
         std::ranges::none_of(kOfClusters, matches);
}

/// Returns a copy whose number is above those that the daemon is given. The original may be among those
/// numbers, if this process has closed some of its standard descriptors.
Descriptor copy_above_reserved(const Descriptor& descriptor) {
  return Descriptor::checked(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, kDaemonLockDescriptor + 1),
                             "copy a descriptor");
}

/// The child process, which forks the daemon and exits at once.
class IntermediateChild {
 public:
  IntermediateChild(const std::vector<std::string>& command, std::vector<std::string> variables, int channel,
                    int lock) {
    const ArgumentList arguments(command);
    const ArgumentList environment(std::move(variables));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_adddup2(&actions, channel, standard);
    posix_spawn_file_actions_adddup2(&actions, lock, kDaemonLockDescriptor);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const int error =
        posix_spawn(&id_, command[0].c_str(), &actions, &attributes, arguments.get(), environment.get());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
      throw Failure(Code::unavailable, "cannot start ", quote(command[0]), ": ", describe_errno(error));
  }
  IntermediateChild(const IntermediateChild&) = delete;
  IntermediateChild& operator=(const IntermediateChild&) = delete;

  /// If the program has reaped the child, its pid may belong to another process and must not be signalled.
  ~IntermediateChild() {
    if (waitpid(id_, nullptr, WNOHANG) != 0) return;
    kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

 private:
  pid_t id_ = -1;
};

/// Returns all that the daemon writes until it closes the socket, or nothing if that takes too long.
std::optional<std::string> read_until_closed(const Descriptor& channel, const Backoff& backoff) {
  std::string words;
  std::array<char, 1024> piece{};
  for (;;) {
    const ssize_t got = recv(channel.get(), piece.data(), piece.size(), MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN)) return words;
    if (got > 0) words.append(piece.data(), got);
    if (got < 0 && !backoff.pause()) return std::nullopt;
  }
}

}  // namespace

void start_daemon(const SpawnOptions& options, const Descriptor& lock, const Backoff& backoff) {
  std::vector<std::string> command{find_farheapd(), "--own", "--restart-grace=0",
                                   "--socket=" + options.socket};
  command.insert(command.end(), options.flags.begin(), options.flags.end());
  if (!variable("FARHEAP_IDLE_EXIT")) command.push_back("--idle-exit=" + options.idle_exit);
  std::vector<std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (is_passed_on(*entry)) variables.emplace_back(*entry);
  }

  // If another thread's fork kept the daemon's end of the socket or the lock open, a wait for either would
  // never end.
  Descriptor channel;
  std::optional<UninheritedDescriptor> its_end(std::in_place, [&] {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("create a socket");
    channel = Descriptor(ends[0]);
    return copy_above_reserved(Descriptor(ends[1]));
  });
  const UninheritedDescriptor its_lock([&] { return copy_above_reserved(lock); });
  const std::string line = options.secret + '\n';
  if (send(channel.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0)
    throw_errno("send a daemon its secret");
  const IntermediateChild child(command, std::move(variables), its_end->get().get(), its_lock.get().get());
  its_end.reset();

  std::optional<std::string> words = read_until_closed(channel, backoff);
  if (words && words->ends_with(kDaemonIsReady)) return;
  const std::string log = cat("; see ", quote(auto_started_log_path(options.socket)));
  if (!words) {
    throw Failure(Code::unavailable, quote(command[0]), " is not ready after ",
                  format_duration(backoff.spent()), log);
  }
  words->erase(words->find_last_not_of('\n') + 1);
  throw Failure(Code::unavailable, "no daemon runs, and ", quote(command[0]), " failed to start",
                words->empty() ? log : ": " + printable(*words));
}

}  // namespace farheap::client
