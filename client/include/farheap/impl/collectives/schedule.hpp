// How a collective is checked and laid out. Every rank works out the same schedule from the same call.
//
// A collective is an opening barrier and then phases, each followed by a barrier. Several groups can share a
// phase. Kernels compile this in, so a change to it is a new `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/collectives/team_table.hpp"
#include "farheap/types/elements.hpp"

namespace farheap::impl {

struct Span {
  std::uint64_t start;
  std::uint64_t bytes;

  /// The part of it from `offset`, of at most `most` bytes.
  FARHEAP_ANYWHERE Span window(std::uint64_t offset, std::uint64_t most) const {
    const std::uint64_t skipped = offset < bytes ? offset : bytes;
    return {start + skipped, bytes - skipped < most ? bytes - skipped : most};
  }
  /// One of `parts` nearly equal parts, which divide no element.
  FARHEAP_ANYWHERE Span part(std::uint64_t index, std::uint64_t parts) const {
    const std::uint64_t each = ((bytes + parts - 1) / parts + 15) / 16 * 16;
    return window(index * each, each);
  }
};

struct Schedule {
  const TeamTable& team;
  const farheap_collective& call;

  FARHEAP_ANYWHERE bool is(farheap_pattern pattern) const { return call.pattern == pattern; }
  FARHEAP_ANYWHERE bool moves_data() const { return !is(FARHEAP_SYNC) && !is(FARHEAP_BARRIER); }
  FARHEAP_ANYWHERE bool reduces() const { return is(FARHEAP_REDUCE_SCATTER) || is(FARHEAP_ALL_REDUCE); }
  FARHEAP_ANYWHERE std::uint64_t bytes() const { return call.count * call.element_bytes; }
  FARHEAP_ANYWHERE std::uint64_t from_bytes() const {
    if (is(FARHEAP_ALL_TO_ALL_UNEVEN)) return 1;
    return is(FARHEAP_ALL_TO_ALL) || is(FARHEAP_REDUCE_SCATTER) ? bytes() * team.size : bytes();
  }
  FARHEAP_ANYWHERE std::uint64_t to_bytes() const {
    return is(FARHEAP_ALL_TO_ALL) || is(FARHEAP_ALL_GATHER) ? bytes() * team.size : bytes();
  }

  /// What a reduction computes. A sum of bools must stay 0 or 1.
  FARHEAP_ANYWHERE farheap_reduce operation() const {
    return call.type == FARHEAP_BOOL && call.reduce == FARHEAP_SUM ? FARHEAP_OR : call.reduce;
  }

  /// Whether each rank's source is its own block of an all-gather's destination.
  FARHEAP_ANYWHERE bool gathers_in_place() const {
    return is(FARHEAP_ALL_GATHER) && call.from == static_cast<const char*>(call.to) + team.index * bytes();
  }
  /// Whether other ranks use the destination, which then is the same place in an allocation on all.
  FARHEAP_ANYWHERE bool shares_destination() const { return is(FARHEAP_ALL_REDUCE) || gathers_in_place(); }

  /// A short all-reduce is bound by latency: ranks send each other everything ahead of one barrier, and need
  /// no other. A longer one is a reduce-scatter, in which each rank gives its results to all.
  FARHEAP_ANYWHERE std::uint64_t letter_bytes() const { return (bytes() + 15) / 16 * 16; }
  FARHEAP_ANYWHERE bool goes_by_mail() const {
    return is(FARHEAP_ALL_REDUCE) && bytes() > 0 && letter_bytes() * team.size <= team.mailbox_bytes();
  }

  /// The part of the source that the rank with this index reduces.
  FARHEAP_ANYWHERE Span block(int index) const {
    return is(FARHEAP_ALL_REDUCE) ? Span{0, bytes()}.part(index, team.size) : Span{index * bytes(), bytes()};
  }
  /// Across nodes, a block travels in rounds of this size. Scratch has two sets of a slot for each node to
  /// send to, and a slot for each block to be sent from, unless every rank is alone on its node.
  FARHEAP_ANYWHERE std::uint64_t slot_bytes() const {
    return team.scratch_bytes() / (2 * team.nodes + (team.size > team.nodes ? team.size : 0)) / 16 * 16;
  }
  FARHEAP_ANYWHERE std::uint64_t rounds() const {
    return team.nodes > 1 ? (block(0).bytes + slot_bytes() - 1) / slot_bytes() : 0;
  }

  FARHEAP_ANYWHERE bool uses_buffers() const {
    return moves_data() && (bytes() > 0 || is(FARHEAP_ALL_TO_ALL_UNEVEN));
  }
  FARHEAP_ANYWHERE std::uint64_t phases() const {
    if (!uses_buffers() || goes_by_mail()) return 0;
    return reduces() ? rounds() + 1 : 1;
  }

  /// What is wrong with the call on this rank, or null.
  FARHEAP_ANYWHERE const char* bad_argument(const JobContext& context) const {
    if (static_cast<unsigned>(call.pattern) > FARHEAP_ALL_REDUCE) return "its pattern is unknown";
    if (!moves_data()) return nullptr;
    if (call.element_bytes == 0 || call.count > (std::uint64_t{1} << 46) / call.element_bytes)
      return "its count is too large";
    if (call.root < 0 || call.root >= team.size) return "its root is not a rank of the team";
    if (is(FARHEAP_ALL_TO_ALL_UNEVEN) && (call.sent_counts == nullptr || call.received_counts == nullptr))
      return "its counts are null";
    if (const char* reason = reduces() ? bad_argument_of_reduction() : nullptr) return reason;
    if (!uses_buffers()) return nullptr;
    if (locate(context, call.from, from_bytes()).region == Region::none)
      return "its source is not within an allocation";
    if (call.to == nullptr && to_bytes() > 0) return "its destination is null";
    if (shares_destination() && locate(context, call.to, to_bytes()).region == Region::none)
      return "its destination is not within an allocation";
    return nullptr;
  }

  FARHEAP_ANYWHERE const char* bad_argument_of_reduction() const {
    if (static_cast<unsigned>(call.type) > FARHEAP_COMPLEX_DOUBLE) return "its type cannot be reduced";
    if (size_of(call.type) != call.element_bytes) return "its element_bytes is not the size of its type";
    const bool has_bits = is_integer(call.type) || call.type == FARHEAP_BOOL;
    const farheap_reduce last = has_bits ? FARHEAP_XOR : is_complex(call.type) ? FARHEAP_SUM : FARHEAP_MAX;
    if (static_cast<unsigned>(call.reduce) > last) return "its type has no such reduction";
    const std::uint64_t alignment = is_complex(call.type) ? call.element_bytes / 2 : call.element_bytes;
    const auto places =
        reinterpret_cast<std::uintptr_t>(call.to) | reinterpret_cast<std::uintptr_t>(call.from);
    return (places & (alignment - 1)) != 0 ? "its buffers are not aligned for its type" : nullptr;
  }

  /// For the barriers after the first.
  FARHEAP_ANYWHERE Signature bare_signature() const {
    return {static_cast<std::uint8_t>(call.pattern), 0, 0, Signature::content, 0, 0, 0, 0, 0};
  }
  FARHEAP_ANYWHERE Signature refused_signature() const {
    Signature signature = bare_signature();
    if (static_cast<unsigned>(call.pattern) > FARHEAP_ALL_REDUCE) signature.pattern = BarrierId::unknown_call;
    signature.complaint = Signature::bad_argument;
    return signature;
  }
  /// All but the places of the buffers.
  FARHEAP_ANYWHERE Signature signature_of_values() const {
    Signature signature = bare_signature();
    if (!moves_data()) return signature;
    signature.type = static_cast<std::uint8_t>(call.type);
    signature.reduce = reduces() ? static_cast<std::uint8_t>(call.reduce) : 0;
    signature.root = static_cast<std::uint16_t>(call.root);
    signature.element_bytes =
        static_cast<std::uint16_t>(call.element_bytes < 0xffff ? call.element_bytes : 0xffff);
    signature.count = is(FARHEAP_ALL_TO_ALL_UNEVEN) ? call.element_bytes : bytes();
    return signature;
  }

  FARHEAP_ANYWHERE Signature signature(const JobContext& context) const {
    if (bad_argument(context) != nullptr) return refused_signature();
    Signature signature = signature_of_values();
    if (!uses_buffers()) return signature;
    const auto place = [&](const void* pointer) {
      const Address address = locate(context, pointer, 1);
      return bits(address.region, 56) | address.offset;
    };
    signature.from = gathers_in_place() ? 0 : place(call.from);
    signature.to = shares_destination() ? place(call.to) : 0;
    return signature;
  }
};

}  // namespace farheap::impl
