#include "client/src/elastic/replacement_listener.hpp"

#include <algorithm>

namespace farheap::client {
namespace {

/// How long the job waits for a short message to reach the replacements.
constexpr Duration kLongestSend = std::chrono::seconds(1);

}  // namespace

std::vector<farheap_peer> ReplacementListener::take_requests(std::size_t most) {
  if (!endpoint_) endpoint_ = std::make_unique<Endpoint>(identity_, admission_name(identity_));
  std::vector<farheap_peer> senders;
  while (senders.size() < most) {
    if (!next_request_) next_request_ = endpoint_->receive(FARHEAP_ANY_PEER, kAdmissionRequest, ~0ULL, {});
    if (!next_request_->wait(0, identity_.hooks)) break;
    next_request_->take_result();
    const farheap_peer sender = next_request_->message()->sender;
    next_request_.reset();
    if (std::ranges::count(senders, sender) == 0) senders.push_back(sender);
  }
  return senders;
}

std::vector<farheap_peer> ReplacementListener::take_waiting(std::size_t most) {
  try {
    const std::vector<farheap_peer> senders = take_requests(most);
    std::vector<std::shared_ptr<Operation>> probes;
    probes.reserve(senders.size());
    for (const farheap_peer sender : senders) probes.push_back(endpoint_->send(sender, kAdmissionProbe, {}));

    const Clock::time_point deadline = Clock::now() + kLongestSend;
    std::vector<farheap_peer> waiting;
    for (std::size_t i = 0; i < senders.size(); ++i) {
      if (has_succeeded(*probes[i], deadline)) waiting.push_back(senders[i]);
    }
    return waiting;
  } catch (const Failure& failure) {
    close();
    if (failure.code() == Code::interrupted) throw;
    // The name stays taken until the daemons have noticed that an earlier rank 0 is gone.
    identity_.hooks.log(failure.code() == Code::name_taken ? FARHEAP_LOG_DEBUG : FARHEAP_LOG_WARNING,
                        cat("rank 0 cannot listen for replacements yet: ", failure.what()));
    return {};
  }
}

void ReplacementListener::invite(const std::vector<farheap_peer>& replacements, Invitation invitation) {
  const Clock::time_point deadline = Clock::now() + kLongestSend;
  invitation.rank = invitation.size - static_cast<int>(replacements.size());
  const farheap_part part{&invitation, sizeof invitation};
  for (const farheap_peer replacement : replacements) {
    const std::shared_ptr<Operation> send = endpoint_->send(replacement, kAdmissionInvitation, {&part, 1});
    if (!has_succeeded(*send, deadline)) return;  // The join then times out.
    ++invitation.rank;
  }
}

/// If the send has not ended, it is cancelled, so its buffer is free in either case.
bool ReplacementListener::has_succeeded(Operation& send, Clock::time_point deadline) const {
  try {
    if (send.wait(std::max<Duration>(deadline - Clock::now(), {}).count(), {})) return true;
    send.cancel();
    return send.wait(FARHEAP_FOREVER, {});
  } catch (const Failure& failure) {
    identity_.hooks.log(FARHEAP_LOG_INFO, cat("rank 0 has lost a replacement: ", failure.what()));
    return false;
  }
}

void ReplacementListener::close() {
  if (endpoint_) endpoint_->detach();
  next_request_.reset();
  endpoint_.reset();
}

}  // namespace farheap::client
