// Makes descriptors readable when requests complete.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "common/descriptor.hpp"
#include "farheap/impl/ring.hpp"

namespace farheap::client {

/// Its thread starts when the first descriptor is asked for, and sleeps while no request is pending.
class Notifier {
 public:
  ~Notifier() { stop(); }

  /// Returns a descriptor that becomes readable when `request` completes or the job fails. The caller must
  /// close it. `ring` must be the same in every call, and outlive the notifier.
  int watch(const impl::Ring& ring, impl::Ticket request);
  /// Makes all pending descriptors readable, and ends the thread.
  void stop();

 private:
  void run(const impl::Ring& ring);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<impl::Ticket, Descriptor> pending_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace farheap::client
