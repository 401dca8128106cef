#include "transports/sealed/cipher.hpp"

#include <openssl/hmac.h>

#include <cstddef>
#include <cstring>

namespace farheap {

Cipher::Cipher(std::string_view secret, const Seal& seal) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> key{};
  const auto* sender_and_epoch = reinterpret_cast<const unsigned char*>(&seal);
  openssl::check(HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), sender_and_epoch,
                      offsetof(Seal, number), key.data(), nullptr) != nullptr,
                 "derive a key");
  openssl::check(
      context_ && EVP_CipherInit_ex(context_.get(), EVP_aes_128_gcm(), nullptr, key.data(), nullptr, 1) == 1,
      "set up AES-GCM");
}

void Cipher::encrypt(std::byte* to, std::initializer_list<std::span<const std::byte>> parts, Seal& seal) {
  start(seal.number, true);
  for (const std::span<const std::byte> part : parts) {
    transform(to, part);
    to += part.size();
  }
  openssl::check(try_finish() && EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_GET_TAG, sizeof seal.tag,
                                                     &seal.tag) == 1,
                 "seal a message");
}

bool Cipher::try_decrypt(std::span<std::byte> message, Seal seal) {
  start(seal.number, false);
  transform(message.data(), message);
  return EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_GCM_SET_TAG, sizeof seal.tag, &seal.tag) == 1 &&
         try_finish();
}

void Cipher::start(std::uint32_t number, bool encrypts) {
  std::array<unsigned char, 12> nonce{};
  std::memcpy(nonce.data(), &number, sizeof number);
  openssl::check(
      EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, nonce.data(), encrypts ? 1 : 0) == 1,
      "start AES-GCM");
}

void Cipher::transform(std::byte* to, std::span<const std::byte> from) {
  if (from.empty()) return;
  int written = 0;
  openssl::check(EVP_CipherUpdate(context_.get(), reinterpret_cast<unsigned char*>(to), &written,
                                  reinterpret_cast<const unsigned char*>(from.data()),
                                  static_cast<int>(from.size())) == 1,
                 "apply AES-GCM");
}

/// GCM holds no bytes back, so this only computes or checks the tag.
bool Cipher::try_finish() {
  std::array<unsigned char, EVP_MAX_BLOCK_LENGTH> rest{};
  int written = 0;
  return EVP_CipherFinal_ex(context_.get(), rest.data(), &written) == 1;
}

}  // namespace farheap
