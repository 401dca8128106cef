// What clients and daemons agree on about regions that belong to no job: who may open a region, where its
// memory appears in a session, and how messages name it.
//
// A session is a job of two ranks with no coordinator and no heap of its own. Rank 0, the initiator, is the
// endpoint that opened the session. Rank 1, the target, is either a region, whose memory takes the place of a
// heap, or another endpoint. Between two endpoints, each rank's host heap is its inbox.
#pragma once

#include <string>
#include <utility>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "farheap/impl/commands.hpp"
#include "proto/regions.pb.h"

namespace farheap {

/// The two ranks of a session.
inline constexpr impl::Rank kInitiator{0};
inline constexpr impl::Rank kTarget{1};

/// The size of the page that holds an export's counter.
inline constexpr std::uint64_t kCounterBytes = 4 * kKiB;
/// The offset in the counter's page of a word that the export's maker sets to close it. The daemon then stops
/// writing to the export, even before it has read the request to withdraw it.
inline constexpr std::uint64_t kClosedWordOffset = kCounterBytes / 2;
/// The size of the memory into which a peer puts its messages.
inline constexpr std::uint64_t kInboxBytes = 4 * kKiB + 2 * kMiB;
/// These limits apply to each endpoint. Each of its sessions can use all of its exports.
inline constexpr std::size_t kMaxRegionRefs = 16384;
inline constexpr std::size_t kMaxSessions = 1024;
inline constexpr std::size_t kMaxExports = 256;

/// As the owner in a query, this value means the user who asks.
inline constexpr std::uint32_t kOwnUid = UINT32_MAX;

/// Identifies a region by its owner's uid and its id.
using RegionKey = std::pair<std::uint32_t, std::uint64_t>;

inline RegionKey key_of(const wire::RegionRecord& record) { return {record.owner(), record.id()}; }
/// Returns a query that finds the region by its id.
wire::RegionQuery query_for(const wire::RegionRecord& record);

inline bool is_published(const wire::RegionRecord& record) { return record.published_unix_ns() != 0; }
/// Returns whether `asker` owns the region, or is in the group that it is shared with.
bool may_open(const wire::RegionRecord& record, const wire::Credentials& asker);

/// Returns the address at which the region's memory appears in a session's target.
inline impl::Address data_of(const wire::RegionRecord& record) {
  return {record.gpu().empty() ? impl::Region::host_heap : impl::Region::gpu_heap, 0};
}
/// Returns the address of an export's counter. A gap after the data keeps any offset of the data from
/// reaching it.
inline impl::Address counter_of(const wire::RegionRecord& record) {
  return {impl::Region::host_heap, round_up(record.bytes() + 1, kCounterBytes)};
}

/// Throws unless the name has 1 to 255 bytes, none of which is zero.
void check_region_name(std::string_view name);
/// Returns the text by which another process can open the region, like "fhr1-1000-5d41402abc4b2a76".
std::string handle_of(const wire::RegionRecord& record);
/// Returns the query for a handle, and throws if the handle is malformed.
wire::RegionQuery parse_handle(std::string_view handle);
/// Names the region for a message: "region 'weights'", or "export fhr1-…" if it has no name.
std::string describe(const wire::RegionRecord& record);
/// Names the region for the log, like "region 'weights' of uid 1000".
std::string describe_with_owner(const wire::RegionRecord& record);
/// Returns the error for a query that found nothing that `asker` may open. The error does not reveal what
/// another user has.
Failure absence_of(const wire::RegionQuery& query, std::uint32_t asker);

/// Returns the time of day in nanoseconds since 1970, which is how records store times.
std::uint64_t unix_now_ns();
/// Returns whether an expiry time has passed. A time of 0 never does.
inline bool has_expired(std::uint64_t expires_unix_ns) {
  return expires_unix_ns != 0 && expires_unix_ns <= unix_now_ns();
}

}  // namespace farheap
