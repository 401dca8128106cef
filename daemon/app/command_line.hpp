// farheapd's flags, which are made from the schema of settings.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace farheap::daemon {

/// What the arguments of farheapd ask for.
struct CommandLine {
  std::optional<int> exit_code;  ///< set if help, the version or an error has been printed
  std::string settings_file;
  bool check_only = false;
  bool is_auto_started = false;  ///< started by libfarheap
  bool is_keeper = false;
  bool inherits_socket = false;  ///< for a keeper that a daemon has started
  bool has_external_keeper = false;
  std::string registry_route;
  std::string gpu_to_find;  ///< for a process that only tells a daemon whether it sees this UUID
  std::map<std::string, std::string> flags;  ///< the settings that were given, by key
};

/// Prints the help, the version or a usage error by itself, and then sets `exit_code`.
CommandLine parse_command_line(int argc, char** argv);

}  // namespace farheap::daemon
