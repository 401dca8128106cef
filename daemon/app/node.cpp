#include "daemon/app/node.hpp"

#include <string>
#include <string_view>

#include "common/random.hpp"
#include "daemon/regions/region_service.hpp"
#include "proto/blame.hpp"

namespace farheap::daemon {

Node::Node(EventLoop& loop, const Settings& settings, const std::optional<LocalAddress>& listening,
           const TransportFactory& open_transport, KeeperMode keeper)
    : incarnation_(Incarnation{random_id()}),
      quotas_(settings),
      host_setup_(loop),
      network_(settings, listening, open_transport),
      gpus_(loop, settings, network_.machine()),
      workers_(settings, network_, gpus_, incarnation_, worker_listener(loop)),
      messaging_(loop, settings, incarnation_, peer_listener()),
      clients_(loop, settings, quotas_, client_listener()),
      membership_(loop, messaging_, settings, messaging_.self(),
                  [this](ClientId client, const Failure& failure) { clients_.refuse(client, failure); }),
      statistics_(!settings.metrics.empty(), workers_.workers().size(), network_.nics().size()),
      context_{settings,
               messaging_.self(),
               loop,
               messaging_,
               clients_,
               membership_,
               quotas_,
               gpus_,
               host_setup_,
               network_,
               workers_.workers(),
               *workers_.workers().at(NodeContext::kSessionWorker),
               statistics_},
      rendezvous_(messaging_, membership_, settings.heartbeat_limit),
      queries_(context_),
      regions_(std::make_unique<RegionService>(context_, keeper)),
      table_(context_, rendezvous_, history_),
      shutdown_(context_, table_),
      admission_(context_, membership_, table_, history_, shutdown_, idle_timer_),
      admin_(context_, messaging_, table_, history_, queries_, started_),
      survivors_(context_, membership_, table_, history_, queries_, admission_),
      router_({membership_, statistics_, *regions_, rendezvous_, table_, queries_, admission_, admin_,
               survivors_, idle_timer_}) {
  workers_.activate();
  log::info("ready on ", quote(settings.socket),
            messaging_.has_peers() ? cat(", and for peers on ", messaging_.self().address()) : "");
}

Node::~Node() {
  table_.discard_jobs();
  regions_.reset();
  // `gpus_` empties the loop's mailbox when it is destroyed, and this thread must post nothing after that.
  host_setup_.stop();
}

Worker::Listener Node::worker_listener(EventLoop& loop) {
  const auto on_failure = [this, &loop](JobId id, const Failure& failure) {
    loop.post([this, id, reason = std::string(failure.what()), cause = cause_of(failure.code()),
               blame = BlamedFailure::blame_in(failure)] {
      router_.on_worker_failure(id, reason, cause, blame);
      gpus_.check_health();
    });
  };
  const auto on_link_broken = [this, &loop](JobId id, const std::string& reason) {
    loop.post([this, id, reason] { router_.on_link_broken(id, reason); });
  };
  return {on_failure, on_link_broken};
}

Peers::Listener Node::peer_listener() {
  const auto on_message = [this](const std::string& sender, const wire::PeerMessage& message) {
    router_.on_message(sender, message);
  };
  const auto on_event = [this](const PeerEvent& event) { router_.on_peer_event(event); };
  return {on_message, on_event};
}

Clients::Listener Node::client_listener() {
  const auto on_request = [this](ClientId client, uid_t uid, const wire::Request& request,
                                 ReceivedFd& received_fd) {
    router_.on_request(client, uid, request, received_fd);
  };
  const auto on_closed = [this](ClientId client) { router_.on_client_closed(client); };
  return {on_request, on_closed};
}

void Node::tick() {
  admission_.tick();
  membership_.tick();
  table_.tick_coordinators();
  workers_.watch([this](const Worker& stuck) { fail_jobs_of(stuck); });
  table_.tick_jobs();
  rendezvous_.tick();
  regions_->tick();
  // Ending a session needs its worker. So endpoints can learn that the worker is stuck only from the daemon's
  // silence.
  const bool serves_endpoints = !workers_.is_stuck(NodeContext::kSessionWorker);
  clients_.send_heartbeats([&](ClientId client) { return serves_endpoints || admission_.is_rank(client); });
  history_.tick();
  queries_.tick();
  statistics_.tick(membership_.members(), Clock::now());
  gpus_.check_health();
  gpus_.close_unused();
  network_.tick(host_setup_, [this](Rail rail) { workers_.update_nic(rail); });
  messaging_.tick();
  if (!table_.empty() || admission_.has_pending_joins() || regions_->has_regions()) idle_timer_.restart();
}

void Node::fail_jobs_of(const Worker& stuck) {
  for (const auto& [id, job] : table_.jobs()) {
    if (job->state().uses(stuck)) job->fail(workers_.describe_stuck_worker(), Cause::link_or_gpu);
  }
}

/// A client that only asks questions keeps the daemon running while it is connected, and no longer.
bool Node::has_idled_for(Duration time) const {
  const bool serves_others =
      membership_.registry() == messaging_.self().address() && membership_.members().nodes_size() > 1;
  return idle_timer_.idle_time() >= time && clients_.empty() && !serves_others;
}

DaemonHealth Node::health() const {
  const auto count = [](auto number, std::string_view noun) {
    return cat(number, ' ', noun, number == 1 ? "" : "s");
  };
  const std::string jobs = count(table_.jobs().size(), "job");
  if (workers_.is_any_stuck())
    return {.is_ready = false, .summary = workers_.describe_stuck_worker(), .is_alive = false};
  if (shutdown_.is_stopping()) return {false, cat("stopping, with ", jobs)};
  if (!gpus_.health().problem().empty()) return {false, gpus_.health().problem()};
  if (membership_.is_listed())
    return {true, cat(jobs, ", in a cluster of ", count(membership_.members().nodes_size(), "node"))};
  return {false, membership_.problem().empty() ? "waiting for the registry" : membership_.problem()};
}

}  // namespace farheap::daemon
