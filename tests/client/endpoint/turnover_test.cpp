// Prefill and decode workers on three nodes, killed and replaced at random under checked traffic.
//
// A decoder asks a prefiller for pages. That puts them into the decoder's export, signals, and answers with a
// large message. Whoever sees an error must find that the other process has been killed.
#include <random>

#include "tests/harness/endpoints.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

constexpr int kWorkers = 6;  // the even ones prefill
constexpr std::size_t kPages = 64;
constexpr std::size_t kPageBytes = 4 * kKiB;
constexpr std::size_t kAnswerBytes = 300 * kKiB;

struct Order {
  int worker;
  std::uint64_t life;
  std::uint64_t seed;
  std::array<char, 64> cache;
};

class Workers {
 public:
  Workers(const Cluster& cluster, Memory memory) : cluster_(cluster), memory_(memory) {
    for (int worker = 0; worker < kWorkers; ++worker) start(worker);
  }

  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() {
    for (int worker = 0; worker < kWorkers; ++worker) ++life_of(worker);
  }

  /// Its life counts as over before it is.
  void replace(int worker) {
    ++life_of(worker);
    EXPECT_FALSE(processes_.at(worker)->wait()) << "worker " << worker << " has ended by itself";
    processes_.at(worker).reset();
    start(worker);
  }

  /// Until every worker has had its part in another hand-over.
  void await_progress() {
    for (int worker = 0; worker < kWorkers; ++worker) {
      const std::uint64_t before = hand_overs_of(worker);
      ASSERT_TRUE(eventually([&] { return hand_overs_of(worker) > before + 1 || shared_[kFaults] > 0; }));
    }
    ASSERT_EQ(shared_[kFaults], 0);
  }

 private:
  static constexpr int kFaults = 2 * kWorkers;

  std::atomic_ref<std::uint64_t> life_of(int worker) const { return shared_[worker]; }
  std::atomic_ref<std::uint64_t> hand_overs_of(int worker) const { return shared_[kWorkers + worker]; }
  static std::string name_of(int worker, std::uint64_t life) { return cat("worker-", worker, '-', life); }

  void start(int worker) {
    processes_.at(worker).emplace([this, worker, life = life_of(worker).load()] {
      checked([&] {
        const Endpoint endpoint = attach_to(cluster_, worker / 2 % cluster_.size(), name_of(worker, life));
        worker % 2 == 0 ? prefill(endpoint, worker) : decode(endpoint, worker, life);
      })();
      return static_cast<int>(++shared_[kFaults]);
    });
  }

  void with_partner(int worker, std::uint64_t life, const std::function<void()>& exchange) const {
    try {
      exchange();
    } catch (const Error& error) {
      const farheap_status status = error.status();
      EXPECT_TRUE(status == FARHEAP_PEER_LOST || status == FARHEAP_STALE) << error.what();
      EXPECT_GT(life_of(worker), life) << "worker " << worker << " lives: " << error.what();
    }
  }

  void prefill(const Endpoint& endpoint, int self) const {
    const Region pages = endpoint.export_new(kPages * kPageBytes, memory_);
    std::map<int, Region> caches;
    while (!::testing::Test::HasFailure()) {
      Order order{};
      const Peer decoder = endpoint.receive({0}, {part(&order, 1)}).message().sender;
      with_partner(order.worker, order.life, [&] {
        if (!caches.contains(order.worker) || caches.at(order.worker).handle() != order.cache.data())
          caches.insert_or_assign(order.worker, endpoint.open_handle(order.cache.data()));
        write_plainly(pages.data<Byte>(), noise(pages.bytes(), order.seed));
        std::vector<Block> blocks;
        for (std::size_t at = 0; at < pages.bytes(); at += kPageBytes)
          blocks.push_back(block_at(at, pages.data<Byte>() + at, kPageBytes));
        caches.at(order.worker).put(blocks, 1).wait();
        const Bytes answer = noise(kAnswerBytes, order.seed + 1);
        endpoint.send(decoder, order.seed, {part(answer.data(), answer.size())}).wait();
        ++hand_overs_of(self);
      });
    }
  }

  /// After an error it exports a new cache, since a dead process's last puts may still be on their way.
  void decode(const Endpoint& endpoint, int self, std::uint64_t life) const {
    std::mt19937_64 random(life * kWorkers + self);
    std::optional<Region> cache;
    while (!::testing::Test::HasFailure()) {
      const int prefiller = 2 * static_cast<int>(random() % (kWorkers / 2));
      const std::uint64_t its_life = life_of(prefiller);
      Region used =
          cache ? *std::exchange(cache, std::nullopt) : endpoint.export_new(kPages * kPageBytes, memory_);
      with_partner(prefiller, its_life, [&] {
        Peer peer = kAnyPeer;
        if (fails_to_find(endpoint, name_of(prefiller, its_life), peer)) return;
        Order order{self, life, random(), {}};
        used.handle().copy(order.cache.data(), order.cache.size() - 1);
        const std::uint64_t signals = used.count();
        endpoint.send(peer, 0, {part(&order, 1)}).wait();
        const Operation answer = endpoint.receive({order.seed, peer});
        expect_bytes(static_cast<Byte*>(answer.message().parts[0].data), noise(kAnswerBytes, order.seed + 1),
                     "the answer");
        EXPECT_EQ(used.count(), signals + 1);
        expect_bytes(used.data<Byte>(), noise(used.bytes(), order.seed), "the pages");
        ++hand_overs_of(self);
        cache = std::move(used);
      });
    }
  }

  /// It may not have started yet.
  static bool fails_to_find(const Endpoint& endpoint, const std::string& name, Peer& peer) {
    try {
      peer = endpoint.connect(name);
      return false;
    } catch (const Error& error) {
      if (error.status() != FARHEAP_NOT_FOUND) throw;
      return true;
    }
  }

  const Cluster& cluster_;
  Memory memory_;
  SharedFlags shared_;
  std::array<std::optional<cli::Process>, kWorkers> processes_;
};

class Turnover : public FabricTest {};
ON_EVERY_FABRIC(Turnover);

TEST_P(Turnover, OfWorkersGiveTheOthersNoErrorThatIsNotTheirs) {
  const std::uint64_t rounds = seed_count(8);
  with_cluster(3, {}, [&](Cluster& cluster) {
    std::minstd_rand random(1);
    {
      Workers workers(cluster, memory());
      for (std::uint64_t round = 0; round < rounds && !HasFailure(); ++round) {
        workers.await_progress();
        for (std::size_t deaths = 1 + random() % 2; deaths > 0; --deaths)
          workers.replace(static_cast<int>(random() % kWorkers));
      }
      workers.await_progress();
    }
    for (int node = 0; node < cluster.size(); ++node)
      EXPECT_TRUE(eventually([&] { return memory_held_by(cluster.daemon(node).id()) == 0; }))
          << "node " << node;
  });
}

}  // namespace
}  // namespace farheap::testing
