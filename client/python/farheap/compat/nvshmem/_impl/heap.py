"""What buffers, arrays and tensors share: allocating, registering, finding peers and freeing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import farheap

from .buffers import is_closed
from .definitions import NvshmemError
from .operands import in_memory_order, reversed_axes
from .runtime import Runtime, runtime


def allocating() -> AbstractContextManager[None]:
    """Returns a scope in which a refused argument gives the other PEs an error, so they do not wait."""
    return runtime().job._collectives.refusing_allocation()


def allocate(shape: Any, dtype: Any, release: bool) -> farheap.Array:
    """Without `release`, the array is kept until it is freed, since a kernel may have only its address."""
    state = runtime()
    array = state.job.array(shape, dtype, state.memory())
    state.handed_out[array.address] = None if release else array
    state.shrink_shared_team()
    return array


def allocate_view(
    shape: Any, dtype: Any, release: bool, order: str, view: Callable[[farheap.Array], Any]
) -> Any:
    if order not in ("C", "F"):
        with allocating():
            raise ValueError(f"morder is {order!r}, and must be 'C' or 'F'")
    if order == "C" or not isinstance(shape, Sequence):
        return view(allocate(shape, dtype, release))
    return reversed_axes(view(allocate(shape[::-1], dtype, release)))


def adopt(memory: Any) -> farheap.Array:
    state = runtime()
    with allocating():
        array = state.job.adopt(in_memory_order(memory, "the memory", is_written=True))
    state.handed_out[array.address] = array
    state.shrink_shared_team()
    return array


def peer(memory: Any, pe: Any) -> farheap.Array:
    state = runtime()
    mapped = in_memory_order(memory, "the memory").peer(pe)
    if mapped is None:
        raise NvshmemError(
            f"PE {state.job.rank} cannot map the memory of PE {pe} (node {state.job.node_of(pe)}); "
            "reach it with put and get"
        )
    state.handed_out.setdefault(mapped.address, None)
    return mapped


def free(memory: Any) -> None:
    """Lets the memory be released with its last view. It ignores a peer's view and memory that is freed."""
    state = Runtime.running
    if state is None or is_closed(memory):
        return
    array = in_memory_order(memory, "the memory")
    if array.address in state.handed_out:
        state.handed_out[array.address] = None
    elif array.nbytes:
        raise ValueError("this is not the start of memory from NVSHMEM; pass what the allocation returned")
