#include "client/src/connection/recovery_state.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

namespace farheap::client {
namespace {

rlim_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_max;
}

void check_kept(const RecoveryState::Message& message) {
  if (message.attachment) return;
  throw Failure(Code::exhausted, "this process was too near its limit of ", descriptor_limit(),
                " descriptors to keep those of its memory for a new daemon; raise it with ulimit -n");
}

}  // namespace

RecoveryState::Kept RecoveryState::keep_offered(int descriptor) {
  struct stat status {};
  if (fcntl(descriptor, F_GET_SEALS) < 0 || fstat(descriptor, &status) != 0)
    return keep_descriptor(descriptor);
  if (files_.size() > 2 * files_at_sweep_) {
    std::erase_if(files_, [](const auto& file) { return file.second.expired(); });
    files_at_sweep_ = files_.size();
  }
  auto& known = files_[{status.st_dev, status.st_ino}];
  Kept kept = known.lock();
  if (kept) return kept;
  kept = keep_descriptor(descriptor);
  known = kept;
  return kept;
}

void RecoveryState::note_request(const wire::Request& request, int attachment) {
  Kept kept = attachment >= 0 ? keep_offered(attachment) : nullptr;
  if (request.has_released()) {
    for (const wire::Extent& allocation : request.released().allocations())
      allocations_.note_release(allocation);
  } else if (request.has_allocate()) {
    allocations_.note_request(request.allocate());
    adopted_[request.allocate().id()] = std::move(kept);
  } else {
    open_ = {request, std::move(kept)};
  }
}

std::vector<RecoveryState::Message> RecoveryState::open_requests() const {
  std::vector<Message> requests;
  for (const auto& [id, allocate] : allocations_.open_requests()) {
    Message& message = requests.emplace_back();
    *message.request.mutable_allocate() = allocate;
    message.attachment = adopted_.at(id);
  }
  if (open_) requests.push_back(*open_);
  return requests;
}

bool RecoveryState::is_last(const wire::Reply& reply) const {
  return !reply.has_node() && !reply.has_chunk() && (!reply.has_ring() || is_in_job_);
}

void RecoveryState::note_answer(const std::vector<Received>& replies) {
  if (replies.back().reply.allocation() != 0) return note_allocation(replies);
  if (!open_) return;
  const auto& [reply, attachment] = replies.back();
  const wire::Request& request = open_->request;
  if (reply.has_joined()) note_joining(replies);
  if (reply.has_ring()) *add_ring(attachment).mutable_gpu() = request.bind_gpu();
  if (reply.has_registered()) {
    regions_[reply.registered().region()] = {request.register_memory(), offers_};
    reattach_.set_last_region(reply.registered().region());
  }
  if (reply.has_done() && request.has_deregister()) regions_.erase(request.deregister());
  if (reply.has_done() && request.has_leave()) *this = {};

  if (open_ && open_->request.has_offer() && reply.has_done()) {
    offers_.push_back(std::move(*open_));
  } else {
    offers_.clear();
  }
  open_.reset();
}

wire::RestoreItem& RecoveryState::add_ring(const Descriptor& memory) {
  Message& message = rings_.emplace_back();
  message.attachment = keep_descriptor(memory.get());
  return *message.request.mutable_restore();
}

void RecoveryState::note_joining(const std::vector<Received>& replies) {
  *reattach_.mutable_join() = open_->request.join();
  reattach_.mutable_join()->clear_secret();
  for (const auto& [reply, attachment] : replies) {
    if (reply.has_node()) later_nodes_.push_back(reply.node());
    if (reply.has_ring()) add_ring(attachment).mutable_ring();
  }
  const auto own = std::ranges::find_if(later_nodes_, [&](const wire::NodeRanks& node) {
    return std::ranges::count(node.ranks(), reattach_.join().rank()) > 0;
  });
  *reattach_.mutable_local_ranks() = own->ranks();
  std::rotate(later_nodes_.begin(), own + 1, later_nodes_.end());
  later_nodes_.pop_back();
  *reattach_.mutable_joined() = replies.back().reply.joined();
  doorbell_ = replies.back().attachment.get();
  is_in_job_ = true;
}

void RecoveryState::note_allocation(const std::vector<Received>& replies) {
  const std::uint64_t id = replies.back().reply.allocation();
  for (const auto& [reply, attachment] : replies) {
    if (!reply.has_chunk()) continue;
    if (reply.chunk().rank() != reattach_.join().rank()) {
      if (reply.chunk().extent().heap() == wire::GPU_HEAP)
        maps_gpu_of_.try_emplace(reply.chunk().rank(), static_cast<bool>(attachment));
      continue;
    }
    allocations_.note_chunk(id, reply.chunk());
    Message& message = chunks_[{reply.chunk().extent().heap(), reply.chunk().extent().offset()}];
    *message.request.mutable_restore()->mutable_chunk() = reply.chunk();
    message.attachment = keep_descriptor(attachment.get());
  }
  allocations_.note_answer(replies.back().reply);
  adopted_.erase(id);
}

void RecoveryState::note_retired(const wire::Retired& retired) {
  for (const wire::Extent& chunk : retired.chunks()) chunks_.erase({chunk.heap(), chunk.offset()});
  allocations_.note_retired(retired);
}

wire::NodeRanks RecoveryState::next_node() const {
  wire::NodeRanks next;
  for (auto node = later_nodes_.begin(); node != later_nodes_.end() && next.ranks().empty(); ++node) {
    next.set_name(node->name());
    for (const std::uint32_t rank : node->ranks()) {
      if (!absent_.contains(rank)) next.add_ranks(rank);
    }
  }
  return next;
}

wire::Request RecoveryState::reattach_request(bool was_warned) const {
  wire::Request request;
  wire::Reattach& reattach = *request.mutable_reattach();
  reattach = reattach_;
  reattach.mutable_absent()->Add(absent_.begin(), absent_.end());
  reattach.set_was_warned(was_warned);
  *reattach.mutable_next_node() = next_node();
  return request;
}

std::vector<RecoveryState::Message> RecoveryState::restore_messages() const {
  std::vector<Message> messages;
  const auto add = [&](const Message& message) {
    check_kept(message);
    messages.push_back(message);
  };
  const auto add_item = [&] { return messages.emplace_back().request.mutable_restore(); };
  std::ranges::for_each(rings_, add);
  for (const auto& [rank, is_mapped] : maps_gpu_of_) {
    // The last ring is that of the GPU.
    if (is_mapped) messages.back().request.mutable_restore()->mutable_gpu()->add_mapped_ranks(rank);
  }
  for (const auto& [start, chunk] : chunks_) add(chunk);
  for (const auto& [id, region] : regions_) {
    if (region.request.has_new_cuda_ipc()) {
      throw Failure(Code::job_failed, "memory from register_new goes with the daemon; ",
                    "allocate from the heap or register your own if a job must outlast a restart");
    }
    std::ranges::for_each(region.offers, add);
    wire::RestoreItem::Region& item = *add_item()->mutable_region();
    item.set_id(id);
    *item.mutable_register_memory() = region.request;
  }
  for (wire::AllocationTablePage& page : allocations_.pages()) *add_item()->mutable_page() = std::move(page);
  add_item()->mutable_end();
  std::ranges::for_each(offers_, add);
  return messages;
}

void RecoveryState::replace_doorbell(const Descriptor& doorbell) const {
  if (dup3(doorbell.get(), doorbell_, O_CLOEXEC) < 0) throw_errno("replace the doorbell");
}

}  // namespace farheap::client
