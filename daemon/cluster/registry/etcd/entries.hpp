// What is stored in etcd. Daemons of other releases read it, and docs/clusters.md describes it: a field may
// be added, and any other change needs a new version.
#pragma once

#include <string>

#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon::entries {

inline constexpr int kVersion = 1;

/// The key of a node is this and its name.
std::string nodes_prefix(const std::string& prefix);
/// Of the claim to gather the ranks of this user's jobs of this name. Their secrets play no part.
std::string claim_key(const std::string& prefix, std::uint32_t uid, const std::string& job_name);
std::string job_key(const std::string& prefix, JobId job);
/// Of the one successor of the failed job with this tag.
std::string successor_key(const std::string& prefix, std::uint32_t uid, std::uint64_t failed);

/// The value of a node or a claim.
std::string encode(const wire::Node& owner);
/// The value of a running job.
std::string encode(const wire::Roster& roster);
/// The value of a successor, which has this tag.
std::string encode(const wire::Node& writer, std::uint64_t successor);
/// The tag in such a value. Throws if this release cannot read it.
std::uint64_t successor_in(const std::string& key, const std::string& value);
/// The daemon that wrote an entry of any kind. Throws if this release cannot read it.
wire::Node owner_of(const std::string& key, const std::string& value);

}  // namespace farheap::daemon::entries
