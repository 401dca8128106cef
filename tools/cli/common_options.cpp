#include "tools/cli/common_options.hpp"

#include <algorithm>
#include <iostream>

#include "common/environment.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::cli {

void SocketOption::declare(CLI::App& command) {
  command
      .add_option("--socket", socket_,
                  "The daemon's socket. Default: $FARHEAP_SOCKET, or else that of a running daemon")
      ->type_name("PATH");
}

bool SocketOption::is_daemon_named() const { return !socket_.empty() || variable("FARHEAP_SOCKET"); }

Words SocketOption::candidates() const { return socket_.empty() ? find_daemons() : Words{socket_}; }

std::string SocketOption::choose() const {
  const auto has_jobs = [](const std::string& socket) {
    try {
      return !fetch_status(socket).jobs.empty();
    } catch (const Failure&) {
      return false;  // That daemon has just exited.
    }
  };
  const Words sockets = candidates();
  const auto busy = sockets.size() > 1 ? std::ranges::find_if(sockets, has_jobs) : sockets.end();
  const std::string& chosen = busy != sockets.end() ? *busy : sockets.front();
  for (const std::string& other : sockets) {
    if (other != chosen) std::cerr << "farheap: another daemon of yours is at --socket " << other << '\n';
  }
  return chosen;
}

void QueryOptions::declare(CLI::App& command) {
  socket.declare(command);
  add_json_flag(command, json);
}

void add_json_flag(CLI::App& command, bool& json) { command.add_flag("--json", json, "Print JSON"); }

CLI::Option* add_transport_option(CLI::App& command, std::string& transport) {
  return command.add_option("--transport", transport, "The network library that the private daemons use")
      ->type_name("auto|ucx|libfabric");
}

}  // namespace farheap::cli
