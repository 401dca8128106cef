#include "client/src/endpoint/endpoint.hpp"

#include "client/src/bootstrap/affinity_hints.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {

Endpoint::Endpoint(Identity identity, std::string name)
    : identity_(std::move(identity)),
      name_(std::move(name)),
      connection_(identity_.socket, identity_.hooks,
                  {[this](EndpointConnection::Response& news) { on_event(news); },
                   [this](const Failure& loss) {
                     end_sessions(std::nullopt, loss);
                     doorbell_.reset();
                   },
                   [this](const RequestLock& request_lock) { restore(request_lock); }}) {
  try {
    if (!name_.empty()) self();
  } catch (...) {
    detach();
    throw;
  }
}

void Endpoint::detach() {
  const std::scoped_lock lock(detach_mutex_);
  if (is_detached_.exchange(true)) return;
  for (const auto& ref : refs()) {
    if (ref->local_region != impl::Region::none) release(*ref);
  }
  connection_.close();
  engine_.stop();
}

void Endpoint::check() const {
  if (is_inherited())
    throw Failure(Code::invalid_argument,
                  "a forked child cannot use its parent's endpoint; let it attach one of its own");
  if (is_detached_) throw Failure(Code::invalid_argument, "the endpoint has been detached; attach another");
}

void Endpoint::on_event(EndpointConnection::Response& news) {
  if (news.reply.has_incoming()) {
    try {
      adopt_session(news);
    } catch (const Failure&) {
      return;  // the caller hears that its tie has ended
    }
    return;
  }
  const wire::Closed& ending = news.reply.closed();
  const Failure why = to_failure(ending.error());
  if (ending.what().kind_case() == wire::Close::kRef) return end_ref(ending.what().ref(), why);
  end_sessions(ending.what().session(), why);
}

std::shared_ptr<Session> Endpoint::adopt_session(EndpointConnection::Response& response) {
  auto session = std::make_shared<Session>(connection_, hooks(), response, doorbell_);
  {
    const std::scoped_lock lock(mutex_);
    sessions_.emplace(session->id(), session);
  }
  if (session->peer() != 0) engine_.add(session);
  return session;
}

void Endpoint::end_sessions(std::optional<std::uint64_t> id, const Failure& why) {
  const std::scoped_lock lock(mutex_);
  const auto [first, end] = id ? sessions_.equal_range(*id) : std::pair(sessions_.begin(), sessions_.end());
  for (auto entry = first; entry != end; ++entry) {
    if (const auto session = entry->second.lock()) session->end(why);
  }
  sessions_.erase(first, end);
}

std::shared_ptr<Session> Endpoint::request_session(wire::Connect request) {
  *request.mutable_affinity_hints() = find_affinity_hints(identity_.nics);
  wire::EndpointRequest whole;
  *whole.mutable_connect() = std::move(request);
  std::shared_ptr<Session> session;
  connection_.call(connection_.lock_when_connected(), whole,
                   [&](EndpointConnection::Response& response) { session = adopt_session(response); });
  return session;
}

std::shared_ptr<Session> Endpoint::open_session(const wire::RegionQuery& target, bool for_kernels) {
  wire::Connect request;
  *request.mutable_target() = target;
  request.set_for_kernels(for_kernels);
  return request_session(std::move(request));
}

farheap_peer Endpoint::self() {
  check();
  const std::scoped_lock lock(self_mutex_);
  if (self_ && !self_->has_ended) return self_id_;
  const std::shared_ptr<RegionRef> ref = new_ref(wire::RegionRecord::ENDPOINT, {.name = name_.c_str()});
  ref->request.mutable_record()->set_id(self_id_);
  add_region(connection_.lock_when_connected(), ref, false);
  self_ = ref;
  return self_id_;
}

farheap_peer Endpoint::connect(const std::string& name, std::uint64_t timeout_ns) {
  check_region_name(name);
  wire::Connect request;
  request.set_initiator(self());
  wire::EndpointRequest find;
  find.mutable_find()->set_owner(kOwnUid);
  find.mutable_find()->set_name(name);
  return retry_until_found(timeout_ns, [&] {
    connection_.call(connection_.lock_when_connected(), find, [&](EndpointConnection::Response& response) {
      *request.mutable_target() = query_for(response.reply.region().record());
    });
    if (!engine_.is_connected_to(request.target().id())) request_session(request);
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
      request_session(std::move(request));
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
