#include "daemon/keeper/keeper_start.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>

#include <csignal>
#include <vector>

#include "common/argument_list.hpp"
#include "common/environment.hpp"
#include "common/keeper_socket.hpp"
#include "daemon/keeper/protocol.hpp"

namespace farheap::daemon {
namespace {

constexpr int kLauncherPipeDescriptor = kKeeperSocketDescriptor + 1;

std::vector<std::string> keeper_command(const Settings& settings) {
  return {kKeeperProgramName,
          "--keeper",
          "--inherited-socket",
          "--socket=" + settings.socket,
          "--node=" + settings.node,
          "--log=" + settings.choices.at("log").text,
          "--log-format=" + settings.choices.at("log_format").text};
}

/// The keeper needs none of the daemon's settings, and is not what a service manager has started.
std::vector<std::string> keeper_variables(bool has_launcher) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("FARHEAP_") && !text.starts_with("LISTEN_") && !text.starts_with("NOTIFY_SOCKET="))
      variables.emplace_back(text);
  }
  if (has_launcher) variables.push_back(cat(kLauncherPipeVariable, '=', kLauncherPipeDescriptor));
  return variables;
}

/// A process that reads the daemon's log from a pipe or a socket waits until all writers have closed it. So
/// the keeper, which outlives the daemon, shares only a file or a terminal.
bool may_share_log() {
  struct stat status {};
  return fstat(STDERR_FILENO, &status) == 0 && (S_ISREG(status.st_mode) || S_ISCHR(status.st_mode));
}

Descriptor copy_above_the_keepers(int descriptor) {
  return Descriptor::checked(fcntl(descriptor, F_DUPFD_CLOEXEC, kLauncherPipeDescriptor + 1),
                             "copy a descriptor");
}

}  // namespace

std::optional<int> launcher_pipe() {
  const int number = std::atoi(variable(kLauncherPipeVariable).value_or("-1").c_str());
  struct stat status {};
  if (number > STDERR_FILENO && fstat(number, &status) == 0 && S_ISFIFO(status.st_mode)) return number;
  return std::nullopt;
}

void close_descriptors_of_daemon() { closefrom(kLauncherPipeDescriptor + (launcher_pipe() ? 1 : 0)); }

/// The keeper inherits the daemon's blocked signals, so none can end it before it has begun to watch them.
pid_t start_keeper(const Settings& settings, const Descriptor& socket) {
  const Descriptor its_socket = copy_above_the_keepers(socket.get());
  const std::optional<int> pipe = launcher_pipe();
  const Descriptor its_pipe = pipe ? copy_above_the_keepers(*pipe) : Descriptor();
  const ArgumentList arguments(keeper_command(settings));
  const ArgumentList environment(keeper_variables(pipe.has_value()));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
  if (!may_share_log()) posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, its_socket.get(), kKeeperSocketDescriptor);
  if (pipe) posix_spawn_file_actions_adddup2(&actions, its_pipe.get(), kLauncherPipeDescriptor);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  // This name still leads to the daemon's program after an upgrade has replaced the file.
  pid_t keeper = -1;
  const int error =
      posix_spawn(&keeper, "/proc/self/exe", &actions, &attributes, arguments.get(), environment.get());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw Failure(Code::unavailable, "cannot start a keeper: ", describe_errno(error));
  return keeper;
}

}  // namespace farheap::daemon
