// The commands that a rank sends to its daemon through a ring, and how a command is packed into a slot.
// Kernels compile this in, so any change to it needs a new `kLayoutVersion`.
#pragma once

#include "farheap/types/standard.hpp"

namespace farheap::impl {

/// The version of the ring's format. A daemon accepts only clients of its own version.
inline constexpr std::uint32_t kLayoutVersion = 2;

/// Commands for one node take effect in order, with two exceptions. Commands for GPU memory can overtake
/// each other, and later commands can overtake a transfer that is longer than this.
inline constexpr std::uint64_t kLongestSmallTransfer = 32768;

/// A rank of the job, as a type of its own.
enum class Rank : std::uint32_t {};

/// A heap or a registration. The low 16 bits are an id, and the high 16 bits are that id's generation. The
/// heaps always have generation 0.
enum class Region : std::uint32_t { none = 0, host_heap = 1, gpu_heap = 2 };

/// A place in a rank's memory.
struct Address {
  Region region;
  std::uint64_t offset;
};

/// What a command does.
enum class Opcode : std::uint8_t {
  put = 1,  ///< Copies `bytes`, which may be 0, and then applies the update if there is one.
  get,      ///< Copies `bytes` from the target.
  /// Applies the update. The old value goes to `remote` in the caller's memory, or else to the staging slot.
  fetch,
  fence,  ///< Keeps later commands from overtaking earlier ones.
  /// A put that only says that its rank is leaving. It is dropped if its target is lost.
  put_leave,
};

/// Where the local side of a put or a get is.
enum class PayloadMode : std::uint8_t {
  immediate,  ///< At most 8 bytes, in the command itself.
  staged,     ///< In the ticket's staging slot.
  region,     ///< In memory that the daemon has mapped.
};

/// The operator of an atomic.
enum class Operator : std::uint8_t {
  none,
  count,  ///< Adds to a word that only the daemon changes, so the daemon may cache the word's value.
  set,
  read,
  add,
  bit_and,
  bit_or,
  bit_xor,
  compare_swap,
  add_float,
  /// Touches no word. It asks the daemon to let kernels apply atomics to the rank's GPU heap, and its result
  /// is 1 if they may.
  share,
};

/// An atomic operation on one word.
struct Update {
  Operator op;
  std::uint8_t width;  ///< 4 or 8
  Address word;
  std::uint64_t operand;
};

/// One operation, as the producer describes it before packing.
struct Command {
  Opcode opcode;
  PayloadMode payload_mode;
  bool awaited;    ///< The producer waits until the daemon answers the ticket.
  bool continues;  ///< It is a later piece of the same transfer as the command before it.
  Rank rank;
  Address remote;
  std::uint64_t bytes;
  Region local_region;
  std::uint64_t local;  ///< an offset in `local_region`, immediate data, or what `compare_swap` expects
  Update update;
};

/// A packed command. The top bit of every word is the lap mark, which flips each time the ring wraps. The
/// command is complete once all eight words show the current lap. So the words may arrive in any order, and a
/// producer needs neither a fence nor an atomic vector store. The first word holds the bits that the marks
/// displace.
struct Slot {
  static constexpr int kWords = 8;
  static constexpr std::uint64_t kMark = std::uint64_t{1} << 63;
  static constexpr int kDisplacedAt = 55;

  std::uint64_t words[kWords];
};

/// Returns `field`, shifted to start at bit `at`.
template <class Field>
FARHEAP_ANYWHERE constexpr std::uint64_t bits(Field field, int at) {
  return static_cast<std::uint64_t>(field) << at;
}

/// Returns the `width` bits of `word` that start at bit `at`.
template <class Field>
FARHEAP_ANYWHERE constexpr Field field(std::uint64_t word, int at, int width) {
  return static_cast<Field>((word >> at) & ((std::uint64_t{1} << width) - 1));
}

/// Packs a command for the lap whose mark is `mark`, which is 0 or `Slot::kMark`.
FARHEAP_ANYWHERE Slot pack(const Command& command, std::uint64_t mark) {
  const Update& update = command.update;
  Slot slot{{bits(command.rank, 0) | bits(command.opcode, 32) | bits(command.payload_mode, 36) |
                 bits(command.awaited, 38) | bits(command.continues, 39) | bits(update.op, 40) |
                 bits(update.width, 48) | mark,
             bits(command.remote.region, 0) | bits(command.local_region, 32), command.remote.offset,
             command.bytes, command.local, bits(update.word.region, 0), update.word.offset, update.operand}};
  for (int i = 1; i < Slot::kWords; ++i) {
    slot.words[0] |= (slot.words[i] >> 63) << (Slot::kDisplacedAt + i);
    slot.words[i] = (slot.words[i] & ~Slot::kMark) | mark;
  }
  return slot;
}

/// Unpacks any bit pattern into some command, which the daemon then validates.
FARHEAP_ANYWHERE Command unpack(Slot slot) {
  std::uint64_t* words = slot.words;
  for (int i = 1; i < Slot::kWords; ++i) {
    words[i] = (words[i] & ~Slot::kMark) | (words[0] >> (Slot::kDisplacedAt + i)) << 63;
  }
  return {field<Opcode>(words[0], 32, 4),
          field<PayloadMode>(words[0], 36, 2),
          field<bool>(words[0], 38, 1),
          field<bool>(words[0], 39, 1),
          field<Rank>(words[0], 0, 32),
          {field<Region>(words[1], 0, 32), words[2]},
          words[3],
          field<Region>(words[1], 32, 32),
          words[4],
          {field<Operator>(words[0], 40, 8),
           field<std::uint8_t>(words[0], 48, 4),
           {field<Region>(words[5], 0, 32), words[6]},
           words[7]}};
}

}  // namespace farheap::impl
