// The messages by which a replacement gets into a running job.
//
// Rank 0 listens on an endpoint whose name follows from the job's first name and secret. A replacement sends
// a request there, and gets an invitation when the ranks next call `admit`. All then join a new job.
#pragma once

#include <cstdint>
#include <string>

#include "client/src/base/digest.hpp"
#include "client/src/bootstrap/identity.hpp"
#include "common/text.hpp"

namespace farheap::client {

/// The tags of the messages. A probe only shows the sender whether the replacement is still there.
enum AdmissionTag : std::uint8_t { kAdmissionRequest, kAdmissionProbe, kAdmissionInvitation };

/// A process's place in the larger job.
struct Invitation {
  /// How long that job may take to form. All its processes are already waiting.
  static constexpr Duration kJoinTime = std::chrono::seconds(5);

  std::uint64_t nonce = 0;
  int rank = 0;
  int size = 0;

  /// Only a process that knows the first secret can make the new one.
  Identity applied_to(Identity identity) const {
    identity.rank = rank;
    identity.size = size;
    identity.source = "the job that has taken in replacements";
    identity.secret = hex(digest_of(identity.first_secret + hex(nonce))) + hex(nonce);
    identity.attempt_ns = kJoinTime.count();
    return identity;
  }
};

/// Returns the name of rank 0's endpoint, which is the same for a job and all its successors.
inline std::string admission_name(const Identity& identity) {
  return "farheap-admission-" + hex(digest_of(identity.name + '\0' + identity.first_secret));
}

}  // namespace farheap::client
