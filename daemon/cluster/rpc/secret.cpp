#include "daemon/cluster/rpc/secret.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <sys/stat.h>

#include <array>
#include <cstdlib>

#include "common/environment.hpp"
#include "common/random.hpp"
#include "common/small_file.hpp"

namespace farheap::daemon {
namespace {

constexpr std::size_t kShortestKey = 16;

/// Daemons may start at the same moment, so the file appears whole or not at all, and the first one stays.
std::string ensure_own_secret() {
  claim_runtime_directory();
  std::string path = runtime_directory() + "/secret";
  std::string draft = path + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  const std::string key = random_secret();
  const bool in_place = file &&
                        write(file.get(), key.data(), key.size()) == static_cast<ssize_t>(key.size()) &&
                        (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int error = errno;
  if (file) unlink(draft.c_str());
  if (!in_place) {
    throw Failure(Code::unavailable, "cannot create the secret ", quote(path), ": ", describe_errno(error),
                  "; set secret_file to a file of your own");
  }
  return path;
}

}  // namespace

Secret::Secret(const std::string& path) {
  const std::string file = path.empty() ? ensure_own_secret() : path;
  key_ = read_small_file(file, "secret file", 4 * kKiB);
  key_.erase(key_.find_last_not_of(" \t\r\n") + 1);
  if (key_.size() < kShortestKey) {
    throw Failure(Code::invalid_argument, "the secret in ", quote(file), " is shorter than ", kShortestKey,
                  " bytes; make one with `head -c 32 /dev/urandom | base64`");
  }
  if (struct stat status{}; stat(file.c_str(), &status) == 0 && (status.st_mode & S_IRWXO) != 0) {
    throw Failure(Code::invalid_argument, "other users can open the secret in ", quote(file),
                  "; `chmod 600` it");
  }
}

std::string Secret::sign(std::string_view body) const {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (HMAC(EVP_sha256(), key_.data(), static_cast<int>(key_.size()),
           reinterpret_cast<const unsigned char*>(body.data()), body.size(), digest.data(),
           &size) == nullptr) {
    throw Failure(Code::internal, "OpenSSL cannot compute HMAC-SHA256");
  }
  return {digest.begin(), digest.begin() + size};
}

bool Secret::verify(std::string_view body, std::string_view signature) const {
  const std::string expected = sign(body);
  return signature.size() == expected.size() &&
         CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) == 0;
}

}  // namespace farheap::daemon
