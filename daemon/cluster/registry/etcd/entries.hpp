// The keys and values that farheap stores in etcd. Daemons of other releases read them, and docs/clusters.md
// describes them. A field may be added, and any other change needs a new version.
#pragma once

#include <string>

#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon::entries {

inline constexpr int kVersion = 1;

/// Returns the start of every node's key. The node's name follows it.
std::string nodes_prefix(const std::string& prefix);
/// Returns the key that a daemon claims to run the rendezvous for this user's jobs of this name. A job's
/// secret is not part of it.
std::string claim_key(const std::string& prefix, std::uint32_t uid, const std::string& job_name);
/// Returns the key of a running job.
std::string job_key(const std::string& prefix, JobId job);
/// Returns the key that names the successor of the failed job with this tag.
std::string successor_key(const std::string& prefix, std::uint32_t uid, std::uint64_t failed);

/// Returns the value for a node's key or a claim.
std::string encode(const wire::Node& owner);
/// Returns the value for a running job.
std::string encode(const wire::Roster& roster);
/// Returns the value that names the job with the tag `successor`.
std::string encode(const wire::Node& writer, std::uint64_t successor);
/// Returns the tag in a successor's value. It throws if this release cannot read the value.
std::uint64_t successor_in(const std::string& key, const std::string& value);
/// Returns the daemon that wrote an entry of any kind. It throws if this release cannot read the value.
wire::Node owner_of(const std::string& key, const std::string& value);

}  // namespace farheap::daemon::entries
