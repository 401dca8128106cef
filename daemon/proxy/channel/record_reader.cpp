#include "daemon/proxy/channel/record_reader.hpp"

#include "common/failure.hpp"

namespace farheap::daemon {

void throw_bad_frame(const WorkerAddress& sender, std::string_view what) {
  throw Failure(Code::internal, "node ", sender.node, " sent ", what);
}

}  // namespace farheap::daemon
