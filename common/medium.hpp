// The protocols that NICs speak.
#pragma once

#include <array>
#include <cstddef>

namespace farheap {

/// All but `tcp` are RDMA. `verbs` is InfiniBand and RoCE, and `cxi` is Slingshot.
enum class Medium { tcp, verbs, efa, cxi };

/// Returns the medium's name, which is also the name of its libfabric provider.
constexpr const char* name_of(Medium medium) {
  return std::array{"tcp", "verbs", "efa", "cxi"}.at(static_cast<std::size_t>(medium));
}

}  // namespace farheap
