#include "client/src/bootstrap/launchers.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <vector>

#include "common/environment.hpp"
#include "common/failure.hpp"
#include "common/launcher_env.hpp"

namespace farheap::client {
namespace {

[[noreturn]] void cannot_name(const std::string& why) {
  throw Failure(Code::invalid_argument, "nothing tells this job from another of the same user, since ", why,
                "; give its ranks a FARHEAP_JOB that no other running job has");
}

std::string needed(const char* name) {
  if (const auto value = variable(name)) return *value;
  cannot_name(cat(name, " is not set"));
}

std::vector<std::string> read_fields(const std::string& path, char separator) {
  std::ifstream file(path);
  std::vector<std::string> fields;
  for (std::string field; std::getline(file, field, separator);) fields.push_back(field);
  return fields;
}

std::string first_line(const std::string& path) {
  const std::vector<std::string> lines = read_fields(path, '\n');
  return lines.empty() ? "" : lines.front();
}

bool is_on_loopback(const std::string& endpoint) {
  const std::array loopbacks{"localhost", "127.", "::1:", "[::1]", "0.0.0.0"};
  return std::ranges::any_of(loopbacks, [&](const char* host) { return endpoint.starts_with(host); });
}

/// Only one launcher at a time can listen at HOST:PORT, except that each network namespace of each machine
/// has a loopback of its own.
std::string unique_endpoint(const std::string& endpoint) {
  if (!is_on_loopback(endpoint)) return endpoint;
  const std::string boot = boot_id();
  const std::uint64_t network = namespace_of("net");
  if (boot.empty() || network == 0)
    cannot_name(cat("/proc does not say on whose loopback ", quote(endpoint), " is"));
  return cat(endpoint, '-', boot.substr(0, 13), '-', network);
}

/// Since Open MPI 5, the PMIx namespace holds mpirun's host and pid. Earlier releases give only a 16-bit hash
/// of them, but each launch also has a random key.
std::string open_mpi_job() {
  const auto old_id = variable("OMPI_MCA_ess_base_jobid");
  const auto key = variable("OMPI_MCA_orte_precondition_transports");
  return cat("ompi-", old_id ? *old_id : needed("PMIX_NAMESPACE"), key ? '-' + key->substr(0, 16) : "");
}

std::string parent_of(const std::string& process) {
  constexpr std::string_view kLabel = "PPid:\t";
  for (const std::string& line : read_fields(cat("/proc/", process, "/status"), '\n')) {
    if (line.starts_with(kLabel)) return line.substr(kLabel.size());
  }
  return "0";
}

/// Returns the command line of the nearest ancestor whose program name contains `program`, or an empty one.
std::vector<std::string> find_ancestor(std::string_view program) {
  for (std::string process = parent_of("self"); process != "0"; process = parent_of(process)) {
    std::vector<std::string> words = read_fields(cat("/proc/", process, "/cmdline"), '\0');
    if (!words.empty() && words.front().find(program) != std::string::npos) return words;
  }
  return {};
}

/// No variable names a launch of Hydra. PMI would, but Hydra kills a job in which a process has spoken PMI
/// and ends without finalising it, and finalising would take it from the program's own MPI. So this looks for
/// the node's proxy, whose command line says where mpiexec listens.
std::string hydra_job() {
  const std::vector<std::string> proxy = find_ancestor("hydra_pmi_proxy");
  const auto value_of = [&](const char* flag) {
    const auto found = std::ranges::find(proxy, flag);
    if (proxy.end() - found > 1) return found[1];
    cannot_name("PMI_RANK is set and no hydra_pmi_proxy of MPICH is among this process's visible ancestors");
  };
  return cat("hydra-", unique_endpoint(value_of("--control-port")), '-', value_of("--pgid"));
}

std::string slurm_job() {
  const auto cluster = variable("SLURM_CLUSTER_NAME");
  return cat("slurm-", cluster ? *cluster + '-' : "", needed("SLURM_JOB_ID"), '.', needed("SLURM_STEP_ID"));
}

/// Empty outside a pod.
std::string pod_namespace() {
  return variable("POD_NAMESPACE")
      .value_or(first_line("/var/run/secrets/kubernetes.io/serviceaccount/namespace"));
}

/// A pod of an indexed job has the host name JOB-INDEX, and a job's name is unique in its namespace.
std::string kubernetes_job() {
  std::array<char, 256> own{};
  gethostname(own.data(), own.size() - 1);
  const std::string host = variable("HOSTNAME").value_or(own.data());
  const std::string index = '-' + needed("JOB_COMPLETION_INDEX");
  if (!host.ends_with(index))
    cannot_name(cat("the pod's host name ", quote(host), " is not JOB", printable(index)));
  const std::string space = pod_namespace();
  if (space.empty())
    cannot_name("the pod has neither POD_NAMESPACE nor a service account that gives its namespace");
  return cat("kubernetes-", space, '.', host.substr(0, host.size() - index.size()));
}

/// A batch script and the shell of salloc have SLURM_PROCID too, but are not tasks. The shell's step has one
/// of the highest numbers. The script has no step number, unless sbatch passed on the variables of a step
/// that called it.
bool is_slurm_task() {
  const auto step = variable("SLURM_STEP_ID");
  if (!step || std::strtoull(step->c_str(), nullptr, 10) >= 0xfffffff0) return false;
  const std::vector<std::string> title = find_ancestor("slurmstepd: ");
  return title.empty() ||
         title.front().find(cat('[', variable("SLURM_JOB_ID").value_or(""), ".batch")) == std::string::npos;
}

/// Whether a script has turned the tasks of srun into ranks of PyTorch.
bool is_torch_of_slurm() {
  return !variable("TORCHELASTIC_RUN_ID") && variable("WORLD_SIZE") == variable("SLURM_STEP_NUM_TASKS") &&
         is_slurm_task();
}

/// The name leaves out the restart count, since each node's agent keeps its own and they differ after a
/// failure. The address alone does not tell jobs apart if nothing listens there, or if it is a name within a
/// namespace of pods.
std::string torch_job() {
  if (is_torch_of_slurm()) return slurm_job();
  const std::string run = variable("TORCHELASTIC_RUN_ID").value_or("none");
  const std::string space = pod_namespace();
  const std::string host = needed("MASTER_ADDR");
  return cat("torch-", space.empty() ? "" : space + '.', run == "none" ? "" : run + '-',
             unique_endpoint(cat(host, ':', needed("MASTER_PORT"))));
}

bool is_open_mpi_local() {
  return variable("OMPI_COMM_WORLD_LOCAL_SIZE") == variable("OMPI_COMM_WORLD_SIZE");
}

bool is_hydra_local() { return variable("MPI_LOCALNRANKS") == variable("PMI_SIZE"); }

bool is_slurm_local() { return variable("SLURM_STEP_NUM_NODES") == "1"; }

bool is_torch_local() {
  if (const auto here = variable("LOCAL_WORLD_SIZE")) return here == variable("WORLD_SIZE");
  if (is_torch_of_slurm()) return is_slurm_local();
  return is_on_loopback(variable("MASTER_ADDR").value_or("localhost") + ':');
}

/// `farheap run` sets PyTorch's variables too, and they must not hide an srun inside it.
bool are_torch_variables_of_run() {
  return variable(kRunTorchVariable) ==
         variable("RANK").value_or("") + '/' + variable("WORLD_SIZE").value_or("");
}

}  // namespace

std::optional<Launcher> find_launcher() {
  const Launcher torch{variable("TORCHELASTIC_RUN_ID") ? "torchrun" : "RANK and WORLD_SIZE",
                       "RANK",
                       "WORLD_SIZE",
                       "set both, as torchrun does",
                       torch_job,
                       is_torch_local};
  const Launcher slurm{"Slurm",
                       "SLURM_PROCID",
                       variable("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS",
                       "pass on the variables of srun",
                       slurm_job,
                       is_slurm_local};
  const bool is_task = is_slurm_task();
  // srun sets PMI's variables too if it is asked to serve an MPI.
  const bool is_pmi_of_slurm = is_task && variable("PMI_RANK") == variable(slurm.rank_variable) &&
                               variable("PMI_SIZE") == variable(slurm.size_variable);

  if (variable("TORCHELASTIC_RUN_ID")) return torch;
  if (variable("OMPI_COMM_WORLD_RANK") || variable("OMPI_COMM_WORLD_SIZE")) {
    return Launcher{
        "Open MPI",   "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "pass on the variables of mpirun",
        open_mpi_job, is_open_mpi_local};
  }
  if (variable("MPI_LOCALNRANKS") || ((variable("PMI_RANK") || variable("PMI_SIZE")) && !is_pmi_of_slurm))
    return Launcher{"PMI",      "PMI_RANK",
                    "PMI_SIZE", "pass on the variables of mpiexec, without -pmi-port",
                    hydra_job,  is_hydra_local};
  if (are_torch_variables_of_run()) return is_task ? std::optional(slurm) : std::nullopt;
  if (variable("RANK")) return torch;
  if (is_task) return slurm;
  if (variable("JOB_COMPLETION_INDEX")) {
    return Launcher{"Kubernetes", "JOB_COMPLETION_INDEX", "FARHEAP_RANKS",
                    "set it in the pod's template to the job's completions", kubernetes_job};
  }
  if (variable("WORLD_SIZE")) return torch;  // last, since batch scripts export it for the tasks of srun
  return std::nullopt;
}

}  // namespace farheap::client
