// How ranks on several machines come by a unique id that nobody hands them: rank 0 leaves it in a file under
// the home directory that they share.
#pragma once

#include <optional>
#include <string>

#include "client/src/bootstrap/identity.hpp"

namespace farheap::client {

class RendezvousFile {
 public:
  /// Ends the errors of a home that will not do.
  static constexpr const char* kFix =
      "point HOME at a directory that all machines share, give every rank one unique id, or run farheapd on "
      "each machine";

  /// There is one for each job name and secret. Throws if its directory cannot be made.
  explicit RendezvousFile(const Identity& identity);
  RendezvousFile(const RendezvousFile&) = delete;
  RendezvousFile& operator=(const RendezvousFile&) = delete;
  /// Removes the file if it has posted it.
  ~RendezvousFile();

  const std::string& path() const { return path_; }
  /// What it finds may be from a rank 0 that was killed long ago.
  std::optional<UniqueId> read() const;
  /// Replaces the file at one stroke.
  void publish(const UniqueId& id);

 private:
  void remove_old_files() const;

  std::string directory_;
  std::string path_;
  bool is_published_ = false;
};

}  // namespace farheap::client
