// `farheap doctor --thorough`. It tests the NICs of its machine, so it runs in a network namespace here.
#include "tests/harness/netns_cluster.hpp"
#include "tests/stand_in/described_node.hpp"

namespace farheap::testing {
namespace {

class ThoroughDoctor : public DescribedNode {
 protected:
  void SetUp() override { SKIP_WITHOUT_NAMESPACES(); }

  enum class Nics { none, two };

  /// Runs `body` in a network namespace.
  static void on_own_network(Nics nics, const std::function<void()>& body) {
    const NetnsCluster network(1);
    if (nics == Nics::none) network.configure(0, "link delete nic0\nlink delete nic1\n");
    in_process([&] {
      network.move_to(0);
      body();
    });
  }

  Outcome run_doctor(const Cluster& cluster) const {
    return run_program(
        {"farheap", "doctor", "--thorough", "--socket", cluster.socket(0), "--report", report_});
  }

  std::string report_ = folder_.path("report.json");
};

TEST_F(ThoroughDoctor, TestsEveryPairOfGpusAndEveryNicAndWritesAReport) {
  describe_links({"-NP", "N-D", "P.-"});
  on_own_network(Nics::two, [&] {
    const Cluster cluster(1, {"--gpu-peers=all"});
    const Outcome outcome = run_doctor(cluster);
    EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
    expect_words(outcome.out, {"arrived intact on 6 paths", "the daemon copies the data on 2 paths",
                               "the link from GPU 1 to GPU 2 corrupted", "nic0 with host memory: data",
                               "nic1 with the memory of GPU 0: data", "TO 2", "The report is in"});
    EXPECT_EQ(std::ranges::count(outcome.out, '*'), 2) << outcome.out;

    const auto report = nlohmann::json::parse(read_file(report_));
    std::string paths;
    for (const auto& link : report["links"]["between_gpus"]) {
      paths += cat(link["from"].get<int>(), link["to"].get<int>(), link["path"] == "direct" ? "d " : "p ");
      EXPECT_GT(link["bytes_per_second"], 0);
    }
    EXPECT_EQ(paths, "01d 02d 10d 12p 20d 21p ");
    EXPECT_EQ(report["system"]["gpus"].size(), 3);
    EXPECT_EQ(report["system"]["driver_cuda"], 13000);
  });
}

TEST_F(ThoroughDoctor, FindsALinkThatLosesOnlyTheWritesOfRanks) {
  describe_links({"-P", "P-"});
  on_own_network(Nics::none, [&] {
    const Cluster cluster(1, {"--gpu-peers=all"});
    run_on_gpus(cluster, 1, mapped_ranks);  // after which the daemon keeps the good link
    describe_links({"-D", "P-"});
    const Outcome outcome = run_doctor(cluster);
    EXPECT_EQ(outcome.code, 1);
    expect_words(outcome.out, {"from GPU 0 to GPU 1, ", " bytes arrived wrong", "run no job here"});
    EXPECT_EQ(outcome.out.find("from GPU 1 to GPU 0"), std::string::npos) << outcome.out;
  });
}

TEST_F(ThoroughDoctor, WarnsOfADriverThatIsTooOldForTheKernelsAndForMig) {
  describe("nvswitch",
           {{"links", {"-"}}, {"is_mig", true}, {"loads_kernels", false}, {"driver_version", 12020}});
  on_own_network(Nics::none, [&] {
    const Outcome outcome = run_doctor(Cluster(1));
    EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
    expect_words(outcome.out,
                 {"GPU 0 is a MIG instance", "driver 570", "this call needs a kernel", "intact on 1 path"});
  });
}

TEST_F(ThoroughDoctor, RefusesAReportThatItCannotWriteBeforeAnyTest) {
  on_own_network(Nics::none, [&] {
    const Outcome outcome =
        run_program({"farheap", "doctor", "--thorough", "--report", folder_.path("no/report")});
    EXPECT_EQ(outcome.code, 2);
    EXPECT_EQ(outcome.out, "");
    expect_words(outcome.err, {"cannot write the report", "No such file", "--report"});
  });
}

}  // namespace
}  // namespace farheap::testing
