// Encrypts and authenticates the messages of another transport, and drops those that are forged, changed or
// replayed.
//
// A sealed transport makes a random secret, which is part of its address. So whoever has learnt the address
// over the control plane can send to it, and an address must travel only over TLS or in a sealed message.
//
// A sender starts a new epoch, which has its own key, for each connection and whenever a key has done enough.
// The receiver takes each message of a sender's last two epochs once, and nothing of earlier ones.
#pragma once

#include <atomic>
#include <string_view>

#include "transports/transport.hpp"

namespace farheap {

/// How much longer a message is once it is sealed.
inline constexpr std::size_t kSealBytes = 32;
/// How much one key encrypts. This keeps far within the limits that TLS 1.3 sets for AES-GCM.
inline constexpr std::uint64_t kBytesOfEpoch = 64 * kGiB;

/// The result has no RMA, which would pass the seal by. The pool's buffers must have room for a seal after
/// the longest message. It adds each message that it drops to `rejected`, which must outlive it.
std::unique_ptr<Transport> make_sealed_transport(std::unique_ptr<Transport> plain, BufferPool& pool,
                                                 std::atomic<std::uint64_t>& rejected,
                                                 std::uint64_t bytes_of_epoch = kBytesOfEpoch);

/// Returns the plain transport's part of an address, which is all of it if the address is not a sealed one.
std::string_view without_secret(std::string_view address);

}  // namespace farheap
