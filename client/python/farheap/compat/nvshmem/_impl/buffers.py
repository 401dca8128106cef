"""Buffers: symmetric bytes in the form that NVSHMEM4Py's programs expect."""

from __future__ import annotations

import functools
from typing import Any

import farheap

#: A `cuda.core.Buffer`, or a `PlainBuffer`.
Buffer = Any


class PlainBuffer:
    """Stands in for `cuda.core.Buffer` in host memory, and where that package is not installed."""

    def __init__(self, owner: farheap.Array) -> None:
        self.owner: farheap.Array | None = owner
        self.handle = owner.address
        self.size = owner.nbytes
        self.device_id = owner.__dlpack_device__()[1] if owner.memory == "gpu" else -1
        self.is_device_accessible = owner.memory == "gpu"
        self.is_host_accessible = owner.memory == "host"

    def close(self, stream: object = None) -> None:
        self.owner, self.handle, self.size = None, 0, 0

    def _open(self) -> farheap.Array:
        if self.owner is None:
            raise BufferError("the buffer has been freed")
        return self.owner

    def __dlpack__(self, **options: Any) -> Any:
        return self._open().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._open().__dlpack_device__()


@functools.cache
def _cuda_buffer() -> Any:
    try:
        from cuda.core import Buffer
    except ImportError:
        return None
    return Buffer


def buffer_of(array: farheap.Array) -> Buffer:
    """It keeps `array` alive until it is closed."""
    owner = array.view("int8")  # what cuda.core tells DLPack
    if owner.memory == "host" or _cuda_buffer() is None:
        return PlainBuffer(owner)
    return _cuda_buffer().from_handle(owner.address, owner.nbytes, owner=owner)


def is_buffer(memory: object) -> bool:
    return hasattr(memory, "handle") and hasattr(memory, "size")


def is_closed(memory: Any) -> bool:
    return is_buffer(memory) and int(memory.handle) == 0 and getattr(memory, "owner", None) is None
