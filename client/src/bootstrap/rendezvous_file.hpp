// Gives ranks on several machines a unique id when the user has not given them one. Rank 0 writes the id to a
// file under the home directory, which the machines must share.
#pragma once

#include <optional>
#include <string>

#include "client/src/bootstrap/identity.hpp"

namespace farheap::client {

/// There is one file for each pair of a job name and a secret.
class RendezvousFile {
 public:
  /// The advice that ends an error about an unusable home directory.
  static constexpr const char* kFix =
      "point HOME at a directory that all machines share, give every rank one unique id, or run farheapd on "
      "each machine";

  /// Creates the directory ~/.farheap if need be, and throws if it cannot be made or is not private.
  explicit RendezvousFile(const Identity& identity);
  RendezvousFile(const RendezvousFile&) = delete;
  RendezvousFile& operator=(const RendezvousFile&) = delete;
  /// Removes the file if this object has published it.
  ~RendezvousFile();

  const std::string& path() const { return path_; }
  /// Returns the id in the file, if there is a valid one. It may be from a rank 0 that was killed long ago.
  std::optional<UniqueId> read() const;
  /// Replaces the file atomically, and throws if it cannot be written.
  void publish(const UniqueId& id);

 private:
  void remove_old_files() const;

  std::string directory_;
  std::string path_;
  bool is_published_ = false;
};

}  // namespace farheap::client
