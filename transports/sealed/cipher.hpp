// AES-128-GCM for the messages of one sender in one epoch.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "common/openssl.hpp"

namespace farheap {

/// Follows the encrypted bytes of a message. The sender and the epoch choose the key, and the number is the
/// nonce, so a change to any field makes the tag wrong.
struct Seal {
  std::uint64_t sender;
  std::uint32_t epoch;
  std::uint32_t number;
  std::array<unsigned char, 16> tag;
};

/// One thread at a time may use it.
class Cipher {
 public:
  /// Derives the key from the receiver's secret, and from the sender and the epoch of `seal`.
  Cipher(std::string_view secret, const Seal& seal);

  /// Encrypts the parts, one after another, into `to`, and sets the seal's tag. The seal's number must be
  /// new.
  void encrypt(std::byte* to, std::initializer_list<std::span<const std::byte>> parts, Seal& seal);
  /// Decrypts in place. If it returns false, the message is not authentic, and the bytes mean nothing.
  bool try_decrypt(std::span<std::byte> message, Seal seal);

 private:
  void start(std::uint32_t number, bool encrypts);
  void transform(std::byte* to, std::span<const std::byte> from);
  bool try_finish();

  openssl::Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_{EVP_CIPHER_CTX_new()};
};

}  // namespace farheap
