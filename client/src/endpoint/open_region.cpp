#include "client/src/endpoint/open_region.hpp"

namespace farheap::client {
namespace {

/// Where kernels are told that a tie's heaps are. No real address is this high, so none is taken for one of
/// them.
unsigned char* far_address(impl::Address address) {
  const std::uintptr_t heap = std::uintptr_t{2U + impl::heap_index(address.region)} << 60U;
  return reinterpret_cast<unsigned char*>(heap + address.offset);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

OpenRegion::OpenRegion(std::shared_ptr<Endpoint> endpoint, Found found)
    : endpoint_(std::move(endpoint)),
      found_(std::move(found)),
      info_{record().name().c_str(),
            handle_.c_str(),
            found_.region.node().c_str(),
            found_.memory ? found_.memory->whole().data : found_.own,
            record().bytes(),
            record().gpu().empty() ? FARHEAP_HOST : FARHEAP_GPU,
            -1} {
  if (info_.memory == FARHEAP_GPU && info_.data != nullptr)
    info_.gpu = endpoint_->memory().gpu().gpu().ordinal();
}

/// Kernels must end before their memory goes, and any that wait will end once they see a failure.
void OpenRegion::release() {
  const std::scoped_lock lock(mutex_);
  if (is_released_.exchange(true)) return;
  found_.tie.reset();  // operations that are under way keep it
  for (const ForKernels& used : for_kernels_)
    used.tie->cut(Failure(Code::cancelled, "the region was closed"));
  if (!for_kernels_.empty()) for_kernels_.back().side.gpu().wait_idle();
  if (found_.hold) endpoint_->release(*found_.hold);
}

void OpenRegion::check_unreleased() const {
  if (is_released_)
    throw Failure(Code::invalid_argument, describe(record()), " has been closed; open it again");
}

void OpenRegion::check_there() {
  endpoint_->check();
  check_unreleased();
  if (found_.hold && found_.hold->has_ended) throw Failure(*found_.hold->end);
}

void OpenRegion::check() {
  check_there();
  if (!found_.hold) tie();
  const std::scoped_lock lock(mutex_);
  if (for_kernels_.empty() || !for_kernels_.back().tie->has_failed()) return;
  Tie& failed = *for_kernels_.back().tie;
  failed.cut(failed.failure());
  throw failed.failure();
}

void OpenRegion::check_within(std::uint64_t offset, std::uint64_t bytes) const {
  if (offset <= info_.bytes && bytes <= info_.bytes - offset) return;
  throw Failure(Code::invalid_argument, bytes, " bytes at offset ", offset, " are not within the ",
                info_.bytes, " of ", describe(record()));
}

void OpenRegion::publish(std::uint64_t time_to_live_ns) {
  check_there();
  if (!is_direct()) throw Failure(Code::invalid_argument, describe(record()), " is published already");
  if (const GpuContext* side = found_.memory->whole().gpu) side->gpu().finish();
  endpoint_->publish(*found_.hold, time_to_live_ns);
}

std::shared_ptr<Tie> OpenRegion::tie() {
  const std::scoped_lock lock(mutex_);
  check_unreleased();
  if (found_.tie && !found_.tie->has_failed()) return found_.tie;
  const std::optional<Failure> before = found_.tie ? std::optional(found_.tie->failure()) : std::nullopt;
  if (before && before->code() == Code::removed) throw Failure(*before);
  try {
    return found_.tie = endpoint_->make_tie(query_for(record()), false);
  } catch (const Failure& failure) {
    if (failure.code() == Code::stale && before && before->code() == Code::peer_lost) throw Failure(*before);
    throw;
  }
}

std::shared_ptr<Operation> OpenRegion::transfer(std::span<const farheap_block> blocks, bool puts,
                                                std::uint64_t signal) {
  check_there();
  if (signal != 0 && record().kind() != wire::RegionRecord::EXPORT)
    throw Failure(Code::invalid_argument, describe(record()),
                  " has no counter; only an export can be signalled");
  std::vector<std::pair<std::uint64_t, Local>> locals;
  for (const farheap_block& block : blocks) {
    try {
      check_within(block.offset, block.bytes);
      if (block.bytes > 0)
        locals.emplace_back(block.offset, endpoint_->memory().describe(block.local, block.bytes));
    } catch (const Failure& failure) {
      throw Failure(failure.code(), blocks.size() > 1 ? cat("block ", &block - blocks.data(), ": ") : "",
                    failure.what());
    }
  }
  if (is_direct()) {
    for (const auto& [offset, local] : locals) {
      const Local there = found_.memory->whole().slice(offset, local.bytes);
      puts ? there.copy_from(local) : local.copy_from(there);
    }
    const auto done = std::make_shared<Errand>();
    done->finish();
    return done;
  }

  const std::shared_ptr<Tie> through = tie();
  for (const auto& [offset, local] : locals) {
    const impl::Address there{data_of(record()).region, offset};
    puts ? through->put(there, local) : through->get(local, there);
  }
  if (signal != 0) {
    through->fence();
    through->update(impl::update_for(impl::counting(nullptr, signal), counter_of(record())));
  }
  return std::make_shared<Batch>(through);
}

/// The agent for a region in GPU memory is its daemon, since a process of another node may come at any time.
std::uint64_t OpenRegion::apply(std::uint64_t offset, const impl::Atomic& atomic) {
  check_there();
  check_within(offset, atomic.width);
  if (offset % atomic.width != 0)
    throw Failure(Code::invalid_argument, "the word at offset ", offset, " is not aligned to ", atomic.width,
                  " bytes");
  if (is_direct() && info_.memory == FARHEAP_HOST)
    return HostCaller(-1, nullptr, false)
        .apply(found_.memory->whole().data + offset, impl::Region::host_heap, atomic);
  return tie()->fetch(impl::update_for(atomic, {data_of(record()).region, offset}), atomic.expected);
}

farheap_counter* OpenRegion::own_counter() const {
  return found_.hold ? reinterpret_cast<farheap_counter*>(found_.hold->counter.data()) : nullptr;
}

std::uint64_t OpenRegion::count() {
  check_there();
  if (own_counter() == nullptr)
    throw Failure(Code::invalid_argument, "only the maker of an export has a counter, and this is ",
                  describe(record()), " as it was opened");
  return impl::count_of(own_counter());
}

std::shared_ptr<Operation> OpenRegion::expect(std::uint64_t at_least) {
  const auto vigil = std::make_shared<Vigil>(endpoint_->messenger());
  vigil->counter = own_counter();
  vigil->at_least = at_least;
  vigil->is_over = [hold = found_.hold, counter = own_counter(), at_least] {
    const bool is_reached = impl::count_of(counter) >= at_least;
    if (!is_reached && hold->has_ended) throw Failure(*hold->end);
    return is_reached;
  };
  count() >= at_least ? vigil->finish() : endpoint_->messenger().post(vigil);
  return vigil;
}

farheap_device_region OpenRegion::device() {
  check_there();
  const std::scoped_lock lock(mutex_);
  if (for_kernels_.empty() || for_kernels_.back().tie->has_failed()) prepare_for_kernels();
  const bool has_counter = record().kind() == wire::RegionRecord::EXPORT;
  return {{for_kernels_.back().side.kernel_context().address, static_cast<int>(kInitiator), 2},
          info_.memory == FARHEAP_GPU || data_pin_ ? info_.data : nullptr,
          info_.bytes,
          far_address(data_of(record())),
          has_counter ? reinterpret_cast<farheap_counter*>(far_address(counter_of(record()))) : nullptr,
          own_counter()};
}

void OpenRegion::prepare_for_kernels() {
  const cuda::Gpu& gpu = endpoint_->memory().gpu().gpu();
  const cuda::RelaxedCaptureScope relaxed_capture;
  if (!counter_pin_ && own_counter() != nullptr) counter_pin_.emplace(gpu, own_counter(), kCounterBytes);
  if (!data_pin_ && found_.memory && info_.memory == FARHEAP_HOST) {
    data_pin_.emplace(gpu, info_.data, info_.bytes);
    found_.memory->share_with_children();
  }
  if (!for_kernels_.empty()) for_kernels_.back().tie->cut(for_kernels_.back().tie->failure());

  std::list<ForKernels> made;
  GpuContext& side = made.emplace_back(endpoint_->make_tie(query_for(record()), true), gpu.ordinal()).side;
  const int heap = impl::heap_index(data_of(record()).region);
  std::array<impl::Peer, 2> peers{};
  if (is_direct()) {
    peers[1].heaps[0] = far_address({impl::Region::host_heap, 0});  // so that it counts as near
    peers[1].heaps[heap] = static_cast<unsigned char*>(info_.data);
  }
  impl::JobContext context{
      .size = 2,
      .heaps = {far_address({impl::Region::host_heap, 0}), far_address({impl::Region::gpu_heap, 0})},
      .gpu_agent_from = UINT64_MAX,
      .peers = peers.data(),
      .status = &side.ring().status,
      .timeout_ns = FARHEAP_FOREVER};
  context.heap_limits[heap] = info_.bytes;
  if (record().kind() == wire::RegionRecord::EXPORT)
    context.heap_limits[0] = counter_of(record()).offset + sizeof(farheap_counter);
  side.install_context(context);
  for_kernels_.splice(for_kernels_.end(), made);
}

}  // namespace farheap::client
