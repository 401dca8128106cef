// The files of auto-started daemons: those that libfarheap starts for a user who has no other. Each has a
// socket, and beside it a lock that it holds from before it starts until it has ended.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap {

/// Where a starting daemon finds its lock.
inline constexpr int kDaemonLockDescriptor = 3;
/// Its last words on standard output, unless it fails.
inline constexpr std::string_view kDaemonIsReady = "ready\n";

/// FNV-1a, of which any one wrong character changes even the lowest byte. It is no secret.
std::uint64_t fingerprint(std::string_view text);
/// Differs between machines, between containers, and between network namespaces.
std::uint64_t machine_fingerprint();

/// $XDG_RUNTIME_DIR/farheap-own if that is fit for sockets, and otherwise /tmp/farheap-own-UID.
std::string auto_started_directory();
/// Creates it if need be, and refuses one that others can change. `fix` ends that error.
void claim_private_directory(const std::string& directory, std::string_view fix);

/// Of the daemon for jobs that stay on this machine. Each release, container and scheduler's job has its own.
std::string local_daemon_socket();
/// Of this machine's daemon in the cluster of a unique id.
std::string cluster_daemon_socket(std::string_view id_name);
/// The log that the daemons of one directory share.
std::string auto_started_log_path(const std::string& socket);
/// Those at which a daemon listens, the youngest first.
std::vector<std::string> list_auto_started_daemons();

/// Nothing if a daemon has it.
Descriptor try_lock_daemon(const std::string& socket);
/// The caller holds `lock`. Does nothing if the files are no longer those that it locked.
void remove_daemon_files(const std::string& socket, const Descriptor& lock);
/// Removes what killed daemons have left in `auto_started_directory`.
void sweep_auto_started_directory();

}  // namespace farheap
