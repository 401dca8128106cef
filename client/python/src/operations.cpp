// Transfers, atomics and waits. A plain transfer of host memory takes the user's own arrays, which keeps it
// cheap. For all else the Python side has checked them and chosen the stream.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "client/python/src/job.hpp"
#include "client/python/src/operand.hpp"
#include "client/python/src/tensor.hpp"
#include "common/text.hpp"

namespace farheap::python {
namespace {

using namespace nb::literals;
using Stream = std::optional<Address>;
using UpdateFields = std::tuple<int, int, Address, std::uint64_t, std::uint64_t>;
using WatchFields = std::tuple<int, int, Address, std::size_t, std::uint64_t>;
using RemoteFields = std::tuple<std::uint64_t, std::uint64_t, std::uint32_t, std::int32_t>;

/// The two sides of a transfer, held for as long as it runs.
struct Sides {
  Sides(nb::handle to_array, nb::handle source_array)
      : to(describe_dense(to_array, "the destination", Use::write)),
        source(describe_dense(source_array, "the source", Use::read)) {
    check_match(to, source);
  }
  bool are_contiguous_on_host() const {
    return to.device == kHost && source.device == kHost && to.is_contiguous && source.is_contiguous;
  }
  farheap_transfer with(nb::handle rank) const { return {to.data, source.data, to.bytes, rank_of(rank)}; }

  Operand to;
  Operand source;
};

farheap_update update_of(const UpdateFields& fields) {
  const auto [op, type, word, operand, expected] = fields;
  return {static_cast<farheap_atomic>(op), static_cast<farheap_type>(type), pointer_to(word), operand,
          expected};
}

farheap_watch watch_of(const WatchFields& fields) {
  const auto [type, compare, words, count, value] = fields;
  return {FARHEAP_ALL,
          static_cast<farheap_type>(type),
          static_cast<farheap_compare>(compare),
          pointer_to(words),
          count,
          value};
}

farheap_remote remote_of(const RemoteFields& fields) {
  const auto [job, bytes, region, rank] = fields;
  return {job, bytes, region, rank};
}

/// Whether the transfer writes this rank's memory. A put to another rank only uses its destination as an
/// address.
bool writes_here(bool puts, const Job& job, const farheap_transfer& transfer) {
  return !puts || transfer.rank == job.rank();
}

/// Does nothing and returns false if either side is on a GPU or is not contiguous. `is_ordered` turns that
/// check off, and means that the Python side has already dealt with streams and layouts.
template <auto kTransfer, bool kPuts>
bool transfer(Job& job, nb::handle to, nb::handle source, nb::handle rank, bool is_ordered) {
  const Sides sides(to, source);
  const farheap_transfer plain = sides.with(rank);
  if (!is_ordered && !sides.are_contiguous_on_host()) return false;
  if (!is_ordered && writes_here(kPuts, job, plain)) mark_written(sides.to);
  return job.enter([&] { return kTransfer(job.get(), plain.to, plain.from, plain.bytes, plain.rank); });
}

/// A sequence of (to, source, rank). Does nothing and returns false if any side is on a GPU or not
/// contiguous.
template <auto kTransfer, bool kPuts>
bool transfer_batch(Job& job, const nb::list& transfers) {
  std::vector<Sides> held;
  std::vector<farheap_transfer> plain;
  for (const nb::handle entry : transfers) {
    if (!nb::isinstance<nb::tuple>(entry) || nb::len(entry) != 3)
      throw nb::type_error(cat("transfer ", held.size(), " is not a tuple of (to, source, rank)").c_str());
    const auto fields = nb::borrow<nb::tuple>(entry);
    try {
      plain.push_back(held.emplace_back(fields[0], fields[1]).with(fields[2]));
    } catch (const nb::builtin_exception& error) {
      throw nb::builtin_exception(error.type(), cat("transfer ", plain.size(), ": ", error.what()).c_str());
    }
  }
  if (!std::ranges::all_of(held, &Sides::are_contiguous_on_host)) return false;
  for (std::size_t i = 0; i < held.size(); ++i) {
    if (writes_here(kPuts, job, plain[i])) mark_written(held[i].to);
  }
  return job.enter([&] { return kTransfer(job.get(), plain.data(), plain.size()); });
}

void bind_transfers(nb::class_<Job>& job) {
  const auto bind = [&](const char* name, auto function) {
    job.def(name, function, "to"_a.none(), "source"_a.none(), "rank"_a.none(), "is_ordered"_a);
  };
  bind("put", transfer<farheap_put, true>);
  bind("get", transfer<farheap_get, false>);
  bind("put_nbi", transfer<farheap_put_nbi, true>);
  bind("get_nbi", transfer<farheap_get_nbi, false>);
  job.def("put_batch", transfer_batch<farheap_put_batch, true>);
  job.def("get_batch", transfer_batch<farheap_get_batch, false>);

  job.def("stream_get", [](Job& self, const Operand& to, const Operand& source, int rank, Address stream) {
    const farheap_transfer plain{to.data, source.data, to.bytes, rank};
    self.enter([&] { return farheap_stream_get(self.get(), &plain, pointer_to(stream)); });
  });
  job.def(
      "put_signal",
      [](Job& self, const Operand& to, const Operand& source, int rank, Address counter, std::uint64_t amount,
         Stream stream) {
        const farheap_transfer plain{to.data, source.data, to.bytes, rank};
        auto* target = pointer_to<farheap_counter>(counter);
        self.enter([&] {
          return stream
                     ? farheap_stream_put(self.get(), &plain, target, amount, pointer_to(*stream))
                     : farheap_put_signal(self.get(), to.data, source.data, to.bytes, target, amount, rank);
        });
      },
      "to"_a, "source"_a, "rank"_a, "counter"_a, "amount"_a, "stream"_a.none());
  job.def(
      "put_update",
      [](Job& self, const Operand& to, const Operand& source, int rank, const UpdateFields& fields,
         Stream stream) {
        const farheap_transfer plain{to.data, source.data, to.bytes, rank};
        const farheap_update update = update_of(fields);
        self.enter([&] {
          return stream ? farheap_stream_put_update(self.get(), &plain, &update, pointer_to(*stream))
                        : farheap_put_update(self.get(), &plain, &update);
        });
      },
      "to"_a, "source"_a, "rank"_a, "update"_a, "stream"_a.none());
  job.def("fetch", [](Job& self, const UpdateFields& fields, int rank) {
    const farheap_update update = update_of(fields);
    std::uint64_t old = 0;
    self.enter([&] { return farheap_apply(self.get(), &update, &old, rank); });
    return nb::bytes(&old, sizeof old);
  });
}

void bind_waits(nb::class_<Job>& job) {
  job.def("read", [](Job& self, Address counter) {
    std::uint64_t value = 0;
    self.enter(
        [&] { return farheap_read_counter(self.get(), pointer_to<farheap_counter>(counter), &value); });
    return value;
  });
  job.def("wait", [](Job& self, Address counter, std::uint64_t at_least, std::uint64_t timeout_ns,
                     bool may_time_out) {
    const auto* own = pointer_to<farheap_counter>(counter);
    if (timeout_ns == 0 && may_time_out) {  // a poll, which should not cost the library an exception
      std::uint64_t value = 0;
      self.enter([&] { return farheap_read_counter(self.get(), own, &value); });
      return value >= at_least;
    }
    return self.enter([&] { return farheap_wait(self.get(), own, at_least, timeout_ns); }, may_time_out);
  });
  job.def("check_peers", [](Job& self, bool was_alone) {
    int is_alone = was_alone ? 1 : 0;
    self.enter([&] { return farheap_check_peers(self.get(), &is_alone); });
    return is_alone != 0;
  });
  job.def("stream_wait", [](Job& self, Address counter, std::uint64_t amount, bool takes, Address stream) {
    auto* own = pointer_to<farheap_counter>(counter);
    self.enter([&] {
      return takes ? farheap_stream_take(self.get(), own, amount, pointer_to(stream))
                   : farheap_stream_wait(self.get(), own, amount, pointer_to(stream));
    });
  });
  job.def("wait_words",
          [](Job& self, const WatchFields& fields, std::uint64_t timeout_ns, bool may_time_out) {
            const farheap_watch watch = watch_of(fields);
            return self.enter([&] { return farheap_wait_words(self.get(), &watch, timeout_ns, nullptr); },
                              may_time_out);
          });
  job.def("stream_wait_words", [](Job& self, const WatchFields& fields, Address stream) {
    const farheap_watch watch = watch_of(fields);
    self.enter([&] { return farheap_stream_wait_words(self.get(), &watch, pointer_to(stream)); });
  });
}

void bind_completion(nb::class_<Job>& job) {
  job.def("fence", [](Job& self) { self.enter([&] { return farheap_fence(self.get()); }); });
  job.def("quiet", [](Job& self) { self.enter([&] { return farheap_quiet(self.get()); }); });
  job.def("stream_quiet", [](Job& self, Address stream) {
    self.enter([&] { return farheap_stream_quiet(self.get(), pointer_to(stream)); });
  });
  job.def("request", [](Job& self) {
    farheap_request request = 0;
    self.enter([&] { return farheap_request_so_far(self.get(), &request); });
    return request;
  });
  job.def("request_wait", [](Job& self, farheap_request request, std::uint64_t timeout_ns,
                             bool may_time_out) {
    return self.enter([&] { return farheap_request_wait(self.get(), request, timeout_ns); }, may_time_out);
  });
  job.def("request_descriptor", [](Job& self, farheap_request request) {
    int descriptor = -1;
    self.check(farheap_request_descriptor(self.get(), request, &descriptor));
    return descriptor;
  });
}

void bind_registration(nb::class_<Job>& job) {
  job.def("register", [](Job& self, const Operand& memory) {
    farheap_remote remote{};
    self.enter([&] { return farheap_register(self.get(), memory.data, memory.bytes, &remote); });
    return RemoteFields{remote.job, remote.bytes, remote.region, remote.rank};
  });
  job.def("deregister", [](Job& self, const RemoteFields& fields) {
    const farheap_remote remote = remote_of(fields);
    self.enter([&] { return farheap_deregister(self.get(), &remote); });
  });
  job.def("put_remote", [](Job& self, const RemoteFields& fields, std::size_t offset, const Operand& source) {
    const farheap_remote to = remote_of(fields);
    self.enter([&] {
      return farheap_put_remote(self.get(), &to, offset, source.data, source.bytes, nullptr, 0, 1);
    });
  });
  job.def("get_remote", [](Job& self, const Operand& to, const RemoteFields& fields, std::size_t offset) {
    const farheap_remote source = remote_of(fields);
    self.enter([&] { return farheap_get_remote(self.get(), to.data, &source, offset, to.bytes, 1); });
  });
}

}  // namespace

void bind_operations(nb::class_<Job>& job) {
  bind_transfers(job);
  bind_waits(job);
  bind_completion(job);
  bind_registration(job);
}

}  // namespace farheap::python
