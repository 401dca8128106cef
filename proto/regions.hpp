// What clients and daemons agree on about regions that belong to no job: who may open one, how its memory and
// an inbox appear in a tie, and the words for both.
//
// A tie is a job of two ranks with no home and no heap of its own. Rank 0 is the endpoint that made it. Rank
// 1 is a region, which stands where a heap would; or another endpoint, and then each rank's host heap is its
// inbox.
#pragma once

#include <string>
#include <utility>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "farheap/impl/commands.hpp"
#include "proto/regions.pb.h"

namespace farheap {

inline constexpr impl::Rank kInitiator{0};
inline constexpr impl::Rank kTarget{1};

inline constexpr std::uint64_t kCounterBytes = 4 * kKiB;
/// Where in those bytes the maker of an export sets a word to close it. A daemon then writes no more to the
/// export, though it may not have read that it is withdrawn.
inline constexpr std::uint64_t kClosedWordOffset = kCounterBytes / 2;
inline constexpr std::uint64_t kInboxBytes = 4 * kKiB + 2 * kMiB;
// Of one endpoint. Each of its ties knows all its exports.
inline constexpr std::size_t kMaxRegionRefs = 16384;
inline constexpr std::size_t kMaxSessions = 1024;
inline constexpr std::size_t kMaxExports = 256;

/// As the owner in a query, it is whoever asks.
inline constexpr std::uint32_t kOwnUid = UINT32_MAX;

/// An owner and an id.
using RegionKey = std::pair<std::uint32_t, std::uint64_t>;

inline RegionKey key_of(const wire::RegionRecord& record) { return {record.owner(), record.id()}; }
wire::RegionQuery query_for(const wire::RegionRecord& record);

inline bool is_published(const wire::RegionRecord& record) { return record.published_unix_ns() != 0; }
bool may_open(const wire::RegionRecord& record, const wire::Credentials& asker);

inline impl::Address data_of(const wire::RegionRecord& record) {
  return {record.gpu().empty() ? impl::Region::host_heap : impl::Region::gpu_heap, 0};
}
/// Only an export has one. A gap keeps every offset of the data out of it.
inline impl::Address counter_of(const wire::RegionRecord& record) {
  return {impl::Region::host_heap, round_up(record.bytes() + 1, kCounterBytes)};
}

/// Throws unless it has 1 to 255 bytes, of which none is zero.
void check_region_name(std::string_view name);
std::string handle_of(const wire::RegionRecord& record);
wire::RegionQuery parse_handle(std::string_view handle);
/// "region 'weights'", or "export fhr1-…" if it has no name.
std::string describe(const wire::RegionRecord& record);
/// "region 'weights' of uid 1000"
std::string describe_with_owner(const wire::RegionRecord& record);
/// Why a query has found nothing that `asker` may open. It tells nobody what another user has.
Failure absence_of(const wire::RegionQuery& query, std::uint32_t asker);

std::uint64_t unix_now_ns();
inline bool has_expired(std::uint64_t expires_unix_ns) {
  return expires_unix_ns != 0 && expires_unix_ns <= unix_now_ns();
}

}  // namespace farheap
