// What the daemon tells the service manager that started it, by systemd's notify protocol. With none,
// nothing.
#pragma once

#include <string>

#include "common/units.hpp"

namespace farheap::daemon {

class SystemdNotifier {
 public:
  SystemdNotifier();

  /// How often `tick` must be called at least.
  Duration longest_period() const { return watchdog_period_; }
  /// Feeds the watchdog if the daemon `is_alive`. Only the event loop calls it, so a daemon whose loop hangs
  /// is restarted too.
  void tick(const std::string& status, bool is_alive);

  /// Clients can attach.
  static void report_ready();
  void report_reloading() const;
  void report_reloaded() const;
  void report_stopping();
  /// Why the daemon ends, for `systemctl status`.
  static void report_failure(const std::string& reason);

 private:
  Duration watchdog_period_ = Duration::max();
  Clock::time_point last_watchdog_ping_;
  std::string status_;
  bool is_stopping_ = false;
};

}  // namespace farheap::daemon
