// Owners for OpenSSL's objects, and the reading of PEM text. Only the daemon and the CLI may use them, since
// libfarheap does not link OpenSSL.
#pragma once

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <array>
#include <ctime>
#include <memory>
#include <vector>

#include "common/failure.hpp"

namespace farheap::openssl {

template <auto free_object>
struct Free {
  void operator()(auto* object) const { free_object(object); }
};
/// Owns an object that `free_object` frees.
template <class Object, auto free_object>
using Owned = std::unique_ptr<Object, Free<free_object>>;

using Bio = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;

/// Returns why this thread's last call to OpenSSL failed, and clears the error.
inline std::string take_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

/// Throws "cannot `action`: ..." with OpenSSL's reason, unless the call succeeded.
inline void check(bool succeeded, std::string_view action) {
  if (!succeeded) throw Failure(Code::internal, "cannot ", action, ": ", take_reason());
}

/// Returns all that has been written to a memory BIO.
inline std::string contents_of(const Bio& memory) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

/// A passphrase callback that refuses. Without it, OpenSSL would prompt at the terminal.
inline int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; }

/// Returns the certificates in the text, and throws if there is none or one is damaged. `path` is for
/// messages.
inline std::vector<Certificate> parse_certificates(std::string_view pem, const std::string& path) {
  const Bio text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(text.get(), nullptr, no_passphrase, nullptr))
    certificates.emplace_back(next);
  const bool ended_cleanly = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (certificates.empty() || !ended_cleanly) {
    throw Failure(Code::invalid_argument, quote(path),
                  ended_cleanly ? " holds no certificate" : " is cut short or damaged",
                  "; it must hold whole certificates in PEM form");
  }
  return certificates;
}

/// Returns the private key in the text, and throws if there is none or it has a passphrase.
inline Key parse_key(std::string_view pem, const std::string& path) {
  const Bio text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  Key key(PEM_read_bio_PrivateKey(text.get(), nullptr, no_passphrase, nullptr));
  ERR_clear_error();
  if (!key) {
    throw Failure(Code::invalid_argument, quote(path),
                  " holds no usable key; it must hold a whole private key in PEM form, with no passphrase");
  }
  return key;
}

/// Returns text like "2031-01-31 12:00:00 UTC".
inline std::string describe(const ASN1_TIME* time) {
  std::array<char, 32> text{};
  if (std::tm parts{}; ASN1_TIME_to_tm(time, &parts) == 1)
    std::strftime(text.data(), text.size(), "%F %T UTC", &parts);
  return text.data();
}

/// Returns text like "'CN=gpu-7'".
inline std::string describe(const X509_NAME* name) {
  const Bio text(BIO_new(BIO_s_mem()));
  X509_NAME_print_ex(text.get(), name, 0, XN_FLAG_RFC2253);
  return quote(contents_of(text));
}

}  // namespace farheap::openssl
