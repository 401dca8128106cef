// What a process learns from its surroundings: variables, and where its user's daemon keeps its files.
#pragma once

#include <optional>
#include <string>

namespace farheap {

/// An empty variable counts as unset.
std::optional<std::string> variable(const std::string& name);

/// /run/farheap for root; otherwise $XDG_RUNTIME_DIR/farheap, or /tmp/farheap-UID.
std::string runtime_directory();
/// Creates it if need be, and refuses one that belongs to another user.
void claim_runtime_directory();

/// Where this user's daemon listens unless told otherwise.
std::string own_socket_path();
/// Where a client looks: $FARHEAP_SOCKET, else its user's own daemon if there is one, else the system's.
std::string client_socket_path();

}  // namespace farheap
