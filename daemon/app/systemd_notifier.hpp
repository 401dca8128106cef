// Tells the service manager that started the daemon how the daemon is doing, by systemd's notify protocol.
// Without a service manager it does nothing.
#pragma once

#include <string>

#include "common/units.hpp"

namespace farheap::daemon {

class SystemdNotifier {
 public:
  /// Reads the watchdog's limit from the environment.
  SystemdNotifier();

  /// The longest time that may pass between two calls of `tick`.
  Duration longest_period() const { return watchdog_period_; }
  /// Reports a changed status, and pings the watchdog if the daemon `is_alive`. Only the event loop calls it,
  /// so a daemon whose loop hangs is restarted too.
  void tick(const std::string& status, bool is_alive);

  /// Reports that clients can attach.
  static void report_ready();
  /// These two report the start and the end of a reload, unless the daemon is stopping.
  void report_reloading() const;
  void report_reloaded() const;
  /// Reports that the daemon has begun to stop.
  void report_stopping();
  /// Reports why the daemon ends, for `systemctl status`.
  static void report_failure(const std::string& reason);

 private:
  Duration watchdog_period_ = Duration::max();
  Clock::time_point last_watchdog_ping_;
  std::string status_;
  bool is_stopping_ = false;
};

}  // namespace farheap::daemon
