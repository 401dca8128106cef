#include "daemon/network/late_links.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <thread>

#include "daemon/base/log.hpp"
#include "topology/nics.hpp"

namespace farheap::daemon {
namespace {

using topology::Nic;

/// A port that is still not active this long after the boot has no subnet manager. Waiting for it at each
/// restart would only hold up the jobs.
constexpr Duration kLongestBoot = std::chrono::minutes(10);

Duration machine_uptime() {
  struct sysinfo system {};
  sysinfo(&system);
  return std::chrono::seconds(system.uptime);
}

bool has_nic(const topology::Selection& selection, const Nic& nic) {
  return std::ranges::count(selection.nics, nic.name, &Nic::name) > 0;
}

}  // namespace

/// One NIC that works is enough, because the daemon takes the others of its kind when they come up.
std::string find_awaited_nics(const std::vector<Nic>& nics, const std::string& named, Duration uptime) {
  std::vector<std::size_t> awaited;
  if (!named.empty()) {
    awaited = topology::find_nics(nics, named, ',', "interface");
    if (std::ranges::any_of(awaited, [&](std::size_t position) { return nics[position].is_up; })) return "";
  } else if (uptime < kLongestBoot) {
    for (std::size_t position = 0; position < nics.size(); ++position) {
      if (nics[position].is_coming_up) awaited.push_back(position);
    }
  }
  return topology::name_nics(nics, awaited);
}

void await_links(const std::string& named, Duration limit) {
  const auto find_awaited = [&] { return find_awaited_nics(topology::list_nics(), named, machine_uptime()); };
  std::string awaited = limit > Duration() ? find_awaited() : "";
  if (awaited.empty()) return;
  log::warning("waiting up to ", format_duration(limit), " for the link of ", awaited);
  for (const Clock::time_point start = Clock::now(); !awaited.empty(); awaited = find_awaited()) {
    if (Clock::now() - start >= limit) return log::warning("the link of ", awaited, " has not come up");
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

LateLinks::LateLinks(const topology::Machine& machine, const topology::Selection& chosen,
                     std::string last_resort)
    : last_resort_(std::move(last_resort)) {
  for (const Nic& nic : machine.nics) {
    if (!nic.is_up && nic.unfit.empty() && !has_nic(chosen, nic)) watched_.push_back(nic);
  }
}

void LateLinks::tick() {
  const auto up = std::ranges::find_if(watched_, topology::is_link_up);
  if (up == watched_.end() || !better_nic_.empty()) return;
  const auto choices = topology::select_nics({.nics = topology::list_nics()}, "", last_resort_);
  if (!choices.empty() && has_nic(choices.front(), *up)) {
    better_nic_ = up->name;
    log::warning(better_nic_, " has come up, and is better than the NICs in use");
  }
  watched_.erase(up);
}

}  // namespace farheap::daemon
