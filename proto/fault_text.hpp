// Describes a rank's status word in the same words in the rank's own process and in its daemon.
#pragma once

#include <array>
#include <string>

#include "common/text.hpp"
#include "farheap/impl/barrier_id.hpp"

namespace farheap {

/// Returns the name of a collective call. `call` is a `farheap_pattern` or an `impl::BarrierId::Call`.
inline std::string name_of_call(unsigned call) {
  constexpr std::array kNames{"sync",
                              "barrier",
                              "broadcast",
                              "all-gather",
                              "all-to-all",
                              "uneven all-to-all",
                              "reduce-scatter",
                              "all-reduce",
                              "reduce",
                              "gather",
                              "scatter",
                              "uneven all-gather",
                              "send or receive",
                              "receive",
                              "split",
                              "split_2d",
                              "split_by_node",
                              "split_by_gpu_access",
                              "reserve_scratch"};
  static_assert(kNames.size() == impl::BarrierId::unknown_call);
  return call < kNames.size() ? kNames.at(call) : "collective call";
}

/// Names the program's call that the barrier with this `impl::BarrierId` belongs to. A plain barrier has the
/// number that `farheap jobs` shows.
inline std::string describe_barrier(std::uint32_t id) {
  constexpr unsigned kPlainBarrier = 1;
  const unsigned call = id >> impl::BarrierId::kCallAt & impl::BarrierId::kCallMask;
  const std::string name = name_of_call(call);
  const char* team = (id & impl::Fault::kOtherTeam) == 0 ? " of team world" : " of a split team";
  if (call == kPlainBarrier) return cat(name, ' ', id & impl::BarrierId::kNumberMask, team);
  return cat("the ", name, team);
}

/// Says what went wrong and how to fix it. `who` names the rank whose status word holds the fault.
inline std::string describe(impl::Fault fault, const std::string& who) {
  using Kind = impl::Fault::Kind;
  switch (fault.kind) {
    case Kind::bad_rank:
      return cat("a kernel of ", who, " addressed rank ", static_cast<std::int32_t>(fault.number),
                 ", which is not in the job; use a rank from 0 to size() - 1");
    case Kind::bad_address:
      if (fault.number == impl::Fault::kNotLive) {
        return cat("a kernel of ", who, " addressed memory of rank ", fault.rank,
                   " that is not within one live allocation; the kernel's own rank is told where");
      }
      return cat("a kernel of ", who, " addressed memory of rank ", fault.rank,
                 " that is misaligned or outside the heaps or its registration; pass the caller's own "
                 "pointer into an allocation");
    case Kind::ring_expired:
      return cat(who, " reached the job's timeout while it waited for the proxy; ",
                 "check the daemons with `farheap status`, or raise the timeout");
    case Kind::sync_expired:
      return cat(who, " reached the job's timeout while it waited for rank ", fault.rank,
                 (fault.number & impl::BarrierId::kRelayed) != 0 ? ", which may itself be waiting," : "",
                 " in ", describe_barrier(fault.number), "; every rank must make every collective call");
    case Kind::sync_peer_left:
      return cat("rank ", fault.rank, " left the job or the team while ", who, " waited for it in ",
                 describe_barrier(fault.number), "; every rank must make every collective call");
    case Kind::disagreed:
      return cat("a kernel of ", who, " made a collective call on which ranks disagree");
    case Kind::abandoned:
      return cat("a kernel of ", who, " gave up");
    default:
      return cat("the status word of ", who, " was overwritten with ", hex(fault.pack()));
  }
}

}  // namespace farheap
