#include "tools/cli/daemon_status.hpp"

#include "proto/daemon_connection.hpp"
#include "proto/problem.hpp"

namespace farheap::cli {

Status fetch_status(const std::string& socket) {
  const Descriptor descriptor = create_packet_socket();
  DaemonConnection connection(descriptor, socket);
  wire::Request request;
  request.mutable_status();
  connection.send(request);

  for (Status status;;) {
    const wire::Reply reply = connection.receive().reply;
    if (reply.has_refused()) throw to_failure(reply.refused());
    if (reply.has_daemon_status()) status.daemon = reply.daemon_status();
    if (reply.has_node_status()) status.nodes.push_back(reply.node_status());
    if (reply.has_job_status()) status.jobs.push_back(reply.job_status());
    if (reply.has_done()) return status;
  }
}

}  // namespace farheap::cli
