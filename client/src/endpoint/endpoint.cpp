#include "client/src/endpoint/endpoint.hpp"

#include "client/src/bootstrap/affinity_hints.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {

Endpoint::Endpoint(Identity identity, std::string name)
    : identity_(std::move(identity)),
      name_(std::move(name)),
      connection_(identity_.socket, identity_.hooks,
                  {[this](EndpointConnection::Response& news) { hear(news); },
                   [this](const Failure& loss) {
                     end_ties(std::nullopt, loss);
                     doorbell_.reset();
                   },
                   [this](const RequestLock& request_lock) { hand_back(request_lock); }}) {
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
  for (const auto& hold : holds()) {
    if (hold->local_region != impl::Region::none) release(*hold);
  }
  connection_.close();
  messenger_.stop();
}

void Endpoint::check() const {
  if (is_inherited())
    throw Failure(Code::invalid_argument,
                  "a forked child cannot use its parent's endpoint; let it attach one of its own");
  if (is_detached_) throw Failure(Code::invalid_argument, "the endpoint has been detached; attach another");
}

void Endpoint::hear(EndpointConnection::Response& news) {
  if (news.reply.has_incoming()) {
    try {
      adopt_tie(news);
    } catch (const Failure&) {
      return;  // the caller hears that its tie has ended
    }
    return;
  }
  const wire::Closed& ending = news.reply.closed();
  const Failure why = to_failure(ending.error());
  if (ending.what().kind_case() == wire::Close::kRef) return end_hold(ending.what().ref(), why);
  end_ties(ending.what().session(), why);
}

std::shared_ptr<Tie> Endpoint::adopt_tie(EndpointConnection::Response& answer) {
  auto tie = std::make_shared<Tie>(connection_, hooks(), answer, doorbell_);
  {
    const std::scoped_lock lock(mutex_);
    ties_.emplace(tie->id(), tie);
  }
  if (tie->peer() != 0) messenger_.add(tie);
  return tie;
}

void Endpoint::end_ties(std::optional<std::uint64_t> id, const Failure& why) {
  const std::scoped_lock lock(mutex_);
  const auto [first, end] = id ? ties_.equal_range(*id) : std::pair(ties_.begin(), ties_.end());
  for (auto entry = first; entry != end; ++entry) {
    if (const auto tie = entry->second.lock()) tie->end(why);
  }
  ties_.erase(first, end);
}

std::shared_ptr<Tie> Endpoint::ask_for_tie(wire::Connect request) {
  *request.mutable_affinity_hints() = find_affinity_hints(identity_.nics);
  wire::EndpointRequest whole;
  *whole.mutable_connect() = std::move(request);
  std::shared_ptr<Tie> tie;
  connection_.call(connection_.lock_when_connected(), whole,
                   [&](EndpointConnection::Response& answer) { tie = adopt_tie(answer); });
  return tie;
}

std::shared_ptr<Tie> Endpoint::make_tie(const wire::RegionQuery& target, bool for_kernels) {
  wire::Connect request;
  *request.mutable_target() = target;
  request.set_for_kernels(for_kernels);
  return ask_for_tie(std::move(request));
}

farheap_peer Endpoint::self() {
  check();
  const std::scoped_lock lock(self_mutex_);
  if (self_ && !self_->has_ended) return self_id_;
  const std::shared_ptr<Hold> hold = start_hold(wire::RegionRecord::ENDPOINT, {.name = name_.c_str()});
  hold->request.mutable_record()->set_id(self_id_);
  add_region(connection_.lock_when_connected(), hold, false);
  self_ = hold;
  return self_id_;
}

farheap_peer Endpoint::connect(const std::string& name, std::uint64_t timeout_ns) {
  check_region_name(name);
  wire::Connect request;
  request.set_initiator(self());
  wire::EndpointRequest find;
  find.mutable_find()->set_owner(kOwnUid);
  find.mutable_find()->set_name(name);
  return await_name(timeout_ns, [&] {
    connection_.call(connection_.lock_when_connected(), find, [&](EndpointConnection::Response& answer) {
      *request.mutable_target() = query_for(answer.reply.region().record());
    });
    if (!messenger_.is_connected_to(request.target().id())) ask_for_tie(request);
    return request.target().id();
  });
}

farheap_peer Endpoint::peer_of(int rank) const {
  if (rank >= 0 && rank < std::ssize(ranks_)) return ranks_[rank];
  throw Failure(Code::invalid_argument, "this endpoint knows ", ranks_.size(), " ranks, and so no rank ",
                rank, ranks_.empty() ? "; attach it through a job" : "");
}

std::optional<Failure> Endpoint::reach(farheap_peer peer) {
  try {
    if (peer != FARHEAP_ANY_PEER && !messenger_.is_connected_to(peer)) {
      wire::Connect request;
      request.set_initiator(self());
      request.mutable_target()->set_owner(kOwnUid);
      request.mutable_target()->set_id(peer);
      ask_for_tie(std::move(request));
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
  const auto send = std::make_shared<Send>(messenger_);
  send->tag = tag;
  send->parts = describe(parts);
  messenger_.post(to, send, reach(to));
  return send;
}

std::shared_ptr<Operation> Endpoint::receive(farheap_peer from, std::uint64_t tag, std::uint64_t mask,
                                             std::span<const farheap_part> parts) {
  const auto receive = std::make_shared<Receive>(messenger_);
  receive->from = from;
  receive->tag = tag;
  receive->mask = mask;
  receive->provides_memory = parts.data() == nullptr;
  receive->parts = describe(parts);
  messenger_.post(receive, reach(from));
  return receive;
}

}  // namespace farheap::client
