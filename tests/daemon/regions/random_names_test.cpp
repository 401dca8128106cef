// Seeded faults of daemons at random moments, while clients create, publish, open and remove a few names. A
// model says what each name may mean: nothing is lost, no name is given twice, and a removed region never
// comes back.
#include <random>

#include "tests/harness/delay.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

constexpr int kNameNodes = 3;
constexpr int kNamesInARound = 4;
constexpr Duration kRoundHeartbeat = 500ms;

/// The client of one round. It does one thing at a time, so only a call that has failed leaves a doubt.
class NameClient {
 public:
  NameClient(const Cluster& cluster, std::uint64_t seed) : random_(seed), seed_(seed) {
    for (int node = 0; node < kNameNodes; ++node) endpoints_.push_back(attach_to(cluster, node));
  }

  void step() {
    const int index = below(kNamesInARound);
    const int node = below(kNameNodes);
    const Endpoint& endpoint = endpoints_.at(node);
    const int action = below(8);
    history_ +=
        cat("\nat ", format_duration(Clock::now() - start_), " on node-", node, ", ", name_of(index), ": ");
    try {
      if (action < 3) return create(endpoint, index);
      if (action < 7) return open(endpoint, index);
      remove(endpoint, index);
    } catch (const Error& error) {
      if (!is_caused_by_a_fault(error)) throw;
    }
  }

  /// With all daemons up, every node must agree with the model, and removing must leave nothing.
  void check_and_clear() {
    for (int index = 0; index < kNamesInARound; ++index) {
      history_ += cat("\nat the end, ", name_of(index), ": ");
      for (const Endpoint& endpoint : endpoints_) persist([&] { open(endpoint, index); });
      persist([&] { remove(endpoints_.at(below(kNameNodes)), index); });
      for (const Endpoint& endpoint : endpoints_) persist([&] { open(endpoint, index); });
    }
    if (::testing::Test::HasFailure()) ADD_FAILURE() << "the calls were:" << history_;
  }

 private:
  /// What is known of the regions that a name has had. Each has its own number as its contents.
  struct Meaning {
    std::uint64_t certain = 0;         // is there, if it is not 0
    std::set<std::uint64_t> possible;  // a call that publishes or removes these has failed
  };

  int below(std::size_t end) { return static_cast<int>(random_() % end); }
  std::string name_of(int index) const { return cat("round-", seed_, '-', index); }

  /// A region may be removed by a call that has failed earlier.
  static bool is_caused_by_a_fault(const Error& error) {
    return error.status() == FARHEAP_UNAVAILABLE || error.status() == FARHEAP_PEER_LOST ||
           error.status() == FARHEAP_REMOVED || error.status() == FARHEAP_STALE;
  }

  static void persist(const std::function<void()>& action) {
    std::string last;
    EXPECT_TRUE(eventually([&] {
      try {
        action();
        return true;
      } catch (const Error& error) {
        last = error.what();
        if (!is_caused_by_a_fault(error)) throw;
        return false;
      }
    })) << last;
  }

  void create(const Endpoint& endpoint, int index) {
    Meaning& meaning = meanings_.at(index);
    std::optional<Region> region;
    if (is_refused_with("create", FARHEAP_NAME_TAKEN,
                        [&] { region = endpoint.create(name_of(index), sizeof last_number_, Memory::host); }))
      return;
    EXPECT_EQ(meaning.certain, 0) << name_of(index) << " was given twice";
    meaning = {};
    if (below(5) == 0) return;  // its writer gives up
    *region->data<std::uint64_t>() = ++last_number_;
    meaning.possible = {last_number_};
    unanswered_.at(index).insert(last_number_);
    if (is_refused_with(cat("publish ", last_number_), FARHEAP_NAME_TAKEN, [&] { region->publish(); }))
      return;
    meaning = {last_number_};
    unanswered_.at(index).erase(last_number_);
    if (below(2) == 0) held_.push_back(std::move(*region));
  }

  void open(const Endpoint& endpoint, int index) {
    Meaning& meaning = meanings_.at(index);
    std::optional<Region> region;
    if (is_refused_with("open", FARHEAP_NOT_FOUND, [&] { region = endpoint.open(name_of(index)); })) {
      EXPECT_EQ(meaning.certain, 0) << name_of(index) << " is lost";
      return;
    }
    std::uint64_t number = 0;
    region->get(&number, 0, 1);
    if (meaning.certain == 0 && unanswered_.at(index).erase(number) != 0) meaning.possible.insert(number);
    EXPECT_TRUE(number != 0 && (number == meaning.certain || meaning.possible.contains(number)))
        << name_of(index) << " has region " << number << " of " << region->node() << ", and should have "
        << meaning.certain;
  }

  void remove(const Endpoint& endpoint, int index) {
    Meaning& meaning = meanings_.at(index);
    const std::uint64_t before = std::exchange(meaning.certain, 0);
    if (before != 0) meaning.possible.insert(before);
    if (is_refused_with("remove", FARHEAP_NOT_FOUND, [&] { endpoint.remove(name_of(index)); })) {
      EXPECT_EQ(before, 0) << name_of(index) << " is lost";
    } else {
      meaning = {};
    }
  }

  /// Any other error goes to the caller.
  bool is_refused_with(const std::string& call, farheap_status status, const std::function<void()>& action) {
    history_ += call + ' ';
    try {
      action();
      return false;
    } catch (const Error& error) {
      history_ += cat('(', error.what(), ") ");
      if (error.status() != status) throw;
      return true;
    }
  }

  std::mt19937_64 random_;
  std::uint64_t seed_;
  std::vector<Endpoint> endpoints_;
  std::vector<Region> held_;  // which each new daemon is handed, removed or not
  std::array<Meaning, kNamesInARound> meanings_;
  // A publish whose daemon went before it answered may take effect when the next one starts, if the name is
  // free.
  std::array<std::set<std::uint64_t>, kNamesInARound> unanswered_;
  std::uint64_t last_number_ = 0;
  Clock::time_point start_ = Clock::now();
  std::string history_;
};

/// Stops, kills or pauses one, now and then for longer than the heartbeat limit.
void upset_a_daemon(Cluster& cluster, std::mt19937_64& random) {
  const int node = static_cast<int>(random() % kNameNodes);
  const bool is_long = random() % 8 == 0;
  const Duration away =
      is_long ? Duration(kRoundHeartbeat * 3 / 2) : std::chrono::milliseconds(random() % 30);
  const int signal = std::array{SIGTERM, SIGKILL, SIGSTOP}.at(random() % 3);
  if (signal == SIGSTOP) {
    cluster.daemon(node).signal(SIGSTOP);
    let_time_pass(away);
    return cluster.daemon(node).signal(SIGCONT);
  }
  cluster.end_daemon(node, signal);
  let_time_pass(away);
  cluster.revive(node);
}

void play_names(Cluster& cluster, std::uint64_t seed) {
  enum Word { kSteps, kStop };
  const SharedFlags shared;
  cli::Process client(checked([&] {
    NameClient names(cluster, seed);
    while (shared[kStop] == 0 && !::testing::Test::HasFailure()) {
      names.step();
      ++shared[kSteps];
    }
    names.check_and_clear();
  }));
  std::mt19937_64 random(~seed);
  const auto await_steps = [&](std::uint64_t more) {
    const std::uint64_t goal = shared[kSteps] + more;
    EXPECT_TRUE(eventually([&] { return shared[kSteps] >= goal || client.wait(); }));
  };
  await_steps(10 + random() % 20);
  for (std::uint64_t faults = 1 + random() % 2; faults > 0; --faults) {
    upset_a_daemon(cluster, random);
    await_steps(random() % 20);
  }
  shared[kStop] = 1;
  expect_success(client);
}

TEST(RandomNames, KeepOneMeaningAndLoseNothing) {
  Cluster cluster(kNameNodes,
                  {"--restart-grace=10min", "--heartbeat-limit=" + format_duration(kRoundHeartbeat)});
  // With a region on each node, a new directory has to wait for them all.
  in_process([&] {
    for (int node = 0; node < kNameNodes; ++node) {
      const Endpoint endpoint = attach_to(cluster, node);
      EXPECT_TRUE(eventually([&] {
        return !fails_with(FARHEAP_UNAVAILABLE, [&] { publish_noise(endpoint, cat("lasting-", node), 100); });
      }));
    }
  });
  for_each_seed(0, 4, [&](std::uint64_t seed) { play_names(cluster, seed); });
  in_process([&] {
    for (int node = 0; node < kNameNodes; ++node) {
      EXPECT_TRUE(eventually([&] {
        return !fails_with(FARHEAP_UNAVAILABLE,
                           [&] { expect_noise(attach_to(cluster, node).open(cat("lasting-", node))); });
      }));
    }
  });
}

}  // namespace
}  // namespace farheap::testing
