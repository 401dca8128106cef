// Fuzzes a daemon through its attach socket, with a few clients at a time. Whatever they send, its replies
// must be readable, another job must live on, and it must let go of their memory once they have gone.
#include <poll.h>
#include <sys/mman.h>

#include <filesystem>
#include <future>

#include "common/random.hpp"
#include "daemon/app/node.hpp"
#include "farheap/impl/ring.hpp"
#include "proto/limits.hpp"
#include "proto/regions.hpp"
#include "tests/fuzz/requests.hpp"
#include "tests/fuzz/targets.hpp"
#include "transports/factory/open_transport.hpp"

namespace farheap::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kTestTimeout = 20s;

class RunningNode {
 public:
  RunningNode() : thread_([this] { loop_.run(1s, [this] { node_.tick(); }); }) { settle(); }
  ~RunningNode() {
    loop_.post([this] { loop_.stop(); });
    thread_.join();
  }

  const std::string& socket() const { return settings_.socket; }
  void tick() {
    loop_.post([this] { node_.tick(); });
  }

  /// Returns when the loop has had enough turns to read what was sent, and the peer messages that follow from
  /// it.
  void settle() {
    const auto done = std::make_shared<std::promise<void>>();
    after_turns(8, [done] { done->set_value(); });
    require(done->get_future().wait_for(kTestTimeout) == std::future_status::ready, "the event loop hangs");
  }

 private:
  static daemon::Settings start_quietly() {
    daemon::log::start("fuzz", daemon::log::Level::error);
    return daemon::load_settings({{"socket", cat("@farheap-fuzz-", random_id())},
                                  {"node", "fuzz"},
                                  {"progress", "blocking"},
                                  {"heartbeat_limit", "1h"},
                                  {"max_heap", "16MiB"}},
                                 "");
  }

  void after_turns(int turns, const daemon::Task& then) {
    loop_.post([this, turns, then] { turns == 0 ? then() : after_turns(turns - 1, then); });
  }

  daemon::Settings settings_ = start_quietly();
  daemon::EventLoop loop_;
  daemon::Node node_{loop_, settings_, std::nullopt, open_transport};
  std::thread thread_;
};

class Client {
 public:
  explicit Client(const RunningNode& node) {
    require(connect_packet_socket(socket_, node.socket()) == 0, "the daemon takes no connection");
  }

  void send(std::string_view bytes, const Descriptor& attachment = {}) {
    send_packet(socket_, bytes, attachment.get());
  }

  void send_hello() {
    wire::Request request;
    request.mutable_hello()->set_attach_version(kAttachVersion);
    request.mutable_hello()->set_layout_version(impl::kLayoutVersion);
    send(request.SerializeAsString());
  }

  void join(const std::string& name, std::uint32_t rank, std::uint32_t size) {
    wire::Request request;
    wire::Join& join = *request.mutable_join();
    join.set_name(name);
    join.set_rank(rank);
    join.set_size(size);
    join.set_timeout_ns(Duration(kTestTimeout).count());
    send(request.SerializeAsString());
  }

  /// As one of the first `near` ranks of a job whose others have left, up to its ring.
  void send_reattach(std::uint64_t token, std::uint32_t rank, std::uint32_t near, std::uint32_t size) {
    wire::Request request;
    wire::Reattach& reattach = *request.mutable_reattach();
    reattach.mutable_join()->set_name("job");
    reattach.mutable_join()->set_rank(rank);
    reattach.mutable_join()->set_size(size);
    reattach.mutable_joined()->set_max_heap(16 * kMiB);
    reattach.mutable_joined()->set_token(token);
    for (std::uint32_t other = 0; other < size; ++other)
      other < near ? reattach.add_local_ranks(other) : reattach.add_absent(other);
    send(request.SerializeAsString());
    expect(wire::Reply::kDone);
    request.mutable_restore()->mutable_ring();
    send(request.SerializeAsString(), create_sealed_memory("ring", sizeof(impl::Ring)));
  }

  std::optional<wire::Reply> receive(std::chrono::milliseconds timeout) {
    static Packet packet;
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    for (const auto end = Clock::now() + timeout; poll(&readable, 1, static_cast<int>(timeout.count())) < 0;)
      timeout = std::max(0ms, std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now()));
    if (readable.revents == 0 || receive_packet(socket_, packet) != Delivery::done) return std::nullopt;
    packet.attachment = {};
    wire::Reply reply;
    require(reply.ParseFromString(packet.bytes), "a reply cannot be parsed");
    return reply;
  }

  /// The replies before the last, which may be a refusal.
  std::vector<wire::Reply> ask(const wire::Request& request) {
    send(request.SerializeAsString());
    for (std::vector<wire::Reply> replies;;) {
      const std::optional<wire::Reply> reply = receive(kTestTimeout);
      require(reply.has_value(), "a client that keeps the rules gets no answer");
      if (reply->has_done() || reply->has_refused()) return replies;
      if (!reply->has_heartbeat()) replies.push_back(*reply);
    }
  }

  void expect(wire::Reply::KindCase last) {
    for (;;) {
      const std::optional<wire::Reply> reply = receive(kTestTimeout);
      require(reply.has_value(), "a client that keeps the rules gets no answer");
      require(!reply->has_refused() && !reply->has_job_failed(),
              "a client that keeps the rules is told: ", reply->refused().text(), reply->job_failed());
      if (reply->kind_case() == last) return;
    }
  }

 private:
  Descriptor socket_ = create_packet_socket();
};

std::size_t count_memory_files() {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed_meanwhile;
    count += std::filesystem::read_symlink(entry, closed_meanwhile).native().starts_with("/memfd:") ? 1 : 0;
  }
  return count;
}

/// A daemon is slow to start, so one serves all inputs, each of which leaves it as it found it.
class Stage {
 public:
  Stage() {
    bystander_.send_hello();
    bystander_.join(cat("bystander-", random_id()), 0, 1);
    bystander_.expect(wire::Reply::kJoined);
    memory_files_ = count_memory_files();
  }

  RunningNode& node() { return node_; }

  void check_after_clients() {
    node_.settle();
    for (const auto end = Clock::now() + kTestTimeout; count_memory_files() > memory_files_;) {
      require(Clock::now() < end, "the daemon keeps memory of clients that have gone");
      remove_named_regions();
      std::this_thread::sleep_for(100us);
    }
    wire::Request request;
    request.mutable_status();
    bystander_.send(request.SerializeAsString());
    bystander_.expect(wire::Reply::kDone);
  }

 private:
  /// They are meant to outlast their clients.
  void remove_named_regions() {
    wire::Request request;
    request.mutable_endpoint()->mutable_list();
    std::vector<std::string> names;
    for (const wire::Reply& reply : bystander_.ask(request)) names.push_back(reply.region().record().name());
    for (const std::string& name : names) {
      request.mutable_endpoint()->set_remove(name);
      bystander_.ask(request);
    }
  }

  RunningNode node_;
  Client bystander_{node_};
  std::size_t memory_files_ = 0;
};

Descriptor choose_attachment(Input& input) {
  switch (input.below(8)) {
    case 0:
    case 1:
      return {};
    case 2:
      return Descriptor(input.flip() ? eventfd(0, EFD_CLOEXEC) : memfd_create("unsealed", MFD_CLOEXEC));
    case 3:
      return create_sealed_memory("odd", input.amount(kChunkStep));
    default:
      return create_sealed_memory("whole", 2 * kChunkStep);
  }
}

/// An allocation table has too many parts that must agree for chance alone to make one.
std::string compose_restore_item(Input& input) {
  wire::Request request;
  wire::RestoreItem& item = *request.mutable_restore();
  const auto choose = [&](wire::Extent& extent, std::uint64_t step) {
    extent.set_heap(input.rarely() ? wire::GPU_HEAP : wire::HOST_HEAP);
    extent.set_offset(input.rarely() ? input.wild() : step * input.below(3));
    extent.set_bytes(input.rarely() ? input.wild() : step);
  };
  const std::uint64_t kind = input.below(3);
  if (kind == 0) item.mutable_end();
  if (kind == 1) choose(*item.mutable_chunk()->mutable_extent(), kChunkStep);
  if (kind == 2) {
    wire::AllocationTablePage& page = *item.mutable_page();
    page.set_decision(input.below(3));
    for (std::uint32_t rank = 0; input.flip(); rank += input.flip() ? 1 : 0) page.add_team(rank);
    while (input.flip()) choose(*page.add_chunks()->mutable_extent(), kChunkStep);
    while (input.flip()) choose(*page.add_allocations(), kAllocationGrain);
    while (input.flip()) page.add_workspaces(input.flip() ? input.wild() : 0);
  }
  return request.SerializeAsString();
}

/// Steps that fit together, among a few names and numbers.
std::string compose_for_endpoint(Input& input) {
  wire::Request whole;
  wire::EndpointRequest& request = *whole.mutable_endpoint();
  request.set_ref(input.below(4));
  const auto choose = [&](wire::RegionQuery& query) {
    query.set_owner(kOwnUid);
    query.set_name(input.flip() ? "" : "job");
    query.set_id(input.below(4));
  };
  const std::uint64_t kind = input.below(12);
  if (kind < 3) request.set_offer(2 * kChunkStep);
  if (kind >= 3 && kind < 6) {
    wire::AddRegion& add_region = *request.mutable_add_region();
    add_region.mutable_record()->set_kind(static_cast<wire::RegionRecord::Kind>(kind - 3));
    add_region.mutable_record()->set_owner(geteuid());
    add_region.mutable_record()->set_id(input.below(4));
    add_region.mutable_record()->set_name(input.flip() ? "" : "job");
    add_region.mutable_record()->set_bytes(input.rarely() ? input.wild() : 2 * kChunkStep);
    add_region.mutable_memory()->mutable_host_file();
    add_region.set_local_region(3);
    add_region.set_is_restored(input.flip());
  }
  if (kind == 6) request.set_publish(input.below(2));
  if (kind == 7) choose(*request.mutable_open());
  if (kind == 8 || kind == 9) choose(*request.mutable_connect()->mutable_target());
  if (kind == 9) request.mutable_connect()->set_initiator(1);
  if (kind == 10) request.mutable_withdraw();
  if (kind == 11) whole.mutable_close()->set_ref(input.below(4));
  return whole.SerializeAsString();
}

class Crowd {
 public:
  /// Clients mostly start as the ranks of one job, new or of a daemon before, since most requests need that.
  Crowd(RunningNode& node, Input& input) : node_(node), input_(input) {
    using Reply = wire::Reply;
    const auto size = static_cast<std::uint32_t>(1 + input.below(3));
    const Reply::KindCase start =
        input.pick(std::array{Reply::kJoined, Reply::kJoined, Reply::kJoined, Reply::kDone, Reply::kDone,
                              Reply::kWelcome, Reply::kWelcome});
    have_reattached_ = start == Reply::kDone;
    are_endpoints_ = start == Reply::kWelcome;
    const std::uint64_t token = random_id();
    const auto absent = static_cast<std::uint32_t>(have_reattached_ ? input.below(3) : 0);
    for (std::uint32_t rank = 0; rank < size; ++rank) {
      clients_.emplace_back(node).send_hello();
      if (start == Reply::kJoined) clients_.back().join("job", rank, size);
      if (have_reattached_) clients_.back().send_reattach(token, rank, size, size + absent);
    }
    for (Client& client : clients_) client.expect(start);
  }

  void step() {
    Client& client = clients_[input_.below(clients_.size())];
    switch (input_.below(16)) {
      case 15:
        client = Client(node_);
        if (!input_.rarely()) client.send_hello();
        return listen({&client, 1}, 0ms);
      case 14:
        node_.tick();
        return listen(clients_, 0ms);
      case 13:
        return send({&client, 1}, input_.text(input_.amount(256)));
      case 12:
      case 11:
      case 10:
        return send({&client, 1}, compose());
      default:
        return send(clients_, compose());
    }
  }

  Verdicts verdicts() const { return verdicts_; }

 private:
  std::string compose() {
    if (are_endpoints_ && input_.below(8) != 7) return compose_for_endpoint(input_);
    return have_reattached_ && input_.flip() ? compose_restore_item(input_) : compose_request(input_);
  }

  /// A lone rank's request may rightly wait for the others, so waiting only makes an input get further.
  void send(std::span<Client> senders, std::string_view bytes) {
    const Descriptor attachment = choose_attachment(input_);
    for (Client& client : senders) client.send(bytes, attachment);
    if (input_.below(16) != 15) listen(senders, senders.size() == clients_.size() ? 10ms : 1ms);
  }

  void listen(std::span<Client> waiting, std::chrono::milliseconds timeout) {
    node_.settle();
    if (const auto reply = waiting.front().receive(timeout)) count(*reply);
    node_.settle();
    for (Client& client : clients_) {
      while (const auto reply = client.receive(0ms)) count(*reply);
    }
  }

  void count(const wire::Reply& reply) {
    verdicts_.accepted += reply.has_allocated() || reply.has_registered() || reply.has_region() ? 1 : 0;
    verdicts_.refused += reply.has_refused() ? 1 : 0;
  }

  RunningNode& node_;
  Input& input_;
  std::vector<Client> clients_;
  bool have_reattached_ = false;
  bool are_endpoints_ = false;
  Verdicts verdicts_;
};

Verdicts run_crowd(RunningNode& node, Input& input) {
  Crowd crowd(node, input);
  for (int step = 0; step < 32 && !input.empty(); ++step) crowd.step();
  return crowd.verdicts();
}

}  // namespace

Verdicts fuzz_attach(Input input) {
  static Stage stage;
  const Verdicts verdicts = run_crowd(stage.node(), input);
  stage.check_after_clients();
  return verdicts;
}

}  // namespace farheap::fuzz
