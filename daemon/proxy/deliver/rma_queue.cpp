#include "daemon/proxy/deliver/rma_queue.hpp"

namespace farheap::daemon {

bool RmaQueue::try_add(const Order& order) {
  RankMemory& memory = order.target.memory;
  const Place place = memory.resolve(order.address, order.bytes);
  const MemoryRegistration* registration = place.nic_registrations->on(order.lane.rail);
  if (added_ - finished_ == kMost || (registration == nullptr && staged_ == kMostStaged)) return false;
  if (!hauls_) hauls_ = std::make_unique<std::array<Haul, kMost>>();

  Haul& added = haul(added_++);
  added = {std::move(added.transfer), order.lane.link.get(), &memory, place, 0, false};
  Rma& transfer = *added.transfer;
  transfer.reads = order.pulls;
  transfer.registration = registration;
  transfer.owner = memory.keep(order.address);
  transfer.remote = order.lent_address;
  transfer.key = order.key;
  transfer.state = Rma::State::waiting;
  if (registration == nullptr) {
    transfer.staging = pool_.take(order.bytes);
    ++staged_;
  }
  transfer.local = {registration != nullptr ? place.data : transfer.staging.data(), order.bytes};
  if (registration == nullptr && !order.pulls)
    added.copy = memory.read(transfer.local.data(), place, order.bytes);
  order.target.count_gpu_bytes(place, order.bytes, registration != nullptr);
  return true;
}

/// One that fails breaks its link, which fails the job.
bool RmaQueue::progress() {
  bool worked = false;
  // Whatever has completed did so before this pass, so one flush covers all of a GPU's.
  const RankMemory* flushed = nullptr;
  for (Serial serial = finished_; serial < added_; ++serial) {
    Haul& next = haul(serial);
    if (next.transfer->state != Rma::State::done || next.has_landed) continue;
    land(next, flushed);
    worked = true;
  }
  for (Serial serial = finished_; serial < added_; ++serial) {
    const Haul& next = haul(serial);
    if (next.transfer->state != Rma::State::waiting || !next.memory->reached(next.copy)) continue;
    if (next.transfer->reads) next.memory->guard().check();
    next.link->try_start(next.transfer);
    if (next.transfer->state == Rma::State::waiting) break;
    worked = true;
  }
  for (; finished_ < added_; ++finished_) {
    const Haul& oldest = haul(finished_);
    if (!oldest.has_landed || !oldest.memory->reached(oldest.copy)) break;
    if (oldest.transfer->staging) --staged_;
    oldest.transfer->staging = {};
    oldest.transfer->owner.reset();
    worked = true;
  }
  return worked;
}

bool RmaQueue::is_moving() const {
  for (Serial serial = finished_; serial < added_; ++serial) {
    if ((*hauls_)[serial % kMost].transfer->state == Rma::State::moving) return true;
  }
  return false;
}

void RmaQueue::land(Haul& haul, const RankMemory*& flushed) {
  haul.has_landed = true;
  haul.link->hear();
  const Rma& transfer = *haul.transfer;
  if (!transfer.reads) return;
  if (transfer.staging) {
    haul.copy = haul.memory->write(haul.place, transfer.local.data(), transfer.local.size());
  } else if (haul.place.on_gpu && std::exchange(flushed, haul.memory) != haul.memory) {
    haul.memory->stream().flush_nic_writes();
  }
}

}  // namespace farheap::daemon
