#include "daemon/regions/region_service.hpp"

#include "proto/wire_error.hpp"

namespace farheap::daemon {

RegionService::RegionService(const NodeContext& node, KeeperMode keeper)
    : node_(node),
      store_(node_, directory_client_, keeper, [this](const StoredRegion& region, const Failure& why) {
        sessions_.end_region(region, why);
        requests_.notify_closed(region, why);
      }) {}

bool RegionService::handle(const std::string& sender, const wire::PeerMessage& message) {
  switch (message.kind_case()) {
    case wire::PeerMessage::kDirectoryRequest:
      directory_.handle(message.directory_request());
      return true;
    case wire::PeerMessage::kDirectoryReply:
      directory_client_.on_directory_reply(message.directory_reply());
      return true;
    case wire::PeerMessage::kRelist:
      directory_client_.relist(message.relist());
      return true;
    case wire::PeerMessage::kRemoval:
      remove_here(sender, message.removal());
      return true;
    case wire::PeerMessage::kSession:
      sessions_.handle(sender, JobId{message.job()}, message.session());
      return true;
    default:
      return false;
  }
}

/// If this daemon listed the region and does not have it, somebody else has removed it, which counts as
/// success. If the previous daemon listed it, a client may still restore it.
void RegionService::remove_here(const std::string& asker, const wire::Removal& removal) {
  const Done answer = [this, asker,
                       request_id = removal.request_id()](const std::optional<Failure>& failure) {
    wire::PeerMessage message;
    message.mutable_directory_reply()->set_request_id(request_id);
    if (failure) *message.mutable_directory_reply()->mutable_error() = to_wire_error(*failure);
    node_.message_sender.send(asker, std::move(message));
  };
  store_.when_restored([this, removal, answer] {
    const StoredRegion* region = store_.regions().find(removal.region());
    if (region != nullptr && !region->maker)
      return store_.remove(key_of(region->record), "has been removed", answer);
    if (removal.incarnation() == node_.self.incarnation()) return answer(std::nullopt);
    answer(Failure(Code::unavailable, "the daemon of node ", node_.self.name(),
                   " has just restarted; try again"));
  });
}

void RegionService::on_peer_event(const PeerEvent& event) {
  directory_client_.on_peer_event(event);
  sessions_.on_peer_event(event);
}

void RegionService::tick() {
  directory_.tick();
  store_.tick();
  directory_client_.tick();
  sessions_.tick();
}

}  // namespace farheap::daemon
