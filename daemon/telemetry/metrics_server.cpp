#include "daemon/telemetry/metrics_server.hpp"

#include <ctime>

#include "daemon/telemetry/exposition.hpp"

namespace farheap::daemon {
namespace {

constexpr unsigned kHttpOk = 200;
constexpr unsigned kHttpNotFound = 404;
constexpr unsigned kHttpUnavailable = 503;

/// A page is served again for this many times as long as it took to make, which bounds what a flood of
/// scrapes can cost the loop and the machine.
constexpr int kPageLifeByCost = 20;

/// Unlike the clock, it leaves out the time for which other threads had the CPU.
Duration thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

HttpResponse loop_is_silent(Duration timeout) {
  return {kHttpUnavailable, cat("the event loop has been silent for over ", format_duration(timeout), '\n')};
}

}  // namespace

MetricsServer::MetricsServer(EventLoop& loop, HttpPort port, Duration timeout,
                             std::function<MetricsSnapshot()> read)
    : loop_(loop),
      timeout_(timeout),
      read_(std::move(read)),
      server_(std::move(port), [this](std::string_view path) { return respond(path); }) {}

MetricsServer::~MetricsServer() {
  const std::scoped_lock lock(mutex_);
  is_closing_ = true;
  changed_.notify_one();
}

void MetricsServer::tick(DaemonHealth health) {
  const std::scoped_lock lock(mutex_);
  health_ = std::move(health);
  last_tick_ = Clock::now();
}

HttpResponse MetricsServer::respond(std::string_view path) {
  if (path == "/metrics") return scrape();
  if (path == "/healthz" || path == "/readyz") return probe(path == "/readyz");
  return {kHttpNotFound, "farheapd serves /metrics, /healthz and /readyz\n"};
}

HttpResponse MetricsServer::probe(bool asks_readiness) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - last_tick_ > timeout_) return loop_is_silent(timeout_);
  if (asks_readiness ? health_.is_ready : health_.is_alive) return {kHttpOk, "ok\n"};
  return {kHttpUnavailable, printable(health_.summary) + '\n'};
}

HttpResponse MetricsServer::scrape() {
  if (Clock::now() >= page_expires_at_) {
    const Duration start = thread_time();
    const std::optional<MetricsSnapshot> snapshot = fetch_snapshot();
    if (!snapshot) return loop_is_silent(timeout_);
    page_ = format_metrics(*snapshot);
    const std::scoped_lock lock(mutex_);
    page_expires_at_ = Clock::now() + kPageLifeByCost * (snapshot_cost_ + thread_time() - start);
  }
  return {kHttpOk, page_, kExpositionType};
}

/// A loop that hangs is asked once, and only the first scrape waits for it.
std::optional<MetricsSnapshot> MetricsServer::fetch_snapshot() {
  std::unique_lock lock(mutex_);
  if (!asked_) {
    asked_ = Clock::now();
    snapshot_.reset();
    loop_.post([this] { take_snapshot(); });
  }
  changed_.wait_until(lock, *asked_ + timeout_, [this] { return snapshot_ || is_closing_; });
  return std::exchange(snapshot_, std::nullopt);
}

void MetricsServer::take_snapshot() {
  const Duration start = thread_time();
  MetricsSnapshot snapshot = read_();
  const std::scoped_lock lock(mutex_);
  snapshot_ = std::move(snapshot);
  snapshot_cost_ = thread_time() - start;
  asked_.reset();
  changed_.notify_one();
}

}  // namespace farheap::daemon
