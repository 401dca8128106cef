// How an own daemon parts from the rank that started it: it takes no share in that rank's fate, its CPUs, its
// memory policy or its output.
#pragma once

#include <string>

#include "common/descriptor.hpp"

namespace farheap::daemon {

/// The library has made a session, chosen the variables and closed the descriptors. It has left the daemon's
/// lock at `kDaemonLockDescriptor`, and a connection to itself as standard input and output.
class Daemonizer {
 public:
  /// Returns in a new process, which is nobody's child and whose standard error is the log. There must be no
  /// other thread yet.
  explicit Daemonizer(std::string socket);
  Daemonizer(const Daemonizer&) = delete;
  Daemonizer& operator=(const Daemonizer&) = delete;
  /// Removes the daemon's files.
  ~Daemonizer();

  /// The secret of the cluster, or nothing for a daemon that has none.
  const std::string& secret() const { return secret_; }
  /// Tells the library, and hangs up.
  void report_ready() const;
  /// Drops the older lines of a log that has grown long.
  void trim_log() const;

 private:
  std::string socket_;
  Descriptor lock_;
  Descriptor log_;
  std::string secret_;
};

}  // namespace farheap::daemon
