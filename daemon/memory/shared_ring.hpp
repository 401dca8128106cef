// The memory of one ring, and the doorbell by which host threads wake its worker.
#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "common/mapping.hpp"
#include "farheap/impl/ring.hpp"
#include "proto/frame.hpp"

namespace farheap::daemon {

/// The daemon's mapping of a ring that it shares with one client.
struct SharedRing {
  /// `memory` must be sealed, and large enough for a ring. Only a host ring gets a doorbell.
  explicit SharedRing(Producer producer,
                      Descriptor memory = create_sealed_memory("farheap-ring", sizeof(impl::Ring)))
      : file(std::move(memory)) {
    if (producer == Producer::host) {
      doorbell = Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a doorbell");
    }
  }

  impl::Ring& ring() const { return *reinterpret_cast<impl::Ring*>(view.data()); }
  /// Sets the status word, which ends the rank's waits and makes its calls fail. The rank's library does the
  /// same once it has read why the job has failed.
  void set_failed() const {
    std::uint64_t no_fault = 0;
    const impl::Fault told{.kind = impl::Fault::Kind::host_reported};
    std::atomic_ref(ring().status).compare_exchange_strong(no_fault, told.pack());
  }

  Descriptor file;
  Mapping view = Mapping::shared(file, sizeof(impl::Ring));
  /// The daemon waits for the edges of this eventfd and never reads it. The client shares its flags, and
  /// could make a read block.
  Descriptor doorbell;
};

}  // namespace farheap::daemon
