#include "client/src/bootstrap/identity.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "client/src/base/options.hpp"
#include "client/src/bootstrap/launchers.hpp"
#include "common/environment.hpp"
#include "common/failure.hpp"
#include "common/join_log.hpp"
#include "common/launcher_env.hpp"
#include "common/units.hpp"
#include "proto/limits.hpp"

namespace farheap::client {
namespace {

template <class Parse>
auto parse_variable(const char* name, const std::string& value, Parse parse) {
  try {
    return parse(value);
  } catch (const Failure& failure) {
    throw Failure(failure.code(), name, ": ", failure.what());
  }
}

std::string limited(std::string value, const char* variable_name) {
  if (value.size() > kMaxNameBytes) {
    throw Failure(Code::invalid_argument, "the value for ", variable_name, " has ", value.size(),
                  " bytes, and the limit is ", kMaxNameBytes);
  }
  return value;
}

std::uint64_t timeout(std::uint64_t given, const char* variable_name, std::uint64_t otherwise) {
  const auto value = variable(variable_name);
  if (given == 0 && value) given = parse_variable(variable_name, *value, parse_duration).count();
  return given != 0 ? given : otherwise;
}

/// The variables that a user sets by hand, treated as if they were a launcher's.
constexpr Launcher kByHand{"FARHEAP_RANK", "FARHEAP_RANK", "FARHEAP_RANKS",
                           "launch it with `farheap run -n N`, srun, mpirun or torchrun, "
                           "set both FARHEAP_RANK and FARHEAP_RANKS, or pass a rank and a size"};

/// In `farheap run -n 1 -- mpirun ...`, the inner launcher numbers the ranks and `farheap run` only provides
/// the daemon.
bool is_inside_run() {
  const auto run = variable(kRunVariable);
  return run && variable("FARHEAP_RANKS") == "1" && !run->starts_with(launcher_env());
}

Launcher choose_source(const std::optional<Launcher>& launcher) {
  // Kubernetes gives a pod no size, so there FARHEAP_RANKS by itself is the launcher's.
  const bool is_by_hand =
      variable("FARHEAP_RANK") || (variable("FARHEAP_RANKS") && !variable("JOB_COMPLETION_INDEX"));
  if (launcher && (!is_by_hand || is_inside_run())) return *launcher;
  if (!is_by_hand && (variable("SLURM_JOB_ID") || variable("SLURM_PROCID"))) {
    throw Failure(
        Code::invalid_argument,
        "this process is in an allocation of Slurm but is no task of srun, so it has no place in a job; ",
        kByHand.advice);
  }
  return kByHand;
}

void read_rank_and_size(const Launcher& source, Identity& identity) {
  const auto rank = variable(source.rank_variable);
  const auto size = variable(source.size_variable);
  if (!rank || !size) {
    throw Failure(
        Code::invalid_argument, rank ? source.size_variable : source.rank_variable, " is not set",
        rank || size ? cat(" though ", rank ? source.rank_variable : source.size_variable, " is") : "",
        ", so this process has no place in a job; ", source.advice);
  }
  const auto within = [](std::uint64_t least, std::uint64_t most) {
    return [=](const std::string& value) { return static_cast<int>(parse_count(value, least, most)); };
  };
  identity.size = parse_variable(source.size_variable, *size, within(1, kMaxRanks));
  identity.rank = parse_variable(source.rank_variable, *rank, within(0, identity.size - 1));
  identity.source = source.name;
}

std::optional<UniqueId> read_unique_id(const char* given) {
  if (given != nullptr) return parse_unique_id({given, strnlen(given, kMaxNameBytes)});
  const auto value = variable("FARHEAP_UNIQUE_ID");
  return value ? std::optional(parse_variable("FARHEAP_UNIQUE_ID", *value, parse_unique_id)) : std::nullopt;
}

/// Ranks that were numbered by hand may come from several launches. So a launch stands for their job only if
/// it has the job's size.
bool is_whole_launch(const std::optional<Launcher>& launcher, const Identity& identity) {
  if (!launcher) return false;
  const bool knows_size = launcher->size_variable != std::string_view(kByHand.size_variable);
  return identity.source == launcher->name ||
         (knows_size && variable(launcher->size_variable) == cat(identity.size));
}

/// Any sign of a second machine is enough, since daemons that are set up for several machines also work on
/// one.
bool may_span_machines(std::uint64_t machines, const std::optional<Launcher>& launcher,
                       const Identity& identity) {
  if (const auto value = variable("FARHEAP_MACHINES"); machines == 0 && value) {
    machines = parse_variable("FARHEAP_MACHINES", *value,
                              [](const std::string& text) { return parse_count(text, 1, kMaxRanks); });
  }
  if (identity.size == 1 || machines != 0) return identity.size > 1 && machines > 1;
  if (launcher && !launcher->is_on_one_machine()) return true;
  return identity.id && !is_whole_launch(launcher, identity);
}

std::string default_name(const std::optional<Launcher>& launcher, const Identity& identity) {
  const auto chosen = variable("FARHEAP_JOB");
  const bool is_made_up = chosen && is_inside_run() && variable(kRunVariable)->ends_with(';' + *chosen);
  if ((!chosen || is_made_up) && is_whole_launch(launcher, identity)) {
    try {
      return launcher->job_name();
    } catch (const Failure&) {
      if (!chosen && identity.source == launcher->name && identity.size > 1) throw;
    }
  }
  return chosen.value_or("default");
}

/// Returns the index of the variable's value in `words`, or `otherwise` if the variable is not set.
std::size_t choice(const char* name, const std::vector<std::string>& words, std::size_t otherwise) {
  const auto value = variable(name);
  if (!value) return otherwise;
  if (const auto found = std::ranges::find(words, *value); found != words.end()) return found - words.begin();
  std::string known;
  for (const std::string& word : words) known += cat(known.empty() ? "" : ", ", word);
  throw Failure(Code::invalid_argument, name, ": ", quote(*value), " is not one of ", known);
}

bool is_on(const char* name) { return choice(name, {"0", "1", "false", "true"}, 0) % 2 == 1; }

}  // namespace

Identity identify_process(const char* socket, const farheap_hooks& hooks) {
  return {
      .socket = limited(is_set(socket) ? socket : variable("FARHEAP_SOCKET").value_or(""), "FARHEAP_SOCKET"),
      .nics = limited(variable("FARHEAP_NIC").value_or(""), "FARHEAP_NIC"),
      .join_timeout_ns = 300'000'000'000,
      .hooks = {hooks, static_cast<farheap_log_level>(
                           choice("FARHEAP_LOG", {"debug", "info", "warning", "error"}, 2))}};
}

Identity identify(const farheap_options* options) {
  const farheap_options given = widen<kFirstOptionsBytes>(options, "farheap_options");
  Identity identity = identify_process(given.socket, given.hooks);
  identity.rank = given.rank;
  identity.size = given.size;
  identity.source = "the program's options";
  identity.join_timeout_ns = timeout(given.join_timeout_ns, "FARHEAP_JOIN_TIMEOUT", identity.join_timeout_ns);
  identity.timeout_ns = timeout(given.timeout_ns, "FARHEAP_TIMEOUT", FARHEAP_FOREVER);
  identity.wait_report_ns = timeout(0, "FARHEAP_WAIT_REPORT", 60'000'000'000);
  identity.checks = is_on("FARHEAP_CHECK");
  identity.max_heap = given.max_heap;
  identity.is_replacement = given.is_replacement != 0 || (given.size == 0 && is_on("FARHEAP_REPLACEMENT"));
  if (given.size == 0) identity.join_log = variable(JoinLog::kVariable).value_or("");

  const std::optional<Launcher> launcher = find_launcher();
  if (given.size == 0 && given.rank == 0) read_rank_and_size(choose_source(launcher), identity);
  if (identity.rank < 0 || identity.rank >= identity.size || identity.size > static_cast<int>(kMaxRanks)) {
    throw Failure(Code::invalid_argument, "there can be no rank ", identity.rank, " of ", identity.size,
                  "; a size is from 1 to ", kMaxRanks, ", and ranks count from 0");
  }

  identity.id = read_unique_id(given.unique_id);
  const std::optional<UniqueId>& id = identity.id;
  identity.may_span_machines = may_span_machines(given.machines, launcher, identity);
  identity.name = id ? "id-" + id->name : "";
  identity.secret = id ? id->secret : variable("FARHEAP_JOB_SECRET").value_or("");
  if (is_set(given.name)) identity.name = given.name;
  if (is_set(given.secret)) identity.secret = given.secret;
  if (identity.name.empty()) identity.name = default_name(launcher, identity);
  limited(identity.name, "FARHEAP_JOB");
  limited(identity.secret, "FARHEAP_JOB_SECRET");
  identity.first_secret = identity.secret;
  return identity;
}

}  // namespace farheap::client
