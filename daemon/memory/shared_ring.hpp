// The memory of one ring, and the doorbell by which host threads wake its worker.
#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "common/mapping.hpp"
#include "proto/delivery.hpp"
#include "proto/frame.hpp"

namespace farheap::daemon {

/// The daemon's mapping of a ring that it shares with one client.
struct SharedRing {
  /// Returns the size of the file of a rank's ring. That of its kernels holds the delivery queue too.
  static std::size_t bytes_for_rank(Producer producer) {
    return producer == Producer::gpu ? sizeof(delivery::RingFile) : sizeof(impl::Ring);
  }

  /// `memory` must be empty for a new ring, or be sealed and have `bytes`. Only a host ring gets a doorbell.
  explicit SharedRing(Producer producer, std::size_t bytes = sizeof(impl::Ring), Descriptor memory = {})
      : file(memory ? std::move(memory) : create_sealed_memory("farheap-ring", bytes)),
        view(Mapping::shared(file, bytes)) {
    if (producer == Producer::host) {
      doorbell = Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a doorbell");
    }
  }

  impl::Ring& ring() const { return *reinterpret_cast<impl::Ring*>(view.data()); }
  bool has_delivery_queue() const { return view.size() >= sizeof(delivery::RingFile); }
  delivery::Queue& delivery_queue() const {
    return reinterpret_cast<delivery::RingFile*>(view.data())->queue;
  }
  /// Sets the status word, which ends the rank's waits and makes its calls fail. The rank's library does the
  /// same once it has read why the job has failed.
  void set_failed() const {
    std::uint64_t no_fault = 0;
    const impl::Fault told{.kind = impl::Fault::Kind::host_reported};
    std::atomic_ref(ring().status).compare_exchange_strong(no_fault, told.pack());
  }

  Descriptor file;
  Mapping view;
  /// The daemon waits for the edges of this eventfd and never reads it. The client shares its flags, and
  /// could make a read block.
  Descriptor doorbell;
};

}  // namespace farheap::daemon
