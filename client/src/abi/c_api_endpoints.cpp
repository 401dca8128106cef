// The C ABI for endpoints, regions and messages.
#include "client/src/abi/c_api.hpp"
#include "client/src/base/options.hpp"
#include "client/src/bootstrap/daemon_locator.hpp"
#include "client/src/endpoint/open_region.hpp"
#include "client/src/endpoint/user_ids.hpp"

// Each of these keeps its endpoint, so that they can be closed in any order.
// NOLINTBEGIN(readability-identifier-naming): named by the C header
struct farheap_endpoint {
  std::shared_ptr<farheap::client::Endpoint> shared;
};

struct farheap_region : farheap::client::OpenRegion {
  using OpenRegion::OpenRegion;
};

struct farheap_operation {
  std::shared_ptr<farheap::client::Endpoint> endpoint;
  std::shared_ptr<farheap::client::Operation> shared;
};
// NOLINTEND(readability-identifier-naming)

using namespace farheap::client;

namespace {

Endpoint& attached(farheap_endpoint* endpoint) { return *given(endpoint, "endpoint").shared; }

Operation& usable(farheap_operation* operation) {
  if (given(operation, "operation").endpoint->is_inherited()) operation->endpoint->check();
  return *operation->shared;
}

template <class Item>
std::span<const Item> listed(const Item* items, std::size_t count, const char* name) {
  return {count > 0 ? &given(items, name) : items, count};
}

farheap_region_options checked_options(const farheap_region_options* options) {
  const farheap_region_options wide = widen<40>(&given(options, "options"), "farheap_region_options");
  checked(wide.memory);
  return wide;
}

template <class Find>
farheap_status make_region(farheap_endpoint* endpoint, farheap_region** region, Find find) {
  return guarded([&] {
    given(region, "region") = nullptr;
    RegionAccess found = find(attached(endpoint));
    *region = new farheap_region(endpoint->shared, std::move(found));
  });
}

template <class Start>
void start_operation(const std::shared_ptr<Endpoint>& endpoint, farheap_operation** operation, Start start) {
  given(operation, "operation") = nullptr;
  auto made = std::make_unique<farheap_operation>(farheap_operation{endpoint, nullptr});
  made->shared = start();
  *operation = made.release();
}

farheap_status move_blocks(farheap_region* region, const farheap_block* blocks, size_t count, bool puts,
                           uint64_t signal, farheap_operation** operation) {
  return guarded([&] {
    const auto start = [&] { return region->transfer(listed(blocks, count, "blocks"), puts, signal); };
    const std::shared_ptr<Endpoint>& endpoint = given(region, "region").endpoint();
    if (operation != nullptr) return start_operation(endpoint, operation, start);
    start()->wait(FARHEAP_FOREVER, endpoint->hooks());
  });
}

/// A rank that could not attach passes 0, so the other ranks get an error instead of waiting.
std::vector<farheap_peer> gather_peers(farheap_job& job, farheap_peer own) {
  std::vector<farheap_peer> peers(job.state.size());
  job.teams.world().run({.pattern = FARHEAP_ALL_GATHER,
                         .to = peers.data(),
                         .from = &own,
                         .count = 1,
                         .element_bytes = sizeof own});
  return peers;
}

}  // namespace

farheap_status farheap_attach(const farheap_endpoint_options* options, farheap_endpoint** endpoint) {
  return guarded([&] {
    given(endpoint, "endpoint") = nullptr;
    const farheap_endpoint_options wide = widen<48>(options, "farheap_endpoint_options");
    const DaemonLocator locator(identify_process(wide.socket, wide.hooks));
    *endpoint = new farheap_endpoint{
        std::make_shared<Endpoint>(locator.identity(), is_set(wide.name) ? wide.name : "")};
  });
}

farheap_status farheap_attach_ranks(farheap_job* job, const farheap_hooks* hooks,
                                    farheap_endpoint** endpoint) {
  return guarded([&] {
    given(endpoint, "endpoint") = nullptr;
    given(job, "job").state.check();
    Identity identity = job->state.identity();
    if (hooks != nullptr) identity.hooks.replace(*hooks);
    std::shared_ptr<Endpoint> own;
    std::optional<farheap::Failure> connect_failure;
    farheap_peer self = 0;
    try {
      own = std::make_shared<Endpoint>(std::move(identity), "");
      self = own->self();
    } catch (const farheap::Failure& failure) {
      connect_failure = failure;
    }
    std::vector<farheap_peer> peers = gather_peers(*job, self);
    if (connect_failure) throw farheap::Failure(*connect_failure);
    if (const auto absent = std::ranges::find(peers, 0); absent != peers.end()) {
      throw farheap::Failure(farheap::Code::unavailable, "rank ", absent - peers.begin(),
                             " could not attach an endpoint; its own error says why");
    }
    own->set_ranks(std::move(peers));
    *endpoint = new farheap_endpoint{std::move(own)};
  });
}

void farheap_detach(farheap_endpoint* endpoint) {
  if (endpoint != nullptr && !endpoint->shared->is_inherited()) endpoint->shared->detach();
}

void farheap_endpoint_close(farheap_endpoint* endpoint) {
  farheap_detach(endpoint);
  if (endpoint != nullptr && !endpoint->shared->is_inherited()) delete endpoint;
}

farheap_status farheap_operation_peek(farheap_operation* operation, uint64_t timeout_ns,
                                      const farheap_message** message) {
  bool has_ended = true;
  const farheap_status status =
      guarded([&] { has_ended = usable(operation).wait(timeout_ns, operation->endpoint->hooks()); });
  if (message != nullptr)
    *message = has_ended && status == FARHEAP_OK ? operation->shared->message() : nullptr;
  return has_ended ? status : report(FARHEAP_TIMED_OUT, "the operation has not ended in time; it goes on");
}

farheap_status farheap_operation_wait(farheap_operation* operation, uint64_t timeout_ns) {
  const farheap_status status = farheap_operation_peek(operation, timeout_ns, nullptr);
  if (status != FARHEAP_OK || operation->shared->take_result()) return status;
  return farheap_operation_peek(operation, 0, nullptr);  // another thread has just cancelled it
}

farheap_status farheap_operation_descriptor(farheap_operation* operation, int* descriptor) {
  return guarded([&] {
    int& made = given(descriptor, "descriptor");
    made = usable(operation).descriptor();
  });
}

void farheap_operation_cancel(farheap_operation* operation) {
  if (operation != nullptr && !operation->endpoint->is_inherited()) operation->shared->cancel();
}

void farheap_operation_close(farheap_operation* operation) {
  if (operation == nullptr || operation->endpoint->is_inherited()) return;
  const std::unique_ptr<farheap_operation> owned(operation);
  operation->shared->cancel();
  try {
    operation->shared->wait(FARHEAP_FOREVER, {});
  } catch (const farheap::Failure&) {
    return;  // it has ended
  }
}

const farheap_message* farheap_operation_message(farheap_operation* operation) {
  if (operation == nullptr || operation->endpoint->is_inherited()) return nullptr;
  const farheap_message* message = operation->shared->message();
  return message != nullptr && operation->shared->take_result() ? message : nullptr;
}

farheap_status farheap_region_create(farheap_endpoint* endpoint, const farheap_region_options* options,
                                     farheap_region** region) {
  return make_region(endpoint, region, [&](Endpoint& own) { return own.create(checked_options(options)); });
}

farheap_status farheap_region_export(farheap_endpoint* endpoint, const farheap_region_options* options,
                                     void* own, farheap_region** region) {
  return make_region(endpoint, region,
                     [&](Endpoint& maker) { return maker.export_memory(checked_options(options), own); });
}

farheap_status farheap_region_open(farheap_endpoint* endpoint, const char* name, const char* owner,
                                   uint64_t timeout_ns, farheap_region** region) {
  return make_region(endpoint, region, [&](Endpoint& own) {
    farheap::wire::RegionQuery query;
    query.set_name(&given(name, "name"));
    farheap::check_region_name(query.name());
    query.set_owner(is_set(owner) ? find_user(owner) : farheap::kOwnUid);
    return own.open(query, timeout_ns);
  });
}

farheap_status farheap_region_open_handle(farheap_endpoint* endpoint, const char* handle,
                                          farheap_region** region) {
  return make_region(endpoint, region, [&](Endpoint& own) {
    return own.open(farheap::parse_handle(&given(handle, "handle")), 0);
  });
}

farheap_status farheap_region_publish(farheap_region* region, uint64_t time_to_live_ns) {
  return guarded([&] { given(region, "region").publish(time_to_live_ns); });
}

farheap_status farheap_region_remove(farheap_endpoint* endpoint, const char* name) {
  return guarded([&] { attached(endpoint).remove(&given(name, "name")); });
}

void farheap_region_release(farheap_region* region) {
  if (region != nullptr && !region->endpoint()->is_inherited()) region->release();
}

void farheap_region_close(farheap_region* region) {
  if (region != nullptr && !region->endpoint()->is_inherited()) delete region;
}

const farheap_region_info* farheap_region_describe(const farheap_region* region) {
  return region != nullptr ? &region->info() : nullptr;
}

farheap_status farheap_region_check(farheap_region* region) {
  return guarded([&] { given(region, "region").check(); });
}

farheap_status farheap_region_put(farheap_region* region, const farheap_block* blocks, size_t count,
                                  uint64_t signal, farheap_operation** operation) {
  return move_blocks(region, blocks, count, true, signal, operation);
}

farheap_status farheap_region_get(farheap_region* region, const farheap_block* blocks, size_t count,
                                  uint64_t signal, farheap_operation** operation) {
  return move_blocks(region, blocks, count, false, signal, operation);
}

farheap_status farheap_region_apply(farheap_region* region, size_t offset, const farheap_update* update,
                                    void* old) {
  return guarded([&] {
    const farheap::impl::Atomic atomic = checked(update, false);
    const std::uint64_t value = given(region, "region").apply(offset, atomic);
    if (old != nullptr) std::memcpy(old, &value, atomic.width);
  });
}

farheap_status farheap_region_count(farheap_region* region, uint64_t* value) {
  return guarded([&] { given(value, "value") = given(region, "region").count(); });
}

farheap_status farheap_region_expect(farheap_region* region, uint64_t at_least,
                                     farheap_operation** operation) {
  return guarded([&] {
    start_operation(given(region, "region").endpoint(), operation, [&] { return region->expect(at_least); });
  });
}

farheap_status farheap_region_device(farheap_region* region, uint32_t layout, farheap_device_region* device) {
  return guarded([&] {
    check_layout(layout);
    given(device, "device") = given(region, "region").device();
  });
}

farheap_status farheap_self(farheap_endpoint* endpoint, farheap_peer* self) {
  return guarded([&] { given(self, "self") = attached(endpoint).self(); });
}

farheap_status farheap_connect(farheap_endpoint* endpoint, const char* name, uint64_t timeout_ns,
                               farheap_peer* peer) {
  return guarded([&] { given(peer, "peer") = attached(endpoint).connect(&given(name, "name"), timeout_ns); });
}

farheap_status farheap_peer_of_rank(farheap_endpoint* endpoint, int rank, farheap_peer* peer) {
  return guarded([&] { given(peer, "peer") = attached(endpoint).peer_of(rank); });
}

farheap_status farheap_send(farheap_endpoint* endpoint, farheap_peer to, uint64_t tag,
                            const farheap_part* parts, size_t count, farheap_operation** operation) {
  return guarded([&] {
    start_operation(given(endpoint, "endpoint").shared, operation,
                    [&] { return endpoint->shared->send(to, tag, listed(parts, count, "parts")); });
  });
}

farheap_status farheap_receive(farheap_endpoint* endpoint, farheap_peer from, uint64_t tag, uint64_t mask,
                               const farheap_part* parts, size_t count, farheap_operation** operation) {
  return guarded([&] {
    start_operation(given(endpoint, "endpoint").shared, operation, [&] {
      return endpoint->shared->receive(from, tag, mask, listed(parts, count, "parts"));
    });
  });
}
