// What a collective call means for one rank: whether it is valid, and which bytes go where.
#pragma once

#include "farheap/impl/collectives/team_table.hpp"

namespace farheap::impl {

/// Divides and rounds up. A GPU's code for that is long.
FARHEAP_ANYWHERE_OUTLINE std::uint64_t divide_up(std::uint64_t number, std::uint64_t divisor) {
  return (number + divisor - 1) / divisor;
}

/// Returns the number that is `distance` ahead of `start` on a circle of `size` numbers. The distance is
/// between `-size` and `size`.
FARHEAP_ANYWHERE int around(int start, int distance, int size) {
  const int sum = start + distance;
  return sum < 0 ? sum + size : sum >= size ? sum - size : sum;
}

/// A run of bytes.
struct Span {
  std::uint64_t start;
  std::uint64_t bytes;

  /// Returns the part from `offset` on, of at most `most` bytes.
  FARHEAP_ANYWHERE Span window(std::uint64_t offset, std::uint64_t most) const {
    const std::uint64_t skipped = offset < bytes ? offset : bytes;
    return {start + skipped, bytes - skipped < most ? bytes - skipped : most};
  }
  /// Returns one of `parts` nearly equal parts, of which the first is the longest. They divide no element of
  /// a reduction, and long ones no line of a cache.
  FARHEAP_ANYWHERE Span part(std::uint64_t index, std::uint64_t parts) const {
    return parts == 1 ? *this : part_of(start, bytes, index, parts);
  }

 private:
  FARHEAP_ANYWHERE_OUTLINE static Span part_of(std::uint64_t start, std::uint64_t bytes, std::uint64_t index,
                                               std::uint64_t parts) {
    const unsigned shift = bytes >= 4096 * parts ? 7 : 4;
    const std::uint64_t units = (bytes + (1U << shift) - 1) >> shift;
    const std::uint64_t each = units / parts;
    const std::uint64_t longer = units - each * parts;
    return Span{start, bytes}.window((index * each + (index < longer ? index : longer)) << shift,
                                     (index < longer ? each + 1 : each) << shift);
  }
};

/// One of the `count` groups of threads that make a rank's call together.
struct Share {
  unsigned index = 0;
  unsigned count = 1;
};

/// Consecutive indices of a team.
struct RankRange {
  int first;
  int count;

  FARHEAP_ANYWHERE bool has(int index) const { return index >= first && index < first + count; }
};

/// A call as one rank of a team makes it. A block is what one rank sends to one other rank.
struct Call {
  const Topology& team;
  const farheap_collective& arguments;

  template <class... Patterns>
  FARHEAP_ANYWHERE bool is(Patterns... patterns) const {
    return ((arguments.pattern == patterns) || ...);
  }
  FARHEAP_ANYWHERE bool moves_data() const { return !is(FARHEAP_SYNC, FARHEAP_BARRIER); }
  FARHEAP_ANYWHERE bool reduces() const {
    return is(FARHEAP_REDUCE_SCATTER, FARHEAP_ALL_REDUCE, FARHEAP_REDUCE);
  }
  FARHEAP_ANYWHERE bool premultiplies() const {
    return reduces() && arguments.reduce == FARHEAP_PREMULTIPLIED_SUM;
  }
  FARHEAP_ANYWHERE bool is_uneven() const { return is(FARHEAP_ALL_TO_ALL_UNEVEN, FARHEAP_ALL_GATHER_UNEVEN); }
  /// Whether the source has a block for each rank.
  FARHEAP_ANYWHERE bool scatters() const {
    return is(FARHEAP_ALL_TO_ALL, FARHEAP_REDUCE_SCATTER, FARHEAP_SCATTER);
  }
  /// Whether the destination has a block from each rank.
  FARHEAP_ANYWHERE bool gathers() const { return is(FARHEAP_ALL_TO_ALL, FARHEAP_ALL_GATHER, FARHEAP_GATHER); }

  /// The ranks that this rank's data goes to.
  FARHEAP_ANYWHERE RankRange receivers() const {
    if (is(FARHEAP_GATHER, FARHEAP_REDUCE)) return {arguments.root, 1};
    return {0, is(FARHEAP_BROADCAST, FARHEAP_SCATTER) && team.index != arguments.root ? 0 : team.size};
  }
  /// The ranks whose data this rank gets.
  FARHEAP_ANYWHERE RankRange senders() const {
    if (is(FARHEAP_BROADCAST, FARHEAP_SCATTER)) return {arguments.root, 1};
    return {0, is(FARHEAP_GATHER, FARHEAP_REDUCE) && team.index != arguments.root ? 0 : team.size};
  }

  /// The size of a block, or in an uneven call the capacity of the destination.
  FARHEAP_ANYWHERE std::uint64_t bytes() const { return arguments.count * arguments.element_bytes; }
  // The sizes of the buffers on a rank that uses them.
  FARHEAP_ANYWHERE std::uint64_t source_bytes() const { return scatters() ? bytes() * team.size : bytes(); }
  FARHEAP_ANYWHERE std::uint64_t destination_bytes() const {
    return gathers() ? bytes() * team.size : bytes();
  }
  /// In an uneven call, only the counts tell whether the source is used.
  FARHEAP_ANYWHERE bool uses_source() const {
    return moves_data() && !is_uneven() && bytes() > 0 && receivers().count > 0;
  }
  FARHEAP_ANYWHERE bool uses_destination() const {
    return moves_data() && bytes() > 0 && senders().count > 0;
  }

  FARHEAP_ANYWHERE const unsigned char* source() const {
    return static_cast<const unsigned char*>(arguments.from);
  }
  FARHEAP_ANYWHERE unsigned char* destination() const { return static_cast<unsigned char*>(arguments.to); }
  FARHEAP_ANYWHERE const unsigned char* block_for(int index) const {
    return source() + (scatters() ? index * bytes() : 0);
  }
  FARHEAP_ANYWHERE unsigned char* block_from(int index) const {
    return destination() + (gathers() ? index * bytes() : 0);
  }
  /// Whether this rank's own block is in its place already.
  FARHEAP_ANYWHERE bool is_in_place() const { return block_for(team.index) == block_from(team.index); }

  FARHEAP_ANYWHERE static bool overlap(const void* first, std::uint64_t first_bytes, const void* second,
                                       std::uint64_t second_bytes) {
    const std::uint64_t distance =
        reinterpret_cast<std::uintptr_t>(second) - reinterpret_cast<std::uintptr_t>(first);
    return distance < first_bytes || -distance < second_bytes;
  }

  /// Whether the buffers overlap, other than in a call in place.
  FARHEAP_ANYWHERE bool overlaps_wrongly() const {
    if (!uses_source() || !uses_destination()) return false;
    if (is_in_place() && (!is(FARHEAP_ALL_TO_ALL) || team.size == 1)) return false;
    return overlap(arguments.from, source_bytes(), arguments.to, destination_bytes());
  }

  /// Returns what is wrong with the call on this rank, or null.
  FARHEAP_ANYWHERE const char* find_bad_argument() const {
    if (is(FARHEAP_SEND, FARHEAP_RECEIVE)) return "a kernel cannot send or receive; use a put with a signal";
    if (static_cast<unsigned>(arguments.pattern) > FARHEAP_RECEIVE) return "its pattern is unknown";
    if (!moves_data()) return nullptr;
    if (is_too_long()) return "its count is too large";
    if (arguments.root < 0 || arguments.root >= team.size) return "its root is not a rank of the team";
    if (const char* reason = is_uneven() ? find_bad_counts() : nullptr) return reason;
    if (const char* reason = reduces() ? find_bad_reduction() : nullptr) return reason;
    if (uses_source() && arguments.from == nullptr) return "its source is null";
    if (uses_destination() && arguments.to == nullptr) return "its destination is null";
    return overlaps_wrongly() ? "its source and its destination overlap, and not as in a call in place"
                              : nullptr;
  }

  FARHEAP_ANYWHERE Signature signature() const {
    Signature signature{static_cast<std::uint8_t>(arguments.pattern), 0, 0, Signature::none, 0, 0, {}};
    if (!moves_data()) return signature;
    signature.type = static_cast<std::uint8_t>(arguments.type);
    signature.reduce = reduces() ? static_cast<std::uint8_t>(arguments.reduce) : 0;
    signature.root = static_cast<std::uint16_t>(arguments.root);
    signature.element_bytes =
        static_cast<std::uint16_t>(arguments.element_bytes < 0xffff ? arguments.element_bytes : 0xffff);
    signature.numbers[0] = is_uneven() ? arguments.element_bytes : bytes();
    return signature;
  }
  /// Returns the signature of a call that has a bad argument.
  FARHEAP_ANYWHERE Signature refusal() const {
    const bool is_known = static_cast<unsigned>(arguments.pattern) <= FARHEAP_RECEIVE;
    const unsigned call =
        is_known ? static_cast<unsigned>(arguments.pattern) : unsigned{BarrierId::unknown_call};
    return {static_cast<std::uint8_t>(call), 0, 0, Signature::bad_argument, 0, 0, {}};
  }

 private:
  FARHEAP_ANYWHERE bool is_too_long() const {
    constexpr std::uint64_t kLongest = std::uint64_t{1} << 46;
    if (arguments.element_bytes == 0) return true;
    // A GPU takes long to divide.
    return (arguments.count | arguments.element_bytes) >= 1 << 23 &&
           arguments.count > kLongest / arguments.element_bytes;
  }

  FARHEAP_ANYWHERE const char* find_bad_counts() const {
    if (arguments.sent_counts == nullptr || arguments.received_counts == nullptr)
      return "its counts are null";
    const std::uint64_t all = sizeof(std::size_t) * team.size;
    if (is(FARHEAP_ALL_GATHER_UNEVEN) && arguments.sent_counts == arguments.received_counts + team.index)
      return nullptr;
    const std::uint64_t sent = is(FARHEAP_ALL_GATHER_UNEVEN) ? sizeof(std::size_t) : all;
    return overlap(arguments.sent_counts, sent, arguments.received_counts, all)
               ? "its two arrays of counts overlap"
               : nullptr;
  }

  FARHEAP_ANYWHERE bool has_whole_factor() const {
    const double factor = arguments.factor;
    return factor > -0x1p53 && factor < 0x1p53 &&
           static_cast<double>(static_cast<std::int64_t>(factor)) == factor;
  }

  FARHEAP_ANYWHERE const char* find_bad_reduction() const {
    const farheap_type type = arguments.type;
    if (static_cast<unsigned>(type) > FARHEAP_FLOAT8_E5M2FNUZ) return "its type cannot be reduced";
    if (size_of(type) != arguments.element_bytes) return "its element_bytes is not the size of its type";
    if (!has_reduction(type, arguments.reduce)) return "its type has no such reduction";
    if (premultiplies() && is_integer(type) && !has_whole_factor())
      return "the factor for integers must be a whole number of at most 53 bits";
    const std::uint64_t alignment = is_complex(type) ? arguments.element_bytes / 2 : arguments.element_bytes;
    const auto places =
        reinterpret_cast<std::uintptr_t>(arguments.to) | reinterpret_cast<std::uintptr_t>(arguments.from);
    return (places & (alignment - 1)) != 0 ? "its buffers are not aligned for its type" : nullptr;
  }
};

}  // namespace farheap::impl
