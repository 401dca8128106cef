// Serves /metrics, /healthz and /readyz.
#pragma once

#include <condition_variable>
#include <mutex>

#include "daemon/base/event_loop.hpp"
#include "daemon/statistics/metrics_snapshot.hpp"
#include "daemon/telemetry/http_server.hpp"

namespace farheap::daemon {

/// The event loop only copies numbers for this server. Formatting and sending happen on the HTTP thread, for
/// which the loop never waits.
class MetricsServer {
 public:
  /// `read` runs on the event loop, and the loop must not run again after the server is destroyed. A loop
  /// that has been silent for `timeout` counts as hung.
  MetricsServer(EventLoop& loop, HttpPort port, Duration timeout, std::function<MetricsSnapshot()> read);
  ~MetricsServer();

  /// Reports that the loop is alive, and how healthy the daemon is. Call it several times within the timeout.
  void tick(DaemonHealth health);

 private:
  HttpResponse respond(std::string_view path);
  HttpResponse probe(bool asks_readiness);
  HttpResponse scrape();
  /// Returns nothing if the event loop does not answer in time.
  std::optional<MetricsSnapshot> fetch_snapshot();
  void take_snapshot();

  EventLoop& loop_;
  Duration timeout_;
  std::function<MetricsSnapshot()> read_;

  std::mutex mutex_;  // for the members up to `is_closing_`
  std::condition_variable changed_;
  DaemonHealth health_{false, "starting"};
  Clock::time_point last_tick_ = Clock::now();
  std::optional<Clock::time_point> asked_;  // when the loop was asked, if it has yet to answer
  std::optional<MetricsSnapshot> snapshot_;
  Duration snapshot_cost_{};
  bool is_closing_ = false;

  // Only the server's thread uses these two.
  std::string page_;
  Clock::time_point page_expires_at_;
  HttpServer server_;
};

}  // namespace farheap::daemon
