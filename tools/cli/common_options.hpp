// The options that several commands have, and the choice of the daemon to ask.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "tools/cli/command_line.hpp"

namespace farheap::cli {

/// The option --socket, and the daemons that a command asks with or without it.
class SocketOption {
 public:
  /// Declares the option on `command`, which then refers to this object.
  void declare(CLI::App& command);

  /// The option's value. It is empty if the option was not given.
  const std::string& value() const { return socket_; }
  /// Whether the user has named a daemon, with the option or with FARHEAP_SOCKET.
  bool is_daemon_named() const;
  /// The sockets at which to look for a daemon, the likeliest first. There is at least one.
  Words candidates() const;
  /// Returns the socket of one daemon. Among several auto-started daemons it takes the youngest that has a
  /// job, or else the youngest, and names the others on standard error.
  std::string choose() const;

 private:
  std::string socket_;
};

/// The options --socket and --json, which most commands that ask a daemon have.
struct QueryOptions {
  SocketOption socket;
  bool json = false;

  /// Declares both options on `command`, which then refers to this object.
  void declare(CLI::App& command);
};

/// Declares the flag --json on `command`.
void add_json_flag(CLI::App& command, bool& json);

/// Declares the option --transport on a command that starts private daemons.
CLI::Option* add_transport_option(CLI::App& command, std::string& transport);

}  // namespace farheap::cli
