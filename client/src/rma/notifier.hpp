// Makes descriptors readable when requests complete. Its thread exists only once somebody has asked for one,
// and sleeps while none is pending.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "common/descriptor.hpp"
#include "farheap/impl/ring.hpp"

namespace farheap::client {

class Notifier {
 public:
  ~Notifier() { stop(); }

  /// Returns a descriptor that is the caller's to close. `ring` is always the same, and outlives the
  /// notifier.
  int watch(const impl::Ring& ring, impl::Ticket request);
  /// Makes all that are pending readable.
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
