// All rings of an endpoint share one doorbell. A shared page says which of those rings have commands.
#pragma once

#include <sys/eventfd.h>

#include "common/random.hpp"
#include "daemon/memory/chunk.hpp"
#include "proto/endpoint_page.hpp"

namespace farheap::daemon {

/// The daemon's side of that doorbell and that page.
struct EndpointDoorbell {
  /// Calls `wake` with the id of each session that has rung. The client writes the ids, so they may be
  /// anything.
  template <class Wake>
  void answer(Wake wake) const {
    auto& shared = *reinterpret_cast<EndpointPage*>(page.at(page.offset()));
    shared.has_commands.take_each([&](std::size_t slot) {
      wake(std::atomic_ref(shared.sessions[slot]).load(std::memory_order_relaxed));
    });
  }

  /// The worker's epoll set reports the doorbell under this id, as it reports a job's doorbell under the
  /// job's id.
  std::uint64_t id = random_id();
  /// As with `SharedRing::doorbell`, the daemon never reads it.
  Descriptor event = Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a doorbell");
  Chunk page{EndpointPage::kOffset, sizeof(EndpointPage), nullptr};
};

}  // namespace farheap::daemon
