#include "daemon/regions/store/region_store.hpp"

#include <algorithm>

#include "daemon/network/rank_placement.hpp"
#include "daemon/regions/store/region_checks.hpp"
#include "proto/limits.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

using Record = wire::RegionRecord;

/// Returns a name like "weights~5d41402abc4b2a76".
std::string displaced_name(const Record& record) {
  const std::string handle = handle_of(record);
  const std::string suffix = cat('~', handle.substr(handle.rfind('-') + 1));
  return record.name().substr(0, kMaxNameBytes - suffix.size()) + suffix;
}

/// A named region's memory is all of what was offered.
wire::Register whole_of(const Record& record) {
  wire::Register memory;
  if (record.gpu().empty()) {
    memory.mutable_host_file();
  } else {
    memory.mutable_gpu_pieces();
  }
  return memory;
}

}  // namespace

RegionStore::RegionStore(const NodeContext& node, DirectoryClient& directory_client, KeeperMode keeper,
                         OnEnd on_end)
    : node_(node),
      directory_client_(directory_client),
      on_end_(std::move(on_end)),
      mapper_(node, regions_,
              [this](StoredRegion& region, const std::optional<Failure>& failure) {
                finish_adding(region, failure);
              }),
      persistence_(node, keeper,
                   {[this](const Record& record, const Offers& memory) { restore(record, memory); },
                    [this] { finish_restoring(); }}) {
  persistence_.restore();
}

/// A region that this daemon cannot serve, for example because its GPU is missing, stays in the keeper for a
/// later daemon.
void RegionStore::restore(const Record& record, const Offers& memory) {
  if (is_marked_removed(memory->front().memory))
    return persistence_.drop(record);  // The last daemon ended before it told the keeper.
  if (const StoredRegion* other = regions_.find(key_of(record))) {
    if (!other->maker) return;  // A client has restored it already.
    end(key_of(record), Failure(Code::invalid_argument, "the region's id is in use"));
  }
  memory->front().bytes = round_up(record.bytes(), kChunkStep);
  wire::AddRegion request;
  *request.mutable_record() = record;
  request.set_is_restored(true);
  const Done report = [what = describe_with_owner(record)](const std::optional<Failure>& failure) {
    if (failure && failure->code() != Code::removed)
      log::warning("cannot serve ", what, ", which stays kept for the next daemon: ", failure->what());
  };
  try {
    add(request, memory, std::nullopt).when_ready(report);
  } catch (const Failure& failure) {
    report(failure);
  }
}

void RegionStore::finish_restoring() {
  is_restored_ = true;
  const std::size_t count =
      std::ranges::count_if(regions_.all(), [](const auto& entry) { return !entry.second.maker; });
  if (count > 0) log::info("has restored ", count, count == 1 ? " published region" : " published regions");
  directory_client_.note_restored(count > 0);
  for (const Task& then : std::exchange(restore_waiters_, {})) then();
}

void RegionStore::when_restored(Task then) {
  if (is_restored_) return then();
  restore_waiters_.push_back(std::move(then));
}

StoredRegion& RegionStore::add(const wire::AddRegion& request, Offers offers, std::optional<ClientId> maker) {
  check_add_region(request, *offers, node_.settings);
  Record record = request.record();
  const bool is_named = record.kind() == Record::NAMED;
  if (!request.is_restored()) record.set_published_unix_ns(is_named ? 0 : unix_now_ns());
  if (!is_named || !is_published(record)) record.clear_expires_unix_ns();
  wire::Register memory = is_named ? whole_of(record) : request.memory();
  memory.set_bytes(record.bytes());

  wire::Join hints;
  hints.mutable_affinity_hints()->set_nics(request.nics());
  const RankPlacement placement(node_.network, record.owner(), hints);
  for (Piece& piece : *offers) piece.reservation.reset();  // The region's reservation replaces these.
  const auto lifetime = std::make_shared<RegionLifetime>();
  lifetime->reservation =
      node_.quotas.reserve(record.owner(), {.pinned_memory = record.gpu().empty() ? record.bytes() : 0,
                                            .regions = std::max<std::size_t>(offers->size(), 1)});

  const bool is_persistent = is_named && is_published(record);
  StoredRegion& region =
      regions_.insert({record, is_persistent ? std::nullopt : maker, impl::Region{request.local_region()},
                       placement.rails, std::move(offers), lifetime});
  if (record.expires_unix_ns() != 0) expiries_.emplace(record.expires_unix_ns(), key_of(record));
  if (is_persistent && maker) {
    region.when_ready(
        while_stored(regions_, region, [this](const StoredRegion& ready, const std::optional<Failure>&) {
          persistence_.put(ready.record, ready.offers);
        }));
  }
  const auto on_claimed = while_stored(
      regions_, region, [this, memory](StoredRegion& claimed, const wire::DirectoryReply& reply) {
        if (reply.has_error()) return end(key_of(claimed.record), to_failure(reply.error()));
        mapper_.map(claimed, memory);
      });
  if (request.is_restored()) {
    directory_client_.list(record);
    directory_client_.note_client_restored();
    node_.loop.post([on_claimed] { on_claimed(wire::DirectoryReply()); });
  } else {
    directory_client_.claim(record, on_claimed);
  }
  return region;
}

void RegionStore::finish_adding(StoredRegion& region, const std::optional<Failure>& failure) {
  if (failure) return end(key_of(region.record), *failure);
  if (!region.is(Record::NAMED)) region.offers.reset();
  region.is_ready = true;
  for (const Done& then : std::exchange(region.waiting, {})) then(std::nullopt);
}

void RegionStore::publish(const StoredRegion& region, Duration time_to_live, Done then) {
  if (is_published(region.record)) return then(std::nullopt);
  Record record = region.record;
  record.set_published_unix_ns(unix_now_ns());
  if (time_to_live > Duration())
    record.set_expires_unix_ns(record.published_unix_ns() + time_to_live.count());
  const auto finish = [this, record, lifetime = std::weak_ptr(region.lifetime),
                       then = std::move(then)](std::optional<Failure> failure) {
    StoredRegion* current = regions_.find(key_of(record));
    if (!failure && (current == nullptr || current->lifetime != lifetime.lock()))
      failure.emplace(Code::removed, describe(record), " is no longer there; close it");
    if (failure) {
      if (current == nullptr || current->maker) persistence_.drop(record);
      return then(Failure(failure->code(), "cannot publish ", describe(record), ": ", failure->what()));
    }
    current->record = record;
    current->maker.reset();
    if (record.expires_unix_ns() != 0) expiries_.emplace(record.expires_unix_ns(), key_of(record));
    log::info("uid ", record.owner(), " has published ", describe(record), " of ",
              format_size(record.bytes()));
    then(std::nullopt);
  };
  persistence_.put(record, region.offers, finish);
}

void RegionStore::end(const RegionKey& key, const Failure& why, DirectoryClient::OnReply then) {
  const StoredRegion ended = *regions_.find(key);
  regions_.erase(key_of(ended.record));
  expiries_.erase({ended.record.expires_unix_ns(), key_of(ended.record)});
  directory_client_.unlist(ended.record, std::move(then));
  on_end_(ended, why);
  for (const Done& waiter : ended.waiting) waiter(why);
}

/// The directory cannot refuse a removal, so `then` does not wait for a directory that is known to be
/// unreachable.
void RegionStore::remove(const RegionKey& key, std::string_view how, Done then) {
  const StoredRegion& region = *regions_.find(key);
  const Record record = region.record;
  mark_removed(region.offers->front().memory);
  log::info(describe_with_owner(record), ' ', how);
  const Failure why(Code::removed, describe(record), ' ', how, "; close it");
  if (!then) {
    persistence_.drop(record);
    return end(key, why);
  }

  const bool awaits_directory = node_.membership.problem().empty();
  const auto steps_left = std::make_shared<int>(awaits_directory ? 2 : 1);
  const Done finish_step = [steps_left, then = std::move(then)](const std::optional<Failure>& failure) {
    --*steps_left;
    if (*steps_left < 0) return;  // the other step has failed
    if (failure) *steps_left = 0;
    if (*steps_left == 0) then(failure);
  };
  persistence_.drop(record, finish_step);
  const DirectoryClient::OnReply on_unlisted = [finish_step](const wire::DirectoryReply&) {
    finish_step(std::nullopt);
  };
  end(key, why, awaits_directory ? on_unlisted : DirectoryClient::OnReply());
}

void RegionStore::displace(const RegionKey& key) {
  const StoredRegion* region = regions_.find(key);
  if (region == nullptr) return;
  const std::string cause = cat("the name of ", describe_with_owner(region->record),
                                " was given to something else while it was out of reach");
  if (region->maker) return end(key, Failure(Code::name_taken, cause, "; make it again under another"));

  const Record& record = regions_.rename(key, displaced_name(region->record)).record;
  log::warning(cause, ", so it is now ", quote(record.name()));
  persistence_.put(record, region->offers);
  directory_client_.list(record);
}

/// A process that has a region open restores it to any later daemon, so that region's name stays taken.
bool RegionStore::drop_published() {
  persistence_.drop_all();
  std::vector<RegionKey> unreferenced;
  for (const auto& [key, region] : regions_.all()) {
    if (!region.maker && region.refs.empty()) unreferenced.push_back(key);
  }
  for (const RegionKey& key : unreferenced) {
    const Record& record = regions_.find(key)->record;
    end(key, Failure(Code::removed, describe(record), " has gone, as its daemon was stopped; close it"));
  }
  return !unreferenced.empty();
}

void RegionStore::tick() {
  while (!expiries_.empty() && has_expired(expiries_.begin()->first)) {
    const RegionKey key = expiries_.begin()->second;
    remove(key, "has expired");
  }
  persistence_.tick();
}

}  // namespace farheap::daemon
