"""Symmetric memory as buffers of bytes."""

from __future__ import annotations

from typing import Any

from .._impl import heap
from .._impl.buffers import Buffer, buffer_of, is_buffer
from .._impl.translation import translated

__all__ = ["buffer", "free", "get_peer_buffer", "register_external_buffer", "unregister_external_buffer"]


@translated
def buffer(size: int, release: bool = False, except_on_del: bool = True) -> Buffer:
    """Collective: `size` zeroed bytes. On a GPU they are a `cuda.core.Buffer`, if that is installed.

    With `release` they need no `free`, and go with the buffer. That is safe here, so `except_on_del` has
    nothing to guard against.
    """
    return buffer_of(heap.allocate((size,), "int8", release))


def _close(buffer: Buffer) -> None:
    if not is_buffer(buffer):
        raise TypeError(
            f"this is a {type(buffer).__name__}, not a buffer; use the call for arrays or tensors"
        )
    heap.free(buffer)
    buffer.close()


@translated
def free(buffer: Buffer) -> None:
    """Closes the buffer. It waits for no other PE: the space is used again once all have freed it."""
    _close(buffer)


@translated
def get_peer_buffer(buffer: Buffer, pe: int) -> Buffer:
    """Returns the same buffer on `pe` for plain loads and stores, or raises if it is not mapped here."""
    return buffer_of(heap.peer(buffer, pe))


@translated
def register_external_buffer(buffer: Buffer, preferred_address: Any = None) -> Buffer:
    """Collective: a symmetric mapping of each PE's own memory, at an address that farheap chooses.

    The memory is the whole of one `cuMemCreate` allocation or of a shared memfd, and a multiple of 2 MiB.
    """
    return buffer_of(heap.adopt(buffer))


@translated
def unregister_external_buffer(buffer: Buffer) -> None:
    """Takes what `register_external_buffer` returned."""
    _close(buffer)
