#include "client/compat/runtime/teams.hpp"

#include <algorithm>

#include "client/compat/runtime/runtime.hpp"

namespace farheap::compat {
namespace {

bool has_split(std::string_view call, farheap_status status) {
  if (status == FARHEAP_JOB_FAILED) must(status);
  if (status != FARHEAP_OK) Runtime::log(call, cat("makes no team: ", farheap_last_error()));
  return status == FARHEAP_OK;
}

}  // namespace

farheap_team* Teams::at(int number) const {
  if (farheap_team* team = find(number)) return team;
  throw Failure(Code::invalid_argument, number == kNone
                                            ? "the team is the invalid one, which a rank gets that a "
                                              "split left out; compare it before you use it"
                                            : "the team has been destroyed, or was never made");
}

int Teams::add(farheap_team* team, int contexts) {
  if (team == nullptr) return kNone;
  const std::scoped_lock lock(mutex_);
  Slot* free = std::find_if(slots_.begin(), slots_.end(), [](Slot slot) { return slot.team == nullptr; });
  if (free == slots_.end())
    throw Failure(Code::exhausted, "the rank is in its limit of ", kLimit, " teams; destroy some");
  *free = {team, contexts};
  return static_cast<int>(free - slots_.begin());
}

bool Teams::split_strided(std::string_view call, int parent, int start, int stride, int size, Child& child) {
  farheap_team* team = nullptr;
  if (parent == kNone || !has_split(call, farheap_split_strided(at(parent), start, stride, size, &team)))
    return false;
  child.number = add(team, child.contexts);
  return true;
}

bool Teams::split_2d(std::string_view call, int parent, int width, Child& row, Child& column) {
  farheap_team* across = nullptr;
  farheap_team* down = nullptr;
  if (parent == kNone || !has_split(call, farheap_split_2d(at(parent), width, &across, &down))) return false;
  row.number = add(across, row.contexts);
  column.number = add(down, column.contexts);
  return true;
}

void Teams::destroy(int number) {
  if (number == kNone) return;
  farheap_team* team = at(number);
  if (number < predefined_) throw Failure(Code::invalid_argument, "a predefined team cannot be destroyed");
  farheap_team_release(team);
  const std::scoped_lock lock(mutex_);
  slots_[number] = {};
}

}  // namespace farheap::compat
