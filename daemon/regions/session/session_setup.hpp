// Sets up one end of a session on the worker, for which a session is a job of two ranks.
#pragma once

#include "daemon/context/node_context.hpp"
#include "daemon/regions/session/endpoint_sessions.hpp"
#include "daemon/regions/session/session_end.hpp"
#include "daemon/regions/store/stored_region.hpp"

namespace farheap::daemon {

/// Creates the end's ring and inbox against the initiator's quota, puts their descriptors in `end`, and
/// installs the end on the worker. `endpoint` is null for the end at a region. If it throws, the worker has
/// no job for this end.
void install_session_end(const NodeContext& node, SessionEndId id, SessionEnd& end,
                         EndpointSessions* endpoint, const wire::SessionMessage::Open& open,
                         const Rails& rails);

/// Makes a region's memory and counter the heaps of a session's target. Call it after `install_session_end`.
void install_target_region(Worker& worker, JobId session, const StoredRegion& region);

}  // namespace farheap::daemon
