#include "daemon/regions/store/region_checks.hpp"

#include <fcntl.h>

#include <string_view>

#include "daemon/memory/chunk.hpp"
#include "daemon/memory/offers.hpp"
#include "proto/limits.hpp"
#include "proto/regions.hpp"

namespace farheap::daemon {
namespace {

/// All copies of a descriptor share their status flags, and this flag has no effect on memory.
constexpr int kRemovedFlag = O_APPEND;

/// The daemon keeps the file after its user has gone, so it must not grow beyond the size that the quota
/// counts.
void check_sealed_file(const Descriptor& file, std::uint64_t bytes) {
  if (size_of_offered_file(file) != bytes || (fcntl(file.get(), F_GET_SEALS) & F_SEAL_GROW) == 0)
    throw Failure(Code::invalid_argument, "a named region's file must be sealed at the region's size");
  check_fits_in_host(bytes, 1);
}

}  // namespace

void check_add_region(const wire::AddRegion& request, const std::vector<Piece>& offers,
                      const Settings& settings) {
  const wire::RegionRecord& record = request.record();
  const auto require = [&](bool condition, std::string_view otherwise) {
    if (!condition) throw Failure(Code::invalid_argument, "cannot keep the region: ", otherwise);
  };
  require(wire::RegionRecord::Kind_IsValid(record.kind()) && record.id() != 0, "it needs a kind and an id");
  require(record.gpu().size() <= kMaxNameBytes && record.ByteSizeLong() <= 4 * kMaxNameBytes,
          "its record is too long");
  if (record.kind() == wire::RegionRecord::NAMED || !record.name().empty()) check_region_name(record.name());
  if (record.kind() == wire::RegionRecord::ENDPOINT)
    return require(offers.empty() && record.gpu().empty() && !record.is_shared(),
                   "an endpoint has no memory");

  Registered::check_size(record.bytes());
  if (record.kind() == wire::RegionRecord::EXPORT) {
    require(!offers.empty() && impl::Region{request.local_region()} > impl::Region::gpu_heap,
            "it needs a counter and a number");
    require(!request.memory().has_new_cuda_ipc() && request.memory().has_host_file() == record.gpu().empty(),
            "its memory is not of its kind");
    if (request.memory().has_cuda_ipc()) check_may_take_ipc(record.owner(), settings);
    return;
  }
  require(offers.size() == 1, "one piece of memory must be offered");
  if (record.gpu().empty()) check_sealed_file(offers[0].memory, record.bytes());
  require(record.gpu().empty() || offers[0].bytes == round_up(record.bytes(), kChunkStep),
          "its memory is not of its size");
}

void check_not_removed(const wire::RegionRecord& record, const std::vector<Piece>& offers) {
  if (has_expired(record.expires_unix_ns()))
    throw Failure(Code::removed, describe(record), " has expired; close it");
  if (offers.empty()) {
    throw Failure(Code::removed, describe(record),
                  is_published(record) ? " has been removed, or has gone with its daemon; close it"
                                       : " has gone with its daemon before it was published, as this process "
                                         "had no descriptor to spare for it; raise `ulimit -n`");
  }
  if (is_marked_removed(offers.front().memory))
    throw Failure(Code::removed, describe(record), " has been removed; close it");
}

void mark_removed(const Descriptor& memory) {
  fcntl(memory.get(), F_SETFL, fcntl(memory.get(), F_GETFL) | kRemovedFlag);
}

bool is_marked_removed(const Descriptor& memory) {
  return (fcntl(memory.get(), F_GETFL) & kRemovedFlag) != 0;
}

}  // namespace farheap::daemon
