#include "daemon/attach/received_fd.hpp"

#include "daemon/attach/async_close.hpp"

namespace farheap::daemon {

ReceivedFd::~ReceivedFd() {
  if (packet_ != nullptr && packet_->attachment)
    async_close(std::move(packet_->attachment), std::move(reservation_));
}

const Descriptor& ReceivedFd::memory() const {
  if (packet_ != nullptr) packet_->check_attachment();
  if (packet_ == nullptr || !packet_->attachment)
    throw Failure(Code::invalid_argument, "the request must come with a descriptor of its memory");
  if (!may_be_memory(packet_->attachment)) {
    throw Failure(Code::invalid_argument, "cannot take the memory: its file could shrink, or is no memory; ",
                  "use memfd_create with MFD_ALLOW_SEALING");
  }
  return packet_->attachment;
}

Descriptor ReceivedFd::take() {
  memory();
  return std::move(packet_->attachment);
}

}  // namespace farheap::daemon
