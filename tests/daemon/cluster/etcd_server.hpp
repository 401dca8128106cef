// A real etcd of one member, on loopback.
#pragma once

#include <optional>

#include "tests/daemon/cluster/daemons.hpp"

namespace farheap::testing {

class EtcdServer {
 public:
  static bool installed();

  /// With `tls_dir`, it serves with those files and demands a certificate from that CA.
  explicit EtcdServer(const std::string& host = "127.0.0.1", std::string tls_dir = "");

  /// Returns before it serves.
  void start();
  void kill() { process_.reset(); }
  void freeze() const { testing::freeze(process_->id()); }
  void thaw() const { process_->signal(SIGCONT); }
  void erase_data() const { std::filesystem::remove_all(scratch_.path("data")); }
  const std::string& address() const { return clients_.address(); }

  // These go through its JSON gateway, and so share nothing with the daemon's client. They need one without
  // TLS.
  std::map<std::string, std::string> entries() const;
  void put(const std::string& key, const std::string& value) const;
  void erase(const std::string& key) const;

 private:
  std::string post(const std::string& path, const std::string& body) const;

  Scratch scratch_;
  ReservedPort clients_;
  ReservedPort members_;
  std::string tls_dir_;
  std::optional<cli::Process> process_;
};

}  // namespace farheap::testing
