// The facts about a job's failure that travel beside its text.
#pragma once

#include "common/failure.hpp"
#include "farheap/impl/barrier_id.hpp"
#include "proto/attach.pb.h"

namespace farheap {

/// The failure of a job, with the rank that caused it if that is known.
class BlamedFailure : public Failure {
 public:
  BlamedFailure(const std::string& reason, const wire::Blame& blame)
      : Failure(Code::job_failed, reason), blame_(std::make_shared<wire::Blame>(blame)) {}

  /// Returns the blame of a `BlamedFailure`, and an empty blame for any other failure.
  static wire::Blame blame_in(const Failure& failure) {
    const auto* blamed = dynamic_cast<const BlamedFailure*>(&failure);
    return blamed != nullptr ? *blamed->blame_ : wire::Blame();
  }

 private:
  std::shared_ptr<const wire::Blame> blame_;  // so that copying the exception cannot throw
};

/// Returns a blame that names this rank, and says nothing else.
inline wire::Blame blame_on(std::uint32_t rank) {
  wire::Blame blame;
  blame.set_rank(rank);
  return blame;
}

/// Returns a copy without the unknown fields that a client may have added, which could be of any length.
inline wire::Blame checked_blame(const wire::Blame& claimed) {
  wire::Blame blame = claimed.has_rank() ? blame_on(claimed.rank()) : wire::Blame();
  if (claimed.has_waiter()) blame.set_waiter(claimed.waiter());
  return blame;
}

/// Returns the blame for a fault. `owner` is the rank whose status word holds the fault.
inline wire::Blame blame_for(impl::Fault fault, std::uint32_t owner) {
  using Kind = impl::Fault::Kind;
  wire::Blame blame;
  const bool is_expiry = fault.kind == Kind::ring_expired || fault.kind == Kind::sync_expired;
  if (!is_expiry && fault.kind != Kind::sync_peer_left)
    return fault.kind == Kind::disagreed || fault.kind == Kind::host_reported ? blame : blame_on(owner);
  blame.set_waiter(owner);
  blame.set_lacks_timeout(is_expiry);
  const bool is_relayed = (fault.number & impl::BarrierId::kRelayed) != 0;
  if (fault.kind == Kind::sync_peer_left || (fault.kind == Kind::sync_expired && !is_relayed))
    blame.set_rank(fault.rank);
  return blame;
}

}  // namespace farheap
