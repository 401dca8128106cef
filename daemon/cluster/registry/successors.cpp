#include "daemon/cluster/registry/successors.hpp"

namespace farheap::daemon {
namespace {

constexpr std::size_t kMaxSuccessorsPerUser = 4096;

}  // namespace

void Successors::UserRecords::forget_oldest() {
  successors.erase(history.front().first);
  history.pop_front();
}

std::uint64_t Successors::find(const wire::Succession& claim) const {
  const auto user = users_.find(claim.uid());
  if (user == users_.end()) return 0;
  const auto known = user->second.successors.find(claim.failed());
  return known == user->second.successors.end() ? 0 : known->second;
}

std::uint64_t Successors::record(const wire::Succession& claim) {
  if (const std::uint64_t known = find(claim); known != 0) return known;
  UserRecords& user = users_[claim.uid()];
  if (user.history.size() == kMaxSuccessorsPerUser) user.forget_oldest();
  user.successors[claim.failed()] = claim.successor();
  user.history.emplace_back(claim.failed(), Clock::now());
  return claim.successor();
}

std::vector<wire::Succession> Successors::claims() const {
  std::vector<wire::Succession> all;
  for (const auto& [uid, user] : users_) {
    for (const auto& [failed, successor] : user.successors) {
      wire::Succession& claim = all.emplace_back();
      claim.set_uid(uid);
      claim.set_failed(failed);
      claim.set_successor(successor);
    }
  }
  return all;
}

void Successors::tick() {
  const Clock::time_point now = Clock::now();
  for (auto& [uid, user] : users_) {
    while (!user.history.empty() && now - user.history.front().second > kRetention) user.forget_oldest();
  }
  std::erase_if(users_, [](const auto& user) { return user.second.history.empty(); });
}

}  // namespace farheap::daemon
