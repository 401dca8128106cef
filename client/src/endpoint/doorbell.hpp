// The library's side of an `EndpointPage`. All sessions through one daemon share one doorbell, and each has a
// slot in the page.
#pragma once

#include <mutex>
#include <vector>

#include "common/mapping.hpp"
#include "proto/endpoint_page.hpp"

namespace farheap::client {

/// Any thread may use it.
class Doorbell {
 public:
  /// Takes the eventfd and the page that the daemon has sent.
  Doorbell(Descriptor event, const Descriptor& page);

  /// Gives the session with that id a slot, and throws if every slot is taken.
  std::size_t take_slot(std::uint64_t session);
  /// Lets a later session have the slot.
  void free_slot(std::size_t slot);

  /// Wakes the daemon's worker for the session in that slot.
  void ring(std::size_t slot) const;
  /// The slots whose sessions have been written to by their peer, or have ended.
  EndpointPage::SlotSet& updated_slots() const { return page().updated_slots; }

 private:
  EndpointPage& page() const { return *reinterpret_cast<EndpointPage*>(page_.data()); }

  Descriptor event_;
  Mapping page_;
  std::mutex mutex_;  // guards the rest
  std::vector<std::size_t> freed_;
  std::size_t first_unused_ = 0;
};

}  // namespace farheap::client
