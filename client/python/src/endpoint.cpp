// Endpoints, regions and operations. The C interface lets them be closed in any order, so these only own
// handles.
#include "farheap/endpoint.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "client/python/src/job.hpp"

namespace farheap::python {
namespace {

using namespace nb::literals;

/// Closing can wait for a daemon or a GPU, and so is done without the GIL.
template <class Handle, void (*Close)(Handle*)>
struct Owner {
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() {
    if (handle == nullptr || Py_IsInitialized() == 0) return;  // `atexit` has detached all
    const ReleasedGil released;
    Close(handle);
  }

  Handle* handle = nullptr;
};

using OwnedEndpoint = Owner<farheap_endpoint, farheap_endpoint_close>;
using OwnedRegion = Owner<farheap_region, farheap_region_close>;
using Spans = std::vector<std::tuple<Address, std::size_t>>;

/// The arrays that a receive writes to. This is the operation's first base, so it is destroyed after the
/// operation has been closed.
struct Buffers {
  nb::object arrays;
};

struct OwnedOperation : Buffers, Owner<farheap_operation, farheap_operation_close> {
  bool is_taken = false;
};

/// Makes a call of the C interface without the GIL, and raises its failure unless that is `tolerated`.
template <class Call, class... Arguments>
bool checked_call(farheap_status tolerated, Call call, Arguments... arguments) {
  if (CallScope::is_active()) raise_error(FARHEAP_INVALID_ARGUMENT, kReentry);
  const farheap_status status = CallScope().run([&] { return call(arguments...); });
  if (status != FARHEAP_OK && status != tolerated) raise_error(status, farheap_last_error());
  return status == FARHEAP_OK;
}

/// For a call that gives its result through its last argument.
template <class Result, class Call, class... Arguments>
Result result_of(Call call, Arguments... arguments) {
  Result result{};
  checked_call(FARHEAP_OK, call, arguments..., &result);
  return result;
}

template <class Made, class Call, class... Arguments>
std::unique_ptr<Made> make(Call call, Arguments... arguments) {
  auto made = std::make_unique<Made>();  // first, since Ctrl-C can follow a success
  checked_call(FARHEAP_OK, call, arguments..., &made->handle);
  return made;
}

farheap_hooks endpoint_hooks() {
  static std::atomic<bool> never = false;  // detaching ends the waits by itself
  return interpreter_hooks(never);
}

std::vector<farheap_part> parts_of(const Spans& spans) {
  std::vector<farheap_part> parts;
  parts.reserve(spans.size() + 1);  // so that even none are not null
  for (const auto& [address, bytes] : spans) parts.push_back({pointer_to(address), bytes});
  return parts;
}

/// Returns nothing if the time passes first, and else the message if there is one. The program has not been
/// given it.
std::optional<const farheap_message*> peek(OwnedOperation& operation, std::uint64_t timeout_ns) {
  const farheap_message* message = nullptr;
  if (!checked_call(FARHEAP_TIMED_OUT, farheap_operation_peek, operation.handle, timeout_ns, &message))
    return std::nullopt;
  return message;
}

nb::tuple fields_of(const farheap_message* message) {
  if (message == nullptr) return nb::make_tuple();
  nb::list sizes;
  nb::list parts;
  for (const auto& [data, bytes] : std::span(message->parts, message->count)) {
    sizes.append(bytes);
    if (data != nullptr) parts.append(nb::bytes(data, bytes));
  }
  return nb::make_tuple(message->sender, message->tag, sizes, parts);
}

void bind_operation(nb::module_& module) {
  nb::class_<OwnedOperation>(module, "Operation")
      .def("peek",
           [](OwnedOperation& self, std::uint64_t timeout_ns) -> nb::object {
             const auto message = peek(self, timeout_ns);
             if (!message) return nb::none();
             return fields_of(*message);
           })
      .def("has_ended",
           [](OwnedOperation& self) {
             if (CallScope::is_active()) raise_error(FARHEAP_INVALID_ARGUMENT, kReentry);
             const farheap_status status =
                 CallScope().run([&] { return farheap_operation_peek(self.handle, 0, nullptr); });
             if (status != FARHEAP_OK && status != FARHEAP_TIMED_OUT) self.arrays.reset();
             return status != FARHEAP_TIMED_OUT;
           })
      // Python runs signal handlers after a call and not after an assignment, so nothing can come between
      // this and the return of the message. It is only for a receive that has succeeded.
      .def_prop_rw(
          "is_taken", [](OwnedOperation& self) { return self.is_taken; },
          [](OwnedOperation& self, bool) {
            if (farheap_operation_message(self.handle) == nullptr)
              peek(self, 0);  // raises if it was cancelled
            self.is_taken = true;
            self.arrays.reset();
          })
      .def("descriptor",
           [](OwnedOperation& self) { return result_of<int>(farheap_operation_descriptor, self.handle); })
      .def(
          "cancel", [](OwnedOperation& self) { farheap_operation_cancel(self.handle); },
          nb::call_guard<ReleasedGil>());
}

void bind_region(nb::module_& module) {
  nb::class_<OwnedRegion>(module, "Region")
      .def("describe",
           [](OwnedRegion& self) {
             const farheap_region_info& info = *farheap_region_describe(self.handle);
             return nb::make_tuple(decode(info.name), info.handle, decode(info.node),
                                   reinterpret_cast<Address>(info.data), info.bytes,
                                   info.memory == FARHEAP_GPU, info.gpu);
           })
      .def("publish",
           [](OwnedRegion& self, std::uint64_t time_to_live_ns) {
             checked_call(FARHEAP_OK, farheap_region_publish, self.handle, time_to_live_ns);
           })
      .def(
          "release", [](OwnedRegion& self) { farheap_region_release(self.handle); },
          nb::call_guard<ReleasedGil>())
      .def("check", [](OwnedRegion& self) { checked_call(FARHEAP_OK, farheap_region_check, self.handle); })
      .def("move",
           [](OwnedRegion& self, bool puts, const std::vector<std::tuple<std::size_t, Address>>& places,
              std::size_t bytes, std::uint64_t signal) {
             std::vector<farheap_block> blocks;
             blocks.reserve(places.size());
             for (const auto& [offset, local] : places) blocks.push_back({offset, pointer_to(local), bytes});
             return make<OwnedOperation>(puts ? farheap_region_put : farheap_region_get, self.handle,
                                         blocks.data(), blocks.size(), signal);
           })
      .def("apply",
           [](OwnedRegion& self, std::size_t offset, int op, int type, std::uint64_t operand,
              std::uint64_t expected) {
             const farheap_update update{static_cast<farheap_atomic>(op), static_cast<farheap_type>(type),
                                         nullptr, operand, expected};
             const auto old = result_of<std::uint64_t>(farheap_region_apply, self.handle, offset, &update);
             return nb::bytes(&old, sizeof old);
           })
      .def("count",
           [](OwnedRegion& self) { return result_of<std::uint64_t>(farheap_region_count, self.handle); })
      .def("expect",
           [](OwnedRegion& self, std::uint64_t at_least) {
             return make<OwnedOperation>(farheap_region_expect, self.handle, at_least);
           })
      .def("device", [](OwnedRegion& self) {
        const auto device =
            result_of<farheap_device_region>(farheap_region_device, self.handle, FARHEAP_LAYOUT);
        return nb::bytes(&device, sizeof device);
      });
}

}  // namespace

void bind_endpoints(nb::module_& module) {
  bind_operation(module);
  bind_region(module);
  module.def(
      "attach",
      [](const Text& socket, const Text& name) {
        const farheap_endpoint_options options{sizeof options, text_or_null(socket), text_or_null(name),
                                               endpoint_hooks()};
        return make<OwnedEndpoint>(farheap_attach, &options);
      },
      "socket"_a.none(), "name"_a.none());
  module.def("attach_ranks", [](Job& job) {
    const farheap_hooks hooks = endpoint_hooks();
    auto made = std::make_unique<OwnedEndpoint>();
    job.enter([&] { return farheap_attach_ranks(job.get(), &hooks, &made->handle); });
    return made;
  });

  nb::class_<OwnedEndpoint>(module, "Endpoint")
      .def(
          "detach", [](OwnedEndpoint& self) { farheap_detach(self.handle); }, nb::call_guard<ReleasedGil>())
      .def("make_region",
           [](OwnedEndpoint& self, bool is_export, const std::string& name, std::size_t bytes, bool on_gpu,
              const std::string& group, Address own) {
             const farheap_region_options options{sizeof options, checked_text(name), bytes,
                                                  on_gpu ? FARHEAP_GPU : FARHEAP_HOST, checked_text(group)};
             return is_export
                        ? make<OwnedRegion>(farheap_region_export, self.handle, &options, pointer_to(own))
                        : make<OwnedRegion>(farheap_region_create, self.handle, &options);
           })
      .def("open",
           [](OwnedEndpoint& self, const std::string& name, const std::string& owner,
              std::uint64_t timeout_ns) {
             return make<OwnedRegion>(farheap_region_open, self.handle, checked_text(name),
                                      checked_text(owner), timeout_ns);
           })
      .def("open_handle",
           [](OwnedEndpoint& self, const std::string& handle) {
             return make<OwnedRegion>(farheap_region_open_handle, self.handle, checked_text(handle));
           })
      .def("remove",
           [](OwnedEndpoint& self, const std::string& name) {
             checked_call(FARHEAP_OK, farheap_region_remove, self.handle, checked_text(name));
           })
      .def("own_peer", [](OwnedEndpoint& self) { return result_of<farheap_peer>(farheap_self, self.handle); })
      .def("connect",
           [](OwnedEndpoint& self, const std::string& name, std::uint64_t timeout_ns) {
             return result_of<farheap_peer>(farheap_connect, self.handle, checked_text(name), timeout_ns);
           })
      .def("peer_of",
           [](OwnedEndpoint& self, int rank) {
             return result_of<farheap_peer>(farheap_peer_of_rank, self.handle, rank);
           })
      .def("send",
           [](OwnedEndpoint& self, farheap_peer to, std::uint64_t tag, const Spans& spans) {
             return make<OwnedOperation>(farheap_send, self.handle, to, tag, parts_of(spans).data(),
                                         spans.size());
           })
      .def("receive", [](OwnedEndpoint& self, farheap_peer from, std::uint64_t tag, std::uint64_t mask,
                         const Spans& spans, bool provides_memory, nb::list arrays) {
        const std::vector<farheap_part> parts = parts_of(spans);
        auto made = make<OwnedOperation>(farheap_receive, self.handle, from, tag, mask,
                                         provides_memory ? nullptr : parts.data(), parts.size());
        made->arrays = std::move(arrays);
        return made;
      });
}

}  // namespace farheap::python
