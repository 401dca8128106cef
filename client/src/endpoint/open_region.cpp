#include "client/src/endpoint/open_region.hpp"

namespace farheap::client {
namespace {

/// Kernels are told that a session's heaps are at these addresses. No real address is this high, so a real
/// pointer is never mistaken for one of them.
unsigned char* remote_address(impl::Address address) {
  const std::uintptr_t heap = std::uintptr_t{2U + impl::heap_index(address.region)} << 60U;
  return reinterpret_cast<unsigned char*>(heap + address.offset);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

OpenRegion::OpenRegion(std::shared_ptr<Endpoint> endpoint, RegionAccess found)
    : endpoint_(std::move(endpoint)),
      access_(std::move(found)),
      info_{record().name().c_str(),
            handle_.c_str(),
            access_.region.node().c_str(),
            access_.memory ? access_.memory->whole().data : access_.own,
            record().bytes(),
            record().gpu().empty() ? FARHEAP_HOST : FARHEAP_GPU,
            -1} {
  if (info_.memory == FARHEAP_GPU && info_.data != nullptr)
    info_.gpu = endpoint_->memory().gpu().gpu().ordinal();
}

/// Kernels must end before their memory goes. A kernel that is waiting ends when it sees its session fail.
void OpenRegion::release() {
  const std::scoped_lock lock(mutex_);
  if (is_released_.exchange(true)) return;
  access_.session.reset();  // operations that are under way keep it
  for (const KernelAccess& used : kernel_accesses_)
    used.session->close(Failure(Code::cancelled, "the region was closed"));
  if (!kernel_accesses_.empty()) kernel_accesses_.back().gpu_context.gpu().wait_idle();
  if (access_.ref) endpoint_->regions().release(*access_.ref);
}

void OpenRegion::check_unreleased() const {
  if (is_released_)
    throw Failure(Code::invalid_argument, describe(record()), " has been closed; open it again");
}

void OpenRegion::check_usable() {
  endpoint_->check();
  check_unreleased();
  if (access_.ref && access_.ref->has_ended) throw Failure(*access_.ref->end);
}

void OpenRegion::check() {
  check_usable();
  if (!access_.ref) session();
  const std::scoped_lock lock(mutex_);
  if (kernel_accesses_.empty() || !kernel_accesses_.back().session->has_failed()) return;
  Session& failed = *kernel_accesses_.back().session;
  failed.close(failed.failure());
  throw failed.failure();
}

void OpenRegion::check_within(std::uint64_t offset, std::uint64_t bytes) const {
  if (offset <= info_.bytes && bytes <= info_.bytes - offset) return;
  throw Failure(Code::invalid_argument, bytes, " bytes at offset ", offset, " are not within the ",
                info_.bytes, " of ", describe(record()));
}

void OpenRegion::publish(std::uint64_t time_to_live_ns) {
  check_usable();
  if (!is_direct()) throw Failure(Code::invalid_argument, describe(record()), " is published already");
  if (const GpuContext* gpu_context = access_.memory->whole().gpu) gpu_context->gpu().finish();
  endpoint_->regions().publish(*access_.ref, time_to_live_ns);
}

std::shared_ptr<Session> OpenRegion::session() {
  const std::scoped_lock lock(mutex_);
  check_unreleased();
  if (access_.session && !access_.session->has_failed()) return access_.session;
  const std::optional<Failure> before =
      access_.session ? std::optional(access_.session->failure()) : std::nullopt;
  if (before && before->code() == Code::removed) throw Failure(*before);
  try {
    access_.session = endpoint_->sessions().connect_to_region(query_for(record()), false);
    return access_.session;
  } catch (const Failure& failure) {
    if (failure.code() == Code::stale && before && before->code() == Code::peer_lost) throw Failure(*before);
    throw;
  }
}

std::shared_ptr<Operation> OpenRegion::transfer(std::span<const farheap_block> blocks, bool puts,
                                                std::uint64_t signal) {
  check_usable();
  if (signal != 0 && record().kind() != wire::RegionRecord::EXPORT)
    throw Failure(Code::invalid_argument, describe(record()),
                  " has no counter; only an export can be signalled");
  std::vector<Session::Block> checked;
  for (const farheap_block& block : blocks) {
    try {
      check_within(block.offset, block.bytes);
      if (block.bytes > 0)
        checked.push_back({endpoint_->memory().describe(block.local, block.bytes),
                           {data_of(record()).region, block.offset}});
    } catch (const Failure& failure) {
      throw Failure(failure.code(), blocks.size() > 1 ? cat("block ", &block - blocks.data(), ": ") : "",
                    failure.what());
    }
  }
  if (is_direct()) {
    for (const auto& [local, remote] : checked) {
      const LocalBuffer there = access_.memory->whole().slice(remote.offset, local.bytes);
      if (puts) {
        there.copy_from(local);
      } else {
        local.copy_from(there);
      }
    }
    const auto done = std::make_shared<AsyncOp>();
    done->finish();
    return done;
  }

  const std::shared_ptr<Session> through = session();
  if (puts) {
    for (const auto& [local, remote] : checked) through->put(remote, local);
  } else {
    through->get(checked);
  }
  if (signal != 0) {
    through->fence();
    through->update(impl::update_for(impl::counting(nullptr, signal), counter_of(record())));
  }
  return std::make_shared<SessionOp>(through);
}

/// Only the daemon applies atomics to a region in GPU memory, since a process of another node may open the
/// region at any time.
std::uint64_t OpenRegion::apply(std::uint64_t offset, const impl::Atomic& atomic) {
  check_usable();
  check_within(offset, atomic.width);
  if (offset % atomic.width != 0)
    throw Failure(Code::invalid_argument, "the word at offset ", offset, " is not aligned to ", atomic.width,
                  " bytes");
  if (is_direct() && info_.memory == FARHEAP_HOST)
    return HostCaller::apply(access_.memory->whole().data + offset, atomic);
  return session()->fetch(impl::update_for(atomic, {data_of(record()).region, offset}), atomic.expected);
}

farheap_counter* OpenRegion::own_counter() const {
  return access_.ref ? reinterpret_cast<farheap_counter*>(access_.ref->counter.data()) : nullptr;
}

std::uint64_t OpenRegion::count() {
  check_usable();
  if (own_counter() == nullptr)
    throw Failure(Code::invalid_argument, "only the maker of an export has a counter, and this is ",
                  describe(record()), " as it was opened");
  return impl::count_of(own_counter());
}

std::shared_ptr<Operation> OpenRegion::expect(std::uint64_t at_least) {
  const auto op = std::make_shared<PollOp>(endpoint_->engine());
  op->counter = own_counter();
  op->at_least = at_least;
  op->is_over = [ref = access_.ref, counter = own_counter(), at_least] {
    const bool is_reached = impl::count_of(counter) >= at_least;
    if (!is_reached && ref->has_ended) throw Failure(*ref->end);
    return is_reached;
  };
  if (count() >= at_least) {
    op->finish();
  } else {
    endpoint_->engine().post(op);
  }
  return op;
}

farheap_device_region OpenRegion::device() {
  check_usable();
  const std::scoped_lock lock(mutex_);
  if (kernel_accesses_.empty() || kernel_accesses_.back().session->has_failed()) prepare_for_kernels();
  const bool has_counter = record().kind() == wire::RegionRecord::EXPORT;
  return {{kernel_accesses_.back().gpu_context.kernel_context().address, static_cast<int>(kInitiator), 2},
          info_.memory == FARHEAP_GPU || data_pin_ ? info_.data : nullptr,
          info_.bytes,
          remote_address(data_of(record())),
          has_counter ? reinterpret_cast<farheap_counter*>(remote_address(counter_of(record()))) : nullptr,
          own_counter()};
}

void OpenRegion::prepare_for_kernels() {
  const cuda::Gpu& gpu = endpoint_->memory().gpu().gpu();
  const cuda::RelaxedCaptureScope relaxed_capture;
  if (!counter_pin_ && own_counter() != nullptr) counter_pin_.emplace(gpu, own_counter(), kCounterBytes);
  if (!data_pin_ && access_.memory && info_.memory == FARHEAP_HOST) {
    data_pin_.emplace(gpu, info_.data, info_.bytes);
    access_.memory->share_with_children();
  }
  if (!kernel_accesses_.empty())
    kernel_accesses_.back().session->close(kernel_accesses_.back().session->failure());

  std::list<KernelAccess> made;
  made.emplace_back(endpoint_->sessions().connect_to_region(query_for(record()), true), gpu.ordinal());
  GpuContext& gpu_context = made.back().gpu_context;
  const int heap = impl::heap_index(data_of(record()).region);
  std::array<impl::Peer, 2> peers{};
  if (is_direct()) {
    peers[1].heaps[0] = remote_address({impl::Region::host_heap, 0});  // so that it counts as on this node
    peers[1].heaps[heap] = static_cast<unsigned char*>(info_.data);
  }
  impl::JobContext context{
      .size = 2,
      .heaps = {remote_address({impl::Region::host_heap, 0}), remote_address({impl::Region::gpu_heap, 0})},
      .peers = peers.data(),
      .status = &gpu_context.ring().status,
      .timeout_ns = FARHEAP_FOREVER};
  context.heap_limits[heap] = info_.bytes;
  if (record().kind() == wire::RegionRecord::EXPORT)
    context.heap_limits[0] = counter_of(record()).offset + sizeof(farheap_counter);
  gpu_context.install_context(context);
  kernel_accesses_.splice(kernel_accesses_.end(), made);
}

}  // namespace farheap::client
