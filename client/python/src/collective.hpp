// Turns the Python arguments of a collective, a send or a receive into those of the C interface.
#pragma once

#include "client/python/src/operand.hpp"
#include "farheap/farheap.h"

namespace farheap::python {

/// A call whose arrays have been described and checked against each other. It keeps them alive.
struct Collective {
  /// An array that this rank does not use may be None. `factor` is None unless the call is a premultiplied
  /// sum. It raises `TypeError` or `ValueError` for a bad argument.
  Collective(farheap_team* team, int pattern, nb::handle to_array, nb::handle source_array, nb::handle op,
             nb::handle root, nb::handle factor);

  /// Makes the call use contiguous copies of its arrays.
  void replace(Operand new_to, Operand new_source);
  /// Whether the library can take the arrays as they are.
  bool is_plain() const { return to.is_contiguous && source.is_contiguous && !overlaps; }

  Operand to;      ///< It has no bytes if it is not used.
  Operand source;  ///< Likewise.
  int device = kHost;
  bool overlaps = false;  ///< Whether the arrays overlap, other than in a call in place.
  farheap_collective arguments{};
};

/// Defines `Collective` in the module, except for its constructor.
void bind_collective(nb::module_& module);

}  // namespace farheap::python
