// Creates gRPC channels and server credentials, with or without TLS, and explains why a connection has
// failed.
//
// The TLS directory is read again at every tick. Changed files that are valid are used for new connections.
// Open connections stay as they are, so a change of certificates cannot fail a running job.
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

/// Holds the current TLS credentials. Only the event loop may call it, except for `files`.
class Connector {
 public:
  static constexpr int kMaxMessageBytes = 64 << 20;

  /// A channel to one address, with the credentials that it was created with.
  struct Connection {
    std::shared_ptr<grpc::Channel> channel;
    std::shared_ptr<grpc::ChannelCredentials> credentials;
  };

  /// Loads the files in `directory`, and throws if they are invalid. An empty `directory` means no TLS.
  Connector(EventLoop& loop, const std::string& directory, PeerKind peer_kind);
  /// Uses credentials that come from no directory and never change. Call it before any other method.
  void use(TlsFiles files);

  /// Gives the connection a new channel if it has none, or if its channel is not connected and has outdated
  /// credentials. It returns whether the channel is new.
  bool prepare(Connection& connection, const std::string& address) const;
  /// Returns the credentials for one server, which the connector must outlive.
  std::shared_ptr<grpc::ServerCredentials> server_credentials();
  /// Finds out why a call has failed, and passes the result of `diagnose` to `done`. `done` runs on the event
  /// loop, at once or later.
  void explain(const Connection& connection, const std::string& address,
               const std::function<void(const std::string&)>& done);
  /// Starts a check of the TLS directory on a background thread, unless one is running.
  void tick();

  bool uses_tls() const { return files() != nullptr; }
  /// Describes the certificate in use, followed by any problem with the directory. Call it only with TLS.
  std::string describe() const;
  /// Returns why the files in the directory are not in use, or an empty string.
  const std::string& problem() const { return problem_; }
  /// Returns the files in use, or null without TLS. Any thread may call it.
  std::shared_ptr<const TlsFiles> files() const;

 private:
  void switch_to(std::shared_ptr<const TlsFiles> files);
  /// Runs on the background thread, and returns null if nothing has changed.
  std::shared_ptr<const TlsFiles> check_for_changes();

  PeerKind peer_kind_;
  mutable std::mutex mutex_;
  std::shared_ptr<const TlsFiles> files_;  // under `mutex_`
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::shared_ptr<grpc::ServerCredentials> server_credentials_;  // a server keeps only a pointer into them
  std::string problem_;
  bool is_checking_files_ = false;
  // Only the background thread uses these two.
  TlsFiles last_seen_{};
  std::chrono::system_clock::time_point
      check_again_;  // when to validate the files even if they are unchanged
  SetupThread background_;
};

}  // namespace farheap::daemon
