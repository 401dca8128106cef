// Makes gRPC's connections, plain or with the certificates of a directory, and says why one cannot be made.
//
// The directory is read again at every tick. What has changed and is fit for use serves new connections;
// those that are open stay as they are, so no change of certificates can fail a running job.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/base/setup_thread.hpp"
#include "daemon/cluster/rpc/tls_files.hpp"

namespace grpc {
class Channel;
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace farheap::daemon {

class Connector {
 public:
  static constexpr int kMaxMessageBytes = 64 << 20;

  /// A channel to one address.
  struct Connection {
    std::shared_ptr<grpc::Channel> channel;
    std::shared_ptr<grpc::ChannelCredentials> credentials;
  };

  /// With an empty `directory` there is no TLS. Throws if its files are not fit for use.
  Connector(EventLoop& loop, const std::string& directory, PeerKind peer_kind);
  /// Takes up files that are in no directory, and never change. Call it before anything else.
  void use(TlsFiles files);

  /// Gives the line a new channel and returns true, unless the one that it has will do.
  bool prepare(Connection& connection, const std::string& address) const;
  /// For one server, which the connector must outlive.
  std::shared_ptr<grpc::ServerCredentials> server_credentials();
  /// After a call has failed, calls `done` as `diagnose` would answer: at once or later, on the loop.
  void explain(const Connection& connection, const std::string& address,
               const std::function<void(const std::string&)>& done);
  void tick();

  bool uses_tls() const { return files() != nullptr; }
  /// The certificate in use, and what is wrong with the directory if anything is.
  std::string describe() const;
  const std::string& problem() const { return problem_; }
  /// Those in use, or null. Any thread may ask.
  std::shared_ptr<const TlsFiles> files() const;

 private:
  void switch_to(std::shared_ptr<const TlsFiles> files);
  /// Runs on the side thread. Returns null if nothing is new.
  std::shared_ptr<const TlsFiles> check_for_changes();

  PeerKind peer_kind_;
  mutable std::mutex mutex_;
  std::shared_ptr<const TlsFiles> files_;  // under `mutex_`
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::shared_ptr<grpc::ServerCredentials> server_credentials_;  // a server keeps only a pointer into them
  std::string problem_;
  bool is_checking_files_ = false;
  // The side thread's.
  TlsFiles last_seen_{};
  std::chrono::system_clock::time_point check_again_;  // although nothing has changed
  SetupThread background_;
};

}  // namespace farheap::daemon
