#include "client/src/endpoint/user_ids.hpp"

#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <vector>

#include "common/failure.hpp"
#include "common/units.hpp"

namespace farheap::client {
namespace {

template <class Entry, class LookUp>
std::uint32_t find_id(const std::string& name, const char* kind, LookUp look_up,
                      std::uint32_t Entry::*number) {
  if (name.find_first_not_of("0123456789") == std::string::npos)
    return static_cast<std::uint32_t>(parse_count(name, 0, UINT32_MAX - 1));
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> room(4 * kKiB);
  while (look_up(name.c_str(), &entry, room.data(), room.size(), &found) == ERANGE)
    room.resize(2 * room.size());
  if (found == nullptr)
    throw Failure(Code::invalid_argument, "this machine knows no ", kind, ' ', quote(name),
                  "; give its number");
  return entry.*number;
}

}  // namespace

std::uint32_t find_user(const std::string& name) {
  return find_id(name, "user", getpwnam_r, &passwd::pw_uid);
}

std::uint32_t find_group(const std::string& name) {
  return find_id(name, "group", getgrnam_r, &group::gr_gid);
}

}  // namespace farheap::client
