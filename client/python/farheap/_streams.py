"""Finds the CUDA stream that an argument names, or the current one of the framework in use."""

from __future__ import annotations

import sys
from typing import Any

#: A stream of PyTorch or CuPy, any object with `__cuda_stream__`, or a `cudaStream_t` as an integer.
Stream = Any

HOST = -1  # the device of an operand that is on no GPU


def handle_of(stream: Stream) -> int:
    """Returns the `cudaStream_t` of `stream` as an integer."""
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        return int((protocol() if callable(protocol) else protocol)[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise TypeError(
            f"stream is {stream!r}; pass one of PyTorch or CuPy, an object with __cuda_stream__, or a handle"
        )
    return handle


def _of_torch(device: int) -> int:
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return 0
    return int(torch._C._cuda_getCurrentRawStream(device))  # a tenth of the cost of a Stream object


def _of_cupy(device: int) -> int:
    cupy = sys.modules.get("cupy")
    return int(cupy.cuda.get_current_stream(device).ptr) if cupy is not None else 0


def current(device: int, *arrays: object) -> int:
    """Returns the current stream of the first framework that one of `arrays` belongs to.

    If none belongs to a framework, it takes PyTorch's current stream, or CuPy's if that of PyTorch is the
    default.
    """
    for array in arrays:
        for framework, kind, find in (("torch", "Tensor", _of_torch), ("cupy", "ndarray", _of_cupy)):
            if isinstance(array, getattr(sys.modules.get(framework), kind, ())):
                return find(device)
    return _of_torch(device) or _of_cupy(device)
