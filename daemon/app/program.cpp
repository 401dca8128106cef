#include "daemon/app/program.hpp"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <iostream>

#include "common/standard_descriptors.hpp"
#include "daemon/app/command_line.hpp"
#include "daemon/app/daemonizer.hpp"
#include "daemon/app/node.hpp"
#include "daemon/app/relauncher.hpp"
#include "daemon/app/reloader.hpp"
#include "daemon/app/systemd_notifier.hpp"
#include "daemon/cluster/rpc/listen_policy.hpp"
#include "daemon/keeper/keeper.hpp"
#include "daemon/keeper/keeper_start.hpp"
#include "daemon/network/late_links.hpp"
#include "daemon/regions/region_service.hpp"
#include "daemon/telemetry/metrics_server.hpp"

namespace farheap::daemon {
namespace {

using namespace std::chrono_literals;

/// The limits for the steps of stopping. They add up to less than 30 s, which is the earliest that service
/// managers kill a process that has not stopped.
constexpr Duration kLongestNotice = 1s;
constexpr Duration kLongestDrain = 20s;
constexpr Duration kLongestFlush = 1s;
constexpr Duration kLongestHandOver = 5s;

/// Resolves the listen address. Throws if data would travel on a network that the settings do not allow.
std::optional<LocalAddress> resolve_network(Settings& settings) {
  if (settings.listen.empty()) return std::nullopt;
  const LocalAddress local = resolve_listen_address(settings);
  if (!settings.interface.empty() && settings.interface != local.interface)
    check_traffic_allowed(settings, settings.interface);
  return local;
}

/// Threads inherit the mask, so this must run before any thread starts.
Descriptor catch_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a log that has reached `ulimit -f` loses lines, and no more
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGHUP);
  sigaddset(&signals, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor::checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals");
}

/// Every ring and client takes a descriptor, host memory is files, NICs pin it, and workers spin. The soft
/// limits that the daemon has inherited were meant for a shell or a rank.
void raise_soft_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_MEMLOCK, RLIMIT_CPU}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

/// Keeps the loop running and ticking until `is_done`, or for `limit`.
void linger(EventLoop& loop, const Task& tick, Duration period, Duration limit,
            const std::function<bool()>& is_done) {
  const Clock::time_point start = Clock::now();
  Clock::time_point last_tick = start;
  while (!is_done() && Clock::now() - start < limit) {
    loop.run(1ms, [&] {
      if (is_done() || Clock::now() - start >= limit) return loop.stop();
      if (Clock::now() - last_tick < period) return;
      last_tick = Clock::now();
      tick();
    });
  }
}

/// What follows when the daemon has stopped.
enum class Ending { exit, exit_broken, relaunch };

Ending serve(const Settings& settings, const std::optional<LocalAddress>& listening,
             const TransportFactory& open_transport, const std::optional<Daemonizer>& daemonizer,
             const Relauncher& relauncher, KeeperMode keeper, Reloader::Load load_again) {
  const Descriptor signals = catch_signals();
  raise_soft_limits();
  // The port is opened before the node starts, so that nothing must be undone if the port is taken.
  std::optional<HttpPort> metrics_port;
  if (!settings.metrics.empty()) metrics_port.emplace(settings.metrics);

  EventLoop loop;
  SystemdNotifier systemd;
  Reloader reloader(loop, settings, std::move(load_again));
  // A final stop fails the jobs, instead of leaving them to the next daemon.
  bool is_final = settings.restart_grace == Duration();
  bool drops_regions = is_final;
  std::optional<Ending> ending;
  const EventLoop::Watch on_signal(loop, signals.get(), [&] {
    signalfd_siginfo signal{};
    if (read(signals.get(), &signal, sizeof signal) <= 0) return;
    if (signal.ssi_signo == SIGHUP) {
      systemd.report_reloading();
      return reloader.reload([&] { systemd.report_reloaded(); });
    }
    if (signal.ssi_signo == SIGINT) is_final = true;
    if (signal.ssi_signo != SIGTERM) drops_regions = true;
    if (ending == Ending::relaunch) systemd.report_stopping();
    ending = Ending::exit;
    loop.stop();
  });
  const bool has_stale_socket = access(settings.socket.c_str(), F_OK) == 0;
  Node node(loop, settings, listening, open_transport, keeper);
  if (has_stale_socket) node.regions().note_predecessor();
  const Duration period = std::min<Duration>({settings.heartbeat_limit / 5, 1s, systemd.longest_period()});
  const auto stop_with = [&](Ending how) {
    if (!ending) ending = how;
    loop.stop();
  };
  const bool may_relaunch = !is_final;
  const auto react_to_gpu_problem = [&] {
    if (may_relaunch && relauncher.is_due()) stop_with(Ending::relaunch);
    if (!may_relaunch && node.has_idled_for(period)) stop_with(Ending::exit_broken);
  };
  if (may_relaunch)
    node.gpus().health().allow_restart(
        {react_to_gpu_problem, std::bind_front(&Relauncher::would_see_gpu, &relauncher)});
  std::optional<MetricsServer> metrics;
  if (metrics_port) {
    log::info("metrics are at http://", metrics_port->address.text(), "/metrics");
    metrics.emplace(loop, std::move(*metrics_port), settings.heartbeat_limit,
                    [&] { return node.admin().snapshot(); });
  }
  const auto report_health = [&] {
    const DaemonHealth health = node.health();
    systemd.tick(health.summary, health.is_alive);
    if (metrics) metrics->tick(health);
  };
  const auto tick = [&] {
    node.tick();
    report_health();
  };

  if (daemonizer) daemonizer->report_ready();
  SystemdNotifier::report_ready();
  const Clock::time_point first_client_by = Clock::now() + period;
  loop.run(period, [&] {
    tick();
    if (daemonizer) daemonizer->trim_log();
    if (!node.gpus().health().problem().empty()) react_to_gpu_problem();
    if (may_relaunch && node.can_change_nics() && relauncher.is_due()) stop_with(Ending::relaunch);
    if (settings.idle_exit == Duration{} || Clock::now() < first_client_by ||
        !node.has_idled_for(settings.idle_exit))
      return;
    log::info("nothing has needed this daemon for ", format_duration(settings.idle_exit));
    stop_with(Ending::exit);
  });
  log::info("stopping");
  // After a report of stopping, systemd would kill the new daemon for not having exited.
  ending == Ending::relaunch ? systemd.report_reloading() : systemd.report_stopping();
  RegionPersistence& persistence = node.regions().persistence();
  persistence.prepare_to_stop();
  if (!is_final && node.shutdown().suspend_jobs()) {
    report_health();
    linger(loop, tick, period, kLongestNotice,
           [&] { return is_final || node.shutdown().have_ranks_read_notice(); });
    linger(loop, tick, period, kLongestDrain,
           [&] { return is_final || (node.shutdown().are_jobs_drained() && node.is_flushed()); });
  }
  if (node.shutdown().fail_jobs(!is_final))
    linger(loop, tick, period, kLongestFlush, [&] { return node.is_flushed(); });

  if (drops_regions && node.regions().drop_regions())
    linger(loop, tick, period, kLongestFlush, [&] { return node.is_flushed(); });
  linger(loop, tick, period, kLongestHandOver, [&] { return persistence.is_flushed(); });
  persistence.report_hand_over();
  return ending.value_or(Ending::exit);
}

void serve_as_keeper(const Settings& settings, bool inherits_socket) {
  if (inherits_socket) close_descriptors_of_daemon();
  const Descriptor signals = catch_signals();
  raise_soft_limits();
  KeeperStart start = KeeperStart::by_operator;
  if (inherits_socket) start = KeeperStart::by_daemon;
  if (sd_listen_fds(0) == 1) start = KeeperStart::by_systemd;
  run_keeper(settings, start, signals);
}

}  // namespace

int run_program(int argc, char** argv, const TransportFactory& open_transport) {
  reserve_standard_descriptors();
  const Relauncher relauncher(argv);
  std::optional<Daemonizer> daemonizer;
  try {
    CommandLine command_line = parse_command_line(argc, argv);
    if (command_line.exit_code) return *command_line.exit_code;
    if (!command_line.gpu_to_find.empty()) return cuda::Gpu::find(command_line.gpu_to_find) ? 0 : 1;
    if (command_line.is_auto_started) daemonizer.emplace(command_line.flags["socket"]);
    const auto load = [&] { return load_settings(command_line.flags, command_line.settings_file); };
    Settings settings = load();
    if (command_line.check_only) return 0;
    log::start(settings.node, settings.log, settings.log_format);
    if (command_line.is_keeper) {
      serve_as_keeper(settings, command_line.inherits_socket);
      return 0;
    }
    if (daemonizer) settings.cluster_secret = daemonizer->secret();
    settings.registry_route = command_line.registry_route;
    const std::optional<LocalAddress> listening = resolve_network(settings);
    // A rank that has started this daemon waits for it only briefly.
    const bool may_use_nics = listening && (!listening->loopback || !settings.interface.empty());
    if (may_use_nics && !daemonizer) await_links(settings.interface, settings.link_wait);
    const KeeperMode keeper = command_line.has_external_keeper ? KeeperMode::external : KeeperMode::on_demand;
    const Ending ending = serve(settings, listening, open_transport, daemonizer, relauncher, keeper, load);
    if (ending == Ending::relaunch) relauncher.relaunch();
    return ending == Ending::exit_broken ? 1 : 0;
  } catch (const Failure& failure) {
    const std::string line = cat("farheapd: ", printable(failure.what()), '\n');
    if (log::is_structured()) {
      log::error(failure.what());
    } else {
      std::cerr << line;
    }
    SystemdNotifier::report_failure(failure.what());
    if (daemonizer) std::cout << line << std::flush;
    return failure.code() == Code::invalid_argument ? 2 : 1;
  }
}

}  // namespace farheap::daemon
