// The files of auto-started daemons, which libfarheap starts for a user who has no other daemon. Each has a
// socket and, beside it, a lock file. The lock is held from before the daemon starts until it has exited.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap {

/// The descriptor at which a starting daemon finds its lock.
inline constexpr int kDaemonLockDescriptor = 3;
/// The last thing that a daemon writes to standard output if it has started successfully.
inline constexpr std::string_view kDaemonIsReady = "ready\n";

/// Returns the FNV-1a hash, in which any one wrong character changes even the lowest byte. It is not
/// cryptographic.
std::uint64_t fingerprint(std::string_view text);
/// Returns a hash that differs between machines, between containers, and between network namespaces.
std::uint64_t machine_fingerprint();

/// Returns $XDG_RUNTIME_DIR/farheap-own if that can hold sockets, and otherwise /tmp/farheap-own-UID.
std::string auto_started_directory();
/// Creates the directory if need be, and throws if others can change it. `fix` is the advice that ends the
/// error.
void claim_private_directory(const std::string& directory, std::string_view fix);

/// Returns the socket of the daemon for jobs that stay on this machine. Each release, each container and each
/// job of a scheduler has its own.
std::string local_daemon_socket();
/// Returns the socket of this machine's daemon in the cluster of a unique id.
std::string cluster_daemon_socket(std::string_view id_name);
/// Returns the log file that all daemons in the socket's directory share.
std::string auto_started_log_path(const std::string& socket);
/// Returns this user's sockets at which an auto-started daemon listens, the youngest first.
std::vector<std::string> list_auto_started_daemons();

/// Takes the lock that belongs to the socket. Returns an empty descriptor if another process holds it.
Descriptor try_lock_daemon(const std::string& socket);
/// Removes the socket and its lock file. The caller must hold `lock`. Does nothing if the lock file has been
/// replaced since it was locked.
void remove_daemon_files(const std::string& socket, const Descriptor& lock);
/// Removes the files that killed daemons have left in `auto_started_directory`.
void sweep_auto_started_directory();

}  // namespace farheap
