// All that a collective needs to know about its team, and the team's workspace in the host heap, where hosts
// and kernels can meet and the daemon delivers without the driver. Kernels compile this in, so a change to it
// is a new `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/barrier_id.hpp"
#include "farheap/impl/job_context.hpp"

namespace farheap::impl {

/// What a rank says it is calling.
struct Signature {
  enum Complaint : std::uint8_t { content, bad_argument, overflow };
  /// In a step of a larger call, the bits of `pattern` from here hold one more than the step's own pattern.
  static constexpr int kStepAt = 4;

  /// A `farheap_pattern` or a `BarrierId::Call`. A split's arguments are in `count`, `from` and `to`.
  std::uint8_t pattern;
  std::uint8_t type;
  std::uint8_t reduce;
  Complaint complaint;
  std::uint16_t root;
  std::uint16_t element_bytes;  ///< or 0xffff if they are more
  std::uint64_t count;          ///< in bytes
  std::uint64_t from;           ///< a heap's region in the top byte, and an offset
  std::uint64_t to;
};

/// In round `r` of a barrier a rank tells the rank `2^r` above it. Each flag has one writer, so it needs no
/// atomics; and barriers alternate between two sets, so a late flag is never overwritten by the next.
struct Meeting {
  static constexpr int kRounds = 14;
  // A flag holds a barrier's number, whether any rank heard so far dissents, and a digest of the teller's
  // call.
  static constexpr int kNumberAt = 40;
  static constexpr std::uint64_t kDissent = std::uint64_t{1} << 39;
  static constexpr std::uint64_t kDigestMask = (std::uint64_t{1} << 39) - 1;
  /// Written instead by a rank that leaves the job or the team.
  static constexpr std::uint64_t kDeparted = ~std::uint64_t{0};

  struct alignas(64) Flag {
    std::uint64_t word;
  };

  std::uint64_t entered;    ///< how many barriers this rank has entered
  std::uint64_t overflow;   ///< the bytes that an uneven all-to-all had no room for
  std::uint64_t disagreed;  ///< set while the workspace holds every rank's signature
  Flag flags[2][kRounds];
};

struct TeamTable {
  static constexpr std::uint64_t kFetchBytes = 256 << 10;

  int index;  ///< this rank's, in the team
  int size;
  int nodes;
  int node;                ///< this rank's
  int neighbour_index;     ///< this rank's, among the team's ranks on its node
  std::uint32_t label;     ///< 0 or `Fault::kOtherTeam`
  Meeting* meeting;        ///< the start of the workspace
  const int* ranks;        ///< the job's rank for each index
  const int* neighbours;   ///< the job's ranks of the team on this node
  const int* node_starts;  ///< running totals of the ranks on each node, from 0 to `size`

  FARHEAP_ANYWHERE int neighbour_count() const { return node_starts[node + 1] - node_starts[node]; }
  /// The place of this rank's letter in a mailbox, where they lie in the order of their reduction.
  FARHEAP_ANYWHERE int letter_index() const { return node_starts[node] + neighbour_index; }

  // The workspace. A mailbox takes what is sent before a barrier, and so they alternate as its flags do. So
  // do the postmarks: one for each rank, which is the number of that barrier once its letter has come from
  // afar.
  FARHEAP_ANYWHERE std::uint64_t signature_bytes() const { return sizeof(Signature) * std::uint64_t(size); }
  FARHEAP_ANYWHERE std::uint64_t postmark_bytes() const {
    return sizeof(std::uint64_t) * std::uint64_t(size);
  }
  FARHEAP_ANYWHERE std::uint64_t mailbox_bytes() const {
    return size > 2048 ? 16 * std::uint64_t(size) : 32768;
  }
  FARHEAP_ANYWHERE std::uint64_t scratch_bytes() const { return nodes > 1 ? 8 << 20 : 0; }
  FARHEAP_ANYWHERE std::uint64_t workspace_bytes() const {
    return sizeof(Meeting) + signature_bytes() + 2 * (postmark_bytes() + mailbox_bytes()) + kFetchBytes +
           scratch_bytes();
  }
  FARHEAP_ANYWHERE Signature* signatures() const { return reinterpret_cast<Signature*>(meeting + 1); }
  FARHEAP_ANYWHERE std::uint64_t* postmarks(std::uint64_t barrier) const {
    return reinterpret_cast<std::uint64_t*>(signatures() + size) + barrier % 2 * size;
  }
  FARHEAP_ANYWHERE unsigned char* mailbox(std::uint64_t barrier) const {
    return reinterpret_cast<unsigned char*>(postmarks(1) + size) + barrier % 2 * mailbox_bytes();
  }
  FARHEAP_ANYWHERE unsigned char* fetch_area() const { return mailbox(0) + 2 * mailbox_bytes(); }
  FARHEAP_ANYWHERE unsigned char* scratch() const { return fetch_area() + kFetchBytes; }
};

static_assert(sizeof(Signature) == 32 && sizeof(Meeting) == 1856 && sizeof(TeamTable) == 56);

}  // namespace farheap::impl
