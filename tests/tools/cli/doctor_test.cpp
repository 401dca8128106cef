// `farheap doctor`, on set-ups that are really broken. Only GPUs and RDMA NICs are described instead.
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "common/packet_socket.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tests/tools/cli/console.hpp"
#include "tools/cli/doctor/daemon_checks.hpp"
#include "tools/cli/doctor/gpu_checks.hpp"

namespace farheap::testing {
namespace {

using Strings = std::vector<std::string>;

/// A line "verdict check: finding => fix" for each finding. It also expects what holds for every diagnosis.
std::string diagnosis_of(Strings flags, const std::map<std::string, std::string>& variables = {}) {
  flags.insert(flags.begin(), {"farheap", "doctor", "--json"});
  const Outcome outcome = run_program(flags, variables);
  const auto whole = nlohmann::json::parse(outcome.out);
  std::string lines;
  bool has_failed = false;
  for (const auto& finding : whole["findings"]) {
    const std::string verdict = finding["verdict"];
    has_failed |= verdict == "failed";
    EXPECT_EQ(finding["fix"].is_string(), verdict == "failed" || verdict == "warning") << finding;
    lines +=
        cat(verdict, ' ', finding["check"].get<std::string>(), ": ", finding["finding"].get<std::string>(),
            finding["fix"].is_string() ? " => " + finding["fix"].get<std::string>() : "", '\n');
  }
  EXPECT_EQ(outcome.code, has_failed ? 1 : 0) << lines;
  EXPECT_EQ(outcome.err, "");
  return lines;
}

class Doctor : public ::testing::Test {
 protected:
  /// Returns the directory of the node "a".
  std::string make_certificates(const std::string& authority, int days) const {
    EXPECT_EQ(run_program({"farheap", "certs", scratch_.path(authority), "a", cat("--days=", days)}).code, 0);
    return scratch_.path(authority + "/a");
  }

  Scratch scratch_;
};

TEST_F(Doctor, FindsNoFaultInAHealthyCluster) {
  const Cluster cluster(3, {"--tls-dir=" + make_certificates("ca", 365)});
  await_all_members(cluster, 1);
  EXPECT_TRUE(cli::fetch_status(cluster.socket(1)).daemon.stages_gpu_data()) << "TCP has no GPUDirect";
  const std::string found = diagnosis_of({"--socket", cluster.socket(1)});
  expect_words(
      found, {"ok daemon: node node-1", "ok providers: libfabric", "ok nics:", "ok certificates: mutual TLS",
              "ok peers: all 3 nodes", "ok transfer: two ranks of the daemon moved host memory intact"});
  EXPECT_EQ(found.find("failed "), std::string::npos) << found;
}

TEST_F(Doctor, TriesPrivateDaemonsWhereNoneRuns) {
  SKIP_WITHOUT_NAMESPACES();
  cli::Process user(checked([&] {
    ASSERT_TRUE(unshare(CLONE_NEWNS) == 0 &&
                mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                mount("run", "/run", "tmpfs", 0, nullptr) == 0);
    const std::string found =
        diagnosis_of({}, {{"XDG_RUNTIME_DIR", scratch_.path("")}, {"FARHEAP_SOCKET", ""}});
    expect_words(found, {"skipped daemon: none runs", "ok providers: libfabric", "ok providers: ucx",
                         "ok transfer: two ranks of a private daemon"});
    EXPECT_EQ(found.find("failed "), std::string::npos) << found;
  }));
  expect_success(user);
}

TEST_F(Doctor, FindsADeadDaemonBadSettingsAMissingLibraryAndAnOpenKey) {
  const std::string socket = scratch_.path("socket");
  ASSERT_EQ(bind_packet_socket(create_packet_socket(), socket), 0);
  const std::string directory = make_certificates("ca", 365);
  chmod((directory + "/tls.key").c_str(), 0644);
  expect_words(
      diagnosis_of({"--socket", socket, "--tls-dir", directory},
                   {{"FARHEAP_CONFIG", scratch_.write("farheap.toml", "wokers = 2\n")},
                    {"FARHEAP_LIBFABRIC_LIBRARY", scratch_.path("")}}),
      {"failed daemon: nothing listens at", "failed settings: ", "wokers",
       "warning providers: with libfabric, libfabric_library: there is no libfabric.so.1",
       "ok providers: ucx", "failed certificates: other users can open the key", "=> `chmod 600` it"});
}

TEST_F(Doctor, FindsLowLimitsAndAQuotaThatNoJobFits) {
  cli::Process user(checked([&] {
    const rlimit few{512, 512};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    const Cluster cluster(1, {"--user-pinned-memory=1M"});
    expect_words(diagnosis_of({"--socket", cluster.socket(0)}),
                 {"warning limits: a rank may open 512", "warning limits: the daemon may open 512",
                  "failed transfer: with host memory", "raise the daemon's user_pinned_memory"});
  }));
  expect_success(user);
}

TEST_F(Doctor, FindsThatTheNamedDaemonIsNotThere) {
  expect_words(diagnosis_of({}, {{"FARHEAP_SOCKET", scratch_.path("absent")}}),
               {"failed daemon: none is at", "correct --socket or FARHEAP_SOCKET"});
}

TEST_F(Doctor, FindsACertificateThatEndsSoonAndFilesThatWereDamaged) {
  const std::string directory = make_certificates("ca", 3);
  const Cluster cluster(2, {"--tls-dir=" + directory});
  scratch_.write("ca/a/tls.crt", "half a file");
  EXPECT_TRUE(
      eventually([&] { return !cli::fetch_status(cluster.socket(0)).daemon.certificate_problem().empty(); }));
  expect_words(diagnosis_of({"--socket", cluster.socket(0)}),
               {"failed certificates: ", "holds no certificate",
                "warning certificates: this node's certificate expires in 2 d 23 h => run `farheap certs DIR "
                "--renew`"});
}

TEST_F(Doctor, FindsARegistryOfAnotherCa) {
  const Strings directories{make_certificates("ours", 365), make_certificates("theirs", 365)};
  const Cluster cluster(
      2, {"--heartbeat-limit=2s", "--log=error"}, "farheapd",
      [&](int node, cli::Launch& launch) { launch.variables["FARHEAP_TLS_DIR"] = directories[node]; });
  std::string found;
  EXPECT_TRUE(eventually([&] {
    return cli::fetch_status(cluster.socket(1)).daemon.registry_problem().find("another CA") !=
               std::string::npos &&
           (found = diagnosis_of({"--socket", cluster.socket(1)})).find("=> add its root there") !=
               std::string::npos;
  })) << found;
  expect_words(found, {"failed peers: the registry at"});
}

/// Both reach the registry, so nothing but a call from one to the other shows it.
TEST_F(Doctor, FindsAPeerThatOnlyThisNodeCannotReachAndACutCable) {
  SKIP_WITHOUT_NAMESPACES();
  const NetnsCluster netns(3);
  netns.configure(1, cat("route add blackhole ", netns.control_host(2), '\n'));
  const Cluster cluster(3, {"--heartbeat-limit=2s"}, "farheapd", netns.hosting());
  netns.cut(1, 1, NetnsCluster::Cut::cable);
  await_all_members(cluster, 1);
  std::string found;
  EXPECT_TRUE(eventually([&] {
    found = diagnosis_of({"--socket", cluster.socket(1)});
    return found.find("warning nics: nic1 is not used: its link is down") != std::string::npos &&
           found.find("failed peers: node node-2") != std::string::npos;
  })) << found;
  expect_words(found, {"ok nics: data for other nodes goes over nic0 (tcp)\n",
                       "warning certificates: the daemon has none"});
}

GPU_TEST_F(Doctor, MovesGpuMemory) {
  const Cluster cluster(1);
  expect_words(diagnosis_of({"--socket", cluster.socket(0)}), {"ok driver:", "moved GPU memory intact"});
}

std::string as_lines(const cli::Findings& findings) {
  std::string lines;
  for (const cli::Finding& one : findings) {
    const char* verdict =
        std::array{"ok", "skipped", "warning", "failed"}.at(static_cast<std::size_t>(one.verdict));
    lines += cat(verdict, ' ', one.check, ": ", one.text, " => ", one.fix, '\n');
  }
  return lines;
}

cli::SystemInfo node_with_rdma() {
  cli::SystemInfo info{.status = cli::Status()};
  info.status->daemon.set_listen("10.0.0.1:7480");
  info.topology.add_gpus();
  info.topology.add_nics()->set_medium("verbs");
  info.topology.mutable_nics(0)->set_is_chosen(true);
  return info;
}

TEST(DoctorOnPaper, JudgesTheDriverAndComputeModes) {
  const auto judge = [](const cli::GpuInventory& inventory) {
    return as_lines(cli::check_gpus(inventory, node_with_rdma()));
  };
  using cli::ComputeMode;
  expect_words(as_lines(cli::check_gpus({.problem = "no driver"}, {})), {"skipped driver"});
  expect_words(judge({.problem = "no driver; install one"}), {"warning driver: no driver => install one"});
  expect_words(judge({.problem = "mismatch", .error = 803}),
               {"failed driver", "reboot", "skipped compute-mode"});
  expect_words(
      judge({.gpus = {{}, {.mode = ComputeMode::exclusive}}}),
      {"ok driver", "failed compute-mode: only one process may use GPU 1,", "--compute-mode=DEFAULT"});
  expect_words(judge({.gpus = {{.mode = ComputeMode::exclusive, .is_under_mps = true}}}),
               {"warning compute-mode: MPS serves GPU 0"});
  expect_words(judge({.gpus = {{.mode = ComputeMode::prohibited}}}), {"failed compute-mode: no process"});
  expect_words(judge({.gpus = {{.shares_memory = false}}}), {"failed driver: GPU 0 cannot share"});
}

TEST(DoctorOnPaper, AsksForCertificatesOnlyBeyondLoopback) {
  const auto verdict_for = [](const std::string& address) {
    cli::SystemInfo info{.status = cli::Status()};
    info.status->daemon.set_listen(address);
    return cli::check_certificate(info).at(0).verdict;
  };
  for (const char* address : {"127.0.0.1:7480", "127.3.2.1:1", "[::1]:7480"})
    EXPECT_EQ(verdict_for(address), cli::Verdict::skipped) << address;
  for (const char* address : {"10.0.0.127:7480", "[fd00::1]:7480", "gpu-7:7480"})
    EXPECT_EQ(verdict_for(address), cli::Verdict::warning) << address;
}

TEST(DoctorOnPaper, JudgesWhatRdmaNeeds) {
  cli::SystemInfo info = node_with_rdma();
  const auto judge = [&](const cli::GpuInventory& inventory) {
    return as_lines(cli::check_gpus(inventory, info));
  };
  expect_words(judge({.gpus = {{}}}), {"warning gpudirect", "modprobe nvidia-peermem"});
  expect_words(judge({.gpus = {{}}, .has_peer_memory = true}), {"ok gpudirect", "by nvidia-peermem"});
  info.status->daemon.set_stages_gpu_data(true);
  info.status->daemon.set_gpudirect("staged: this UCX has no CUDA; set ucx_library");
  expect_words(judge({.gpus = {{.has_dma_buf = true}}}), {"warning gpudirect", "=> set ucx_library"});

  info.status->daemon.set_memlock_limit(8 * kMiB);
  expect_words(as_lines(cli::check_limits(info)),
               {"warning limits: the daemon may lock 8 MiB", "LimitMEMLOCK"});
}

}  // namespace
}  // namespace farheap::testing
