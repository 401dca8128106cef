// Where the keeper of a daemon's regions listens, and how a launcher makes the keeper exit with its private
// daemon.
#pragma once

#include <string>

namespace farheap {

/// Returns the daemon's socket with ".keeper" appended, or an abstract name if that path would be too long.
std::string keeper_socket_for(const std::string& daemon_socket);

/// A launcher may set this variable to the number of a pipe's reading end. A keeper that the daemon starts
/// then ends once the pipe has no writer.
inline constexpr const char* kLauncherPipeVariable = "FARHEAP_LAUNCHER_PIPE";

}  // namespace farheap
