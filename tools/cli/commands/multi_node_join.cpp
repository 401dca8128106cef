#include "tools/cli/commands/multi_node_join.hpp"

#include <iostream>
#include <set>
#include <span>

#include "common/auto_started_daemons.hpp"
#include "common/launcher_env.hpp"
#include "tools/launch/daemon_status.hpp"
#include "tools/launch/process.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

using Names = std::vector<std::string>;

/// Tools such as pdsh start all nodes within this time, so their users see no hint.
constexpr Duration kBeforeHint = std::chrono::seconds(1);

std::string list_some(const Names& names) {
  constexpr std::size_t kMost = 10;
  const std::size_t shown = std::min(names.size(), kMost);
  return printable(with_commas(std::span(names).first(shown))) +
         (shown < names.size() ? cat(" and ", names.size() - shown, " more") : "");
}

/// Returns the nodes that take part, in the order of their ranks.
Names choose_nodes(const MultiNodeJoin& request, const Status& status) {
  const std::string& self = status.daemon.node();
  if (!status.daemon.registry_problem().empty())
    throw Failure(Code::unavailable, printable(status.daemon.registry_problem()));
  Names members;
  for (const wire::NodeStatus& node : status.nodes) members.push_back(node.name());
  if (members.size() < 2) {
    throw Failure(Code::unavailable, "node ", printable(self), " has no peers",
                  status.daemon.listen().empty() ? ", since its daemon was started without --listen" : " yet",
                  "; `farheap ping --nodes 2` and `farheap bench` work on this machine alone");
  }

  Names nodes = request.nodes.empty() ? members : request.nodes;
  if (std::ranges::count(nodes, self) == 0) nodes.insert(nodes.begin(), self);
  std::set<std::string> unseen(members.begin(), members.end());
  for (const std::string& node : nodes) {
    if (unseen.erase(node) > 0) continue;
    throw Failure(Code::invalid_argument, "node ", quote(node),
                  std::ranges::count(members, node) > 0 ? " is named twice" : " is not in the cluster",
                  "; name any of ", list_some(members));
  }
  if (request.is_pair && nodes.size() > 2) {
    throw Failure(Code::invalid_argument, "this is node ", printable(self),
                  "; run the command on the two that it names");
  }
  if (nodes.size() < 2)
    throw Failure(Code::invalid_argument, quote(self), " is this node; name another of ", list_some(members));
  if (!request.is_pair) std::ranges::sort(nodes);
  return nodes;
}

std::string for_shell(const std::string& word) {
  const auto is_inert = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_=.,:/").find(static_cast<char>(c)) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_inert)) return word;
  std::string quoted;
  for (const char c : printable(word)) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return cat('\'', quoted, '\'');
}

std::string command_line(const MultiNodeJoin& request, const Names& nodes) {
  std::string line = "farheap " + request.command;
  for (const std::string& flag : request.flags) line += ' ' + for_shell(flag);
  for (const std::string& node : nodes) line += ' ' + for_shell(node);
  return line;
}

bool has_formed(const std::string& socket, const std::string& job) try {
  return std::ranges::count(fetch_status(socket).jobs, job, &wire::JobStatus::name) > 0;
} catch (const Failure&) {
  return true;  // the rank is about to say that its daemon has gone
}

}  // namespace

bool is_launched() {
  return variable("FARHEAP_RANK") || variable("FARHEAP_RANKS") || variable("JOB_COMPLETION_INDEX") ||
         client::launcher_env().find_first_not_of(';') != std::string::npos;
}

int run_on_nodes(const MultiNodeJoin& request, const std::string& socket, const std::function<int()>& part) {
  const Status status = fetch_status(socket);
  const Names nodes = choose_nodes(request, status);
  const auto rank = std::ranges::find(nodes, status.daemon.node()) - nodes.begin();
  // The job's name depends on the flags, so commands that measure different things do not join each other.
  const std::string job =
      cat(request.command, '-', hex(fingerprint(command_line(request, nodes))).substr(2, 8));
  Process process([&] {
    setenv("FARHEAP_SOCKET", socket.c_str(), 1);
    setenv("FARHEAP_JOB", job.c_str(), 1);
    setenv("FARHEAP_RANK", cat(rank).c_str(), 1);
    setenv("FARHEAP_RANKS", cat(nodes.size()).c_str(), 1);
    unsetenv("FARHEAP_UNIQUE_ID");
    return part();
  });

  if (!process.wait(kBeforeHint) && !has_formed(socket, job) && !process.wait()) {
    Names others = nodes;
    others.erase(others.begin() + rank);
    std::cerr << cat("Waiting for ", list_some(others), ". Run this there, as user ",
                     printable(user_name(geteuid())), ":\n\n  ",
                     command_line(request, request.nodes.empty() ? Names() : nodes), "\n\n");
  }
  const Exit exit = process.wait_for_end();
  if (exit.signal != 0) std::cerr << cat("farheap: ", request.command, ' ', exit.describe(), '\n');
  return exit.code;
}

}  // namespace farheap::cli
