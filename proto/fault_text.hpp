// Puts a rank's status word into words, in the same way in its own process and in its daemon.
#pragma once

#include <string>

#include "common/text.hpp"
#include "farheap/impl/ring.hpp"

namespace farheap {

/// `who` names the rank whose word it is.
inline std::string describe(impl::Fault fault, const std::string& who) {
  using Kind = impl::Fault::Kind;
  switch (fault.kind) {
    case Kind::bad_rank:
      return cat("a kernel of ", who, " addressed rank ", static_cast<std::int32_t>(fault.number),
                 ", which is not in the job; use a rank from 0 to size() - 1");
    case Kind::bad_address:
      return cat(
          "a kernel of ", who, " addressed memory of rank ", fault.rank,
          " that is misaligned or outside the heaps; pass the caller's own pointer into an allocation");
    case Kind::ring_expired:
      return cat(who, " reached the job's timeout while it waited for the proxy; ",
                 "check the daemons with `farheap status`, or raise the timeout");
    case Kind::sync_expired:
      return cat(who, " reached the job's timeout while it waited for rank ", fault.rank, " in barrier ",
                 fault.number, " of team world; every rank must enter every barrier");
    case Kind::sync_deserted:
      return cat("rank ", fault.rank, " left the job while ", who, " waited for it in barrier ", fault.number,
                 " of team world; every rank must enter every barrier");
    default:
      return cat("the status word of ", who, " was overwritten with ", hex(fault.pack()));
  }
}

}  // namespace farheap
