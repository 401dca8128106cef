#include "client/src/endpoint/requests.hpp"

#include "client/src/endpoint/progress_engine.hpp"

namespace farheap::client {

bool ProgressedOp::poll() {
  if (!is_finished()) engine_.try_progress();
  return AsyncOp::poll();
}

void Send::cancel() {
  if (!is_finished()) engine().cancel(*this);
}

void PollOp::cancel() {
  if (!is_finished()) engine().cancel(*this);
}

void RxMessage::allocate() {
  if (bytes <= kLongestSmallMessage) {
    small_.resize(bytes + 1);  // so that even nothing has an address
  } else if (large_.data() == nullptr) {
    large_ = Mapping::anonymous(bytes);
  }
}

void Receive::cancel() {
  if (stage != Stage::taken) engine().cancel(*this);
}

int Receive::descriptor() {
  engine().report_when_ready(*this);
  return AsyncOp::descriptor();
}

bool Receive::poll() {
  if (stage == Stage::pending && !is_finished()) engine().try_progress();
  if (stage == Stage::ready) engine().report(*this);
  if (stage == Stage::withdrawn) {
    engine().await_lock();  // the cancel may still be reading the buffers
    throw cancellation();
  }
  return poll_without_progress();
}

void Receive::note_abandoned_wait() { engine().note_abandoned_wait(*this); }

bool Receive::take_result() {
  Stage before = Stage::reported;
  return stage.compare_exchange_strong(before, Stage::taken) || before == Stage::taken;
}

const farheap_message* Receive::message() {
  if (stage == Stage::ready) engine().report(*this);
  return stage >= Stage::reported ? &message_ : nullptr;
}

void Receive::describe() {
  std::byte* provided = provides_memory ? matched->memory().data : nullptr;
  described_parts_.reserve(matched->sizes.size());
  for (const std::uint64_t size : matched->sizes) {
    described_parts_.push_back({provided, size});
    if (provided != nullptr) provided += size;
  }
  described_ = matched;
  message_ = {matched->sender, matched->tag, matched->bytes, described_parts_.data(),
              described_parts_.size()};
}

}  // namespace farheap::client
