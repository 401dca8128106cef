#include "tools/cli/commands/rank_environment.hpp"

#include <dlfcn.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>

#include "common/environment.hpp"
#include "common/launcher_env.hpp"
#include "common/random.hpp"
#include "farheap/farheap.h"
#include "tools/launch/private_cluster.hpp"

namespace farheap::cli {
namespace {

std::string make_job_name(const std::string& program) {
  const std::string name = std::filesystem::path(program).filename();
  return cat(name.substr(0, 64), '-', hex(random_id()).substr(2, 8));
}

/// It is installed beside libfarheap. The text that `farheap_version` returns lies in that library.
std::string find_nccl_library() {
  Dl_info own{};
  if (dladdr(farheap_version(), &own) == 0) throw Failure(Code::internal, "cannot find libfarheap's file");
  std::string path = std::filesystem::canonical(own.dli_fname).replace_filename("libfarheap-nccl.so.1");
  if (!std::filesystem::exists(path))
    throw Failure(Code::unavailable, "--nccl needs ", quote(path),
                  ", which is missing; install farheap again");
  if (path.find_first_of(" :") != std::string::npos) {
    throw Failure(Code::unavailable, "LD_PRELOAD cannot name ", quote(path),
                  "; install farheap at a path without spaces and colons");
  }
  return path;
}

}  // namespace

RankEnvironment::RankEnvironment(const RunOptions& options, std::vector<Node> nodes)
    : options_(options),
      nodes_(std::move(nodes)),
      job_name_(options.name.empty() ? make_job_name(options.command.front()) : options.name),
      common_{{"FARHEAP_JOB", job_name_},
              {"FARHEAP_UNIQUE_ID", ""},
              {"FARHEAP_RANKS", cat(options.ranks)},
              {"WORLD_SIZE", cat(options.ranks)},
              {"GROUP_WORLD_SIZE", cat(nodes_.size())}} {
  if (!variable("MASTER_ADDR")) common_["MASTER_ADDR"] = "127.0.0.1";
  if (!variable("MASTER_PORT")) common_["MASTER_PORT"] = reserve_port();
  if (!options.preloads_nccl) return;
  const std::string library = find_nccl_library();
  const std::optional<std::string> others = variable("LD_PRELOAD");
  common_["LD_PRELOAD"] = others ? cat(*others, ':', library) : library;
  // These two servers also open NCCL by its path.
  for (const char* name : {"VLLM_NCCL_SO_PATH", "SGLANG_NCCL_SO_PATH"}) common_[name] = library;
}

/// While a socket is bound to the port, the kernel gives it to no one who asks for any port. PyTorch's store
/// can still listen there, because both sockets allow reuse.
std::string RankEnvironment::reserve_port() {
  constexpr std::string_view kAction = "choose MASTER_PORT";
  port_holder_ = Descriptor::checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), kAction);
  const int reuses = 1;
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(port_holder_.get(), generic, length) != 0 ||
      getsockname(port_holder_.get(), generic, &length) != 0 ||
      setsockopt(port_holder_.get(), SOL_SOCKET, SO_REUSEADDR, &reuses, sizeof reuses) != 0)
    throw_errno(kAction);
  return cat(ntohs(address.sin_port));
}

int RankEnvironment::index_of_node(int rank) const {
  return PrivateCluster::node_of(rank, options_.ranks, static_cast<int>(nodes_.size()));
}

int RankEnvironment::first_rank_of(int node) const {
  const auto nodes = static_cast<int>(nodes_.size());
  return (node * options_.ranks + nodes - 1) / nodes;
}

std::map<std::string, std::string> RankEnvironment::variables_of(int rank) const {
  const int node = index_of_node(rank);
  std::map<std::string, std::string> variables = common_;
  variables.insert({{"FARHEAP_SOCKET", node_of(rank).socket},
                    {"FARHEAP_RANK", cat(rank)},
                    {"RANK", cat(rank)},
                    {client::kRunTorchVariable, cat(rank, '/', options_.ranks)},
                    {"GROUP_RANK", cat(node)},
                    {"LOCAL_RANK", cat(rank - first_rank_of(node))},
                    {"LOCAL_WORLD_SIZE", cat(first_rank_of(node + 1) - first_rank_of(node))}});
  const bool is_made_up = options_.name.empty() && !options_.explains;
  variables[client::kRunVariable] = client::launcher_env(variables) + (is_made_up ? job_name_ : "");
  return variables;
}

}  // namespace farheap::cli
