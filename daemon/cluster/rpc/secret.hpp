// The secret that a cluster's daemons share. It signs their messages and is never sent.
#pragma once

#include <string>
#include <string_view>

namespace farheap::daemon {

class Secret {
 public:
  /// With an empty `path`, uses this user's own secret and makes it if need be.
  explicit Secret(const std::string& path);

  std::string sign(std::string_view body) const;
  bool verify(std::string_view body, std::string_view signature) const;

 private:
  std::string key_;
};

}  // namespace farheap::daemon
