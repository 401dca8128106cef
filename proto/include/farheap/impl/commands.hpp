// What a rank can ask of its daemon through a ring, and how a command is packed into a ring's slot.
// Kernels compile this in, so a change to it is a new `kLayoutVersion`.
#pragma once

#include "farheap/types/standard.hpp"

namespace farheap::impl {

inline constexpr std::uint32_t kLayoutVersion = 1;

/// Commands for a node keep their order, except for loose ones, and that a longer transfer than this can be
/// overtaken.
inline constexpr std::uint64_t kLongestSmallTransfer = 32768;

enum class Rank : std::uint32_t {};

/// An id in the low 16 bits and its generation in the high 16. The heaps never change generation.
enum class Region : std::uint32_t { none = 0, host_heap = 1, gpu_heap = 2 };

struct Address {
  Region region;
  std::uint64_t offset;
};

enum class Opcode : std::uint8_t {
  put = 1,  ///< copy `bytes`, which may be none, and then apply the update if there is one
  get,
  fetch,      ///< apply the update; the old value goes to the caller's own `remote`, or to the staging slot
  fence,      ///< later commands must not overtake earlier ones
  put_leave,  ///< a put that says only that its rank is leaving, and so is dropped if its target is lost
};

/// Where the local side of a put or get is.
enum class PayloadMode : std::uint8_t {
  immediate,  ///< in the command: at most 8 bytes
  staged,     ///< in the ticket's staging slot
  region,     ///< in memory that the daemon reaches by itself
};

enum class Operator : std::uint8_t {
  none,
  count,  ///< add to a word that nobody but its agent writes, which may therefore remember it
  set,
  read,
  add,
  bit_and,
  bit_or,
  bit_xor,
  compare_swap,
  add_float,
};

/// An atomic operation on one word.
struct Update {
  Operator op;
  std::uint8_t width;  ///< 4 or 8
  Address word;
  std::uint64_t operand;
};

struct Command {
  Opcode opcode;
  PayloadMode payload_mode;
  bool awaited;    ///< the producer waits for the ticket to be answered
  bool continues;  ///< a later piece of the same transfer as the command before it
  Rank rank;
  Address remote;
  std::uint64_t bytes;
  Region local_region;
  std::uint64_t local;  ///< an offset in `local_region`, immediate data, or what `compare_swap` expects
  Update update;
  bool is_relaxed;  ///< a value for a GPU, which others like it may overtake until the next fence
};

/// The top bit of every word is the lap mark, and a command is there once all eight show the current lap.
/// So the words may arrive in any order, and a producer needs neither a fence nor an atomic vector store.
/// The bits that the marks displace are kept in the first word.
struct Slot {
  static constexpr int kWords = 8;
  static constexpr std::uint64_t kMark = std::uint64_t{1} << 63;
  static constexpr int kDisplacedAt = 55;

  std::uint64_t words[kWords];
};

template <class Field>
FARHEAP_ANYWHERE constexpr std::uint64_t bits(Field field, int at) {
  return static_cast<std::uint64_t>(field) << at;
}

template <class Field>
FARHEAP_ANYWHERE constexpr Field field(std::uint64_t word, int at, int width) {
  return static_cast<Field>((word >> at) & ((std::uint64_t{1} << width) - 1));
}

/// `mark` is 0 or `Slot::kMark`.
FARHEAP_ANYWHERE Slot pack(const Command& command, std::uint64_t mark) {
  const Update& update = command.update;
  Slot slot{{bits(command.rank, 0) | bits(command.opcode, 32) | bits(command.payload_mode, 36) |
                 bits(command.awaited, 38) | bits(command.continues, 39) | bits(update.op, 40) |
                 bits(update.width, 48) | bits(command.is_relaxed, 52) | mark,
             bits(command.remote.region, 0) | bits(command.local_region, 32), command.remote.offset,
             command.bytes, command.local, bits(update.word.region, 0), update.word.offset, update.operand}};
  for (int i = 1; i < Slot::kWords; ++i) {
    slot.words[0] |= (slot.words[i] >> 63) << (Slot::kDisplacedAt + i);
    slot.words[i] = (slot.words[i] & ~Slot::kMark) | mark;
  }
  return slot;
}

/// Any bits unpack to some command. The daemon checks it afterwards.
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
           words[7]},
          field<bool>(words[0], 52, 1)};
}

}  // namespace farheap::impl
