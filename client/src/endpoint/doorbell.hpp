// The library's side of an `EndpointPage`: the doorbell that all ties to one daemon share, and their slots.
#pragma once

#include <mutex>
#include <vector>

#include "common/mapping.hpp"
#include "proto/endpoint_page.hpp"

namespace farheap::client {

/// Any thread may use it.
class Doorbell {
 public:
  Doorbell(Descriptor event, const Descriptor& page);

  /// Throws if every slot is taken.
  std::size_t take_slot(std::uint64_t session);
  void free_slot(std::size_t slot);

  /// Wakes the worker for the tie in that slot.
  void ring(std::size_t slot) const;
  EndpointPage::SlotSet& news() const { return page().has_news; }

 private:
  EndpointPage& page() const { return *reinterpret_cast<EndpointPage*>(page_.data()); }

  Descriptor event_;
  Mapping page_;
  std::mutex mutex_;  // for the rest
  std::vector<std::size_t> freed_;
  std::size_t first_unused_ = 0;
};

}  // namespace farheap::client
