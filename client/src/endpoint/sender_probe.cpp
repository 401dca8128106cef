#include "client/src/endpoint/sender_probe.hpp"

namespace farheap::client {

void SenderProbe::tick(ByteStream& stream) {
  const Clock::time_point now = Clock::now();
  if (!due_) due_ = now + kPeriod;
  if (now < *due_) return;
  due_ = now + kPeriod;
  if (fetch_ ? !stream.session().has_completed(*fetch_) : !stream.can_start()) {
    ++unanswered_;
    return;
  }
  if (fetch_) {
    const std::uint64_t rounds = stream.peer_rounds();
    unchanged_ = rounds == rounds_ ? unchanged_ + 1 : 0;
    unanswered_ = 0;
    rounds_ = rounds;
    fetch_.reset();
  }
  if (stream.can_start()) fetch_ = stream.fetch_rounds();
}

}  // namespace farheap::client
