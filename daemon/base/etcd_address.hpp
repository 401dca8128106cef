// The form of the `registry` setting that names etcd.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace farheap::daemon {

struct EtcdAddress {
  std::vector<std::string> endpoints;
  std::string prefix;  ///< of every key; it starts with a slash and does not end with one

  /// True for any URL, so that one of the wrong kind gets advice.
  static bool is_url(std::string_view text) { return text.find("://") != std::string_view::npos; }
  /// "etcd://10.0.0.1:2379,[fd00::2]:2379/training". The prefix is /farheap if there is none.
  static EtcdAddress parse(std::string_view text);
  std::string text() const;
};

}  // namespace farheap::daemon
