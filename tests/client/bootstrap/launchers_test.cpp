// The Jacobi example under real launchers, with its ranks on two daemons.
#include <sstream>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

constexpr int kSkipped = 77;

struct Launcher {
  std::string name;  // as ranks log it
  std::string command;
  std::string rank_variable;
};

const Launcher kOpenMpi{"Open MPI",
                        "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo "
                        "--mca plm isolated --mca orte_tmpdir_base $(mktemp -d -p $PWD)",
                        "OMPI_COMM_WORLD_RANK"};
const Launcher kMpich{"PMI", "mpiexec.mpich -launcher fork -iface lo", "PMI_RANK"};
const Launcher kSlurm{"Slurm", "srun", "SLURM_PROCID"};

/// Runs `script` in an empty directory. The sockets of two daemons are ${SOCKETS}0 and ${SOCKETS}1.
Outcome run_script(const Launcher& launcher, const std::string& script, bool needs_slurm) {
  const Scratch scratch;
  scratch.write("script",
                "((FARHEAP_RANK == 0)) || exit 0\n"
                "export SOCKETS=${FARHEAP_SOCKET%0}\n"
                "unset FARHEAP_{RANK,RANKS,JOB,RUN}\n" +
                    script);
  // A rank that is given a file waits until it is there, unless it is rank 0.
  scratch.write("rank", cat("rank=$", launcher.rank_variable, R"(
    touch started-$rank
    while ((rank > 0)) && [[ ! -e ${2:-.} ]]; do sleep 0.01; done
    FARHEAP_SOCKET=$SOCKETS$((rank / 2)) FARHEAP_LOG=info exec farheap-jacobi --memory host --iters 9 --size $1)"));
  // Launchers listen on every address, so they get a network namespace if one can be made.
  const std::string surround = needs_slurm ? "mkdir slurm; exec " FARHEAP_SOURCE
                                             "/tests/client/bootstrap/slurm $PWD/slurm \"$@\""
                                           : R"(alone=(unshare --net sh -c 'ip link set lo up && exec "$@"' -)
                       "${alone[@]}" true 2>/dev/null || alone=()
                       exec "${alone[@]}" "$@")";
  const std::string program = launcher.command.substr(0, launcher.command.find(' '));
  return run_program({"/bin/bash", "-c",
                      cat("cd \"$0\"; PATH=$1:$PATH; shift; command -v ", program, " >/dev/null || { echo ",
                          program, " is not installed >&2; exit ", kSkipped, "; }\n", surround),
                      scratch.path(""), cli::sibling_program(""), "farheap", "run", "-n", "2", "--nodes", "2",
                      "--", "bash", "-e", "script"},
                     {{"FARHEAP_JOIN_TIMEOUT", "60s"}});
}

/// That of one rank, which tests/system holds to a plain solver's.
std::string checksum(int size) {
  const Outcome outcome =
      run_program({"farheap", "run", "-n", "1", "--nodes", "1", "--", cli::sibling_program("farheap-jacobi"),
                   "--memory", "host", "--iters", "9", "--size", cat(size)});
  return outcome.out.substr(outcome.out.rfind("checksum"));
}

/// The second launch runs from start to end while rank 0 of the first waits for its others.
void expect_two_launches_apart(const Launcher& launcher, bool needs_slurm, const std::string& prefix = "") {
  const Outcome outcome =
      run_script(launcher,
                 cat("cat >launches <<'END'\n", launcher.command, R"( -n 4 bash rank 40 done >first &
    until [[ -e started-0 ]]; do kill -0 $!; sleep 0.01; done
    )",
                     launcher.command, R"( -n 4 bash rank 41 >second
    touch done
    wait $!
    cat first second)",
                     "\nEND\n", prefix, " bash -e launches"),
                 needs_slurm);
  if (outcome.code == kSkipped) GTEST_SKIP() << outcome.err;
  ASSERT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  expect_words(outcome.out, {checksum(40), checksum(41), "direct path to rank 0, proxied path to rank 2"});

  std::map<std::string, int> ranks_of;
  std::istringstream lines(outcome.err);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("4 ranks on 2 nodes, numbered by " + launcher.name) == std::string::npos) continue;
    const std::size_t name = line.find(" joined ");
    ++ranks_of[line.substr(name, line.find(" on node ") - name)];
  }
  EXPECT_EQ(ranks_of.size(), 2) << outcome.err;
  for (const auto& [job, ranks] : ranks_of) EXPECT_EQ(ranks, 4) << job;
}

TEST(Launchers, TwoLaunchesOfOpenMpiAreTwoJobs) { expect_two_launches_apart(kOpenMpi, false); }

TEST(Launchers, TwoLaunchesOfMpichAreTwoJobs) { expect_two_launches_apart(kMpich, false); }

TEST(Launchers, TwoStepsOfOneAllocationOfSlurmAreTwoJobs) {
  expect_two_launches_apart({kSlurm.name, "srun --overlap --mpi=pmi2", kSlurm.rank_variable}, true,
                            "salloc -n 8");
}

/// It is submitted from a step, whose variables it inherits.
TEST(Launchers, ABatchScriptIsNoRankButCanLaunchSome) {
  const Outcome outcome = run_script(kSlurm, cat(R"(cat >batch <<'END'
#!/bin/bash
farheap-jacobi || echo refused
srun -n 3 bash rank 40
touch done
END
    srun -n 1 sbatch -n 4 -o output batch
    until [[ -e done ]]; do sleep 0.01; done
    cat output)"),
                                     true);
  if (outcome.code == kSkipped) GTEST_SKIP() << outcome.err;
  expect_words(outcome.out + outcome.err,
               {"no task of srun", "refused", "3 ranks on 2 nodes, numbered by Slurm", checksum(40)});
}

TEST(Launchers, ARunOfOneRankSharesItsDaemonWithALauncherInsideItAndNotWithOneAroundIt) {
  const std::string run = " farheap run -n 1 --nodes 1 -- ";
  const std::string jacobi = " farheap-jacobi --memory host --iters 9 --size ";
  const Outcome outcome = run_script(
      kOpenMpi,
      cat(run, kOpenMpi.command, " -n 3", jacobi, "40\n", kOpenMpi.command, " -n 2", run, jacobi, "41"),
      false);
  if (outcome.code == kSkipped) GTEST_SKIP() << outcome.err;
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  expect_words(outcome.out, {"40 x 40 cells, 3 ranks", "41 x 41 cells, 1 ranks"});
}

}  // namespace
}  // namespace farheap::testing
