#include "daemon/cluster/rpc/tls_files.hpp"

#include <openssl/ssl.h>
#include <sys/stat.h>

#include "common/authority.hpp"
#include "common/small_file.hpp"

namespace farheap::daemon {
namespace {

/// Does what a peer with the same ca.crt would.
void verify(const TlsFiles& files, SSL_CTX* context, int purpose) {
  STACK_OF(X509)* intermediates = nullptr;
  SSL_CTX_get0_chain_certs(context, &intermediates);
  const openssl::Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  openssl::check(check &&
                     X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(context),
                                         SSL_CTX_get0_certificate(context), intermediates) == 1 &&
                     X509_STORE_CTX_set_purpose(check.get(), purpose) == 1,
                 "verify a certificate");
  if (X509_verify_cert(check.get()) == 1) return;
  throw Failure(Code::invalid_argument, "the certificate in ", quote(files.path("tls.crt")), ' ',
                describe_fault(X509_STORE_CTX_get_error(check.get()),
                               X509_STORE_CTX_get_current_cert(check.get()), files));
}

}  // namespace

TlsFiles TlsFiles::read(const std::string& directory, PeerKind peer_kind) {
  TlsFiles files{peer_kind, directory};
  files.authorities = read_small_file(files.path("ca.crt"), "CA certificates", 512 * kKiB);
  const auto exists = [&](const char* name) { return access(files.path(name).c_str(), F_OK) == 0; };
  if (peer_kind == PeerKind::etcd && !exists("tls.crt") && !exists("tls.key")) return files;

  files.chain = read_small_file(files.path("tls.crt"), "certificate", 64 * kKiB);
  files.key = read_small_file(files.path("tls.key"), "key", 64 * kKiB);
  if (struct stat status{};
      stat(files.path("tls.key").c_str(), &status) == 0 && (status.st_mode & S_IRWXO) != 0) {
    throw Failure(Code::invalid_argument, "other users can open the key in ", quote(files.path("tls.key")),
                  "; `chmod 600` it, or in Kubernetes give its volume `defaultMode: 0400`");
  }
  if (files.chain.empty()) openssl::parse_certificates(files.chain, files.path("tls.crt"));  // which refuses
  return files;
}

TlsFiles TlsFiles::derive(const std::string& secret, const std::string& node) {
  constexpr int kDays = 3650;
  const Authority authority(secret, kDays);
  const openssl::Key key = generate_key();
  return {.peer_kind = PeerKind::daemon,
          .authorities = to_pem(authority.certificate()),
          .chain = to_pem(authority.issue(node, {}, key.get(), kDays).get()),
          .key = to_pem(key.get())};
}

std::shared_ptr<SSL_CTX> TlsFiles::client_context() const {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  openssl::check(context != nullptr, "set up TLS");
  for (const auto& authority : openssl::parse_certificates(authorities, path("ca.crt")))
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), authority.get());
  if (chain.empty()) return context;

  const auto certificates = openssl::parse_certificates(chain, path("tls.crt"));
  const openssl::Key own_key = openssl::parse_key(key, path("tls.key"));
  if (X509_check_private_key(certificates.front().get(), own_key.get()) != 1) {
    ERR_clear_error();
    throw Failure(Code::invalid_argument, "the key in ", quote(path("tls.key")),
                  " does not match the certificate in ", quote(path("tls.crt")),
                  "; use the two that were made together");
  }
  bool usable =
      SSL_CTX_use_cert_and_key(context.get(), certificates.front().get(), own_key.get(), nullptr, 1) == 1;
  for (std::size_t i = 1; usable && i < certificates.size(); ++i)
    usable = SSL_CTX_add1_chain_cert(context.get(), certificates[i].get()) == 1;
  if (!usable) {
    throw Failure(Code::invalid_argument, "OpenSSL refuses the certificate in ", quote(path("tls.crt")), ": ",
                  openssl::take_reason(), "; have a new one issued");
  }
  return context;
}

void TlsFiles::check() const {
  const auto context = client_context();
  if (peer_kind == PeerKind::daemon) {
    for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT})
      verify(*this, context.get(), purpose);
  } else if (const X509* own = SSL_CTX_get0_certificate(context.get())) {
    // etcd may know its clients by another CA than its own, so only the dates can be checked.
    const int order = X509_cmp_timeframe(nullptr, X509_get0_notBefore(own), X509_get0_notAfter(own));
    if (order == 0) return;
    throw Failure(
        Code::invalid_argument, "the certificate in ", quote(path("tls.crt")), ' ',
        describe_fault(order > 0 ? X509_V_ERR_CERT_HAS_EXPIRED : X509_V_ERR_CERT_NOT_YET_VALID, own, *this));
  }
}

std::chrono::system_clock::time_point TlsFiles::expiry() const {
  using std::chrono::system_clock;
  if (chain.empty()) return system_clock::time_point::max();
  std::tm end{};
  ASN1_TIME_to_tm(X509_get0_notAfter(openssl::parse_certificates(chain, path("tls.crt")).front().get()),
                  &end);
  return system_clock::from_time_t(
      std::min(timegm(&end), system_clock::to_time_t(system_clock::time_point::max())));
}

std::string TlsFiles::describe() const {
  if (chain.empty()) return "no certificate";
  const auto certificates = openssl::parse_certificates(chain, path("tls.crt"));
  const X509* own = certificates.front().get();
  return cat(openssl::describe(X509_get_subject_name(own)), " from ",
             openssl::describe(X509_get_issuer_name(own)), " until ",
             openssl::describe(X509_get0_notAfter(own)));
}

std::string describe_fault(long error, const X509* bad_certificate, const TlsFiles& own) {
  const std::string subject = openssl::describe(X509_get_subject_name(bad_certificate));
  switch (error) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return cat("has expired: ", subject, " held until ",
                 openssl::describe(X509_get0_notAfter(bad_certificate)),
                 "; renew it, as `farheap certs --renew` does");
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return cat("is not yet valid: ", subject, " holds from ",
                 openssl::describe(X509_get0_notBefore(bad_certificate)), "; check this machine's clock");
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      if (own.directory.empty()) return "is not from this unique id; give all ranks the same id";
      return cat("is from another CA, ", openssl::describe(X509_get_issuer_name(bad_certificate)),
                 ", than those in ", quote(own.path("ca.crt")),
                 "; add its root there, or use certificates from one CA");
    case X509_V_ERR_INVALID_PURPOSE:
      return "is not for this use; a node's needs both the usages `server auth` and `client auth`";
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return "does not name that host; use a name or address that it lists";
    default:
      return cat("is not valid: ", X509_verify_cert_error_string(error), " (", subject,
                 "); have a new one issued");
  }
}

}  // namespace farheap::daemon
