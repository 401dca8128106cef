// The one doorbell of all the rings of an endpoint, and the page that says which of them have commands.
#pragma once

#include <sys/eventfd.h>

#include "common/random.hpp"
#include "daemon/memory/chunk.hpp"
#include "proto/endpoint_page.hpp"

namespace farheap::daemon {

struct EndpointDoorbell {
  /// Calls `wake` with each tie that has rung. The client writes the ids, so they may be anything.
  template <class Wake>
  void answer(Wake wake) const {
    auto& shared = *reinterpret_cast<EndpointPage*>(page.at(page.offset()));
    shared.has_commands.take_each([&](std::size_t slot) {
      wake(std::atomic_ref(shared.sessions[slot]).load(std::memory_order_relaxed));
    });
  }

  /// What the worker knows it by, in the place of a job's id.
  std::uint64_t id = random_id();
  /// As with `SharedRing::doorbell`, the daemon never reads it.
  Descriptor event = Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a doorbell");
  Chunk page{EndpointPage::kOffset, sizeof(EndpointPage), nullptr};
};

}  // namespace farheap::daemon
