#include "client/src/elastic/admission_request.hpp"

#include "client/src/endpoint/endpoint.hpp"

namespace farheap::client {
namespace {

/// Rank 0 drops a request if its probe is slow, so the request is repeated this often.
constexpr Duration kRequestPeriod = std::chrono::seconds(2);

/// Returns false if the time passes first.
bool ask_rank_zero(Endpoint& endpoint, const std::string& name, const Backoff& backoff,
                   const farheap_part& invitation) {
  const farheap_peer listener = endpoint.connect(name, kRequestPeriod.count());
  const std::shared_ptr<Operation> answer =
      endpoint.receive(listener, kAdmissionInvitation, ~0ULL, {&invitation, 1});
  std::shared_ptr<Operation> request;
  while (!backoff.is_over()) {
    if (!request || request->wait(0, {})) request = endpoint.send(listener, kAdmissionRequest, {});
    if (answer->wait(kRequestPeriod.count(), endpoint.hooks())) return answer->take_result();
  }
  return false;
}

}  // namespace

Invitation request_admission(const Identity& identity, const Backoff& backoff) {
  Invitation invitation;  // It outlives the endpoint, and so any receive.
  Endpoint endpoint(identity, "");
  while (!backoff.is_over()) {
    try {
      if (ask_rank_zero(endpoint, admission_name(identity), backoff, {&invitation, sizeof invitation}))
        return invitation;
    } catch (const Failure& failure) {
      const Code code = failure.code();
      if (code != Code::not_found && code != Code::stale && code != Code::peer_lost) throw;
    }
  }
  throw Failure(Code::timed_out, "job ", quote(identity.name), " has not taken in this replacement within ",
                format_duration(backoff.spent()),
                "; its ranks must call `admit`, and must have joined with the same name and secret");
}

}  // namespace farheap::client
