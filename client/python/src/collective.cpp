#include "client/python/src/collective.hpp"

#include <nanobind/stl/pair.h>

#include <map>

#include "common/text.hpp"
#include "farheap/impl/collectives/call.hpp"

namespace farheap::python {
namespace {

nb::object rule(const char* name) { return nb::module_::import_("farheap._collectives").attr(name); }

/// The Python side has the tables of types and operators. Its answers are kept, since asking takes
/// microseconds. `op` is None if the call does not reduce.
std::pair<int, int> type_and_reduction(nb::dlpack::dtype type, nb::handle op, bool has_factor) {
  static const nb::handle known = nb::dict().release();
  const auto ask = [&] { return rule("type_and_reduction")(type.code, type.bits, op, has_factor); };
  if (!op.is_none() && !nb::isinstance<nb::str>(op)) return nb::cast<std::pair<int, int>>(ask());
  const nb::tuple key = nb::make_tuple(type.code, type.bits, op, has_factor);
  const auto answers = nb::borrow<nb::dict>(known);
  if (!answers.contains(key)) answers[key] = ask();
  return nb::cast<std::pair<int, int>>(answers[key]);
}

int checked_root(nb::handle root, int size, const char* name) {
  int number = 0;
  if (nb::try_cast(root, number, false) && number >= 0 && number < size) return number;
  return nb::cast<int>(nb::module_::import_("farheap._arguments").attr("integer")(name, root, 0, size - 1));
}

/// Checks the sizes of a call's two arrays, and returns the bytes of one block.
std::size_t block_bytes(const impl::Call& call, const Operand& to, const Operand& source) {
  if (!call.scatters() && !call.gathers()) {
    check_match(to, source);
    return source.bytes;
  }
  const auto size = static_cast<std::size_t>(call.team.size);
  const auto require = [&](bool fits, const auto&... words) {
    if (fits) return;
    throw nb::value_error(cat("the destination has shape ", shape_text(to), " and the source ",
                              shape_text(source), "; ", words...)
                              .c_str());
  };
  if (!call.scatters()) {
    require(to.bytes == size * source.bytes, "the destination needs ", size, " times the source's elements");
    return source.bytes;
  }
  if (!call.gathers()) {
    require(source.bytes == size * to.bytes, "the source needs ", size, " times the destination's elements");
    return to.bytes;
  }
  require(to.bytes == source.bytes && source.bytes / (source.type.bits / 8) % size == 0,
          "both need the same multiple of ", size, " elements");
  return source.bytes / size;
}

}  // namespace

Collective::Collective(farheap_team* team, int pattern, nb::handle to_array, nb::handle source_array,
                       nb::handle op, nb::handle root, nb::handle factor) {
  const impl::Topology topology{.index = farheap_team_rank(team), .size = farheap_team_size(team)};
  const impl::Call call{topology, arguments};
  arguments.pattern = static_cast<farheap_pattern>(pattern);
  arguments.root =
      checked_root(root, topology.size, call.is(FARHEAP_SEND, FARHEAP_RECEIVE) ? "rank" : "root");

  const bool has_to = !call.is(FARHEAP_SEND) && call.senders().count > 0;
  const bool has_source =
      !call.is(FARHEAP_RECEIVE) && (call.receivers().count > 0 || call.is(FARHEAP_BROADCAST));
  const bool is_one_array = has_to && has_source && to_array.is(source_array);
  if (has_to) to = describe_dense(to_array, is_one_array ? "the array" : "the destination", Use::write);
  if (has_source) source = is_one_array ? to : describe_dense(source_array, "the source", Use::read);
  const Operand& model = has_source ? source : to;
  std::size_t bytes = model.bytes;
  if (has_to && has_source) {
    check_same_type(to, source);
    if ((to.device == kHost) != (source.device == kHost))
      throw nb::value_error("one array is on a GPU and the other on the host; move both to one of the two");
    if (!call.is_uneven()) bytes = block_bytes(call, to, source);
  }

  const auto [type, reduce] =
      type_and_reduction(model.type, call.reduces() ? op : nb::none(), !factor.is_none());
  device = model.device;
  arguments.type = static_cast<farheap_type>(type);
  arguments.reduce = static_cast<farheap_reduce>(reduce);
  arguments.element_bytes = model.type.bits / 8;
  arguments.count = bytes / arguments.element_bytes;
  arguments.to = to.data;
  arguments.from = source.data;
  if (!factor.is_none()) arguments.factor = nb::cast<double>(nb::float_(factor));
  overlaps = call.is_uneven() ? impl::Call::overlap(to.data, to.bytes, source.data, source.bytes)
                              : has_to && has_source && call.overlaps_wrongly();
}

void Collective::replace(Operand new_to, Operand new_source) {
  to = std::move(new_to);
  source = std::move(new_source);
  arguments.to = to.data;
  arguments.from = source.data;
  overlaps = false;
}

void bind_collective(nb::module_& module) {
  nb::class_<Collective>(module, "Collective")
      .def_ro("to", &Collective::to, nb::rv_policy::copy)
      .def_ro("source", &Collective::source, nb::rv_policy::copy)
      .def_ro("device", &Collective::device)
      .def_ro("overlaps", &Collective::overlaps)
      .def("replace", &Collective::replace)
      .def("set_rows", [](Collective& self, std::size_t capacity, std::size_t row_bytes, const Operand& sent,
                          const Operand& received) {
        self.arguments.count = capacity;
        self.arguments.element_bytes = row_bytes;
        self.arguments.sent_counts = reinterpret_cast<const std::size_t*>(sent.data);
        self.arguments.received_counts = reinterpret_cast<std::size_t*>(received.data);
      });
}

}  // namespace farheap::python
