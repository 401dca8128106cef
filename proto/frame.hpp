// The frames that daemons exchange through a transport. All numbers are little-endian.
//
// A request is a header and records, each followed by its payload padded to 8 bytes. Its reply is a header
// and what its gets and fetches read, in the same order and padded likewise. A probe is a header and its
// sender's address, and its echo a header alone; they belong to no job. An audit is a header whose
// `sequence` counts the requests and replies that its job has sent over that link, and asks for a
// counter-audit.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "farheap/impl/commands.hpp"

namespace farheap {

using impl::Rank;

/// Random, and known only to the job's daemons, so a frame that carries it comes from one of them.
enum class JobId : std::uint64_t {};
/// Random, and new each time a daemon starts.
enum class Incarnation : std::uint64_t {};

constexpr std::uint32_t index(Rank rank) { return static_cast<std::uint32_t>(rank); }

/// Each rank has a ring for each.
enum class Producer : std::uint8_t { host, gpu };

namespace frame {

inline constexpr std::uint16_t kVersion = 2;
/// A channel's credit: it sends frame `n + kWindow` only when it has the replies up to `n`.
inline constexpr std::uint64_t kWindow = 16;
/// The most data that one record moves.
inline constexpr std::uint32_t kPieceBytes = 256 * 1024;
/// Room for a whole piece, and for the header and the signal that go with it.
inline constexpr std::uint32_t kMaxBytes = kPieceBytes + 4096;

enum class Kind : std::uint8_t { request = 1, reply, ping, pong, count_check, count_reply };

/// Counts the NICs of a daemon.
using Rail = std::uint8_t;

struct Header {
  std::uint16_t version;
  Kind kind;
  Producer producer;  ///< with `origin`, the ring that the commands came from
  Rank origin;
  JobId job;
  Incarnation sender;
  Incarnation receiver;
  std::uint64_t sequence;      ///< counts a channel's requests or a link's probes; an answer repeats it
  std::uint32_t sender_index;  ///< an index into the job's roster
  std::uint32_t reply_bytes;   ///< the size that the reply will have, with its header
  std::uint32_t sender_worker;
  Rail sender_rail;
  std::array<std::uint8_t, 3> unused;
};

enum class Action : std::uint8_t {
  write = 1,  ///< the payload is the data
  read,       ///< no payload
  update,     ///< the payload is `Operands`
  fetch,      ///< as `update`, and the reply gets the old value in 8 bytes
  pull,  ///< as `write`, but the payload is a `RndvDescriptor` of the data, which the target reads by RMA
  push,  ///< as `read`, but the payload is a `RndvDescriptor` of the place to which the target writes it
};

struct Record {
  Action action;
  impl::Operator op;
  std::uint8_t is_fenced;  ///< a `pull` or `push` that may not overlap those before it
  std::uint8_t
      is_relaxed;  ///< a value that may land before the one before it, and whatever that may overtake
  Rank rank;
  impl::Region region;
  std::uint32_t bytes;
  std::uint64_t offset;
};

/// Of a `write` of up to 8 bytes, with its payload.
inline constexpr std::uint32_t kValueBytes = sizeof(Record) + 8;

struct Operands {
  std::uint64_t operand;
  std::uint64_t expected;
};

/// Memory of the sender that the target may use until it replies, through the NIC that sent the frame.
struct RndvDescriptor {
  std::uint64_t address;
  std::uint64_t key_bytes;  ///< the key follows
};

inline constexpr std::uint64_t kLongestKey = 1024;

constexpr std::uint64_t padded(std::uint64_t bytes) { return (bytes + 7) / 8 * 8; }

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(Header) == 56 && sizeof(Record) == 24 && sizeof(Operands) == 16 &&
              sizeof(RndvDescriptor) == 16);

}  // namespace frame
}  // namespace farheap
