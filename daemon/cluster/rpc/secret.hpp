// The secret that a cluster's daemons share. It signs their messages and is never sent.
#pragma once

#include <string>
#include <string_view>

namespace farheap::daemon {

/// Any thread may sign and verify.
class Secret {
 public:
  /// Reads the secret, and throws if it is too short or other users can open it. An empty `path` means this
  /// user's default secret, which is created if it does not exist.
  explicit Secret(const std::string& path);

  /// Returns the HMAC-SHA256 of `body`.
  std::string sign(std::string_view body) const;
  /// Returns whether `signature` is right for `body`. The comparison takes constant time.
  bool verify(std::string_view body, std::string_view signature) const;

 private:
  std::string key_;
};

}  // namespace farheap::daemon
