// Detaches an auto-started daemon from the rank that started it. The daemon outlives that rank, and inherits
// neither its CPU affinity, nor its memory policy, nor its output.
#pragma once

#include <string>

#include "common/descriptor.hpp"

namespace farheap::daemon {

/// The client library has made a new Unix session, chosen the environment and closed the descriptors. It has
/// left the daemon's lock at `kDaemonLockDescriptor`, and a connection to itself as standard input and
/// output.
class Daemonizer {
 public:
  /// Returns in a new process, which is nobody's child and whose standard error is the log. There must be no
  /// other thread yet.
  explicit Daemonizer(std::string socket);
  Daemonizer(const Daemonizer&) = delete;
  Daemonizer& operator=(const Daemonizer&) = delete;
  /// Removes the daemon's files.
  ~Daemonizer();

  /// The secret of the cluster, or an empty string for a daemon that has none.
  const std::string& secret() const { return secret_; }
  /// Tells the library that clients can attach, and closes the connection to it.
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
