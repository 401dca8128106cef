// farheap's own kernels, done by one CPU thread. The operations on the ring are the library's real templates.
// There are none for collectives, so a node must refuse kernels for GPU collectives to run on it.
#pragma once

#include <functional>
#include <string_view>

namespace farheap::stand_in {

/// Copies the kernel's parameter, and returns the work for a stream of `gpu`. Throws a `Refusal` if the
/// stand-in cannot run that kernel.
std::function<void()> prepare_kernel(std::string_view name, const void* parameter, int gpu);

}  // namespace farheap::stand_in
