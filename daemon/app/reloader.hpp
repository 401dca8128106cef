// Reads the settings again while the daemon runs. The settings of the log take effect at once. Any other
// change is only logged, and takes effect at the next start.
#pragma once

#include <functional>

#include "daemon/base/settings.hpp"
#include "daemon/base/setup_thread.hpp"

namespace farheap::daemon {

class Reloader {
 public:
  using Load = std::function<Settings()>;

  /// `load` runs on a thread of its own, since a file can be slow.
  Reloader(EventLoop& loop, const Settings& running, Load load)
      : loop_(loop), running_(running), load_(std::move(load)) {}

  /// Reads the settings, and then calls `done` on the loop. If they are invalid, it logs why and changes
  /// nothing.
  void reload(Task done);

 private:
  void apply(const Settings& fresh) const;

  EventLoop& loop_;
  const Settings& running_;
  Load load_;
  std::optional<SetupThread> reader_;  // started on first need
};

}  // namespace farheap::daemon
