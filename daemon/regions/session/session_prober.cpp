#include "daemon/regions/session/session_prober.hpp"

namespace farheap::daemon {

void SessionProber::add(SessionEndId id, const SessionEnd& end) {
  if (!node_.is_self(end.remote_node)) remote_nodes_[end.remote_node.address()].ends[end.serial] = id;
}

void SessionProber::remove(const SessionEnd& end) {
  const auto remote = remote_nodes_.find(end.remote_node.address());
  if (remote == remote_nodes_.end()) return;
  remote->second.ends.erase(end.serial);
  if (remote->second.ends.empty()) remote_nodes_.erase(remote);
}

void SessionProber::probe_all_at(const std::string& address) {
  const auto remote = remote_nodes_.find(address);
  if (remote != remote_nodes_.end()) remote->second.probes_all = true;
}

void SessionProber::tick() {
  wire::SessionMessage message;
  message.mutable_probe();
  for (auto& [address, remote] : remote_nodes_) {
    for (const auto& [serial, id] : remote.ends) {
      send_to_end(node_.message_sender, address, opposite(id), message);
      if (!remote.probes_all) break;
    }
    remote.probes_all = false;
  }
}

}  // namespace farheap::daemon
