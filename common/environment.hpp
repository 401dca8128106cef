// What a process learns from its surroundings: variables, and where its user's daemon keeps its files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace farheap {

/// An empty variable counts as unset.
std::optional<std::string> variable(const std::string& name);

std::string host_name();
/// Empty if /proc does not say.
std::string boot_id();
/// The number of this process's namespace of a kind such as "net", or 0 if /proc does not say.
std::uint64_t namespace_of(const char* kind);
/// Whether only this user can change the directory. Anyone can create a name under /tmp.
bool is_private_directory(const std::string& directory);

/// /run/farheap for root; otherwise $XDG_RUNTIME_DIR/farheap if this user can have that, or else
/// /tmp/farheap-UID.
std::string runtime_directory();
/// Creates it if need be, and refuses one that belongs to another user.
void claim_runtime_directory();

/// Where a daemon that this user starts listens unless told otherwise.
std::string default_socket_path();
/// The same for root.
std::string system_socket_path();
/// $FARHEAP_SOCKET, or else the first of those two at which a daemon listens.
std::optional<std::string> find_persistent_daemon();
/// A socket that a dead daemon has left is not.
bool is_listened_on(const std::string& socket);

}  // namespace farheap
