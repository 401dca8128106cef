// Looks up the ids of users and groups.
#pragma once

#include <cstdint>
#include <string>

namespace farheap::client {

/// Returns the uid for a user's name or number, and throws if this machine does not know the name.
std::uint32_t find_user(const std::string& name);
/// Does the same for a group.
std::uint32_t find_group(const std::string& name);

}  // namespace farheap::client
