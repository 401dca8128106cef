// `farheap doctor`: checks what jobs need of this machine, with or without a daemon.
#pragma once

#include <string>

namespace farheap::cli {

/// The arguments of `farheap doctor`.
struct DoctorOptions {
  std::string socket;
  bool needs_daemon = false;  ///< The user has named the socket, so a missing daemon is a failure.
  std::string tls_dir;        ///< Certificates to check instead of the daemon's.
  bool is_thorough = false;   ///< It also tests every pair of GPUs and every NIC, and writes a report.
  std::string report = {};    ///< The file for that. If it is empty, the report gets a new name.
};

/// Runs every check, prints the findings, and returns the exit code, which is 0 unless a check has failed.
int doctor(const DoctorOptions& options, bool json);

}  // namespace farheap::cli
