#include "daemon/proxy/deliver/rma_queue.hpp"

namespace farheap::daemon {

bool RmaQueue::try_add(const RmaRequest& request) {
  RankMemory& memory = request.target.memory;
  const ResolvedAddress place = memory.resolve(request.address, request.bytes);
  const MemoryRegistration* registration = place.nic_registrations->on(request.lane.rail);
  if (added_ - finished_ == kMost || (registration == nullptr && staged_ == kMostStaged)) return false;
  if (!ops_) ops_ = std::make_unique<std::array<RmaOp, kMost>>();

  RmaOp& added = op(added_);
  ++added_;
  added = {std::move(added.transfer), request.lane.link.get(), &memory, place, 0, false};
  Rma& transfer = *added.transfer;
  transfer.reads = request.pulls;
  transfer.registration = registration;
  transfer.owner = memory.keep(request.address);
  transfer.remote = request.remote_address;
  transfer.key = request.key;
  transfer.state = Rma::State::waiting;
  if (registration == nullptr) {
    transfer.staging = pool_.take(request.bytes);
    ++staged_;
  }
  transfer.local = {registration != nullptr ? place.data : transfer.staging.data(), request.bytes};
  if (registration == nullptr && !request.pulls)
    added.copy = memory.read(transfer.local.data(), place, request.bytes);
  request.target.count_gpu_bytes(place, request.bytes, registration != nullptr);
  return true;
}

/// An operation that fails needs no handling here: it breaks its link, which fails the job.
bool RmaQueue::progress() {
  bool worked = false;
  // Whatever has completed did so before this pass, so one flush covers all of a GPU's.
  const RankMemory* flushed = nullptr;
  for (Serial serial = finished_; serial < added_; ++serial) {
    RmaOp& next = op(serial);
    if (next.transfer->state != Rma::State::done || next.is_delivered) continue;
    deliver(next, flushed);
    worked = true;
  }
  for (Serial serial = finished_; serial < added_; ++serial) {
    const RmaOp& next = op(serial);
    if (next.transfer->state != Rma::State::waiting || !next.memory->is_done(next.copy)) continue;
    if (next.transfer->reads) next.memory->guard().check();
    next.link->try_start(next.transfer);
    if (next.transfer->state == Rma::State::waiting) break;
    worked = true;
  }
  for (; finished_ < added_; ++finished_) {
    const RmaOp& oldest = op(finished_);
    if (!oldest.is_delivered || !oldest.memory->is_done(oldest.copy)) break;
    if (oldest.transfer->staging) --staged_;
    oldest.transfer->staging = {};
    oldest.transfer->owner.reset();
    worked = true;
  }
  return worked;
}

bool RmaQueue::has_ops_in_flight() const {
  for (Serial serial = finished_; serial < added_; ++serial) {
    if ((*ops_)[serial % kMost].transfer->state == Rma::State::in_flight) return true;
  }
  return false;
}

void RmaQueue::deliver(RmaOp& op, const RankMemory*& flushed) {
  op.is_delivered = true;
  op.link->note_activity();
  const Rma& transfer = *op.transfer;
  if (!transfer.reads) return;
  if (transfer.staging) {
    op.copy = op.memory->write(op.place, transfer.local.data(), transfer.local.size());
  } else if (op.place.on_gpu && flushed != op.memory) {
    flushed = op.memory;
    op.memory->flush_nic_writes();
  }
}

}  // namespace farheap::daemon
