#include "daemon/app/systemd_notifier.hpp"

#include <systemd/sd-daemon.h>

#include <algorithm>

#include "common/text.hpp"

namespace farheap::daemon {
namespace {

/// The variables stay set, since other parts of the daemon use the socket too.
void notify_systemd(const std::string& assignments) { sd_notify(0, assignments.c_str()); }

/// A line break in the text would start an assignment of its own.
std::string status_assignment(const std::string& text) {
  constexpr std::size_t kLongest = 512;
  return "STATUS=" + printable(text.substr(0, kLongest));
}

}  // namespace

/// Ticks come at least once in `watchdog_period_`, so two pings are at most half of the limit apart.
SystemdNotifier::SystemdNotifier() {
  if (std::uint64_t limit = 0; sd_watchdog_enabled(0, &limit) > 0) {
    using std::chrono::microseconds;
    watchdog_period_ = microseconds(std::clamp<std::uint64_t>(limit / 4, 1000, 60'000'000));
  }
}

void SystemdNotifier::tick(const std::string& status, bool is_alive) {
  if (status != status_) {
    status_ = status;
    notify_systemd(status_assignment(status));
  }
  if (!is_alive || Clock::now() - last_watchdog_ping_ < watchdog_period_) return;
  last_watchdog_ping_ = Clock::now();
  notify_systemd("WATCHDOG=1");
}

void SystemdNotifier::report_ready() { notify_systemd("READY=1"); }

void SystemdNotifier::report_reloading() const {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch());
  if (!is_stopping_) notify_systemd(cat("RELOADING=1\nMONOTONIC_USEC=", now.count()));
}

void SystemdNotifier::report_reloaded() const {
  if (!is_stopping_) report_ready();
}

void SystemdNotifier::report_stopping() {
  is_stopping_ = true;
  notify_systemd("STOPPING=1");
}

void SystemdNotifier::report_failure(const std::string& reason) { notify_systemd(status_assignment(reason)); }

}  // namespace farheap::daemon
