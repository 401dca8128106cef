// How a rank tells the others what it is calling. Kernels compile this in, so a change to it needs a new
// `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/barrier_id.hpp"
#include "farheap/types/elements.hpp"

namespace farheap::impl {

/// The arguments of a call on which all ranks must agree.
struct Signature {
  enum Error : std::uint8_t { none, bad_argument, overflow };

  std::uint8_t call;  ///< A `farheap_pattern` or a `BarrierId::Call`.
  std::uint8_t type;
  std::uint8_t reduce;
  Error error;
  std::uint16_t root;
  std::uint16_t element_bytes;  ///< It is 0xffff if there are more.
  /// For a collective, the bytes of a block, and then the pattern and the bytes of its step if it is made in
  /// steps. For a split, its arguments. For an overflow, the bytes that would come and those that fit.
  std::uint64_t numbers[3];
};

/// The words of a `Signature`.
struct SignatureWords {
  std::uint64_t words[4];
};

FARHEAP_ANYWHERE std::uint64_t mix(std::uint64_t digest, std::uint64_t word) {
  digest = (digest ^ word) * 0x9e3779b97f4a7c15;
  return digest ^ digest >> 29;
}

/// The properties that a rank announces with a call. One holds for the call if every rank announces it.
struct Traits {
  static constexpr unsigned kSentData = 1;     ///< The rank has sent its data along with its header.
  static constexpr unsigned kHostScratch = 2;  ///< The rank can use the team's scratch in host memory.
  static constexpr unsigned kGpuScratch = 4;   ///< The rank can use the team's scratch in GPU memory.
  static constexpr unsigned kSymmetric = 8;    ///< Its buffers are symmetric, and it has mapped the others'.
  static constexpr unsigned kChannelsAt = 4;   ///< Each bit from here on doubles the number of channels.
  static constexpr unsigned kBits = 9;
  static constexpr unsigned kMostChannels = 1U << (kBits - kChannelsAt);

  /// Returns the traits of a rank that can run this many channels, which is a power of two.
  FARHEAP_ANYWHERE static unsigned of_channels(unsigned channels) { return (channels - 1) << kChannelsAt; }
  FARHEAP_ANYWHERE static unsigned channels(unsigned traits) { return (traits >> kChannelsAt) + 1; }
};

/// What a rank sends at the start of a call.
struct alignas(16) Header {
  // From the lowest bit up, `call` holds a digest of the signature, the traits, `kMismatch`, and a sequence
  // number. The lowest bits of the digest are the signature's `call`.
  static constexpr int kTraitsAt = 50;
  static constexpr std::uint64_t kDigestMask = (std::uint64_t{1} << kTraitsAt) - 1;
  /// Set by a rank that has an error, or has seen a header that differs from its own.
  static constexpr std::uint64_t kMismatch = std::uint64_t{1} << 59;
  static constexpr int kSequenceAt = 60;
  /// Sent in place of `call` by a rank that leaves the job or the team.
  static constexpr std::uint64_t kDeparted = ~std::uint64_t{0};

  std::uint64_t call;
  std::uint64_t places;  ///< With `Traits::kSymmetric`, a digest of where the buffers are in the heaps.

  FARHEAP_ANYWHERE static Header of(const Signature& signature, unsigned traits, std::uint64_t places) {
    std::uint64_t digest = 0;
    for (const std::uint64_t word : reinterpret<SignatureWords>(signature).words) digest = mix(digest, word);
    digest = (digest & kDigestMask & ~std::uint64_t{BarrierId::kCallMask}) | signature.call;
    return {digest | bits(traits, kTraitsAt) | (signature.error != Signature::none ? kMismatch : 0), places};
  }
  FARHEAP_ANYWHERE unsigned traits() const { return field<unsigned>(call, kTraitsAt, Traits::kBits); }
};

static_assert(sizeof(Signature) == sizeof(SignatureWords) && Header::kTraitsAt + Traits::kBits <= 59);

}  // namespace farheap::impl
