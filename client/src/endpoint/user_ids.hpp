// Users and groups, by name or by number.
#pragma once

#include <cstdint>
#include <string>

namespace farheap::client {

std::uint32_t find_user(const std::string& name);
std::uint32_t find_group(const std::string& name);

}  // namespace farheap::client
