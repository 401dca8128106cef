#include "daemon/regions/shelf.hpp"

#include <fcntl.h>

#include <algorithm>

#include "daemon/memory/offers.hpp"
#include "daemon/network/berth.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {
namespace {

using Record = wire::RegionRecord;

/// A client that is slow to hand a region back must not undo its removal, however many daemons have come and
/// gone since. All descriptors of a region share their status flags, so this one, which means nothing to
/// memory, marks the client's descriptor too.
constexpr int kRemovedFlag = O_APPEND;

bool is_marked_removed(const Descriptor& memory) {
  return (fcntl(memory.get(), F_GETFL) & kRemovedFlag) != 0;
}

void mark_removed(const Descriptor& memory) {
  fcntl(memory.get(), F_SETFL, fcntl(memory.get(), F_GETFL) | kRemovedFlag);
}

/// Such as "weights~5d41402abc4b2a76".
std::string displaced_name(const Record& record) {
  const std::string handle = handle_of(record);
  const std::string suffix = cat('~', handle.substr(handle.rfind('-') + 1));
  return record.name().substr(0, kMaxNameBytes - suffix.size()) + suffix;
}

/// A named region's memory is all of what was offered.
wire::Register whole_of(const Record& record) {
  wire::Register memory;
  record.gpu().empty() ? memory.mutable_host_file() : memory.mutable_gpu_pieces();
  return memory;
}

/// The daemon keeps the file after its user has gone, so it must stay the size that was charged for.
void check_lasting_file(const Descriptor& file, std::uint64_t bytes) {
  if (size_of_offered_file(file) != bytes || (fcntl(file.get(), F_GET_SEALS) & F_SEAL_GROW) == 0)
    throw Failure(Code::invalid_argument, "a named region's file must be sealed at the region's size");
  check_fits_in_host(bytes, 1);
}

}  // namespace

template <class Step>
auto Shelf::while_shelved(const Shelved& region, Step step) {
  return [this, key = key_of(region.record), lease = std::weak_ptr(region.lease), step](auto&&... arguments) {
    Shelved* still = regions_.find(key);
    if (still != nullptr && still->lease == lease.lock())
      step(*still, std::forward<decltype(arguments)>(arguments)...);
  };
}

Shelf::Shelf(const Facilities& node, Listings& listings, KeeperMode keeper, OnEnd on_end)
    : node_(node),
      listings_(listings),
      on_end_(std::move(on_end)),
      persistence_(node, keeper,
                   {[this](const Record& record, const Offers& memory) { restore(record, memory); },
                    [this] { finish_restoring(); }}) {
  persistence_.restore();
}

/// A region that this daemon cannot serve, as for lack of its GPU, stays kept for one that can.
void Shelf::restore(const Record& record, const Offers& memory) {
  if (is_marked_removed(memory->front().memory))
    return persistence_.drop(record);  // its keeper had yet to hear
  if (const Shelved* other = regions_.find(key_of(record))) {
    if (!other->maker) return;  // a client has handed it back
    end(key_of(record), Failure(Code::invalid_argument, "the region's id is in use"));
  }
  memory->front().bytes = round_up(record.bytes(), kChunkStep);
  wire::Shelve request;
  *request.mutable_record() = record;
  request.set_is_handed_back(true);
  const Done report = [what = describe_with_owner(record)](const std::optional<Failure>& failure) {
    if (failure && failure->code() != Code::removed)
      log::warning("cannot serve ", what, ", which stays kept for the next daemon: ", failure->what());
  };
  try {
    when_ready(add(request, memory, std::nullopt), report);
  } catch (const Failure& failure) {
    report(failure);
  }
}

void Shelf::finish_restoring() {
  is_restored_ = true;
  const std::size_t count =
      std::ranges::count_if(regions_.all(), [](const auto& entry) { return !entry.second.maker; });
  if (count > 0) log::info("has taken back ", count, count == 1 ? " published region" : " published regions");
  listings_.note_restored(count > 0);
  for (const Task& then : std::exchange(awaiting_restoration_, {})) then();
}

void Shelf::when_restored(Task then) {
  if (is_restored_) return then();
  awaiting_restoration_.push_back(std::move(then));
}

void Shelf::check_not_removed(const Record& record, const std::vector<Piece>& offers) {
  if (has_expired(record.expires_unix_ns()))
    throw Failure(Code::removed, describe(record), " has expired; close it");
  if (offers.empty()) {
    throw Failure(Code::removed, describe(record),
                  is_published(record) ? " has been removed, or has gone with its daemon; close it"
                                       : " has gone with its daemon before it was published, as this process "
                                         "had no descriptor to spare for it; raise `ulimit -n`");
  }
  if (is_marked_removed(offers.front().memory))
    throw Failure(Code::removed, describe(record), " has been removed; close it");
}

void Shelf::check(const wire::Shelve& request, const std::vector<Piece>& offers) const {
  const Record& record = request.record();
  const auto require = [&](bool condition, std::string_view otherwise) {
    if (!condition) throw Failure(Code::invalid_argument, "cannot keep the region: ", otherwise);
  };
  require(Record::Kind_IsValid(record.kind()) && record.id() != 0, "it needs a kind and an id");
  require(record.gpu().size() <= kMaxNameBytes && record.ByteSizeLong() <= 4 * kMaxNameBytes,
          "its record is too long");
  if (record.kind() == Record::NAMED || !record.name().empty()) check_region_name(record.name());
  if (record.kind() == Record::ENDPOINT)
    return require(offers.empty() && record.gpu().empty() && !record.is_shared(),
                   "an endpoint has no memory");

  Registered::check_size(record.bytes());
  if (record.kind() == Record::EXPORT) {
    require(!offers.empty() && impl::Region{request.local_region()} > impl::Region::gpu_heap,
            "it needs a counter and a number");
    require(!request.memory().has_new_cuda_ipc() && request.memory().has_host_file() == record.gpu().empty(),
            "its memory is not of its kind");
    if (request.memory().has_cuda_ipc()) check_may_take_ipc(record.owner(), node_.settings);
    return;
  }
  require(offers.size() == 1, "one piece of memory must be offered");
  if (record.gpu().empty()) check_lasting_file(offers[0].memory, record.bytes());
  require(record.gpu().empty() || offers[0].bytes == round_up(record.bytes(), kChunkStep),
          "its memory is not of its size");
}

Shelved& Shelf::add(const wire::Shelve& request, Offers offers, std::optional<ClientId> maker) {
  check(request, *offers);
  Record record = request.record();
  const bool is_named = record.kind() == Record::NAMED;
  if (!request.is_handed_back()) record.set_published_unix_ns(is_named ? 0 : unix_now_ns());
  if (!is_named || !is_published(record)) record.clear_expires_unix_ns();
  wire::Register memory = is_named ? whole_of(record) : request.memory();
  memory.set_bytes(record.bytes());

  wire::Join place;
  place.mutable_whereabouts()->set_nics(request.nics());
  const Berth berth(node_.network, record.owner(), place);
  for (Piece& piece : *offers) piece.charge.reset();  // the region's takes their place
  const auto lease = std::make_shared<Lease>();
  lease->charge =
      node_.quotas.charge(record.owner(), {.pinned_memory = record.gpu().empty() ? record.bytes() : 0,
                                           .regions = std::max<std::size_t>(offers->size(), 1)});

  const bool is_lasting = is_named && is_published(record);
  Shelved& region =
      regions_.insert({record, is_lasting ? std::nullopt : maker, impl::Region{request.local_region()},
                       berth.rails, std::move(offers), lease});
  if (record.expires_unix_ns() != 0) expiries_.emplace(record.expires_unix_ns(), key_of(record));
  if (is_lasting && maker) {
    when_ready(region, while_shelved(region, [this](const Shelved& ready, const std::optional<Failure>&) {
                 persistence_.put(ready.record, ready.offers);
               }));
  }
  const auto go_on =
      while_shelved(region, [this, memory](const Shelved& claimed, const wire::Finding& finding) {
        if (finding.has_problem()) return end(key_of(claimed.record), to_failure(finding.problem()));
        open_port(key_of(claimed.record), memory);
      });
  if (request.is_handed_back()) {
    listings_.list(record);
    listings_.note_handed_back();
    node_.loop.post([go_on] { go_on(wire::Finding()); });
  } else {
    listings_.claim(record, go_on);
  }
  return region;
}

void Shelf::open_port(const RegionKey& key, const wire::Register& memory) {
  Shelved& region = *regions_.find(key);
  const std::string& uuid = region.record.gpu();
  if (const auto open = ports_.find(uuid); open != ports_.end()) region.port = open->second.lock();
  if (uuid.empty() || region.port) return map(region, memory);
  node_.gpus.open_port(
      uuid, while_shelved(region, [this, memory](Shelved& waiting, const std::shared_ptr<GpuPort>& port,
                                                 const std::optional<Failure>& failure) {
        if (failure) return end(key_of(waiting.record), *failure);
        std::weak_ptr<GpuPort>& shared = ports_[waiting.record.gpu()];
        if (shared.expired()) shared = port;
        waiting.port = shared.lock();
        map(waiting, memory);
      }));
}

void Shelf::map(Shelved& region, const wire::Register& memory) {
  const std::shared_ptr<OpenGpu> gpu = region.port ? region.port->gpu : nullptr;
  if (gpu && !region.rails.is_strict) {
    Berth berth(node_.network, region.record.owner(), {});
    berth.bind_gpu(node_.network, gpu->bus_id);
    region.rails = berth.rails;
  }
  const Exposure exposure =
      node_.network.nics().empty() ? Exposure() : node_.network.exposure(Facilities::kWorker, region.rails);
  SetupThread& thread = gpu ? gpu->thread : node_.host_setup;
  const auto made = std::make_shared<std::pair<std::shared_ptr<Registered>, std::shared_ptr<Chunk>>>();
  thread.submit(
      [=, &thread, &quotas = node_.quotas, record = region.record, offers = region.offers,
       lease = region.lease] {
        if (gpu && record.kind() == Record::NAMED)
          lease->gpu_charge = quotas.charge(record.owner(), {.gpu_memory = offers->front().bytes}, gpu->uuid);
        if (record.kind() == Record::EXPORT) {
          made->second =
              thread.keep(std::make_unique<Chunk>(counter_of(record).offset, kCounterBytes, nullptr,
                                                  Exposure(), std::move(offers->back().memory)),
                          lease);
          offers->pop_back();
        }
        if (record.kind() != Record::ENDPOINT)
          made->first = thread.keep(std::make_unique<Registered>(memory, *offers, gpu, exposure), lease);
      },
      while_shelved(region, [this, made](Shelved& mapped, const std::optional<Failure>& failure) {
        if (failure) return end(key_of(mapped.record), *failure);
        std::tie(mapped.memory, mapped.counter) = std::move(*made);
        if (!mapped.is(Record::NAMED)) mapped.offers.reset();
        mapped.is_ready = true;
        for (const Done& then : std::exchange(mapped.waiting, {})) then(std::nullopt);
      }));
}

void Shelf::when_ready(Shelved& region, Done then) {
  if (region.is_ready) return then(std::nullopt);
  region.waiting.push_back(std::move(then));
}

void Shelf::publish(const Shelved& region, Duration time_to_live, Done then) {
  if (is_published(region.record)) return then(std::nullopt);
  Record record = region.record;
  record.set_published_unix_ns(unix_now_ns());
  if (time_to_live > Duration())
    record.set_expires_unix_ns(record.published_unix_ns() + time_to_live.count());
  const auto finish = [this, record, lease = std::weak_ptr(region.lease),
                       then = std::move(then)](std::optional<Failure> failure) {
    Shelved* still = regions_.find(key_of(record));
    if (!failure && (still == nullptr || still->lease != lease.lock()))
      failure.emplace(Code::removed, describe(record), " is no longer there; close it");
    if (failure) {
      if (still == nullptr || still->maker) persistence_.drop(record);
      return then(Failure(failure->code(), "cannot publish ", describe(record), ": ", failure->what()));
    }
    still->record = record;
    still->maker.reset();
    if (record.expires_unix_ns() != 0) expiries_.emplace(record.expires_unix_ns(), key_of(record));
    log::info("uid ", record.owner(), " has published ", describe(record), " of ",
              format_size(record.bytes()));
    then(std::nullopt);
  };
  persistence_.put(record, region.offers, finish);
}

void Shelf::end(const RegionKey& key, const Failure& why, Listings::Answer then) {
  const Shelved ended = *regions_.find(key);
  regions_.erase(key_of(ended.record));
  expiries_.erase({ended.record.expires_unix_ns(), key_of(ended.record)});
  listings_.unlist(ended.record, std::move(then));
  on_end_(ended, why);
  for (const Done& waiter : ended.waiting) waiter(why);
}

/// The directory has no say in a removal, so `then` does not wait for one that is known to be away.
void Shelf::remove(const RegionKey& key, std::string_view how, Done then) {
  const Shelved& region = *regions_.find(key);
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
  const Listings::Answer on_unlisted = [finish_step](const wire::Finding&) { finish_step(std::nullopt); };
  end(key, why, awaits_directory ? on_unlisted : Listings::Answer());
}

void Shelf::displace(const RegionKey& key) {
  const Shelved* region = regions_.find(key);
  if (region == nullptr) return;
  const std::string cause = cat("the name of ", describe_with_owner(region->record),
                                " was given to something else while it was out of reach");
  if (region->maker) return end(key, Failure(Code::name_taken, cause, "; make it again under another"));

  const Record& record = regions_.rename(key, displaced_name(region->record)).record;
  log::warning(cause, ", so it is now ", quote(record.name()));
  persistence_.put(record, region->offers);
  listings_.list(record);
}

/// A process that has a region open hands it to any later daemon, so that region's name stays taken.
bool Shelf::drop_published() {
  persistence_.drop_all();
  std::vector<RegionKey> unheld;
  for (const auto& [key, region] : regions_.all()) {
    if (!region.maker && region.holds.empty()) unheld.push_back(key);
  }
  for (const RegionKey& key : unheld) {
    const Record& record = regions_.find(key)->record;
    end(key, Failure(Code::removed, describe(record), " has gone, as its daemon was stopped; close it"));
  }
  return !unheld.empty();
}

void Shelf::tick() {
  while (!expiries_.empty() && has_expired(expiries_.begin()->first)) {
    const RegionKey key = expiries_.begin()->second;
    remove(key, "has expired");
  }
  persistence_.tick();
}

}  // namespace farheap::daemon
