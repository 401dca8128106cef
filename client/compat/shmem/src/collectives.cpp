#include "client/compat/shmem/src/collectives.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "client/compat/shmem/src/access.hpp"
#include "client/compat/shmem/src/statics.hpp"
#include "common/float_environment.hpp"

namespace farheap::shmem {
namespace {

struct FormedSet {
  farheap_team* team = nullptr;
  std::atomic_flag is_busy;
};

struct TeamCaches {
  std::mutex mutex;  // for the maps; an entry is for the one thread that is in a call on its team
  std::map<std::array<int, 3>, FormedSet> sets;
  std::map<farheap_team*, void*> lengths;  // a symmetric word, for each team
};

TeamCaches& team_caches() {
  static TeamCaches* const instance = new TeamCaches;  // outlives the program's static destructors
  return *instance;
}

int job_rank(farheap_team* team, int index) {
  return farheap_team_translate(team, index, farheap_world(job()));
}

std::vector<int> members(ActiveSet set) {
  const bool is_sane = set.start >= 0 && set.size >= 1 && set.log_stride >= 0 && set.log_stride < 31;
  const std::int64_t stride = is_sane ? std::int64_t{1} << set.log_stride : 0;
  if (!is_sane || set.start + (set.size - 1) * stride >= Runtime::size()) {
    throw Failure(Code::invalid_argument, "start ", set.start, ", log stride ", set.log_stride, " and size ",
                  set.size, " are no active set among ", Runtime::size(), " PEs");
  }
  std::vector<int> ranks(set.size);
  for (int i = 0; i < set.size; ++i) ranks[i] = static_cast<int>(set.start + i * stride);
  if (!std::binary_search(ranks.begin(), ranks.end(), Runtime::rank()))
    throw Failure(Code::invalid_argument, "this PE is not in the active set; only its members may call");
  return ranks;
}

std::size_t* length_word(farheap_team* team) {
  const std::scoped_lock lock(team_caches().mutex);
  return static_cast<std::size_t*>(team_caches().lengths.at(team));
}

/// Ranks compare the program's call `whole`, and errors name it.
void run_step(farheap_team* team, const farheap_collective& step, const farheap_collective& whole) {
  must(farheap_run_step(team, &step, &whole));
}

/// Every rank has the same constants, so it needs no other's.
void copy_constant_source(farheap_team* team, const farheap_collective& call) {
  const std::size_t bytes = compat::product(call.count, call.element_bytes);
  const bool is_exchange = call.pattern == FARHEAP_ALL_TO_ALL;
  const int blocks = is_exchange || call.pattern == FARHEAP_ALL_GATHER ? farheap_team_size(team) : 1;
  const auto* from =
      static_cast<const std::byte*>(call.from) + (is_exchange ? farheap_team_rank(team) * bytes : 0);
  for (int block = 0; block < blocks && call.to != call.from; ++block)
    std::memcpy(static_cast<std::byte*>(call.to) + block * bytes, from, bytes);
}

}  // namespace

SetInUse::SetInUse(ActiveSet set) {
  if (set.size == 1) set.log_stride = 0;
  std::unique_lock lock(team_caches().mutex);
  FormedSet& formed = team_caches().sets[{set.start, set.log_stride, set.size}];
  lock.unlock();
  is_busy_ = &formed.is_busy;
  if (is_busy_->test_and_set()) {
    throw Failure(Code::invalid_argument,
                  "two threads are in collectives on one active set; give each thread a team of its own");
  }
  if (formed.team == nullptr) {
    must(farheap_form_team(job(), members(set).data(), set.size, &formed.team));
    prepare_team(formed.team);
  }
  team_ = formed.team;
}

void prepare_team(farheap_team* team) {
  if (team == nullptr) return;
  void* word = nullptr;
  must(farheap_team_allocate(team, FARHEAP_HOST, sizeof(std::size_t), 0, &word));
  const std::scoped_lock lock(team_caches().mutex);
  team_caches().lengths[team] = word;
}

void forget_team(farheap_team* team) {
  const std::scoped_lock lock(team_caches().mutex);
  if (const auto entry = team_caches().lengths.extract(team)) must(farheap_release(job(), entry.mapped()));
}

void forget_all_teams() {
  team_caches().sets.clear();
  team_caches().lengths.clear();
}

void run_on(farheap_team* team, farheap_collective collective) {
  const bool has_root =
      collective.root >= 0 && collective.root < farheap_team_size(team);  // else it is refused
  if (collective.count > 0 && has_root && is_constant(collective.from)) {
    copy_constant_source(team, collective);
    if (collective.pattern != FARHEAP_ALL_REDUCE) return run_step(team, farheap::sync(), collective);
    collective.from = collective.to;
  }
  collective.to = in_heap(collective.to);
  collective.from = in_heap(collective.from);
  compat::run(team, collective);
}

void collect_blocks(farheap_team* team, const farheap_collective& gather) {
  farheap_collective whole = gather;
  whole.count = 0;  // ranks need not agree on it
  std::size_t* mine = length_word(team);
  *mine = compat::product(gather.count, gather.element_bytes);
  std::vector<std::size_t> lengths(farheap_team_size(team));
  run_step(team, all_gather(lengths.data(), mine, 1), whole);  // after it, every source is ready
  auto* next = static_cast<std::byte*>(gather.to);
  for (int index = 0; const std::size_t length : lengths) {
    get_bytes(SHMEM_CTX_DEFAULT, {next, gather.from, length, job_rank(team, index++)}, Return::at_once);
    next += length;
  }
  run_step(team, barrier(), whole);
}

void exchange_rows(farheap_team* team, const farheap_collective& exchange, const Strided& rows) {
  const auto count = static_cast<std::ptrdiff_t>(rows.count);
  const int self = farheap_team_rank(team);
  const int size = farheap_team_size(team);
  run_step(team, farheap::sync(), exchange);
  for (int turn = 0; turn < size; ++turn) {
    const int index = (self + turn) % size;
    Strided block = rows;
    block.first.to = static_cast<std::byte*>(in_heap(rows.first.to)) + self * count * rows.to_stride;
    block.first.from = static_cast<const std::byte*>(rows.first.from) + index * count * rows.from_stride;
    block.first.rank = job_rank(team, index);
    must(farheap_put_strided(job(), &block));
  }
  run_step(team, barrier(), exchange);
}

/// Each rank reduces a share of the elements and sends it to all. No other rank reads that share, so this
/// works in place, and every rank gets the same bits.
void reduce_with(farheap_team* team, const farheap_collective& reduction, ReduceFunction combine) {
  const std::size_t count = reduction.count;
  const std::size_t element_bytes = reduction.element_bytes;
  const int size = farheap_team_size(team);
  const std::size_t each = count / size + 1;
  const std::size_t first = std::min(count, farheap_team_rank(team) * each);
  const std::size_t share = std::min(count - first, each);
  const std::size_t bytes = compat::product(share, element_bytes);
  const std::size_t start = first * element_bytes;
  std::vector<std::max_align_t> results(bytes / sizeof(std::max_align_t) + 1);
  std::vector<std::max_align_t> operands(results.size());

  run_step(team, farheap::sync(), reduction);
  const DefaultFloatEnvironment environment;
  for (int index = 0; index < size; ++index) {
    get_bytes(SHMEM_CTX_DEFAULT,
              {(index == 0 ? results : operands).data(),
               static_cast<const std::byte*>(reduction.from) + start, bytes, job_rank(team, index)},
              Return::when_done);
    if (index > 0) combine(results.data(), operands.data(), share);
  }
  for (int index = 0; index < size; ++index) {
    put_bytes(SHMEM_CTX_DEFAULT,
              {static_cast<std::byte*>(reduction.to) + start, results.data(), bytes, job_rank(team, index)},
              Return::at_once);
  }
  run_step(team, barrier(), reduction);
}

}  // namespace farheap::shmem
