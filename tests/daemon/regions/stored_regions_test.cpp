// What a restart of a daemon leaves: through a client that holds a region, and through systemd's descriptor
// store.
#include <fcntl.h>
#include <sys/socket.h>

#include <fstream>
#include <sstream>

#include "common/keeper_socket.hpp"
#include "common/packet_socket.hpp"
#include "common/random.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

constexpr const char* kMayRestart = "--restart-grace=1min";

/// As a service manager does with all of a unit's processes. A daemon that still ran would start another.
void kill_keeper(const Cluster& cluster, int node) {
  const std::string socket = keeper_socket_for(cluster.socket(node));
  EXPECT_TRUE(eventually([&] {
    const Descriptor probe = create_packet_socket();
    if (connect_packet_socket(probe, socket) != 0) return true;
    const pid_t keeper = peer_pid(probe);
    if (read_file(cat("/proc/", keeper, "/comm")) == "farheap-keeper\n") kill(keeper, SIGKILL);
    return false;
  }));
}

/// systemd's side of the store, as sd_notify(3) and sd_listen_fds(3) describe it.
class Store {
 public:
  Store() { EXPECT_EQ(bind_packet_socket(socket_, address_), 0); }

  std::map<std::string, Descriptor>& kept() {
    for (Packet packet; receive_packet(socket_, packet) == Delivery::done;) {
      const std::string name = packet.bytes.substr(packet.bytes.rfind('=') + 1);
      if (packet.bytes.starts_with("FDSTORE=1\n")) kept_[name] = std::move(packet.attachment);
      if (packet.bytes.starts_with("FDSTOREREMOVE=1\n")) kept_.erase(name);
    }
    return kept_;
  }

  /// Only a shell can tell the daemon its own process id.
  Cluster::Adapt service() {
    return [this](int, cli::Launch& launch) {
      if (launch.command[0] != "/bin/sh")
        launch.command.insert(launch.command.begin(), {"/bin/sh", "-c", "LISTEN_PID=$$ exec \"$@\"", "-"});
      launch.variables["NOTIFY_SOCKET"] = address_;
      launch.variables["FARHEAP_SECRET_FILE"] = "";
      launch.variables[kLauncherPipeVariable] = "";
      launch.descriptors = {{STDOUT_FILENO, STDERR_FILENO}};
      std::string names;
      for (auto& [name, descriptor] : kept()) {
        descriptor =
            Descriptor(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 100));  // out of the way of the child's
        launch.descriptors[static_cast<int>(launch.descriptors.size()) + 2] = descriptor.get();
        names += cat(names.empty() ? "" : ":", name);
      }
      launch.variables["LISTEN_FDS"] = names.empty() ? "" : cat(kept_.size());
      launch.variables["LISTEN_FDNAMES"] = names;
    };
  }

 private:
  std::string address_ = cat("@farheap-notify-", random_id());
  Descriptor socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  std::map<std::string, Descriptor> kept_;
};

void outlast_restarts_in_the_store(Memory memory) {
  Store store;
  Cluster cluster(1, {kMayRestart, "--heartbeat-limit=2s"}, "farheapd", store.service());
  for (const auto& [name, life] : {std::pair("kept", 0h), {"timed", 1h}, {"removed", 0h}}) {
    in_process([&, name = name, life = life] {
      publish_noise(attach_to(cluster, 0), name, kMiB + 1, memory, life);
    });
    store.kept();  // a socket holds only a few messages
  }
  in_process([&] { attach_to(cluster, 0).create("unpublished", 1, memory); });
  for (const int signal : {SIGKILL, SIGTERM}) {
    if (signal == SIGTERM) in_process([&] { attach_to(cluster, 0).remove("removed"); });
    cluster.end_daemon(0, signal);
    kill_keeper(cluster, 0);
    cluster.revive(0, store.service());
    in_process([&] {
      const Endpoint endpoint = attach_to(cluster, 0);
      for (const char* name : {"kept", "timed"}) expect_noise(endpoint.open(name));
      expect_error(FARHEAP_NAME_TAKEN, {}, [&] { endpoint.create("kept", 1, Memory::host); });
      expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("unpublished"); });
      EXPECT_EQ(fails_with(FARHEAP_NOT_FOUND, [&] { endpoint.open("removed"); }), signal == SIGTERM);
    });
  }
  EXPECT_EQ(store.kept().size(), 4);
}

TEST(DescriptorStore, KeepsPublishedRegionsForAUnitThatEndsTheKeeperToo) {
  outlast_restarts_in_the_store(Memory::host);
}

GPU_TEST(DescriptorStore, KeepsGpuRegionsToo) { outlast_restarts_in_the_store(Memory::gpu); }

/// Each line of the fixture is a descriptor's name and its bytes in hexadecimal.
void load_fixture(const std::string& path, Store& store) {
  std::ifstream fixture(path);
  for (std::string line; std::getline(fixture, line);) {
    if (line.starts_with('#')) continue;
    std::istringstream words(line);
    std::string name;
    words >> name >> std::hex;
    std::string bytes;
    for (unsigned byte = 0; words >> byte;) bytes += static_cast<char>(byte);
    const char* const kind = name.ends_with("-record") ? "farheap-record" : "farheap-region";
    const Descriptor& file = store.kept()[name] = create_sealed_memory(kind, bytes.size());
    ASSERT_EQ(pwrite(file.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  }
}

TEST(DescriptorStore, OfVersion1OpensWholeAndWhatIsUnknownStays) {
  if (geteuid() != 0) GTEST_SKIP() << "the fixture's regions are root's";
  Store store;
  load_fixture(FARHEAP_SOURCE "/tests/daemon/regions/descriptor-store-1.txt", store);
  const std::size_t before = store.kept().size();
  const Cluster cluster(1, {}, "farheapd", store.service());
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region region = endpoint.open("model:7b");
    EXPECT_EQ(std::string(region.data<char>(), region.bytes()), "weights");
    EXPECT_EQ(region.handle(), "fhr1-0-0123456789abcdef");
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("expired"); });
  });
  const Outcome listed = run_program({"farheap", "regions", "describe", "model:7b", "--json"},
                                     {{"FARHEAP_SOCKET", cluster.socket(0)}});
  expect_words(listed.out, {"\"group\": 100", "\"published\": \"2026-01-01T00:00:00Z\"",
                            "\"expires\": \"2200-01-01T00:00:00Z\""});
  EXPECT_EQ(store.kept().size(), before - 2);
  EXPECT_TRUE(store.kept().contains("farheap9-0-5-record"));
}

/// The unit leaves out the names. systemd passes the newest first, and turns the order round at each reload.
TEST(DescriptorStore, OfVersion1OpensWithoutItsNames) {
  if (geteuid() != 0) GTEST_SKIP() << "the fixture's regions are root's";
  Store store;
  load_fixture(FARHEAP_SOURCE "/tests/daemon/regions/descriptor-store-1.txt", store);
  store.kept().erase("farheap9-0-5-record");
  const Cluster cluster(1, {}, "farheapd", [&](int node, cli::Launch& launch) {
    store.service()(node, launch);
    launch.variables["LISTEN_FDNAMES"] = "";
    std::swap(launch.descriptors.at(3), launch.descriptors.at(4));
  });
  in_process([&] {
    const Region region = attach_to(cluster, 0).open("model:7b");
    EXPECT_EQ(std::string(region.data<char>(), region.bytes()), "weights");
  });
}

TEST(Holder, BringsBackItsRegionsExportsAndNameWhicheverDaemonRestarts) {
  Cluster cluster(2, {kMayRestart});
  const SharedFlags shared;
  in_process([&] {
    for (const char* name : {"held", "forsaken", "removed"}) publish_noise(attach_to(cluster, 1), name, kMiB);
  });
  cli::Process holder(checked([&] {
    const Endpoint near = attach_to(cluster, 1, "holder");
    const Endpoint far = attach_to(cluster, 0);
    const std::array held{near.open("held"), near.open("removed")};
    const Region unpublished = near.create("unpublished", 1, Memory::host);
    const Region cache = near.export_new(64, Memory::host, "cache");
    const Region to_held = far.open("held");
    const Region to_cache = far.open("cache");
    const Operation first_message = near.receive({1});
    far.remove("removed");
    for (std::uint64_t restarts = 1; restarts <= 2; ++restarts) {
      shared[0] = restarts;
      while (shared[1] < restarts) expect_noise(held[0]);  // which never needs a daemon
      const auto eventually_does = [](const std::function<void()>& action) {
        EXPECT_TRUE(eventually([&] {
          try {
            action();
            return true;
          } catch (const Error&) {
            return false;
          }
        }));
      };
      eventually_does([&] { expect_noise(to_held); });
      eventually_does([&] { to_cache.put(0, &restarts, 1); });
      EXPECT_EQ(*cache.data<std::uint64_t>(), restarts);
      EXPECT_EQ(far.open("held", kTestTimeout).handle(), to_held.handle());
      eventually_does([&] { far.send(far.connect("holder"), restarts == 2 ? 1 : 0).wait(); });
      expect_noise(far.open("forsaken", kTestTimeout));
      for (const char* name : {"removed", "unpublished"})
        expect_error(FARHEAP_NOT_FOUND, {}, [&] { far.open(name); });
      expect_error(FARHEAP_NAME_TAKEN, {}, [&] { far.create("held", 1, Memory::host); });
    }
    first_message.wait();
    unpublished.publish();
    EXPECT_EQ(far.open("unpublished").bytes(), 1);
  }));
  for (const int node : {1, 0}) {
    shared.await(0, shared[1] + 1);
    cluster.restart_daemon(node, node == 1 ? SIGKILL : SIGTERM);
    ++shared[1];
  }
  expect_success(holder);
}

TEST(Holder, BringsBackARegionThatHasLostBothItsDaemonAndItsKeeper) {
  Cluster cluster(1);
  const SharedFlags shared;
  cli::Process holder(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    publish_noise(endpoint, "weights", 64);
    const Region region = endpoint.open("weights");
    shared[0] = 1;
    shared.await(1);
  }));
  shared.await(0);
  cluster.end_daemon(0, SIGKILL);
  kill_keeper(cluster, 0);
  cluster.revive(0);
  in_process([&] { expect_noise(attach_to(cluster, 0).open("weights", kTestTimeout)); });
  shared[1] = 1;
  expect_success(holder);
}

void undo_no_removal(Memory memory) {
  Cluster cluster(1);
  const SharedFlags shared;
  in_process([&] { publish_noise(attach_to(cluster, 0), "weights", 64, memory); });
  auto holders = cluster.start(2, [&](const Options& options) {
    const Endpoint endpoint = attach({options.socket});
    const Region region = endpoint.open("weights");
    ++shared[0];
    EXPECT_TRUE(eventually([&] { return fails_with(FARHEAP_REMOVED, [&] { region.check(); }); }));
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("weights"); });
  });
  shared.await(0, 2);
  freeze(holders[1].id());
  cluster.restart_daemon(0);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    expect_noise(endpoint.open("weights", kTestTimeout));
    endpoint.remove("weights");
  });
  holders[1].signal(SIGCONT);
  expect_success(holders);
}

TEST(Holder, ThatIsSlowToComeBackDoesNotUndoARemoval) { undo_no_removal(Memory::host); }

GPU_TEST(Holder, ThatIsSlowToComeBackDoesNotUndoTheRemovalOfAGpuRegion) { undo_no_removal(Memory::gpu); }

TEST(Holder, IsNotNeededForANodesOwnRegionsWhileTheRegistryIsAway) {
  Cluster cluster(2, {"--heartbeat-limit=3s"});
  in_process([&] { publish_noise(attach_to(cluster, 1), "weights", 64); });
  cluster.kill_daemon(0);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 1);
    expect_noise(endpoint.open("weights"));
    expect_error(FARHEAP_UNAVAILABLE, {"directory of regions", "has not answered"},
                 [&] { endpoint.open("other"); });
  });
}

GPU_TEST(Holder, BringsBackAGpuRegion) {
  Cluster cluster(1);
  const SharedFlags shared;
  in_process([&] { publish_noise(attach_to(cluster, 0), "weights", 5 * kMiB, Memory::gpu); });
  cli::Process holder(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region region = endpoint.open("weights");
    shared[0] = 1;
    shared.await(1);
  }));
  shared.await(0);
  cluster.restart_daemon(0, SIGINT);  // which ends the keeper
  in_process([&] { expect_noise(attach_to(cluster, 0).open("weights", kTestTimeout)); });
  shared[1] = 1;
  expect_success(holder);
  in_process([&] { expect_noise(attach_to(cluster, 0).open("weights")); });
}

}  // namespace
}  // namespace farheap::testing
