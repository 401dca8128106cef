// Checks what a client or a keeper offers as a region, before the store accepts it.
#pragma once

#include <vector>

#include "common/descriptor.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/memory/registered.hpp"
#include "proto/attach.pb.h"

namespace farheap::daemon {

/// Throws unless the request is well formed, and the offered memory fits the region's kind and size.
void check_add_region(const wire::AddRegion& request, const std::vector<Piece>& offers,
                      const Settings& settings);

/// Throws if a named region that a client restores after a restart has expired, has been removed, or comes
/// without its memory.
void check_not_removed(const wire::RegionRecord& record, const std::vector<Piece>& offers);

/// Marks a region's memory as removed. Every copy of the descriptor shows the mark, in any process. So a
/// client that restores the region late cannot undo the removal, however many daemons have run since.
void mark_removed(const Descriptor& memory);

/// Returns whether `mark_removed` was called for any copy of the descriptor.
bool is_marked_removed(const Descriptor& memory);

}  // namespace farheap::daemon
