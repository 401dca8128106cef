#include "client/src/collectives/team.hpp"

#include <algorithm>
#include <map>

#include "client/src/collectives/collective_caller.hpp"
#include "client/src/collectives/signature_text.hpp"
#include "client/src/collectives/teams.hpp"
#include "common/float_environment.hpp"
#include "farheap/impl/collectives/collectives.hpp"
#include "proto/fault_text.hpp"

namespace farheap::client {

using impl::BarrierId;
using impl::Signature;

Team::Team(Job& job, Teams& teams, std::vector<int> ranks)
    : job_(job), teams_(teams), ranks_(std::move(ranks)) {
  std::map<std::uint32_t, std::vector<int>> by_node;
  for (const int rank : ranks_) by_node[job.state.node_index(rank)].push_back(rank);
  node_starts_.push_back(0);
  for (const auto& [node, members] : by_node)
    node_starts_.push_back(node_starts_.back() + static_cast<int>(members.size()));
  const auto own = by_node.find(job.state.node_index(job.state.rank()));
  neighbours_ = own->second;

  table_ = {.index = index_of(job.state.rank()),
            .size = static_cast<int>(ranks_.size()),
            .nodes = static_cast<int>(by_node.size()),
            .node = static_cast<int>(std::distance(by_node.begin(), own)),
            .neighbour_index = static_cast<int>(
                std::find(neighbours_.begin(), neighbours_.end(), job.state.rank()) - neighbours_.begin()),
            .label = job.state.context().world == nullptr ? 0 : impl::Fault::kOtherTeam,
            .meeting = nullptr,
            .ranks = ranks_.data(),
            .neighbours = neighbours_.data(),
            .node_starts = node_starts_.data()};
}

std::uint64_t Team::ballot_offset() const {
  return round_up(table_.workspace_bytes(), alignof(Ballot::Words));
}

std::uint64_t Team::workspace_bytes() const { return ballot_offset() + sizeof(Ballot::Words); }

void Team::set_workspace(void* workspace) {
  table_.meeting = static_cast<impl::Meeting*>(workspace);
  ballot_.set_words(reinterpret_cast<Ballot::Words*>(static_cast<std::byte*>(workspace) + ballot_offset()));
}

int Team::index_of(int rank) const {
  const auto found = std::find(ranks_.begin(), ranks_.end(), rank);
  return found == ranks_.end() ? -1 : static_cast<int>(found - ranks_.begin());
}

const Uploaded<impl::TeamTable>& Team::kernel_table() {
  GpuContext& gpu = job_.state.gpu();
  const std::scoped_lock lock(upload_mutex_);
  if (kernel_table_.address == nullptr) kernel_table_ = gpu.upload(table_);
  return kernel_table_;
}

farheap_device_team Team::device() { return {job_.device(), kernel_table().address, table_.index, size()}; }

void Team::agree_on_split(BarrierId::Call split, int first, int second, int third) {
  job_.state.check();
  const auto word = [](int argument) { return static_cast<std::uint64_t>(argument); };
  const std::uint32_t barrier = next_barrier(split);
  settle(impl::agree(caller(), job_.state.context(), table_,
                     {.pattern = split, .count = word(first), .from = word(second), .to = word(third)}),
         barrier);
}

farheap_team* Team::derive(int start, int stride, int size) {
  std::vector<int> ranks(size);
  for (int i = 0; i < size; ++i) ranks[i] = ranks_[start + i * stride];
  return std::count(ranks.begin(), ranks.end(), job_.state.rank()) > 0 ? teams_.make(std::move(ranks), this)
                                                                       : nullptr;
}

farheap_team* Team::split_strided(int start, int stride, int size) {
  agree_on_split(BarrierId::split_strided, start, stride, size);
  const std::int64_t last = start + (std::int64_t{size} - 1) * stride;
  if (size < 1 || (stride == 0 && size > 1) || std::min<std::int64_t>(start, last) < 0 ||
      std::max<std::int64_t>(start, last) >= this->size()) {
    throw Failure(Code::invalid_argument, "start ", start, ", stride ", stride, " and size ", size,
                  " do not pick distinct ranks of a team of ", this->size());
  }
  return derive(start, stride, size);
}

std::pair<farheap_team*, farheap_team*> Team::split_2d(int width) {
  agree_on_split(BarrierId::split_2d, width, 0, 0);
  if (width < 1)
    throw Failure(Code::invalid_argument, "the width of a split is ", width, " and must be at least 1");
  width = std::min(width, size());
  const int x = table_.index % width;
  // One row or column can find no memory while others do. Every rank then goes on, and all learn of it at the
  // end.
  std::optional<Failure> refusal;
  const auto try_to_derive = [&](int start, int stride, int count) -> farheap_team* {
    try {
      return derive(start, stride, count);
    } catch (const Failure& failure) {
      job_.state.check();
      if (!refusal) refusal = failure;
      return nullptr;
    }
  };
  farheap_team* row = try_to_derive(table_.index - x, 1, std::min(width, size() - (table_.index - x)));
  farheap_team* column = try_to_derive(x, width, (size() - x + width - 1) / width);
  try {
    job_.allocator.release(allocate({.memory = FARHEAP_HOST, .refusal = refusal}));
  } catch (const Failure&) {
    for (farheap_team* made : {row, column}) {
      if (made != nullptr) made->release();
    }
    throw;
  }
  return {row, column};
}

farheap_team* Team::split_by_node() {
  agree_on_split(BarrierId::split_by_node, 0, 0, 0);
  return teams_.make(neighbours_, this);
}

/// Releasing never waits. So the rank departs only at its next allocation if its ring is full, or if it has a
/// GPU, where the team's collectives may still be queued.
void Team::release() {
  if (this == &teams_.world() || job_.state.is_inherited()) return;
  const impl::JobContext& context = job_.state.context();
  const impl::Ticket queued =
      impl::load_relaxed(&context.producer->reserved) - impl::load_relaxed(&context.ring->consumed);
  if (job_.state.heaps().gpu() == nullptr && queued < impl::Ring::kSlots / 2 && !job_.state.has_left() &&
      !impl::has_failed(context)) {
    depart();
    job_.allocator.note_departure(table_.meeting);
  }
  job_.allocator.release(table_.meeting);
}

void Team::check(const farheap_collective& call) const {
  const impl::Schedule schedule{table_, call};
  if (const char* reason = schedule.bad_argument(job_.state.context()))
    throw Failure(Code::invalid_argument, "the ", name_of_call(call.pattern), " is refused: ", reason);
  if (!schedule.uses_buffers()) return;
  const impl::Address from = job_.checks.check_symmetric(call.from, schedule.from_bytes(), "the source");
  const impl::Address to = schedule.shares_destination()
                               ? job_.checks.check_symmetric(call.to, schedule.to_bytes(), "the destination")
                               : from;
  for (const int rank : neighbours_) {
    job_.checks.check_held_by(from, 1, rank);
    job_.checks.check_held_by(to, 1, rank);
  }
}

void Team::check_for_host(const farheap_collective& call) {
  check(call);
  const impl::Schedule schedule{table_, call};
  if (schedule.uses_buffers()) job_.checks.check_local_buffer(call.to, schedule.to_bytes());
  if (!schedule.is(FARHEAP_ALL_TO_ALL_UNEVEN)) return;
  if (!HostCaller::can_touch(job_.state.context(), call.sent_counts) ||
      !HostCaller::can_touch(job_.state.context(), call.received_counts)) {
    throw Failure(Code::invalid_argument,
                  "a host thread needs the counts in host memory; move them, or run on a stream");
  }
  std::uint64_t sent = 0;
  for (int index = 0; index < size(); ++index)
    sent += std::min<std::uint64_t>(call.sent_counts[index], (std::uint64_t{1} << 47U) / call.element_bytes);
  job_.checks.check_symmetric(call.from, std::max<std::uint64_t>(sent * call.element_bytes, 1), "the source");
}

void Team::run(const farheap_collective& call, const farheap_collective* whole) {
  job_.state.check_joined();
  const impl::Schedule named{table_, whole != nullptr ? *whole : call};
  try {
    if (static_cast<unsigned>(named.call.pattern) > FARHEAP_ALL_REDUCE)
      throw Failure(Code::invalid_argument, "the collective call is refused: its pattern is unknown");
    check_for_host(call);
  } catch (const Failure&) {
    refuse(named.refused_signature());
    throw;
  }
  // Only now has the rank bound a GPU, if the destination needs one.
  const impl::Participant<impl::AnyType, CollectiveCaller> self{
      {table_, call}, caller(), job_.state.context()};
  Signature signature = self.signature(job_.state.context());
  if (whole != nullptr) {
    const Signature step = std::exchange(signature, named.signature_of_values());
    signature.pattern |= static_cast<std::uint8_t>((step.pattern + 1) << Signature::kStepAt);
    signature.from = step.from;
    signature.to = step.to;
  }

  const std::uint32_t barrier = next_barrier(named.call.pattern);
  impl::Met met = impl::Met::failed;
  if (!impl::has_failed(job_.state.context()) &&
      (call.pattern != FARHEAP_BARRIER || job_.operations.complete_gpu_work())) {
    const DefaultFloatEnvironment environment;
    job_.state.attempt([&] {
      met = self.run(&signature);
      return met != impl::Met::failed;
    });
  }
  settle(met, barrier);
}

void Team::refuse(const Signature& signature) {
  job_.state.check();
  const std::uint32_t barrier = next_barrier(signature.pattern);
  if (impl::agree(caller(), job_.state.context(), table_, signature) == impl::Met::failed)
    settle(impl::Met::failed, barrier);
  impl::store_relaxed(&table_.meeting->disagreed, 0);
}

CollectiveCaller Team::caller() const {
  return {job_.state.caller(), *this, job_.state.identity().wait_report_ns};
}

std::uint32_t Team::next_barrier(unsigned call) const {
  return BarrierId::pack(table_.label, call, impl::next_barrier(job_.state.caller(), table_));
}

void Team::settle(impl::Met met, std::uint32_t barrier) {
  if (met == impl::Met::failed) job_.state.throw_failure("waited in " + describe_barrier(barrier));
  if (met == impl::Met::agreed) return;
  const std::string mismatch = describe_disagreement();
  impl::store_relaxed(&table_.meeting->disagreed, 0);
  throw Failure(Code::disagreement, mismatch);
}

std::string Team::describe_disagreement() const {
  if (impl::load_relaxed(&table_.meeting->disagreed) == 0) return "";
  return describe_mismatch({table_.signatures(), ranks_.size()}, ranks_);
}

void Team::depart() const {
  const std::uint64_t next = impl::next_barrier(job_.state.caller(), table_);
  for (int round = 0; (1 << round) < size(); ++round)
    impl::tell(job_.state.caller(), job_.state.context(), table_, next, round, impl::Meeting::kDeparted,
               impl::Opcode::put_leave);
}

}  // namespace farheap::client
