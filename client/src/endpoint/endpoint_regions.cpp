#include "client/src/endpoint/endpoint_regions.hpp"

#include <fcntl.h>

#include <utility>

#include "client/src/base/options.hpp"
#include "client/src/endpoint/name_retry.hpp"
#include "client/src/endpoint/user_ids.hpp"
#include "common/random.hpp"
#include "proto/limits.hpp"

namespace farheap::client {
namespace {

void check_region_size(std::uint64_t bytes) {
  if (bytes == 0 || bytes > 1024 * kGiB)
    throw Failure(Code::invalid_argument, "a region has from 1 byte to 1 TiB, and this would have ", bytes,
                  " bytes");
}

/// A peer learns one of these numbers from a grant, and must not be able to guess those of other exports.
impl::Region random_local_region() { return static_cast<impl::Region>(random_id() | 4U); }

}  // namespace

bool RegionRef::try_to_keep(const Descriptor& memory, std::uint64_t bytes) {
  std::shared_ptr<const UninheritedDescriptor> kept = keep_descriptor(memory.get());
  if (kept) offers.push_back({kept, bytes});
  return kept != nullptr;
}

void RegionRef::keep(const Descriptor& memory, std::uint64_t bytes) {
  const auto copy = [&] {
    return Descriptor::checked(fcntl(memory.get(), F_DUPFD_CLOEXEC, 3), "keep a region");
  };
  offers.push_back({std::make_shared<UninheritedDescriptor>(copy), bytes});
}

std::shared_ptr<RegionRef> EndpointRegions::new_ref(wire::RegionRecord::Kind kind,
                                                    const farheap_region_options& options) {
  auto ref = std::make_shared<RegionRef>();
  ref->number = ++last_ref_;
  ref->request.set_nics(identity_.nics);
  wire::RegionRecord& record = *ref->request.mutable_record();
  record.set_id(random_id());
  record.set_kind(kind);
  if (is_set(options.name)) record.set_name(options.name);
  if (is_set(options.name) || kind == wire::RegionRecord::NAMED) check_region_name(record.name());
  if (kind != wire::RegionRecord::ENDPOINT) check_region_size(options.bytes);
  record.set_bytes(options.bytes);
  record.set_is_shared(is_set(options.group));
  if (record.is_shared()) record.set_group(find_group(options.group));
  return ref;
}

wire::FoundRegion EndpointRegions::add_region(const RequestLock& request_lock,
                                              const std::shared_ptr<RegionRef>& ref, bool is_restored) {
  wire::EndpointRequest request;
  for (const RegionRef::Offer& offer : ref->offers) {
    request.set_offer(offer.bytes);
    connection_.call(request_lock, request, {}, offer.memory->get().get());
  }
  request.set_ref(ref->number);
  *request.mutable_add_region() = ref->request;
  request.mutable_add_region()->set_is_restored(is_restored);
  wire::FoundRegion found;
  connection_.call(request_lock, request, [&](Response& response) {
    found = response.reply.region();
    *ref->request.mutable_record() = found.record();
    const std::scoped_lock lock(mutex_);
    if (!is_restored) refs_[ref->number] = ref;
  });
  return found;
}

RegionAccess EndpointRegions::add_new_region(const std::shared_ptr<RegionRef>& ref, const Shared& shared,
                                             const GpuContext* gpu) {
  if (gpu != nullptr) ref->request.mutable_record()->set_gpu(gpu->gpu().uuid());
  *ref->request.mutable_memory() = shared.memory;
  bool is_short_of_descriptors = false;
  for (const auto& [memory, bytes] : shared.pieces) {
    if (ref->try_to_keep(memory, bytes)) continue;
    is_short_of_descriptors = true;
    ref->keep(memory, bytes);
  }
  const RequestLock request_lock = connection_.lock_when_connected();
  RegionAccess found{add_region(request_lock, ref, false), ref};
  // A named region can do without the descriptors, since the daemon's keeper has them once it is published.
  // Nothing else keeps those of an export.
  if (is_short_of_descriptors && found.region.record().kind() == wire::RegionRecord::NAMED)
    ref->offers.clear();
  return found;
}

RegionAccess EndpointRegions::create(const farheap_region_options& options) {
  const std::shared_ptr<RegionRef> ref = new_ref(wire::RegionRecord::NAMED, options);
  GpuContext* gpu = options.memory == FARHEAP_GPU ? &memory_.gpu() : nullptr;
  Shared shared;
  std::unique_ptr<RegionMemory> memory = RegionMemory::make(options.bytes, gpu, shared);
  RegionAccess found = add_new_region(ref, shared, gpu);
  found.memory = std::move(memory);
  return found;
}

RegionAccess EndpointRegions::export_memory(const farheap_region_options& options, void* own) {
  const std::shared_ptr<RegionRef> ref = new_ref(wire::RegionRecord::EXPORT, options);
  const bool on_gpu = own != nullptr ? cuda::is_device_memory(own) : options.memory == FARHEAP_GPU;
  GpuContext* gpu = on_gpu ? &memory_.gpu(own) : nullptr;
  if (on_gpu && own != nullptr && cuda::Gpu::holding(own) != gpu->gpu().ordinal()) {
    throw Failure(Code::invalid_argument, "the memory is on GPU ", cuda::Gpu::holding(own),
                  " and this endpoint has bound GPU ", gpu->gpu().ordinal(), "; attach another for it");
  }
  Shared shared;
  std::unique_ptr<RegionMemory> memory;
  if (own == nullptr) {
    memory = RegionMemory::make(options.bytes, gpu, shared);
  } else if (on_gpu) {
    shared = share_gpu_memory(gpu->gpu(), own, options.bytes);
  } else {
    shared = share_host_memory(own, options.bytes);
  }
  shared.pieces.emplace_back(create_sealed_memory("farheap-counter", kCounterBytes), kCounterBytes);
  ref->counter = Mapping::shared(shared.pieces.back().first, kCounterBytes);
  const impl::Region number = random_local_region();
  ref->local_region = number;
  ref->request.set_local_region(static_cast<std::uint32_t>(number));

  RegionAccess found = add_new_region(ref, shared, gpu);
  memory_.add_export(
      {memory ? memory->whole().data : static_cast<std::byte*>(own), options.bytes, gpu, {number, 0}});
  found.memory = std::move(memory);
  found.own = own;
  return found;
}

std::shared_ptr<RegionRef> EndpointRegions::add_endpoint(const std::string& name, farheap_peer id) {
  std::shared_ptr<RegionRef> ref = new_ref(wire::RegionRecord::ENDPOINT, {.name = name.c_str()});
  ref->request.mutable_record()->set_id(id);
  add_region(connection_.lock_when_connected(), ref, false);
  return ref;
}

RegionAccess EndpointRegions::open(const wire::RegionQuery& query, std::uint64_t timeout_ns) {
  return retry_until_found(identity_.hooks, timeout_ns, [&] { return try_to_open(query); });
}

RegionAccess EndpointRegions::try_to_open(const wire::RegionQuery& query) {
  wire::EndpointRequest request;
  request.set_ref(++last_ref_);
  *request.mutable_open() = query;
  RegionAccess found;
  Descriptor memory;
  connection_.call(connection_.lock_when_connected(), request, [&](Response& response) {
    found.region = response.reply.region();
    if (response.shortage) {
      send_close(request.ref());
      throw Failure(*response.shortage);
    }
    if (response.descriptors.empty()) return;
    const wire::RegionRecord& record = found.region.record();
    found.ref = std::make_shared<RegionRef>();
    found.ref->number = request.ref();
    *found.ref->request.mutable_record() = record;
    memory = std::move(response.descriptors[0]);
    found.ref->try_to_keep(memory, round_up(record.bytes(), kChunkStep));
    const std::scoped_lock lock(mutex_);
    refs_[request.ref()] = found.ref;
  });
  const wire::RegionRecord& record = found.region.record();
  if (record.kind() == wire::RegionRecord::ENDPOINT)
    throw Failure(Code::invalid_argument, farheap::describe(record), " has no memory; connect to it instead");
  try {
    if (found.ref) found.memory = map(*found.ref, record, memory);
    if (!found.memory) found.session = sessions_.connect_to_region(query_for(record), false);
  } catch (const Failure& failure) {
    if (found.ref) release(*found.ref);
    if (failure.code() == Code::stale && !query.name().empty())
      throw Failure(Code::not_found, farheap::describe(record), " has only just gone");
    throw;
  }
  return found;
}

/// Returns null if this process has no GPU, or one that cannot or may not map the region. The region is then
/// reached through the daemon.
std::unique_ptr<RegionMemory> EndpointRegions::map(const RegionRef& ref, const wire::RegionRecord& record,
                                                   const Descriptor& memory) {
  if (record.gpu().empty()) return std::make_unique<RegionMemory>(memory, record.bytes(), nullptr);
  const auto go_through_proxy = [&](const Failure& why) {
    identity_.hooks.log(FARHEAP_LOG_INFO,
                        cat(farheap::describe(record), " is reached through the proxy: ", why.what()));
    return nullptr;
  };
  GpuContext* gpu = nullptr;
  wire::EndpointRequest request;
  request.set_ref(ref.number);
  try {
    gpu = &memory_.gpu_near(record.gpu());
    request.mutable_may_map()->set_uuid(gpu->gpu().uuid());
  } catch (const Failure& failure) {
    return go_through_proxy(failure);
  }
  try {
    connection_.call(connection_.lock_when_connected(), request);
  } catch (const Failure& failure) {
    if (failure.code() != Code::forbidden) throw;
    return go_through_proxy(failure);
  }
  try {
    return std::make_unique<RegionMemory>(memory, record.bytes(), gpu);
  } catch (const Failure& failure) {
    return go_through_proxy(failure);
  }
}

void EndpointRegions::publish(RegionRef& ref, std::uint64_t time_to_live_ns) {
  const RequestLock request_lock = connection_.lock_when_connected();
  const wire::RegionRecord& record = ref.request.record();
  if (is_published(record))
    throw Failure(Code::invalid_argument, farheap::describe(record), " is published already");
  wire::EndpointRequest request;
  request.set_ref(ref.number);
  request.set_publish(time_to_live_ns);
  connection_.call(request_lock, request, [&](Response& response) {
    *ref.request.mutable_record() = response.reply.region().record();
  });
}

void EndpointRegions::remove(const std::string& name) {
  check_region_name(name);
  wire::EndpointRequest request;
  request.set_remove(name);
  connection_.call(connection_.lock_when_connected(), request);
}

/// A failure to withdraw is ignored, since a daemon that refuses or has gone does not have the export.
void EndpointRegions::release(RegionRef& ref) {
  std::unique_lock withdrawing(withdrawal_mutex_, std::defer_lock);
  if (ref.is_export()) withdrawing.lock();
  end(ref.number, Failure(Code::removed, "the export has been withdrawn"));
  if (!ref.is_export()) return send_close(ref.number);
  wire::EndpointRequest request;
  request.set_ref(ref.number);
  request.mutable_withdraw();
  try {
    connection_.call(connection_.lock_now(), request);
  } catch (const Failure&) {
    return;
  }
}

void EndpointRegions::withdraw_exports() {
  for (const std::shared_ptr<RegionRef>& ref : refs()) {
    if (ref->is_export()) release(*ref);
  }
}

void EndpointRegions::send_close(std::uint64_t number) {
  wire::Close what;
  what.set_ref(number);
  connection_.send_close(what);
}

void EndpointRegions::end(std::uint64_t number, const Failure& why) {
  const std::scoped_lock lock(mutex_);
  const auto entry = refs_.extract(number);
  if (!entry) return;
  RegionRef& ref = *entry.mapped();
  if (ref.is_export()) {
    memory_.remove_export(ref.local_region);
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(ref.counter.data() + kClosedWordOffset)).store(1);
  }
  ref.end = why;
  ref.has_ended = true;
}

std::vector<std::shared_ptr<RegionRef>> EndpointRegions::refs() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<RegionRef>> all;
  all.reserve(refs_.size());
  for (const auto& [number, ref] : refs_) all.push_back(ref);
  return all;
}

/// A named region that the daemon refuses stays usable here, and a process of its owner may still restore it.
void EndpointRegions::restore(const RequestLock& request_lock) {
  for (const std::shared_ptr<RegionRef>& ref : refs()) {
    try {
      add_region(request_lock, ref, true);
      if (ref->has_ended && !ref->is_export()) send_close(ref->number);  // it was closed meanwhile
    } catch (const Failure& failure) {
      if (connection_.has_lost_again()) return;
      const bool is_named = ref->request.record().kind() == wire::RegionRecord::NAMED;
      if (failure.code() == Code::removed || !is_named) end(ref->number, failure);
    }
  }
}

}  // namespace farheap::client
