#include "daemon/app/node_messaging.hpp"

#include <cstdint>
#include <utility>

namespace farheap::daemon {

NodeMessaging::NodeMessaging(EventLoop& loop, const Settings& settings, Incarnation incarnation,
                             Peers::Listener listener)
    : loop_(loop), listener_(std::move(listener)) {
  if (!settings.listen.empty()) peers_ = Peers::listen(loop, settings, incarnation, listener_);
  self_.set_name(settings.node);
  self_.set_incarnation(static_cast<std::uint64_t>(incarnation));
  if (peers_) self_.set_address(peers_->address());
}

void NodeMessaging::describe_security(wire::DaemonStatus& status) const {
  if (peers_) peers_->describe_security(status);
}

void NodeMessaging::send(const std::string& address, wire::PeerMessage message) {
  if (address == self_.address()) {
    ++messages_to_self_;
    loop_.post([this, message = std::move(message)] {
      --messages_to_self_;
      listener_.on_message(self_.address(), message);
    });
  } else if (peers_) {
    peers_->send(address, std::move(message));
  }
}

void NodeMessaging::tick() {
  if (peers_) peers_->tick();
}

}  // namespace farheap::daemon
