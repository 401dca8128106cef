#include "client/src/collectives/team.hpp"

#include <algorithm>

#include "client/src/collectives/teams.hpp"
#include "farheap/collectives.hpp"
#include "farheap/impl/collectives/departure.hpp"

namespace farheap::client {
namespace {

using impl::BarrierId;

impl::ScratchSizes scratch_for(Team::Purpose purpose, const JobState& state, const std::vector<int>& ranks) {
  if (purpose != Team::Purpose::program) return {2 * kMiB};
  const auto is_near = [&](int rank) { return state.node_index(rank) == state.node_index(state.rank()); };
  return {std::ranges::all_of(ranks, is_near) ? std::uint32_t{8 * kMiB} : std::uint32_t{16 * kMiB}};
}

}  // namespace

Team::Team(Job& job, Teams& teams, const std::vector<int>& ranks, Purpose purpose)
    : tables_(job.state, ranks, scratch_for(purpose, job.state, ranks)),
      job_(job),
      teams_(teams),
      scratch_(job, tables_, teams.teams_with_scratch()) {}

void Team::set_workspace(void* workspace) {
  tables_.set_workspace(static_cast<impl::Workspace*>(workspace));
  auto* words =
      reinterpret_cast<VoteWords*>(static_cast<std::byte*>(workspace) + impl::Workspace::bytes_for(size()));
  ballot_.set_words(&words->ballot);
  scratch_.set_words(&words->scratch);
}

CollectiveRunner& Team::runner() {
  job_.state.check_joined();
  thread_.await_idle(job_.state.identity().hooks);
  return runner_;
}

farheap_device_team Team::device() {
  const farheap_device_team handle{job_.device(), tables_.uploaded(), table().index, size()};
  if (!scratch_.prepare_for_kernels()) teams_.note_wish_for_scratch();
  return handle;
}

/// Every rank has a GPU after an allocation there, and all have just met.
void* Team::allocate(const AllocParams& params) {
  void* pointer = job_.allocator.allocate(group(), params);
  if (params.memory != FARHEAP_GPU) return pointer;
  job_.atomics_requests.ask_neighbours();
  note_gpu_allocation();
  this == &teams_.world() ? teams_.grant_wishes_for_scratch() : scratch_.grant_wish();
  return pointer;
}

void Team::note_gpu_allocation() {
  has_used_gpu_ = true;
  scratch_.add_gpu_workspace();
}

void Team::reserve_scratch(farheap_memory memory) {
  agree(BarrierId::reserve_scratch, memory);
  scratch_.reserve(memory == FARHEAP_GPU);
}

void Team::agree(BarrierId::Call call, int first, int second, int third) {
  const auto word = [](int argument) { return static_cast<std::uint64_t>(argument); };
  runner().agree({.call = call, .numbers = {word(first), word(second), word(third)}});
}

/// If this team has used GPU memory, all ranks of the new team have a GPU.
farheap_team* Team::derive(const std::vector<int>& members) {
  farheap_team* team = teams_.make(members, this);
  if (has_used_gpu_) team->note_gpu_allocation();
  return team;
}

farheap_team* Team::derive(int start, int stride, int size) {
  std::vector<int> members(size);
  for (int i = 0; i < size; ++i) members[i] = ranks()[start + i * stride];
  return std::ranges::count(members, job_.state.rank()) > 0 ? derive(members) : nullptr;
}

farheap_team* Team::split_strided(int start, int stride, int size) {
  agree(BarrierId::split_strided, start, stride, size);
  const std::int64_t last = start + (std::int64_t{size} - 1) * stride;
  if (size < 1 || (stride == 0 && size > 1) || std::min<std::int64_t>(start, last) < 0 ||
      std::max<std::int64_t>(start, last) >= this->size()) {
    throw Failure(Code::invalid_argument, "start ", start, ", stride ", stride, " and size ", size,
                  " do not pick distinct ranks of a team of ", this->size());
  }
  return derive(start, stride, size);
}

std::pair<farheap_team*, farheap_team*> Team::split_2d(int width) {
  agree(BarrierId::split_2d, width);
  if (width < 1)
    throw Failure(Code::invalid_argument, "the width of a split is ", width, " and must be at least 1");
  width = std::min(width, size());
  const int x = table().index % width;
  const int row_start = table().index - x;
  std::optional<Failure> refusal;
  farheap_team* row =
      try_to_derive([&] { return derive(row_start, 1, std::min(width, size() - row_start)); }, refusal);
  farheap_team* column =
      try_to_derive([&] { return derive(x, width, (size() - x + width - 1) / width); }, refusal);
  finish_split(refusal, {row, column});
  return {row, column};
}

/// One of a split's teams can find no memory while others do. Every rank then goes on, and all learn of it in
/// `finish_split`.
farheap_team* Team::try_to_derive(const std::function<farheap_team*()>& make,
                                  std::optional<Failure>& refusal) {
  try {
    return make();
  } catch (const Failure& failure) {
    job_.state.check();
    if (!refusal) refusal = failure;
    return nullptr;
  }
}

void Team::finish_split(const std::optional<Failure>& refusal, std::initializer_list<farheap_team*> teams) {
  try {
    job_.allocator.release(allocate({.memory = FARHEAP_HOST, .refusal = refusal}));
  } catch (const Failure&) {
    for (farheap_team* made : teams) {
      if (made != nullptr) made->release();
    }
    throw;
  }
}

farheap_team* Team::split_by_node() {
  agree(BarrierId::split_by_node);
  return derive_for_node();
}

farheap_team* Team::derive_for_node() {
  std::vector<int> members = ranks();
  std::erase_if(members, [&](int rank) { return !impl::is_on_node(job_.state.context(), rank); });
  return derive(members);
}

farheap_team* Team::split_by_gpu_access() {
  agree(BarrierId::split_by_gpu_access);
  farheap_team* node = derive_for_node();
  if (node->size() == 1) return node;
  const std::unique_ptr<Team, void (*)(Team*)> releaser(node, [](Team* team) { team->release(); });
  const std::vector<int> members = node->find_gpu_island();
  std::optional<Failure> refusal;
  farheap_team* island = node->try_to_derive([&] { return node->derive(members); }, refusal);
  node->finish_split(refusal, {island});
  return island;
}

/// Each rank joins the first island whose ranks all map its GPU heap, and whose GPU heaps it maps.
std::vector<int> Team::find_gpu_island() {
  job_.allocator.release(allocate({.memory = FARHEAP_GPU, .bytes = 1}));  // which decides the paths
  const std::size_t count = ranks().size();
  std::vector<char> own;
  for (const int rank : ranks()) own.push_back(job_.state.context().peers[rank].heaps[1] != nullptr ? 1 : 0);
  std::vector<char> maps(count * count);
  run(all_gather(maps.data(), own.data(), count));

  std::vector<std::vector<int>> islands;
  for (const int rank : ranks()) {
    const auto is_mutual = [&](int other) {
      return maps[index_of(rank) * count + index_of(other)] != 0 &&
             maps[index_of(other) * count + index_of(rank)] != 0;
    };
    auto island = std::ranges::find_if(
        islands, [&](const auto& members) { return std::ranges::all_of(members, is_mutual); });
    if (island == islands.end()) island = islands.emplace(islands.end());
    island->push_back(rank);
  }
  return *std::ranges::find_if(
      islands, [&](const auto& members) { return std::ranges::count(members, job_.state.rank()) > 0; });
}

void Team::release() {
  if (this == &teams_.world() || job_.state.is_inherited()) return;
  if (thread_.is_idle() && messages_.is_idle()) return release_now();
  thread_.start([this] {
    messages_.await_idle();
    release_now();
  });
}

/// Releasing never waits. So the rank departs only at its next allocation if its ring is full, or if it has a
/// GPU, where the team's collectives may still be queued.
void Team::release_now() {
  messages_.release();
  scratch_.release();
  const impl::JobContext& context = job_.state.context();
  const impl::Ticket queued =
      impl::load_relaxed(&context.producer->reserved) - impl::load_relaxed(&context.ring->consumed);
  if (job_.state.heaps().gpu() == nullptr && queued < impl::Ring::kSlots / 2 && !job_.state.has_left() &&
      !impl::has_failed(context)) {
    depart();
    job_.allocator.note_departure(table().workspace);
  }
  job_.allocator.release(table().workspace);
}

void Team::run(const farheap_collective& call, const farheap_collective* whole) {
  if (whole == nullptr) return runner().run(call);
  if (static_cast<unsigned>(whole->pattern) > FARHEAP_RECEIVE) {
    refuse();
    throw Failure(Code::invalid_argument, "the collective call is refused: its pattern is unknown");
  }
  impl::Signature signature = impl::Call{table(), *whole}.signature();
  const impl::Signature step = impl::Call{table(), call}.signature();
  signature.numbers[1] = step.call + 1;
  signature.numbers[2] = step.numbers[0];
  runner().run(call, &signature);
}

std::shared_ptr<const StartedCall> Team::start(const farheap_collective& call) {
  job_.state.check();
  bind_gpu_for(call);
  return thread_.start([this, call] { runner_.run(call); });
}

void Team::bind_gpu_for(const farheap_collective& call) {
  if (job_.state.heaps().gpu() == nullptr &&
      (cuda::is_device_memory(call.to) || cuda::is_device_memory(call.from)))
    job_.state.gpu();
}

void Team::await_started_calls() {
  messages_.await_idle();
  thread_.await_idle();
}

void Team::depart() const { impl::depart(job_.state.caller(), job_.state.context(), table()); }

}  // namespace farheap::client
