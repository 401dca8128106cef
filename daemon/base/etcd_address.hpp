// Parses and prints a value of the `registry` setting that names an etcd cluster.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace farheap::daemon {

/// The members of an etcd cluster, and the prefix under which farheap keeps its keys there.
struct EtcdAddress {
  std::vector<std::string> endpoints;
  std::string prefix;  ///< It starts with a slash and does not end with one.

  /// Returns true for a URL of any scheme, so that `parse` can explain what is wrong with one like
  /// "https://".
  static bool is_url(std::string_view text) { return text.find("://") != std::string_view::npos; }
  /// Parses a text like "etcd://10.0.0.1:2379,[fd00::2]:2379/training", and throws if it is malformed. The
  /// prefix is /farheap if the text has none.
  static EtcdAddress parse(std::string_view text);
  /// Returns the canonical form, which `parse` accepts.
  std::string text() const;
};

}  // namespace farheap::daemon
