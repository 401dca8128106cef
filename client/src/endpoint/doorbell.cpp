#include "client/src/endpoint/doorbell.hpp"

#include <sys/eventfd.h>

namespace farheap::client {

Doorbell::Doorbell(Descriptor event, const Descriptor& page)
    : event_(std::move(event)), page_(Mapping::shared(page, sizeof(EndpointPage))) {}

std::size_t Doorbell::take_slot(std::uint64_t session) {
  const std::scoped_lock lock(mutex_);
  if (freed_.empty() && first_unused_ == EndpointPage::kSlots)
    throw Failure(Code::exhausted, "too many of this endpoint's connections are still closing; try again");
  if (freed_.empty()) freed_.push_back(first_unused_++);
  const std::size_t slot = freed_.back();
  freed_.pop_back();
  std::atomic_ref(page().sessions.at(slot)).store(session, std::memory_order_relaxed);
  return slot;
}

void Doorbell::free_slot(std::size_t slot) {
  const std::scoped_lock lock(mutex_);
  freed_.push_back(slot);
}

void Doorbell::ring(std::size_t slot) const {
  page().has_commands.add(slot);
  eventfd_write(event_.get(), 1);
}

}  // namespace farheap::client
