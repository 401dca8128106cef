#include "daemon/proxy/proxy_job.hpp"

#include <algorithm>

#include "daemon/proxy/command_check.hpp"
#include "proto/fault_text.hpp"

namespace farheap::daemon {
namespace {

/// A ring's share of one round, so that a busy one delays no other for long.
constexpr int kCommandsPerRound = 256;

template <class Entry>
void activate(Entry& entry, std::vector<Entry*>& active) {
  if (!std::exchange(entry.active, true)) active.push_back(&entry);
}

template <class Entry>
bool progress_active(std::vector<Entry*>& active) {
  bool worked = false;
  std::erase_if(active, [&](Entry* entry) {
    worked |= entry->channel.progress();
    entry->active = !entry->channel.idle();
    return !entry->active;
  });
  return worked;
}

}  // namespace

ProxyJob::ProxyJob(JobLayout layout, BufferPool& pool, Switchboard& switchboard)
    : layout_(std::move(layout)), pool_(pool), switchboard_(switchboard) {
  for (std::uint32_t rank = 0; rank < layout_.node_of.size(); ++rank) {
    if (layout_.node_of[rank] == layout_.own_node) ranks_.emplace_back(Rank{rank}, pool_);
  }
}

void ProxyJob::add_ring(Rank rank, Producer producer, std::shared_ptr<SharedRing> ring) {
  const RingId id{rank, producer};
  std::unique_ptr<Source> source(new Source{id, memory(rank), RingReader(std::move(ring)), {}, {}});
  source->channels.resize(layout_.nodes.size());
  sources_.emplace(id, std::move(source));
}

RankMemory& ProxyJob::memory(Rank rank) {
  return *std::find_if(ranks_.begin(), ranks_.end(),
                       [&](const RankMemory& local) { return local.rank() == rank; });
}

bool ProxyJob::progress() {
  bool worked = false;
  try {
    worked = progress_active(active_inbound_);
  } catch (const Failure& failure) {
    throw Failure(failure.code(), "node ", layout_.nodes[layout_.own_node].name,
                  " could not apply an operation: ", failure.what());
  }
  for (const auto& [id, source] : sources_) {
    check_status(*source);
    try {
      worked |= progress(*source);
    } catch (const Failure& failure) {
      throw Failure(failure.code(), "an operation of ", describe(id.first), " failed: ", failure.what());
    }
  }
  for (RankMemory& local : ranks_) worked |= local.progress();
  std::erase_if(errands_, [](const auto& errand) {
    const bool is_due = errand.first();
    if (is_due) errand.second();
    return is_due;
  });
  return worked;
}

void ProxyJob::when(std::function<bool()> condition, std::function<void()> then) {
  errands_.emplace_back(std::move(condition), std::move(then));
}

void ProxyJob::when_drained(std::function<void()> then) {
  std::vector<std::pair<const RingReader*, Ticket>> goals;
  goals.reserve(sources_.size());
  for (const auto& [id, source] : sources_) goals.emplace_back(&source->reader, source->reader.published());
  const auto is_reached = [](const auto& goal) { return goal.first->completed() >= goal.second; };
  when([goals, is_reached] { return std::all_of(goals.begin(), goals.end(), is_reached); }, std::move(then));
}

bool ProxyJob::progress(Source& source) {
  Ticket ticket = 0;
  impl::Command command{};
  int taken = 0;
  for (; taken < kCommandsPerRound && source.reader.take(ticket, command); ++taken)
    dispatch(source, ticket, command);
  const bool worked = progress_active(source.active);
  return source.reader.publish() || worked || taken > 0;
}

void ProxyJob::dispatch(Source& source, Ticket ticket, const impl::Command& command) {
  if (const char* flaw = find_flaw(command, static_cast<std::uint32_t>(layout_.node_of.size()))) {
    throw Failure(Code::invalid_argument, "command ", ticket, " in its ring is corrupt: ", flaw);
  }
  if (command.verb == impl::Verb::fence) {
    for (Scheduled<OutboundChannel>* entry : source.active) entry->channel.fence();
    source.reader.free_slot(ticket);
    source.reader.complete(ticket);
    return;
  }

  const std::uint32_t node = layout_.node_of[index(command.rank)];
  auto& entry = source.channels[node];
  if (!entry) {
    const OutboundChannel::Ends ends{
        source.reader, source.memory,       pool_,
        switchboard_,  layout_.nodes[node], header_for(frame::Kind::request, source.id, node)};
    entry.reset(new Scheduled<OutboundChannel>{OutboundChannel(ends)});
  }
  activate(*entry, source.active);
  entry->channel.submit(ticket, command);
}

/// This is how a kernel's fault reaches the other ranks.
void ProxyJob::check_status(const Source& source) const {
  const std::uint64_t status = source.id.second == Producer::host ? source.reader.status() : 0;
  if (status == 0) return;
  const auto fault = impl::Fault::unpack(status);
  if (fault.kind != impl::Fault::Kind::told) {
    throw Failure(Code::job_failed, farheap::describe(fault, describe(source.id.first)));
  }
}

void ProxyJob::receive(const frame::Header& header, Buffer frame) {
  const std::uint32_t node = header.sender_node;
  if (node >= layout_.nodes.size() || layout_.nodes[node].incarnation != header.sender) return;
  const RingId ring{header.origin, header.producer};

  if (header.kind == frame::Kind::reply) {
    const auto source = sources_.find(ring);
    if (source != sources_.end() && source->second->channels[node]) {
      source->second->channels[node]->channel.receive(header, std::move(frame));
      return;
    }
  } else if (header.kind == frame::Kind::request && header.producer <= Producer::gpu &&
             index(header.origin) < layout_.node_of.size() && layout_.node_of[index(header.origin)] == node) {
    auto& entry = inbound_[ring];
    if (!entry) {
      const InboundChannel::Ends ends{ranks_, pool_, switchboard_, layout_.nodes[node],
                                      header_for(frame::Kind::reply, ring, node)};
      entry.reset(new Scheduled<InboundChannel>{InboundChannel(ends)});
    }
    activate(*entry, active_inbound_);
    entry->channel.receive(header, std::move(frame));
    return;
  }
  throw Failure(Code::internal, "node ", layout_.nodes[node].name,
                " sent a frame that belongs to no channel");
}

bool ProxyJob::needs_polling() const {
  return !active_inbound_.empty() || std::any_of(sources_.begin(), sources_.end(), [](const auto& entry) {
    return entry.first.second == Producer::gpu || entry.second->reader.awaits_collection();
  });
}

void ProxyJob::set_asleep(bool asleep) {
  for (const auto& [id, source] : sources_) {
    if (id.second == Producer::host) source->reader.set_asleep(asleep);
  }
}

bool ProxyJob::drain() {
  bool drained = true;
  for (RankMemory& local : ranks_) drained &= local.drain();
  return drained;
}

const Route* ProxyJob::find_node(Incarnation incarnation) const {
  for (const Route& node : layout_.nodes) {
    if (node.incarnation == incarnation) return &node;
  }
  return nullptr;
}

std::vector<int> ProxyJob::doorbells() const {
  std::vector<int> descriptors;
  for (const auto& [id, source] : sources_) {
    if (source->reader.doorbell()) descriptors.push_back(source->reader.doorbell().get());
  }
  return descriptors;
}

frame::Header ProxyJob::header_for(frame::Kind kind, RingId ring, std::uint32_t node) const {
  return {.version = frame::kVersion,
          .kind = kind,
          .producer = ring.second,
          .origin = ring.first,
          .job = layout_.id,
          .sender = switchboard_.self(),
          .receiver = layout_.nodes[node].incarnation,
          .sender_node = layout_.own_node};
}

std::string ProxyJob::describe(Rank rank) const {
  return cat("rank ", rank, " (node ", layout_.nodes[layout_.node_of[index(rank)]].name, ')');
}

}  // namespace farheap::daemon
