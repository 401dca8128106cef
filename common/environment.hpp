// What a process learns from its environment: variables, its machine, and where its user's daemon keeps its
// files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace farheap {

/// Returns the value of an environment variable. An empty variable counts as unset.
std::optional<std::string> variable(const std::string& name);

/// Returns this machine's host name.
std::string host_name();
/// Returns the kernel's random id of this boot, or "" if /proc does not give it.
std::string boot_id();
/// Returns the number of this process's namespace of a kind such as "net", or 0 if /proc does not give it.
std::uint64_t namespace_of(const char* kind);
/// Returns whether only this user can change the directory. That matters under /tmp, where anyone can create
/// a name first.
bool is_private_directory(const std::string& directory);

/// Returns /run/farheap for root. For other users it returns $XDG_RUNTIME_DIR/farheap if they can use that,
/// and otherwise /tmp/farheap-UID.
std::string runtime_directory();
/// Creates the runtime directory if need be, and throws if another user can change it.
void claim_runtime_directory();

/// Returns where a daemon that this user starts listens by default.
std::string default_socket_path();
/// Returns where a daemon that root starts listens by default.
std::string system_socket_path();
/// Returns $FARHEAP_SOCKET if it is set, and otherwise the first of those two sockets at which a daemon
/// listens. A persistent daemon is one that a user or the system has started, unlike an auto-started one.
std::optional<std::string> find_persistent_daemon();
/// Returns whether a process listens at the socket. It is false for a socket that a dead daemon has left.
bool is_listened_on(const std::string& socket);

}  // namespace farheap
