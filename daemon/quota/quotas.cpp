#include "daemon/quota/quotas.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <mutex>

#include "common/failure.hpp"

namespace farheap::daemon {
namespace {

struct Resource {
  std::uint64_t Amounts::*amount;
  std::string_view noun;
  bool is_memory;
  std::string_view fix_for_one;
  std::string_view fix_for_all;

  std::string describe(std::uint64_t count) const { return is_memory ? format_size(count) : cat(count); }
};

constexpr std::array<Resource, 5> kResources{{
    {&Amounts::gpu_memory, "of GPU memory", true, "use less, or raise the daemon's user_gpu_memory", ""},
    {&Amounts::pinned_memory, "of host memory", true, "use less, or raise the daemon's user_pinned_memory",
     "use less, or raise the daemon's total_pinned_memory and its cgroup's memory limit"},
    {&Amounts::regions, "regions", false, "release some, or raise the daemon's user_regions",
     "release some, or raise vm.max_map_count and restart the daemon"},
    {&Amounts::connections, "connections", false, "close some, or raise the daemon's user_connections", ""},
    {&Amounts::pending_closes, "files that will not close", false, "fix the file system that they are on",
     ""},
}};

constexpr std::uint64_t kMaxPendingCloses = 64;
/// Half of the address space.
constexpr std::uint64_t kMaxMappedBytes = std::uint64_t{1} << 46U;

std::optional<std::uint64_t> read_number(const std::filesystem::path& file) {
  std::uint64_t number = 0;
  return std::ifstream(file) >> number ? std::optional(number) : std::nullopt;
}

/// The daemon keeps an eighth of its cgroup's memory, and a quarter of its mappings, for itself.
Amounts limits_for_all(const Settings& settings) {
  const std::uint64_t wanted =
      settings.total_pinned_memory != 0 ? settings.total_pinned_memory : kMaxMappedBytes;
  return {.pinned_memory =
              std::min({wanted, kMaxMappedBytes, cgroup_memory_limit().value_or(UINT64_MAX) / 8 * 7}),
          .regions = read_number("/proc/sys/vm/max_map_count").value_or(65530) / 4 * 3};
}

void check_limit(const Resource& resource, const std::string& holder, const Amounts& held,
                 const Amounts& more, const Amounts& limits, std::string_view fix) {
  const std::uint64_t limit = limits.*resource.amount;
  if (limit == 0 || more.*resource.amount <= limit - held.*resource.amount) return;
  throw Failure(Code::exhausted, holder, ' ', resource.describe(held.*resource.amount), ' ', resource.noun,
                " in this daemon, this needs ", resource.describe(more.*resource.amount),
                " more, and the limit is ", resource.describe(limit), "; ", fix);
}

}  // namespace

struct Quotas::State {
  Amounts limits_for_each;
  Amounts limits_for_all;
  std::mutex mutex;
  std::map<uid_t, Amounts> users;
  std::map<std::pair<uid_t, std::string>, std::uint64_t> gpu_memory;
  Amounts all;
};

Quotas::Quotas(const Settings& settings)
    : Quotas({settings.user_gpu_memory, settings.user_pinned_memory, settings.user_regions,
              settings.user_connections, kMaxPendingCloses},
             limits_for_all(settings)) {}

Quotas::Quotas(const Amounts& for_each, const Amounts& for_all) : state_(std::make_shared<State>()) {
  state_->limits_for_each = for_each;
  state_->limits_for_all = for_all;
}

QuotaReservation Quotas::reserve(uid_t uid, const Amounts& amounts, const std::string& gpu) const {
  const std::scoped_lock lock(state_->mutex);
  Amounts& user = state_->users[uid];
  for (const Resource& resource : kResources) {
    if (amounts.*resource.amount == 0) continue;
    check_limit(resource, cat("uid ", uid, " has"), user, amounts, state_->limits_for_each,
                resource.fix_for_one);
    check_limit(resource, "all users have", state_->all, amounts, state_->limits_for_all,
                resource.fix_for_all);
  }
  for (const Resource& resource : kResources) {
    for (Amounts* held : {&user, &state_->all}) held->*resource.amount += amounts.*resource.amount;
  }
  std::uint64_t* on_gpu = &state_->gpu_memory[{uid, gpu}];
  *on_gpu += amounts.gpu_memory;
  // The pointer owns nothing. Its deleter gives the amounts back.
  return {&user, [state = state_, amounts, on_gpu](Amounts* owner) {
            const std::scoped_lock again(state->mutex);
            *on_gpu -= amounts.gpu_memory;
            for (const Resource& resource : kResources) {
              for (Amounts* held : {owner, &state->all}) held->*resource.amount -= amounts.*resource.amount;
            }
          }};
}

Quotas::Usage Quotas::usage() const {
  const std::scoped_lock lock(state_->mutex);
  Usage usage{{}, state_->all, state_->limits_for_each, state_->limits_for_all};
  for (const auto& [uid, held] : state_->users) {
    if (held.pinned_memory + held.gpu_memory > 0) usage.users[uid] = {held.pinned_memory, held.gpu_memory};
  }
  for (const auto& [holder, bytes] : state_->gpu_memory) {
    if (bytes > 0) usage.users[holder.first].by_gpu[holder.second] = bytes;
  }
  return usage;
}

/// A line is "0::PATH" for version 2, and "N:CONTROLLERS:PATH" for version 1. In a container the path may
/// start above what is mounted, and the walk upwards then ends at the container's own group.
std::optional<std::uint64_t> cgroup_memory_limit(const std::filesystem::path& root) {
  std::optional<std::uint64_t> lowest;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (!controllers.empty() && cat(',', controllers, ',').find(",memory,") == std::string::npos) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / controllers;
    for (auto path = std::filesystem::path(group).relative_path();; path = path.parent_path()) {
      const auto limit =
          read_number(mount / path / (controllers.empty() ? "memory.max" : "memory.limit_in_bytes"));
      if (limit && *limit < kMaxMappedBytes) lowest = std::min(*limit, lowest.value_or(*limit));
      if (path.empty()) break;
    }
  }
  return lowest;
}

}  // namespace farheap::daemon
