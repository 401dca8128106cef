#include "client/src/endpoint/session_table.hpp"

#include <utility>

#include "client/src/bootstrap/affinity_hints.hpp"

namespace farheap::client {

std::shared_ptr<Session> SessionTable::connect(wire::Connect request) {
  *request.mutable_affinity_hints() = find_affinity_hints(identity_.nics);
  wire::EndpointRequest whole;
  *whole.mutable_connect() = std::move(request);
  std::shared_ptr<Session> session;
  connection_.call(connection_.lock_when_connected(), whole,
                   [&](EndpointConnection::Response& response) { session = add(response); });
  return session;
}

std::shared_ptr<Session> SessionTable::connect_to_region(const wire::RegionQuery& target, bool for_kernels) {
  wire::Connect request;
  *request.mutable_target() = target;
  request.set_for_kernels(for_kernels);
  return connect(std::move(request));
}

void SessionTable::accept(EndpointConnection::Response& event) {
  try {
    add(event);
  } catch (const Failure&) {
    return;  // the session has closed itself
  }
}

std::shared_ptr<Session> SessionTable::add(EndpointConnection::Response& response) {
  auto session = std::make_shared<Session>(connection_, identity_.hooks, response, doorbell_);
  {
    const std::scoped_lock lock(mutex_);
    sessions_.emplace(session->id(), session);
  }
  if (session->peer() != 0) engine_.add(session);
  return session;
}

void SessionTable::end(std::uint64_t id, const Failure& why) {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = sessions_.equal_range(id);
  end_range(first, last, why);
}

void SessionTable::end_all(const Failure& why) {
  const std::scoped_lock lock(mutex_);
  end_range(sessions_.begin(), sessions_.end(), why);
  doorbell_.reset();
}

void SessionTable::end_range(Sessions::iterator first, Sessions::iterator last, const Failure& why) {
  for (auto entry = first; entry != last; ++entry) {
    if (const auto session = entry->second.lock()) session->end(why);
  }
  sessions_.erase(first, last);
}

}  // namespace farheap::client
