#include "daemon/regions/endpoint_state.hpp"

#include <algorithm>

#include "daemon/memory/offers.hpp"

namespace farheap::daemon {

void EndpointState::offer(std::uint64_t bytes, ReceivedFd& memory) {
  Offers offers = take_offers();
  add_offer(*offers, bytes, memory, node_.quotas, credentials_.uid());
  offers_ = std::move(offers);
}

Offers EndpointState::take_offers() {
  if (offers_) return std::move(offers_);
  return node_.host_setup.keep(std::make_unique<std::vector<Piece>>());
}

void EndpointState::admit_region(const wire::AddRegion& request) {
  const wire::RegionRecord& record = request.record();
  if (record.owner() != credentials_.uid())
    throw Failure(Code::forbidden, "only a process of its owner can restore a region");
  if (record.is_shared() && !request.is_restored() &&
      std::ranges::count(credentials_.groups(), record.group()) == 0) {
    throw Failure(Code::forbidden, "this process is not in group ", record.group(),
                  "; share with one that it is in");
  }
  if (record.kind() != wire::RegionRecord::EXPORT || record.gpu().empty()) return;
  if (!gpu_.empty() && gpu_ != record.gpu())
    throw Failure(Code::invalid_argument, "an endpoint exports the memory of one GPU; attach another");
  gpu_ = record.gpu();
}

void EndpointState::check_may_add_ref(std::uint64_t ref) const {
  if (refs_.contains(ref))
    throw Failure(Code::invalid_argument, "the number of the region reference is in use");
  if (refs_.size() == kMaxRegionRefs)
    throw Failure(Code::exhausted, "an endpoint holds up to ", kMaxRegionRefs, " regions; close some");
}

void EndpointState::add_ref(std::uint64_t ref, const RegionKey& key) {
  check_may_add_ref(ref);
  refs_.emplace(ref, key);
}

std::optional<RegionKey> EndpointState::remove_ref(std::uint64_t ref) {
  const auto entry = refs_.extract(ref);
  if (!entry) return std::nullopt;
  return entry.mapped();
}

}  // namespace farheap::daemon
