#include "daemon/cluster/rpc/connector.hpp"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/crypto.h>

#include "common/environment.hpp"
#include "daemon/base/host_port.hpp"
#include "daemon/base/log.hpp"
#include "daemon/cluster/rpc/diagnosis.hpp"

namespace farheap::daemon {
namespace {

// gRPC is to resolve names as the rest of the daemon does: its own resolver knows nothing of a site's
// nsswitch.conf. Only a variable can say so, and it is set here, before there are threads.
[[maybe_unused]] const bool kUsesSystemResolver = setenv("GRPC_DNS_RESOLVER", "native", 0) == 0;

// Threads of gRPC's may still be in a handshake when the daemon exits, so OpenSSL must not free its state
// then.
[[maybe_unused]] const bool kOpensslStays = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1;

std::string target_of(const std::string& address) {
  if (address.starts_with('[')) return "ipv6:" + address;
  const bool numeric = HostPort{address.substr(0, address.find(':'))}.is_numeric();
  return cat(numeric ? "ipv4:" : "dns:///", address);
}

/// gRPC logs every failed attempt. Its line is all that a server learns about a failed handshake, so one such
/// line a minute becomes a warning. The daemon reports other failures itself.
void log_for_grpc(gpr_log_func_args* entry) {
  static std::atomic<Clock::time_point> quiet_until;
  const std::string_view text = entry->message;
  if (text.starts_with("assertion failed") || text.starts_with("ASSERTION FAILED"))
    return log::error("gRPC: ", text);
  if (!text.starts_with("Handshake failed") || Clock::now() < quiet_until.load())
    return log::debug("gRPC: ", text);
  quiet_until = Clock::now() + std::chrono::minutes(1);
  std::string_view reason = text.substr(text.rfind(':') + 1);
  if (reason.ends_with('.')) reason.remove_suffix(1);
  log::warning("a TLS handshake failed (",
               reason == "wrong version number" ? "the other side does not use TLS" : reason,
               "); `farheap status` or the log of the node that dialled says what to do");
}

std::shared_ptr<grpc::ChannelCredentials> credentials_of(const TlsFiles& files) {
  if (files.peer_kind == PeerKind::etcd)
    return grpc::SslCredentials({files.authorities, files.key, files.chain});
  namespace tls = grpc::experimental;
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(std::make_shared<tls::StaticDataCertificateProvider>(
      files.authorities, std::vector<tls::IdentityKeyCertPair>{{files.key, files.chain}}));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_verify_server_certs(true);
  // The chain is verified, and the host's name is not: a node's address may change more often than its
  // certificate.
  options.set_certificate_verifier(std::make_shared<tls::NoOpCertificateVerifier>());
  options.set_check_call_host(false);
  return tls::TlsCredentials(options);
}

/// Demands a client's certificate, and asks the connector for its own before each handshake. gRPC's file
/// watcher would not do: it takes up whatever it finds, half-written or not.
class ReloadingCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadingCredentials(const Connector& connector) : connector_(connector) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const std::unique_ptr<grpc_server_credentials, decltype(&grpc_server_credentials_release)> credentials(
        grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, fetch, this)),
        grpc_server_credentials_release);
    return grpc_server_add_http2_port(server, address.c_str(), credentials.get());
  }

  /// Runs on gRPC's threads.
  static grpc_ssl_certificate_config_reload_status fetch(void* context,
                                                         grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadingCredentials*>(context);
    const std::scoped_lock lock(self.mutex_);
    const std::shared_ptr<const TlsFiles> files = self.connector_.files();
    if (self.served_ == files) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    self.served_ = files;
    const grpc_ssl_pem_key_cert_pair identity{files->key.c_str(), files->chain.c_str()};
    *config = grpc_ssl_server_certificate_config_create(files->authorities.c_str(), &identity, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Connector& connector_;
  std::mutex mutex_;
  std::shared_ptr<const TlsFiles> served_;
};

}  // namespace

Connector::Connector(EventLoop& loop, const std::string& directory, PeerKind peer_kind)
    : peer_kind_(peer_kind), background_(loop) {
  if (!variable("GRPC_VERBOSITY")) gpr_set_log_function(log_for_grpc);
  if (directory.empty()) {
    credentials_ = grpc::InsecureChannelCredentials();
    return;
  }
  use(TlsFiles::read(directory, peer_kind));
}

void Connector::use(TlsFiles files) {
  files.check();
  switch_to(std::make_shared<const TlsFiles>(std::move(files)));
}

void Connector::switch_to(std::shared_ptr<const TlsFiles> files) {
  credentials_ = credentials_of(*files);
  const std::scoped_lock lock(mutex_);
  files_ = std::move(files);
}

std::shared_ptr<const TlsFiles> Connector::files() const {
  const std::scoped_lock lock(mutex_);
  return files_;
}

std::string Connector::describe() const {
  return cat(files()->describe(), problem_.empty() ? "" : "; but ", problem_);
}

bool Connector::prepare(Connection& connection, const std::string& address) const {
  if (connection.channel &&
      (connection.credentials == credentials_ || connection.channel->GetState(false) == GRPC_CHANNEL_READY))
    return false;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // A new channel must not inherit the back-off of an old one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  connection = {grpc::CreateCustomChannel(target_of(address), credentials_, arguments), credentials_};
  return true;
}

std::shared_ptr<grpc::ServerCredentials> Connector::server_credentials() {
  if (!uses_tls()) return grpc::InsecureServerCredentials();
  server_credentials_ = std::make_shared<ReloadingCredentials>(*this);
  return server_credentials_;
}

void Connector::explain(const Connection& connection, const std::string& address,
                        const std::function<void(const std::string&)>& done) {
  // In any other state the other side is silent or has answered, and a second look would only wait as well.
  if (connection.channel->GetState(false) != GRPC_CHANNEL_TRANSIENT_FAILURE) return done("");
  const auto cause = std::make_shared<std::string>();
  background_.submit([this, address, cause] { *cause = diagnose(address, peer_kind_, files().get()); },
                     [cause, done](const std::optional<Failure>& /*never*/) { done(*cause); });
}

void Connector::tick() {
  if (!uses_tls() || files()->directory.empty() || is_checking_files_) return;
  is_checking_files_ = true;
  const auto changed = std::make_shared<std::shared_ptr<const TlsFiles>>();
  background_.submit([this, changed] { *changed = check_for_changes(); },
                     [this, changed](const std::optional<Failure>& failure) {
                       is_checking_files_ = false;
                       const std::string problem = failure ? failure->what() : "";
                       if (failure && problem != problem_)
                         log::error(problem, "; until then, the files that were loaded before stay in use");
                       problem_ = problem;
                       if (!*changed) return;
                       switch_to(*changed);
                       log::info("new connections use what is now in ", quote((*changed)->directory), ": ",
                                 describe());
                     });
}

std::shared_ptr<const TlsFiles> Connector::check_for_changes() {
  const std::shared_ptr<const TlsFiles> current = files();
  TlsFiles found = TlsFiles::read(current->directory, peer_kind_);
  // Three files do not change at one moment, so they count only once they have been the same twice.
  if (found != last_seen_) {
    last_seen_ = found;
    return nullptr;
  }
  const bool changed = found != *current;
  if (!changed && std::chrono::system_clock::now() < check_again_) return nullptr;
  found.check();
  check_again_ = found.expiry();
  return changed ? std::make_shared<const TlsFiles>(std::move(found)) : nullptr;
}

}  // namespace farheap::daemon
