#include "daemon/proxy/proxy_job.hpp"

#include <algorithm>

#include "daemon/proxy/channel/command_check.hpp"
#include "proto/blame.hpp"
#include "proto/fault_text.hpp"

namespace farheap::daemon {
namespace {

/// The most commands that are taken from a ring in one round, so that a busy ring does not hold up the
/// others.
constexpr std::size_t kCommandsPerRound = 256;
/// How many of a ring's commands may wait in the daemon's memory. The rest wait in the ring.
constexpr std::size_t kLongestBacklog = 16384;

template <class Entry>
void activate(Entry& entry, std::vector<Entry*>& active) {
  if (entry.active) return;
  entry.active = true;
  active.push_back(&entry);
}

/// Serves the entries in order, until one has worked and the slice is over. Those that were not reached go
/// first next time.
template <class Entry, class Serve>
bool serve_round_robin(std::vector<Entry*>& entries, const TimeSlice& slice, Serve serve) {
  bool worked = false;
  auto next = entries.begin();
  while (next != entries.end()) {
    worked |= serve(**next);
    ++next;
    if (worked && slice.is_over()) break;
  }
  std::rotate(entries.begin(), next, entries.end());
  return worked;
}

template <class Entry>
void drop_idle(std::vector<Entry*>& active) {
  std::erase_if(active, [](Entry* entry) {
    entry->active = !entry->channel.idle();
    return !entry->active;
  });
}

}  // namespace

ProxyJob::ProxyJob(JobLayout layout, const std::vector<RankDesc>& ranks, BufferPool& pool,
                   LinkTable& link_table)
    : layout_(std::move(layout)), pool_(pool), lanes_(layout_, pool, link_table) {
  for (const auto& [rank, rails, traffic] : ranks) {
    if (serves(rank)) ranks_.push_back({RankMemory(rank, pool_), rails, traffic});
  }
}

void ProxyJob::install_rank(Rank rank, const RankResources& resources) {
  RankMemory& target = memory(rank);
  if (resources.rails) set_rails(rank, *resources.rails);
  if (!resources.host_heap.empty()) target.set_chunks(impl::Region::host_heap, resources.host_heap);
  if (!resources.gpu_heap.empty()) target.set_chunks(impl::Region::gpu_heap, resources.gpu_heap);
  // This comes after the heaps, since a change of heap clears the counts that the GPU has cached for
  // everyone.
  if (resources.gpu_queue) target.attach_gpu(resources.gpu_queue);
  for (const auto& [region, registered] : resources.regions) target.add_region(region, registered);
  if (resources.shared_regions) target.share_regions(resources.shared_regions);
  if (resources.status) target.watch_status(resources.status);
  if (resources.host_ring) add_ring(rank, Producer::host, resources.host_ring);
  if (resources.gpu_ring) add_ring(rank, Producer::gpu, resources.gpu_ring);
  if (resources.gpu_ring && resources.gpu_ring->has_delivery_queue() && target.has_gpu())
    target.attach_kernel({resources.gpu_ring, &resources.gpu_ring->delivery_queue()});
  if (resources.has_left) target.ignore_status();
}

void ProxyJob::set_rails(Rank rank, Rails rails) {
  local(rank).rails = std::move(rails);
  for (const auto& [id, source] : sources_) {
    for (const auto& entry : source->channels) {
      if (entry && id.first == rank) entry->channel.replan();
    }
  }
}

void ProxyJob::add_ring(Rank rank, Producer producer, std::shared_ptr<SharedRing> ring) {
  const RingId id{rank, producer};
  if (producer == Producer::host) memory(rank).watch_status({ring, &ring->ring().status});
  std::unique_ptr<Source> source(new Source{id, local(rank), RingReader(std::move(ring)), {}, {}});
  source->channels.resize(layout_.workers.size());
  rotation_.push_back(source.get());
  sources_.emplace(id, std::move(source));
}

LocalRank& ProxyJob::local(Rank rank) {
  return *std::ranges::find(ranks_, rank, [](const LocalRank& served) { return served.memory.rank(); });
}

bool ProxyJob::serve_peers(const TimeSlice& slice) {
  try {
    const bool worked =
        serve_round_robin(active_inbound_, slice, [&](auto& entry) { return entry.channel.progress(slice); });
    drop_idle(active_inbound_);
    return worked;
  } catch (const Failure& failure) {
    throw Failure(failure.code(), "node ", layout_.own().node,
                  " could not apply an operation: ", failure.what());
  }
}

bool ProxyJob::serve_rings(const TimeSlice& slice) {
  return serve_round_robin(rotation_, slice, [&](Source& source) {
    check_status(source);
    try {
      return progress(source, slice);
    } catch (const Failure& failure) {
      throw Failure(failure.code(), "an operation of ", describe(source.id.first),
                    " failed: ", failure.what());
    }
  });
}

/// A write that a `WriteGuard` has refused is never acknowledged. The rank whose status word is set tells the
/// daemon the cause by itself, or has disconnected.
bool ProxyJob::serve(const TimeSlice& slice) {
  try {
    if (!is_halted_) {
      const bool worked = serve_peers(slice);
      return serve_rings(slice) || worked;
    }
  } catch (const WriteRefused&) {
    is_halted_ = true;
  }
  for (const Source* source : rotation_) check_status(*source);
  return false;
}

bool ProxyJob::progress(const TimeSlice& slice) {
  bool worked = lanes_.send_due_replies();
  for (LocalRank& served : ranks_) worked |= served.memory.collect();
  // A copy engine whose queue never empties serves that queue for a millisecond at a time, whatever else is
  // waiting. So a job that shares the worker queues no more work until its GPUs have caught up.
  const auto has_caught_up = [](LocalRank& served) { return served.memory.has_caught_up(); };
  awaits_gpu_ = slice.is_shared() && !std::ranges::all_of(ranks_, has_caught_up);
  if (awaits_gpu_) return worked;
  lanes_.set_throttled(slice.is_shared());
  worked |= serve(slice);
  for (LocalRank& served : ranks_) worked |= served.memory.progress(slice);
  std::erase_if(pending_callbacks_, [](const auto& callback) {
    const bool is_due = callback.first();
    if (is_due) callback.second();
    return is_due;
  });
  return worked;
}

void ProxyJob::when(std::function<bool()> condition, std::function<void()> then) {
  pending_callbacks_.emplace_back(std::move(condition), std::move(then));
}

void ProxyJob::when_drained(std::function<void()> then) {
  std::vector<std::pair<const RingReader*, Ticket>> goals;
  goals.reserve(sources_.size());
  for (const auto& [id, source] : sources_) goals.emplace_back(&source->reader, source->reader.published());
  const auto is_reached = [](const auto& goal) { return goal.first->completed() >= goal.second; };
  when([goals, is_reached] { return std::all_of(goals.begin(), goals.end(), is_reached); }, std::move(then));
}

void ProxyJob::keep_until_drained(const RankMemory::Regions& shared, impl::Region region) {
  const auto leaving = shared.find(region);
  for (LocalRank& served : ranks_) {
    if (leaving == shared.end() || !served.memory.shares(shared)) continue;
    served.memory.add_region(region, leaving->second);
    when_drained([&memory = served.memory, region] { memory.remove_region(region); });
  }
}

bool ProxyJob::is_quiet() const {
  return std::ranges::all_of(rotation_, [](const Source* source) { return source->reader.is_quiet(); });
}

bool ProxyJob::progress(Source& source, const TimeSlice& slice) {
  if (is_held_ && source.reader.is_quiet()) return false;
  std::size_t backlog = 0;
  for (const Scheduled<OutboundChannel>* entry : source.active) backlog += entry->channel.backlog();
  const std::size_t taken = is_held_ || backlog >= kLongestBacklog ? 0 : take_commands(source, slice);
  const bool more_follow = taken >= kCommandsPerRound / 8 && !slice.is_shared();
  bool worked = false;
  for (Scheduled<OutboundChannel>* entry : source.active)
    worked |= entry->channel.progress(slice, more_follow);
  drop_idle(source.active);
  if (!source.active.empty()) lanes_.check_counts();
  return source.reader.publish() || worked || taken > 0;
}

/// A worker that kept up with a host thread would fight it for each slot's cache line, which makes both of
/// them several times slower. So after the first few commands it takes only those that are already there.
std::size_t ProxyJob::take_commands(Source& source, const TimeSlice& slice) {
  constexpr std::size_t kEagerCommands = 2;
  Ticket ticket = 0;
  impl::Command command{};
  std::size_t taken = 0;
  std::size_t most = kCommandsPerRound;
  Rank last_rank{};
  for (; taken < most && !slice.is_over_after(taken) && source.reader.take(ticket, command); ++taken) {
    if (taken == kEagerCommands) most = std::min(most, taken + 1 + source.reader.count_ahead(most));
    const std::size_t ahead = taken >= kEagerCommands ? most - taken - 1 : 0;
    source.reader.prefetch(ahead);
    // Looking for similar commands pays only in a run for one rank.
    const bool is_run = command.rank == last_rank && !slice.is_shared();
    last_rank = command.rank;
    taken += dispatch(source, ticket, command, is_run ? ahead : 0);
  }
  return taken;
}

/// Returns how many further commands the channel has taken with this one.
[[gnu::always_inline]] inline std::size_t ProxyJob::dispatch(Source& source, Ticket ticket,
                                                             impl::Command& command,
                                                             std::size_t most_similar) {
  if (const char* defect =
          validate_command(command, static_cast<std::uint32_t>(layout_.worker_index_of.size()))) {
    throw Failure(Code::invalid_argument, "command ", ticket, " in its ring is corrupt: ", defect);
  }
  const auto finish = [&] {
    source.reader.free_slot(ticket);
    source.reader.complete(ticket);
    return std::size_t{0};
  };
  if (command.opcode == impl::Opcode::fence) {
    for (Scheduled<OutboundChannel>* entry : source.active) entry->channel.fence();
    return finish();
  }

  const std::uint32_t worker_index = layout_.worker_index_of[index(command.rank)];
  if (worker_index == JobLayout::kLost) {
    if (command.opcode == impl::Opcode::put_leave) return finish();
    if (command.update.op ==
        Operator::share) {  // The library asks even about ranks that the program ignores.
      store<std::uint64_t>(source.reader.staging(ticket), 0);
      source.reader.hand_over(ticket);
      source.reader.complete(ticket);
      return 0;
    }
    throw Failure(Code::unavailable, "rank ", index(command.rank),
                  " has left the job, and its memory has gone with ",
                  "its daemon; let ranks leave only after a barrier");
  }
  if (command.opcode == impl::Opcode::put_leave) command.opcode = impl::Opcode::put;
  auto& entry = source.channels[worker_index];
  if (!entry) open_channel(source, worker_index);
  activate(*entry, source.active);
  return entry->channel.submit(ticket, command, most_similar);
}

void ProxyJob::open_channel(Source& source, std::uint32_t worker_index) {
  const OutboundContext context{source.reader, source.rank,
                                pool_,         lanes_,
                                worker_index,  header_for(frame::Kind::request, source.id, worker_index)};
  source.channels[worker_index].reset(new Scheduled<OutboundChannel>{OutboundChannel(context)});
}

/// This is how a kernel's fault reaches the other ranks.
void ProxyJob::check_status(const Source& source) const {
  const std::uint64_t status = source.id.second == Producer::host ? source.reader.status() : 0;
  if (status == 0) return;
  const auto fault = impl::Fault::unpack(status);
  if (fault.kind != impl::Fault::Kind::host_reported) {
    throw BlamedFailure(farheap::describe(fault, describe(source.id.first)),
                        blame_for(fault, index(source.id.first)));
  }
}

void ProxyJob::receive(const frame::Header& header, Incoming incoming) {
  const std::uint32_t worker_index = header.sender_index;
  if (worker_index >= layout_.workers.size() || layout_.workers[worker_index].id.incarnation != header.sender)
    return;
  Lane& lane = lanes_.accept(header, incoming.rail);
  if (header.kind == frame::Kind::count_check || header.kind == frame::Kind::count_reply)
    return lanes_.on_count_check(header, lane);
  const RingId ring{header.origin, header.producer};

  if (header.kind == frame::Kind::reply)
    return find_channel(ring, worker_index).receive(header.sequence, std::move(incoming.frame));
  if (header.kind != frame::Kind::request || header.producer > Producer::gpu ||
      index(header.origin) >= layout_.worker_index_of.size() ||
      layout_.worker_index_of[index(header.origin)] != worker_index) {
    throw_stray_frame(worker_index);
  }

  if (const frame::Ack& ack = header.ack; ack.is_present != 0)
    find_channel({ack.origin, ack.producer}, worker_index).receive(ack.sequence, pool_.take(sizeof header));
  auto& entry = inbound_[ring];
  if (!entry) {
    const InboundContext context{ranks_, pool_, lanes_, layout_.workers[worker_index],
                                 header_for(frame::Kind::reply, ring, worker_index)};
    entry.reset(new Scheduled<InboundChannel>{InboundChannel(context)});
  }
  activate(*entry, active_inbound_);
  entry->channel.receive(header, std::move(incoming.frame), lane);
}

OutboundChannel& ProxyJob::find_channel(RingId ring, std::uint32_t worker_index) {
  const auto source = sources_.find(ring);
  if (source == sources_.end() || !source->second->channels[worker_index]) throw_stray_frame(worker_index);
  return source->second->channels[worker_index]->channel;
}

void ProxyJob::throw_stray_frame(std::uint32_t worker_index) const {
  throw Failure(Code::internal, "node ", layout_.workers[worker_index].node,
                " sent a frame that belongs to no channel");
}

bool ProxyJob::needs_polling() const {
  const auto has_silent_work = [](const Source* source) {
    return source->id.second == Producer::gpu || source->reader.awaits_collection() ||
           (!source->active.empty() && source->rank.memory.has_gpu());
  };
  return awaits_gpu_ || !active_inbound_.empty() || std::ranges::any_of(rotation_, has_silent_work) ||
         std::ranges::any_of(ranks_, [](const LocalRank& served) { return served.memory.is_removing(); });
}

bool ProxyJob::can_park() const {
  return !is_held_ && pending_callbacks_.empty() && is_quiet() && !needs_polling() &&
         std::ranges::none_of(ranks_, [](const LocalRank& served) { return served.memory.has_gpu(); });
}

void ProxyJob::set_asleep(bool asleep) {
  if (is_held_) return;
  for (const auto& [id, source] : sources_) {
    if (id.second == Producer::host) source->reader.set_asleep(asleep);
  }
}

bool ProxyJob::drain() {
  bool drained = !lanes_.send_due_replies();
  for (LocalRank& served : ranks_) drained &= served.memory.drain();
  return drained;
}

bool ProxyJob::has_rndv_in_flight() const {
  return std::ranges::any_of(sources_, [](const auto& source) {
    return std::ranges::any_of(source.second->active,
                               [](const auto* entry) { return entry->channel.has_rndv_in_flight(); });
  });
}

bool ProxyJob::has_rma_in_flight() const {
  return std::ranges::any_of(active_inbound_,
                             [](const auto* entry) { return entry->channel.has_rma_in_flight(); });
}

std::vector<int> ProxyJob::doorbells() const {
  std::vector<int> descriptors;
  for (const auto& [id, source] : sources_) {
    if (source->reader.doorbell()) descriptors.push_back(source->reader.doorbell().get());
  }
  return descriptors;
}

frame::Header ProxyJob::header_for(frame::Kind kind, RingId ring, std::uint32_t worker_index) const {
  frame::Header header = lanes_.header_for(kind, worker_index);
  header.origin = ring.first;
  header.producer = ring.second;
  return header;
}

std::string ProxyJob::describe(Rank rank) const {
  return cat("rank ", rank, " (node ", layout_.workers[layout_.worker_index_of[index(rank)]].node, ')');
}

}  // namespace farheap::daemon
