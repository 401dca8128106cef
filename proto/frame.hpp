// The frames that daemons exchange through a transport. All numbers are little-endian.
//
// A request is a header followed by records. Each record is followed by its payload, which is padded to 8
// bytes. The reply is a header followed by what the request's gets and fetches have read, in the same order
// and padded likewise.
//
// The other frames check that a link works. A ping is a header and its sender's address, and the pong that
// answers it is a header alone. Neither belongs to a job. A count check is a header whose `sequence` is the
// number of requests and replies that its job has sent over that link. The peer answers with a count reply,
// which gives its own number.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "farheap/impl/commands.hpp"

namespace farheap {

using impl::Rank;

/// A job's id is random and known only to the job's daemons, so a frame that carries it comes from one of
/// them.
enum class JobId : std::uint64_t {};
/// Names one run of a daemon. It is random, and new each time the daemon starts.
enum class Incarnation : std::uint64_t {};

constexpr std::uint32_t index(Rank rank) { return static_cast<std::uint32_t>(rank); }

/// Who writes the commands of a ring. Each rank has one ring for its host threads and one for its kernels.
enum class Producer : std::uint8_t { host, gpu };

namespace frame {

/// A daemon drops frames of any other version.
inline constexpr std::uint16_t kVersion = 3;
/// A channel's credit: it sends frame `n + kWindow` only once it has the replies up to frame `n`.
inline constexpr std::uint64_t kWindow = 16;
/// The most data that one record moves.
inline constexpr std::uint32_t kPieceBytes = 256 * 1024;
/// The longest frame. It has room for a whole piece, and for the header and the signal that go with that.
inline constexpr std::uint32_t kMaxBytes = kPieceBytes + 4096;

/// The kinds of frame, which the top of this file describes.
enum class Kind : std::uint8_t { request = 1, reply, ping, pong, count_check, count_reply };

/// The position of a NIC in its daemon's list of NICs.
using Rail = std::uint8_t;

/// A reply without results, which travels in the header of a request.
struct Ack {
  std::uint64_t sequence;
  Rank origin;
  Producer producer;
  std::uint8_t is_present;
  std::array<std::uint8_t, 2> unused;
};

/// Every frame starts with this.
struct Header {
  std::uint16_t version;
  Kind kind;
  /// This and `origin` name the ring that the commands came from.
  Producer producer;
  Rank origin;
  JobId job;
  Incarnation sender;
  Incarnation receiver;
  /// Numbers the requests of a channel, or the pings of a link. A reply or a pong repeats the number.
  std::uint64_t sequence;
  std::uint32_t sender_index;   ///< The sender's position in the job's list of workers.
  std::uint32_t reply_bytes;    ///< The size that the reply will have, with its header.
  std::uint32_t sender_worker;  ///< The sender's position among its daemon's workers.
  Rail sender_rail;
  std::array<std::uint8_t, 3> unused;
  Ack ack;
};

/// What a record asks its target to do.
enum class Action : std::uint8_t {
  write = 1,  ///< The payload is the data.
  read,       ///< There is no payload, and the reply gets the data.
  update,     ///< The payload is the `Operands` of an atomic.
  fetch,      ///< Like `update`, and the reply gets the old value in 8 bytes.
  pull,       ///< A `write` by rendezvous: the target reads the data by RMA.
  push,       ///< A `read` by rendezvous: the target writes the data by RMA.
};

/// One operation on `bytes` at `offset` in a region of the target `rank`.
struct Record {
  Action action;
  impl::Operator op;
  /// Set on the first record after a fence. Neither it nor a later record may overtake an earlier one.
  std::uint8_t is_fenced;
  std::uint8_t unused;
  Rank rank;
  impl::Region region;
  std::uint32_t bytes;
  std::uint64_t offset;
};

/// The size of a record that writes up to 8 bytes, with its payload.
inline constexpr std::uint32_t kValueBytes = sizeof(Record) + 8;

/// The payload of `update` and `fetch`. Only a compare-and-swap uses `expected`.
struct Operands {
  std::uint64_t operand;
  std::uint64_t expected;
};

/// The payload of `pull` and `push`. It names memory of the sender, which the target may use until it
/// replies, through the NIC that sent the frame.
struct RndvDescriptor {
  std::uint64_t address;
  std::uint64_t key_bytes;  ///< The key follows the descriptor.
};

/// Memory whose key is longer than this does not travel by rendezvous.
inline constexpr std::uint64_t kLongestKey = 1024;

/// Rounds a size up to a multiple of 8.
constexpr std::uint64_t padded(std::uint64_t bytes) { return (bytes + 7) / 8 * 8; }

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(Header) == 72 && sizeof(Record) == 24 && sizeof(Operands) == 16 &&
              sizeof(RndvDescriptor) == 16);

}  // namespace frame
}  // namespace farheap
