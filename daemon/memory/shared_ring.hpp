// The memory of one ring, and the doorbell by which host threads wake its worker.
#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "common/mapping.hpp"
#include "farheap/impl/ring.hpp"
#include "proto/frame.hpp"

namespace farheap::daemon {

struct SharedRing {
  /// `memory` is sealed, and large enough.
  explicit SharedRing(Producer producer,
                      Descriptor memory = create_sealed_memory("farheap-ring", sizeof(impl::Ring)))
      : file(std::move(memory)) {
    if (producer == Producer::host) {
      doorbell = Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a doorbell");
    }
  }

  impl::Ring& ring() const { return *reinterpret_cast<impl::Ring*>(view.data()); }
  /// Ends the rank's waits and refuses its calls, as its library does once it has read why the job has
  /// failed.
  void set_failed() const {
    std::uint64_t no_fault = 0;
    const impl::Fault told{.kind = impl::Fault::Kind::host_reported};
    std::atomic_ref(ring().status).compare_exchange_strong(no_fault, told.pack());
  }

  Descriptor file;
  Mapping view = Mapping::shared(file, sizeof(impl::Ring));
  /// The daemon waits for its edges and never reads it: the client shares its flags and could make a read
  /// block.
  Descriptor doorbell;
};

}  // namespace farheap::daemon
