// Who a process takes itself to be, in environments such as launchers make and with unique ids.
#include "client/src/bootstrap/identity.hpp"

#include <sstream>

#include "common/failure.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

const std::string kBatch = "SLURM_CLUSTER_NAME=big SLURM_JOB_ID=77 SLURM_NTASKS=16 SLURM_PROCID=0 ";
const std::string kSrun = kBatch + "SLURM_STEP_ID=3 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 ";
const std::string kTorch = "RANK=5 WORLD_SIZE=8 MASTER_ADDR=head MASTER_PORT=29500 ";
const std::string kTorchrun = kTorch + "TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0 ";
const std::string kMpirun =
    "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=6 OMPI_MCA_ess_base_jobid=12 PMIX_NAMESPACE=12 "
    "OMPI_MCA_orte_precondition_transports=0123456789abcdef-fedcba9876543210 ";
const std::string kPmi = "PMI_RANK=2 PMI_SIZE=7 ";
const std::string kPod = "JOB_COMPLETION_INDEX=4 FARHEAP_RANKS=5 HOSTNAME=solve-4 POD_NAMESPACE=lab ";
const std::string kByHand = "FARHEAP_RANK=6 FARHEAP_RANKS=9 ";
const std::string kRunOfOne =
    "FARHEAP_RANK=0 FARHEAP_RANKS=1 FARHEAP_JOB=made-up FARHEAP_RUN=;;;;;;;;;made-up ";

/// Call it in a child process. Of two values for a variable, the later counts.
std::string identity_in(const std::string& environment, farheap_options options = {}) {
  clearenv();
  std::istringstream words(environment);
  for (std::string word; words >> word;)
    setenv(word.substr(0, word.find('=')).c_str(), word.substr(word.find('=') + 1).c_str(), 1);
  options.struct_size = sizeof options;
  try {
    const client::Identity identity = client::identify(&options);
    return cat(identity.rank, " of ", identity.size, " in ", identity.name, " by ", identity.source);
  } catch (const Failure& failure) {
    return cat("error: ", failure.what());
  }
}

void in_a_child(const std::function<void()>& body) {
  cli::Process child(checked(body));
  expect_success(child);
}

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST(Identity, OptionsComeFirstThenOurVariablesThenTheInnermostLauncher) {
  in_a_child([] {
    for (const auto& [environment, expected] :
         Cases{{kSrun, "1 of 2 in slurm-big-77.3 by Slurm"},
               {kSrun + "PMI_RANK=1 PMI_SIZE=2", "1 of 2 in slurm-big-77.3 by Slurm"},
               {"WORLD_SIZE=16 " + kSrun, "1 of 2 in slurm-big-77.3 by Slurm"},
               {kPod + kSrun, "1 of 2 in slurm-big-77.3 by Slurm"},
               {kTorchrun, "5 of 8 in torch-head:29500 by torchrun"},
               {kTorchrun + "TORCHELASTIC_RESTART_COUNT=1", "5 of 8 in torch-head:29500 by torchrun"},
               {kTorchrun + "TORCHELASTIC_RUN_ID=r7", "5 of 8 in torch-r7-head:29500 by torchrun"},
               {kSrun + kTorchrun, "5 of 8 in torch-head:29500 by torchrun"},
               {kMpirun + kTorchrun, "5 of 8 in torch-head:29500 by torchrun"},
               {kPod + kTorchrun, "5 of 8 in torch-lab.head:29500 by torchrun"},
               {kSrun + kTorch, "5 of 8 in torch-head:29500 by RANK and WORLD_SIZE"},
               {kSrun + kTorch + "RANK=1 WORLD_SIZE=2", "1 of 2 in slurm-big-77.3 by RANK and WORLD_SIZE"},
               {kPod + "FARHEAP_RANK=1", "1 of 5 in default by FARHEAP_RANK"},
               {kRunOfOne + kTorchrun + "RANK=0 FARHEAP_RUN=1;;;;0;;;;;made-up",
                "0 of 8 in torch-head:29500 by torchrun"},
               {kBatch + kMpirun, "3 of 6 in ompi-12-0123456789abcdef by Open MPI"},
               {cat(kSrun, kTorch, kMpirun), "3 of 6 in ompi-12-0123456789abcdef by Open MPI"},
               {"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=prterun-head-41@1",
                "0 of 2 in ompi-prterun-head-41@1 by Open MPI"},
               {kSrun + kPmi + "FARHEAP_JOB=mine", "2 of 7 in mine by PMI"},
               {kPod, "4 of 5 in kubernetes-lab.solve by Kubernetes"},
               {kSrun + "FARHEAP_JOB=mine", "1 of 2 in mine by Slurm"},
               {cat(kSrun, kTorchrun, kByHand), "6 of 9 in default by FARHEAP_RANK"},
               {kBatch + kByHand, "6 of 9 in default by FARHEAP_RANK"},
               {kSrun + "FARHEAP_RANK=0 FARHEAP_RANKS=2", "0 of 2 in slurm-big-77.3 by FARHEAP_RANK"},
               {kRunOfOne, "0 of 1 in made-up by FARHEAP_RANK"},
               {kRunOfOne + kSrun, "1 of 2 in slurm-big-77.3 by Slurm"},
               {kRunOfOne + kSrun + "FARHEAP_JOB=mine", "1 of 2 in mine by Slurm"},
               {kSrun + kRunOfOne + "FARHEAP_RUN=;;;;;;;;3;made-up", "0 of 1 in made-up by FARHEAP_RANK"}}) {
      EXPECT_EQ(identity_in(environment), expected) << environment;
    }
    EXPECT_EQ(identity_in(kSrun + kByHand + "FARHEAP_JOB=theirs", {.name = "mine", .rank = 2, .size = 3}),
              "2 of 3 in mine by the program's options");
    EXPECT_EQ(identity_in(kSrun, {.size = 2}), "0 of 2 in slurm-big-77.3 by the program's options");
    EXPECT_EQ(identity_in(kPmi, {.size = 7}), "0 of 7 in default by the program's options");
  });
}

TEST(Identity, TheLauncherSaysWhetherRanksAreOnSeveralMachinesUnlessTheUserDoes) {
  in_a_child([] {
    const auto spans = [](const std::string& environment, farheap_options options = {}) {
      EXPECT_FALSE(identity_in(environment, options).starts_with("error")) << environment;
      options.struct_size = sizeof options;
      return client::identify(&options).may_span_machines;
    };
    const std::string id = " FARHEAP_UNIQUE_ID=" + make_unique_id();
    const std::string slurm_as_torch = kSrun + kTorch + "RANK=1 WORLD_SIZE=2 ";
    for (const std::string& one :
         {kTorchrun + "LOCAL_WORLD_SIZE=8", cat(kTorchrun, "LOCAL_WORLD_SIZE=8", id),
          kTorch + "MASTER_ADDR=::1", kSrun + "SLURM_STEP_NUM_NODES=1",
          slurm_as_torch + "SLURM_STEP_NUM_NODES=1", kMpirun + "OMPI_COMM_WORLD_LOCAL_SIZE=6",
          kPmi + "MPI_LOCALNRANKS=7 FARHEAP_JOB=x", kByHand, kPod + "FARHEAP_MACHINES=1",
          "FARHEAP_RANK=0 FARHEAP_RANKS=1" + id})
      EXPECT_FALSE(spans(one)) << one;
    for (const std::string& several :
         {kTorchrun + "LOCAL_WORLD_SIZE=4", kTorch, kSrun + "SLURM_STEP_NUM_NODES=2",
          slurm_as_torch + "SLURM_STEP_NUM_NODES=2", kMpirun + "OMPI_COMM_WORLD_LOCAL_SIZE=3",
          kPmi + "FARHEAP_JOB=x", kPod, kByHand + id, kByHand + "FARHEAP_MACHINES=2"})
      EXPECT_TRUE(spans(several)) << several;
    EXPECT_FALSE(spans(kPod + "FARHEAP_MACHINES=2", {.machines = 1}));
    EXPECT_TRUE(spans(kTorchrun + "LOCAL_WORLD_SIZE=8", {.machines = 2}));
  });
}

TEST(Identity, WhatIsMissingOrMisspeltIsNamed) {
  in_a_child([] {
    for (const auto& [environment, expected] : Cases{
             {kBatch, "no task of srun"},
             {kBatch + "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1", "no task of srun"},
             {kSrun + "SLURM_PROCID=", "SLURM_PROCID is not set though SLURM_STEP_NUM_TASKS is"},
             {kSrun + "FARHEAP_RANK=1", "FARHEAP_RANKS is not set though FARHEAP_RANK is"},
             {kSrun + "FARHEAP_RANKS=2", "FARHEAP_RANK is not set though FARHEAP_RANKS is"},
             {kSrun + kTorchrun + "WORLD_SIZE=", "WORLD_SIZE is not set though RANK is"},
             {"WORLD_SIZE=4", "RANK is not set though WORLD_SIZE is"},
             {kSrun + "OMPI_COMM_WORLD_SIZE=4", "OMPI_COMM_WORLD_RANK is not set"},
             {"MPI_LOCALNRANKS=1 PMI_ID=0", "without -pmi-port"},
             {kPod + "FARHEAP_RANKS=", "to the job's completions"},
             {kTorchrun + "RANK=8", "RANK: '8' is not a whole number from 0 to 7"},
             {kTorch + "MASTER_PORT=", "MASTER_PORT is not set; give its ranks a FARHEAP_JOB"},
             {kPmi, "no hydra_pmi_proxy"},
             {kPod + "HOSTNAME=gpu-17", "'gpu-17' is not JOB-4; give its ranks a FARHEAP_JOB"},
             {kByHand + "FARHEAP_LOG=loud", "FARHEAP_LOG: 'loud' is not one of debug, info, warning, error"},
             {kByHand + "FARHEAP_MACHINES=0", "FARHEAP_MACHINES: '0' is not a whole number from 1"},
             {kByHand + "FARHEAP_CHECK=yse", "FARHEAP_CHECK: 'yse' is not one of 0, 1"},
             {kByHand + "FARHEAP_NIC=" + std::string(256, 'x'), "FARHEAP_NIC has 256 bytes"},
             {kByHand + "FARHEAP_UNIQUE_ID=42", "FARHEAP_UNIQUE_ID: the unique id does not start with"}}) {
      expect_words(identity_in(environment), {"error: ", expected});
    }
  });
}

TEST(Identity, TorchrunsOnDifferentLoopbacksAreDifferentJobs) {
  constexpr int kCannot = 77;
  cli::Process child([] {
    const std::string environment = kTorchrun + "MASTER_ADDR=127.0.0.1";
    const std::string here = identity_in(environment);
    if (unshare(geteuid() == 0 ? CLONE_NEWNET : CLONE_NEWNET | CLONE_NEWUSER) != 0) return kCannot;
    return here.starts_with("5 of 8") && identity_in(environment) != here ? 0 : 1;
  });
  if (child.wait(kTestTimeout).value_or(cli::Exit{}).code == kCannot)
    GTEST_SKIP() << "namespaces cannot be made here";
  expect_success(child);
}

TEST(UniqueId, EachMakesAJobOfItsOwnHoweverItIsPassed) {
  const Cluster cluster(2);
  const std::array ids{make_unique_id(), make_unique_id()};
  auto ranks = cluster.start(4, [&](const Options& place) {
    const int which = place.rank % 2;
    Options options{.socket = place.socket, .rank = place.rank / 2, .size = 2};
    setenv("FARHEAP_JOB", "outranked", 1);
    setenv("FARHEAP_UNIQUE_ID", (ids[options.rank == 0 ? 1 - which : which] + "\r\n").c_str(), 1);
    if (options.rank == 0) options.unique_id = ids[which];
    Job job = join(options);
    const auto received = job.allocate<int>(1, Memory::host);
    job.put(received.data(), &place.rank, 1, 1 - job.rank());
    job.barrier();
    EXPECT_EQ(received[0], place.rank ^ 2);
  });
  expect_success(ranks);
}

TEST(UniqueId, CarriesTheAddressesThatFit) {
  client::UniqueId id = client::parse_unique_id(make_unique_id());
  id.port = 65535;
  id.hosts = {"fd00:1::ffff:7", "255.0.0.1", "fd00::2", "10.0.0.2"};
  const client::UniqueId read = client::parse_unique_id(client::to_text(id).text);
  EXPECT_EQ(std::tie(read.name, read.secret, read.machine, read.port),
            std::tie(id.name, id.secret, id.machine, id.port));
  EXPECT_EQ(read.hosts, (std::vector<std::string>{"fd00:1::ffff:7", "255.0.0.1", "10.0.0.2"}));
}

TEST(UniqueId, AnyDamageIsRefusedWithoutShowingTheSecret) {
  const std::string id = make_unique_id();
  const auto expect_refusal = [&](const std::string& text, const char* words,
                                  farheap_status status = FARHEAP_INVALID_ARGUMENT) {
    expect_error(status, {words}, [&] { join({.socket = "/nowhere", .size = 1, .unique_id = text}); });
    EXPECT_EQ(std::string(farheap_last_error()).find(id.substr(24, 8)), std::string::npos);
  };
  expect_refusal(id, "no daemon answers", FARHEAP_UNAVAILABLE);
  expect_refusal("", "does not start with 'fh1-'");
  expect_refusal(id.substr(0, 40), "has 40 characters instead of 123");
  expect_refusal("fh2" + id.substr(3), "is of version 2", FARHEAP_INCOMPATIBLE);
  for (std::size_t place = 4; place < id.size(); ++place) {
    std::string damaged = id;
    damaged[place] = id[place] == '0' ? '1' : '0';
    expect_refusal(damaged, "is damaged");
  }
  EXPECT_EQ(farheap_make_unique_id(nullptr), FARHEAP_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace farheap::testing
