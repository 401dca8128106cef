#include "daemon/regions/store/persistence.hpp"

namespace farheap::daemon {
namespace {

wire::KeptRegion to_kept(const wire::RegionRecord& record) {
  wire::KeptRegion region;
  region.set_owner(record.owner());
  region.set_id(record.id());
  region.set_expires_unix_ns(record.expires_unix_ns());
  region.set_description(describe_with_owner(record));
  region.set_record_version(kKeptRecordVersion);
  region.set_record(record.SerializeAsString());
  return region;
}

}  // namespace

RegionPersistence::RegionPersistence(const NodeContext& node, KeeperMode mode, Listener listener)
    : node_(node),
      listener_(std::move(listener)),
      keeper_(node.loop, node.host_setup, node.settings, mode,
              {[this](const wire::KeptRegion& region, const Offers& memory) { take_kept(region, memory); },
               [this] {
                 take_stored();
                 listener_.on_restored();
               }}) {}

void RegionPersistence::take_kept(const wire::KeptRegion& region, const Offers& memory) {
  if (has_expired(region.expires_unix_ns())) {
    log::info(region.description(), " has expired");
    return keeper_.drop(kept_key(region));
  }
  wire::RegionRecord record;
  if (region.record_version() == kKeptRecordVersion && record.ParseFromString(region.record()) &&
      key_of(record) == kept_key(region)) {
    return listener_.on_region(record, memory);
  }
  log::warning("the keeper has ", region.description(),
               " in a form that release " FARHEAP_RELEASE " cannot read; it stays there");
}

void RegionPersistence::take_stored() {
  for (DescriptorStore::Stored& stored : store_.take()) {
    const wire::RegionRecord& record = stored.record;
    if (has_expired(record.expires_unix_ns())) {
      store_.remove(key_of(record));
      continue;
    }
    if (keeper_.has(key_of(record))) continue;
    const Offers memory = node_.host_setup.keep(std::make_unique<std::vector<Piece>>());
    memory->push_back({std::move(stored.memory), 0});
    keeper_.put(to_kept(record), memory, [this, key = key_of(record)](const std::optional<Failure>& failure) {
      if (!failure && !keeper_.has_started_keeper()) store_.remove(key);
    });
    listener_.on_region(record, memory);
  }
}

void RegionPersistence::put(const wire::RegionRecord& record, const Offers& memory, Done done) {
  keeper_.put(to_kept(record), memory, std::move(done));
  store_.remove(key_of(record));
  if (keeper_.has_started_keeper() && keeper_.has(key_of(record))) store_.put(record, memory->front().memory);
}

void RegionPersistence::drop(const wire::RegionRecord& record, Done done) {
  store_.remove(key_of(record));
  keeper_.drop(key_of(record), std::move(done));
}

void RegionPersistence::drop_all() {
  log_dropped_regions("the daemon is stopping for good", keeper_.describe_regions());
  store_.clear();
  keeper_.drop_all();
}

void RegionPersistence::tick() {
  keeper_.tick();
  if (may_reconnect_) keeper_.reconnect();
}

/// A service manager that is ending the daemon's keeper would wait for a new keeper, and then kill that one
/// too.
void RegionPersistence::prepare_to_stop() {
  may_reconnect_ = !(DescriptorStore::is_offered() && keeper_.has_started_keeper());
  if (may_reconnect_) keeper_.reconnect();
}

void RegionPersistence::report_hand_over() {
  const std::vector<std::string> regions = keeper_.describe_regions();
  if (regions.empty()) return;
  if (!is_flushed()) return log_dropped_regions("the daemon is stopping with no keeper", regions);
  log::info(regions.size(), regions.size() == 1 ? " published region waits" : " published regions wait",
            " for the next daemon; to free the memory instead, end the process farheap-keeper");
}

}  // namespace farheap::daemon
