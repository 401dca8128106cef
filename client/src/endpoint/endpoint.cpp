#include "client/src/endpoint/endpoint.hpp"

#include <utility>

#include "client/src/endpoint/name_retry.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {

Endpoint::Endpoint(Identity identity, std::string name)
    : identity_(std::move(identity)),
      name_(std::move(name)),
      connection_(identity_.socket, identity_.hooks, listener()) {
  try {
    if (!name_.empty()) self();
  } catch (...) {
    detach();
    throw;
  }
}

EndpointConnection::Listener Endpoint::listener() {
  return {.on_event = [this](EndpointConnection::Response& event) { on_event(event); },
          .on_loss = [this](const Failure& loss) { sessions_.end_all(loss); },
          .on_reconnect = [this](const EndpointConnection::RequestLock& lock) { regions_.restore(lock); }};
}

void Endpoint::detach() {
  const auto lock = regions_.lock_withdrawals();
  if (is_detached_.exchange(true)) return;
  regions_.withdraw_exports();
  engine_.confirm_deliveries();
  connection_.close();
  engine_.stop();
}

void Endpoint::check() const {
  if (is_inherited())
    throw Failure(Code::invalid_argument,
                  "a forked child cannot use its parent's endpoint; let it attach one of its own");
  if (is_detached_) throw Failure(Code::invalid_argument, "the endpoint has been detached; attach another");
}

void Endpoint::on_event(EndpointConnection::Response& event) {
  if (event.reply.has_incoming()) return sessions_.accept(event);
  const wire::Closed& closed = event.reply.closed();
  const Failure why = to_failure(closed.error());
  if (closed.what().kind_case() == wire::Close::kRef) {
    regions_.end(closed.what().ref(), why);
  } else {
    sessions_.end(closed.what().session(), why);
  }
}

RegionAccess Endpoint::create(const farheap_region_options& options) {
  check();
  return regions_.create(options);
}

RegionAccess Endpoint::export_memory(const farheap_region_options& options, void* own) {
  check();
  return regions_.export_memory(options, own);
}

RegionAccess Endpoint::open(const wire::RegionQuery& query, std::uint64_t timeout_ns) {
  check();
  return regions_.open(query, timeout_ns);
}

void Endpoint::remove(const std::string& name) {
  check();
  regions_.remove(name);
}

farheap_peer Endpoint::self() {
  check();
  const std::scoped_lock lock(self_mutex_);
  if (self_ && !self_->has_ended) return self_id_;
  check();  // another thread may have detached while this one waited for the lock
  self_ = regions_.add_endpoint(name_, self_id_);
  return self_id_;
}

farheap_peer Endpoint::connect(const std::string& name, std::uint64_t timeout_ns) {
  check_region_name(name);
  wire::Connect request;
  request.set_initiator(self());
  wire::EndpointRequest find;
  find.mutable_find()->set_owner(kOwnUid);
  find.mutable_find()->set_name(name);
  return retry_until_found(hooks(), timeout_ns, [&] {
    connection_.call(connection_.lock_when_connected(), find, [&](EndpointConnection::Response& response) {
      *request.mutable_target() = query_for(response.reply.region().record());
    });
    if (!engine_.is_connected_to(request.target().id())) sessions_.connect(request);
    return request.target().id();
  });
}

farheap_peer Endpoint::peer_of(int rank) const {
  if (rank >= 0 && rank < std::ssize(ranks_)) return ranks_[rank];
  throw Failure(Code::invalid_argument, "this endpoint knows ", ranks_.size(), " ranks, and so no rank ",
                rank, ranks_.empty() ? "; attach it through a job" : "");
}

std::optional<Failure> Endpoint::try_to_connect(farheap_peer peer) {
  try {
    if (peer != FARHEAP_ANY_PEER && !engine_.is_connected_to(peer)) {
      wire::Connect request;
      request.set_initiator(self());
      request.mutable_target()->set_owner(kOwnUid);
      request.mutable_target()->set_id(peer);
      sessions_.connect(std::move(request));
    }
  } catch (const Failure& failure) {
    if (failure.code() == Code::interrupted) throw;
    if (failure.code() != Code::stale) return failure;
  }
  return std::nullopt;
}

Parts Endpoint::describe(std::span<const farheap_part> parts) {
  check();
  if (parts.size() > kMostParts)
    throw Failure(Code::invalid_argument, "a message has up to ", kMostParts, " parts, and this has ",
                  parts.size());
  Parts described;
  for (const auto& [data, bytes] : parts) described.add(memory_.describe(data, bytes));
  return described;
}

std::shared_ptr<Operation> Endpoint::send(farheap_peer to, std::uint64_t tag,
                                          std::span<const farheap_part> parts) {
  if (to == FARHEAP_ANY_PEER)
    throw Failure(Code::invalid_argument, "a message goes to one peer, and 0 is none");
  const auto send = std::make_shared<Send>(engine_);
  send->tag = tag;
  send->parts = describe(parts);
  engine_.post(to, send, try_to_connect(to));
  return send;
}

std::shared_ptr<Operation> Endpoint::receive(farheap_peer from, std::uint64_t tag, std::uint64_t mask,
                                             std::span<const farheap_part> parts) {
  const auto receive = std::make_shared<Receive>(engine_);
  receive->from = from;
  receive->tag = tag;
  receive->mask = mask;
  receive->provides_memory = parts.data() == nullptr;
  receive->parts = describe(parts);
  engine_.post(receive, try_to_connect(from));
  return receive;
}

}  // namespace farheap::client
