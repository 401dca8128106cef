// Regions, exports and messages among users with uids of their own.
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "proto/daemon_connection.hpp"
#include "proto/regions.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

constexpr uid_t kMaker = 60001;
constexpr uid_t kColleague = 60002;
constexpr uid_t kStranger = 60003;
constexpr gid_t kTeam = 60100;

void turn_into(uid_t uid) {
  ASSERT_EQ(setgroups(uid == kStranger ? 0 : 1, &kTeam) + setresgid(uid, uid, uid), 0);
  ASSERT_EQ(setresuid(uid, uid, uid), 0);
  prctl(PR_SET_DUMPABLE, 1);  // the change has reset both
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/// The maker has two named regions on node 1, of which it shares one, and an export and an endpoint that it
/// does not.
class RegionUsers : public ::testing::Test {
 protected:
  enum Word { kPeer, kEnough, kPrivateId };

  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "other uids take root";
    cluster_.emplace(2, std::vector<std::string>{}, "farheapd", [this](int node, cli::Launch& launch) {
      launch.variables["FARHEAP_SOCKET"] = scratch_.path(cat(node, ".sock"));
    });
    chmod(scratch_.path("").c_str(), 0755);
    maker_.emplace(checked([this] {
      turn_into(kMaker);
      const Endpoint endpoint = attach_to(*cluster_, 1, "inbox");
      publish_noise(endpoint, "private", 64);
      endpoint.create("shared", 64, Memory::host, cat(kTeam)).publish();
      const Region cache = endpoint.export_new(64, Memory::host, "cache");
      shared_[kPeer] = endpoint.self();
      shared_.await(kEnough);
      expect_noise(endpoint.open("private"));
      EXPECT_EQ(cache.count(), 0);
    }));
    shared_.await(kPeer);
  }
  void TearDown() override {
    shared_[kEnough] = 1;
    if (maker_) expect_success(*maker_);
  }

  void on_each_node(uid_t uid, const std::function<void(const Endpoint&)>& body) {
    in_process([&] {
      turn_into(uid);
      for (const int node : {0, 1}) body(attach_to(*cluster_, node));
    });
  }
  /// The names that a user is shown.
  std::set<std::string> listed() {
    const Descriptor socket = create_packet_socket();
    DaemonConnection daemon(socket, cluster_->socket(0));
    wire::Request request;
    request.mutable_endpoint()->mutable_list();
    daemon.send(request);
    std::set<std::string> names;
    for (wire::Reply reply; (reply = daemon.receive().reply).has_region();)
      names.insert(reply.region().record().name());
    return names;
  }

  Scratch scratch_;
  SharedFlags shared_;
  std::optional<Cluster> cluster_;
  std::optional<cli::Process> maker_;
};

TEST_F(RegionUsers, ReachNothingOfEachOthersAndLearnNothingOfWhatIsThere) {
  on_each_node(kMaker, [&](const Endpoint& endpoint) {
    const Region region = endpoint.open("private");
    shared_[kPrivateId] = parse_handle(region.handle()).id();
    EXPECT_EQ(listed(), (std::set<std::string>{"cache", "inbox", "private", "shared"}));
  });
  wire::RegionRecord secret;
  secret.set_owner(kMaker);
  secret.set_id(shared_[kPrivateId]);
  on_each_node(kStranger, [&](const Endpoint& endpoint) {
    for (const char* name : {"private", "shared", "cache", "absent"}) {
      expect_error(FARHEAP_FORBIDDEN, {cat("uid 60001 shares no region '", name, "' with uid 60003")},
                   [&] { endpoint.open(name, {}, cat(kMaker)); });
      expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.remove(name); });
    }
    expect_error(FARHEAP_FORBIDDEN, {}, [&] { endpoint.open_handle(handle_of(secret)); });
    expect_error(FARHEAP_PEER_LOST, {"another user's"}, [&] { endpoint.send(shared_[kPeer], 0).wait(); });
    expect_error(FARHEAP_FORBIDDEN, {"not in group 60100"},
                 [&] { endpoint.create("x", 1, Memory::host, cat(kTeam)); });
    EXPECT_TRUE(listed().empty());
    EXPECT_EQ(endpoint.create("private", 1, Memory::host).bytes(), 1);
  });
}

TEST_F(RegionUsers, InItsGroupReadAndWriteARegionButCannotRemoveIt) {
  on_each_node(kColleague, [&](const Endpoint& endpoint) {
    endpoint.open("shared", {}, cat(kMaker)).fetch<std::uint64_t>(0, FARHEAP_ATOMIC_ADD, 1);
    expect_error(FARHEAP_FORBIDDEN, {}, [&] { endpoint.open("private", {}, cat(kMaker)); });
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.remove("shared"); });
    EXPECT_EQ(listed(), std::set<std::string>{"shared"});
  });
  on_each_node(kMaker, [&](const Endpoint& endpoint) {
    EXPECT_EQ(endpoint.open("shared").fetch<std::uint64_t>(0, FARHEAP_ATOMIC_READ), 2);
  });
}

TEST_F(RegionUsers, CannotPlantARegionUnderAnothersNameNorOneThatGrows) {
  on_each_node(kStranger, [&](const Endpoint&) {
    const Descriptor socket = create_packet_socket();
    DaemonConnection daemon(socket, cluster_->socket(1));
    const auto restore = [&](uid_t owner, const Descriptor& memory) {
      wire::Request request;
      request.mutable_endpoint()->set_offer(64);
      daemon.send(request, memory.get());
      EXPECT_TRUE(daemon.receive().reply.has_done());
      wire::AddRegion& add_region = *request.mutable_endpoint()->mutable_add_region();
      add_region.set_is_restored(true);
      add_region.mutable_record()->set_owner(owner);
      add_region.mutable_record()->set_id(1);
      add_region.mutable_record()->set_name("planted");
      add_region.mutable_record()->set_bytes(64);
      add_region.mutable_record()->set_published_unix_ns(1);
      daemon.send(request);
      return daemon.receive().reply.refused().text();
    };
    expect_words(restore(kMaker, create_sealed_memory("planted", 64)), {"only a process of its owner"});
    expect_words(restore(kStranger, create_sealed_memory("planted", kGiB)), {"sealed at the region's size"});
  });
}

}  // namespace
}  // namespace farheap::testing
