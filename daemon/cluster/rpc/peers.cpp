#include "daemon/cluster/rpc/peers.hpp"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "daemon/base/host_port.hpp"
#include "daemon/base/running_clock.hpp"
#include "daemon/cluster/rpc/completions.hpp"
#include "daemon/cluster/rpc/connector.hpp"
#include "daemon/cluster/rpc/secret.hpp"
#include "proto/limits.hpp"
#include "proto/peer_service.grpc.pb.h"

namespace farheap::daemon {
namespace {

constexpr std::size_t kFullBatch = 1 << 20;
constexpr Duration kLinkLinger = std::chrono::minutes(1);

std::string advertised_address(const Settings& settings, int bound_port) {
  HostPort address = HostPort::parse(settings.advertise.empty() ? settings.listen : settings.advertise);
  if (address.port == 0) address.port = static_cast<std::uint16_t>(bound_port);
  return address.text();
}

class GrpcPeers final : public Peers, wire::Peer::Service {
 public:
  GrpcPeers(EventLoop& loop, const Settings& settings, Incarnation self, Listener listener)
      : loop_(loop),
        limit_(settings.heartbeat_limit),
        self_(self),
        registry_(settings.registry),
        registry_route_(settings.registry_route),
        listener_(std::move(listener)),
        connector_(loop, settings.tls_dir, PeerKind::daemon),
        completions_(loop) {
    if (!settings.cluster_secret.empty())
      connector_.use(TlsFiles::derive(settings.cluster_secret, settings.node));
    if (!settings.uses_tls() || !settings.secret_file.empty()) secret_.emplace(settings.secret_file);
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(Connector::kMaxMessageBytes);
    builder.AddListeningPort(settings.listen, connector_.server_credentials(), &port);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    if (!server_ || port == 0) {
      throw Failure(Code::unavailable, "cannot listen on ", settings.listen,
                    ": the port is taken or not ours to use; stop what holds it, or choose another");
    }
    address_ = advertised_address(settings, port);
  }

  ~GrpcPeers() override {
    server_->Shutdown(std::chrono::system_clock::now());
    for (auto& [address, link] : links_) {
      if (link.call) link.call->context.TryCancel();
    }
  }

  const std::string& address() const override { return address_; }

  void send(const std::string& address, wire::PeerMessage message) override {
    Link& link = links_[address];
    link.waiting.push_back(std::move(message));
    if (!link.call) call(address, link);
  }

  void describe_security(wire::DaemonStatus& status) const override {
    if (!connector_.uses_tls()) return status.set_security("a shared secret, not encrypted");
    status.set_security(
        cat("mutual TLS", secret_ ? " and a shared secret" : "", ", as ", connector_.describe()));
    status.set_certificate_expiry(std::chrono::system_clock::to_time_t(connector_.files()->expiry()));
    status.set_certificate_problem(connector_.problem());
  }

  bool is_flushed() const override {
    return std::ranges::none_of(links_, [](const auto& entry) {
      return entry.second.call && entry.second.incarnation != Incarnation{};
    });
  }

  void tick() override {
    connector_.tick();
    for (auto& [address, link] : links_) {
      if (!link.call || RunningClock::now() < link.call->deadline) continue;
      link.call->has_expired = true;
      link.call->context.TryCancel();
    }
    std::erase_if(links_, [](const auto& entry) {
      return !entry.second.call && Clock::now() - entry.second.last_answer > kLinkLinger;
    });
  }

 private:
  struct Call {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncResponseReader<wire::Envelope>> reader;
    wire::Envelope answer;
    grpc::Status status;
    // gRPC's own deadline would also count the time for which the daemon is suspended.
    RunningClock::TimePoint deadline;
    bool has_expired = false;
  };

  struct Link {
    Connector::Connection connection;
    std::unique_ptr<wire::Peer::Stub> stub;
    std::deque<wire::PeerMessage> waiting;
    std::unique_ptr<Call> call;
    Incarnation incarnation{};  // of the daemon that last answered, or 0
    Clock::time_point last_answer;
  };

  wire::Envelope seal(wire::MessageBatch batch) const {
    batch.set_peer_version(kPeerVersion);
    batch.set_incarnation(static_cast<std::uint64_t>(self_));
    wire::Envelope envelope;
    envelope.set_body(batch.SerializeAsString());
    if (secret_) envelope.set_signature(secret_->sign(envelope.body()));
    return envelope;
  }

  grpc::Status unseal(const wire::Envelope& envelope, wire::MessageBatch& batch) const {
    const bool genuine =
        secret_ ? secret_->verify(envelope.body(), envelope.signature()) : envelope.signature().empty();
    if (!genuine || !batch.ParseFromString(envelope.body())) {
      return {grpc::UNAUTHENTICATED, "the daemons' secrets differ; give both the same --secret-file"};
    }
    if (batch.peer_version() != kPeerVersion) {
      return {grpc::FAILED_PRECONDITION, cat("the daemons speak peer protocols ", kPeerVersion, " and ",
                                             batch.peer_version(), "; run one release on both")};
    }
    return grpc::Status::OK;
  }

  /// Runs on one of gRPC's threads.
  grpc::Status Deliver(grpc::ServerContext* /*context*/, const wire::Envelope* request,
                       wire::Envelope* answer) override {
    auto batch = std::make_shared<wire::MessageBatch>();
    if (grpc::Status status = unseal(*request, *batch); !status.ok()) return status;
    loop_.post([this, batch] {
      for (const wire::PeerMessage& message : batch->messages())
        listener_.on_message(batch->sender(), message);
    });
    *answer = seal({});
    return grpc::Status::OK;
  }

  const std::string& route_to(const std::string& address) const {
    return address == registry_ && !registry_route_.empty() ? registry_route_ : address;
  }

  void call(const std::string& address, Link& link) {
    wire::MessageBatch batch;
    batch.set_sender(address_);
    for (std::size_t bytes = 0; !link.waiting.empty() && bytes < kFullBatch; link.waiting.pop_front()) {
      bytes += link.waiting.front().ByteSizeLong();
      *batch.add_messages() = std::move(link.waiting.front());
    }
    if (connector_.prepare(link.connection, route_to(address)))
      link.stub = wire::Peer::NewStub(link.connection.channel);
    link.call = std::make_unique<Call>();
    Call& call = *link.call;
    call.deadline = RunningClock::now() + limit_;
    call.context.set_wait_for_ready(link.incarnation == Incarnation{});  // daemons may start in any order
    call.reader = link.stub->AsyncDeliver(&call.context, seal(std::move(batch)), completions_.queue());
    call.reader->Finish(&call.answer, &call.status,
                        completions_.then([this, address](bool) { on_call_finished(address); }));
  }

  void on_call_finished(const std::string& address) {
    Link& link = links_.at(address);
    wire::MessageBatch batch;
    const grpc::Status status = link.call->status.ok() ? unseal(link.call->answer, batch) : link.call->status;
    if (!status.ok()) return give_up(address, link, status);
    link.call.reset();
    link.last_answer = Clock::now();
    const Incarnation incarnation{batch.incarnation()};
    const bool is_new_daemon = link.incarnation != incarnation;
    link.incarnation = incarnation;
    if (!link.waiting.empty()) call(address, link);
    if (is_new_daemon) listener_.on_peer_event({address, incarnation, "has restarted"});
  }

  /// The link keeps its call until the cause is known, so that nothing more is sent on it.
  void give_up(const std::string& address, const Link& link, const grpc::Status& status) {
    const bool is_silence = link.call->has_expired && status.error_code() == grpc::CANCELLED;
    const auto report = [this, address, is_silence,
                         symptom = describe(status, is_silence)](const std::string& cause) {
      links_.erase(address);
      listener_.on_peer_event({address, {}, cause.empty() ? symptom : cause, is_silence});
    };
    if (link.incarnation != Incarnation{}) return report("");
    connector_.explain(link.connection, route_to(address), report);
  }

  std::string describe(const grpc::Status& status, bool is_silence) const {
    if (is_silence) return cat("has not answered for ", format_duration(limit_));
    if (status.error_code() == grpc::UNAVAILABLE) return "is gone: its connection closed";
    return cat("cannot be used: ", printable(status.error_message()));
  }

  EventLoop& loop_;
  Duration limit_;
  Incarnation self_;
  std::string registry_;
  std::string registry_route_;
  Listener listener_;
  Connector connector_;
  std::optional<Secret> secret_;
  std::string address_;
  std::map<std::string, Link> links_;
  std::unique_ptr<grpc::Server> server_;
  Completions completions_;  // last, since it waits for the links' calls
};

}  // namespace

std::unique_ptr<Peers> Peers::listen(EventLoop& loop, const Settings& settings, Incarnation self,
                                     Listener listener) {
  return std::make_unique<GrpcPeers>(loop, settings, self, std::move(listener));
}

}  // namespace farheap::daemon
