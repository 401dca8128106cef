// Serves /metrics, /healthz and /readyz. The event loop only copies numbers for it, and never waits for it.
#pragma once

#include <condition_variable>
#include <mutex>

#include "daemon/base/event_loop.hpp"
#include "daemon/statistics/metrics_snapshot.hpp"
#include "daemon/telemetry/http_server.hpp"

namespace farheap::daemon {

class MetricsServer {
 public:
  /// `read` runs on the loop, which must not run once this is gone. A loop that has been silent for
  /// `timeout` counts as hung.
  MetricsServer(EventLoop& loop, HttpPort port, Duration timeout, std::function<MetricsSnapshot()> read);
  ~MetricsServer();

  /// The loop calls it several times within the patience.
  void tick(DaemonHealth health);

 private:
  HttpResponse respond(std::string_view path);
  HttpResponse probe(bool asks_readiness);
  HttpResponse scrape();
  /// Nothing if the loop does not answer.
  std::optional<MetricsSnapshot> fetch_snapshot();
  void take_snapshot();

  EventLoop& loop_;
  Duration timeout_;
  std::function<MetricsSnapshot()> read_;

  std::mutex mutex_;  // for the members up to `is_closing_`
  std::condition_variable changed_;
  DaemonHealth health_{false, "starting"};
  Clock::time_point last_tick_ = Clock::now();
  std::optional<Clock::time_point> asked_;  // when, if the loop owes a reading
  std::optional<MetricsSnapshot> snapshot_;
  Duration snapshot_cost_{};
  bool is_closing_ = false;

  // The server thread's own.
  std::string page_;
  Clock::time_point page_expires_at_;
  HttpServer server_;
};

}  // namespace farheap::daemon
