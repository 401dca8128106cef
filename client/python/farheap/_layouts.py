"""Dense arrays whose axes lie in any order in memory, such as transposed and channels_last tensors.

The library moves runs of bytes. So an array that is not contiguous takes part through a contiguous copy,
and its elements keep their meaning whatever order the other side has.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from . import _core, _streams
from ._core import Operand
from ._streams import HOST, Stream


def _framework(array: object) -> str | None:
    for name, kind in (("torch", "Tensor"), ("cupy", "ndarray"), ("numpy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(name), kind, ())):
            return name
    return None


def _plain(array: Any, role: str) -> Any:
    """`array` in a form that its framework can permute and copy."""
    framework = _framework(array)
    if framework is None:
        raise ValueError(
            f"{role} is a {type(array).__name__}, which farheap cannot reorder; if an array of the call is "
            "not contiguous, pass arrays of NumPy, PyTorch or CuPy"
        )
    if framework != "torch":
        return array
    from . import _tensors

    return _tensors.plain(array)


def _as_framework_array(operand: Operand, role: str) -> Any:
    """The contiguous `operand` as an array of a framework that the program has imported."""
    as_bytes = Operand(operand.address, (1, 8), (operand.nbytes,), operand._device, operand)._export()
    for name in ("torch", "numpy" if operand._device == HOST else "cupy"):
        if name in sys.modules:
            return sys.modules[name].from_dlpack(as_bytes)
    raise ValueError(f"{role} overlaps the destination; pass a copy of it")


def _contiguous_copy(array: Any) -> Any:
    if _framework(array) == "torch":
        return array.clone(memory_format=sys.modules["torch"].contiguous_format)
    return array.copy("C")


def memory_order(array: Any, role: str) -> list[int]:
    """The axes of a dense array, from the one with the longest stride."""
    strides = array.stride() if _framework(array) == "torch" else _plain(array, role).strides
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def permuted(array: Any, axes: Sequence[int]) -> Any:
    return array.permute(axes) if _framework(array) == "torch" else array.transpose(axes)


def in_order_of(model: Any, role: str, flat: Any) -> Any:
    """The contiguous array `flat`, with the shape and the strides of the dense `model`."""
    axes = memory_order(model, role)
    stored = flat.reshape([model.shape[axis] for axis in axes])
    return permuted(stored, [axes.index(axis) for axis in range(len(axes))])


def _with_type_of(model: Operand, array: Any, role: str, shape: Sequence[int] | None = None) -> Operand:
    """Describes `array`, which is in the form that `_plain` gives."""
    memory = _core.describe_dense(array, role, False)
    if not memory._is_contiguous:
        return memory
    return Operand(
        memory.address, model._type, memory.shape if shape is None else shape, memory._device, array
    )


@contextlib.contextmanager
def _on_stream(array: Any, device: int, stream: Stream) -> Iterator[None]:
    """Has the framework of `array` queue its work on `stream`, unless that is None."""
    if stream is None:
        yield
        return
    handle = _streams.handle_of(stream)
    if _framework(array) == "torch":
        cuda = sys.modules["torch"].cuda
        with cuda.stream(cuda.ExternalStream(handle, device) if handle else cuda.default_stream(device)):
            yield
    else:
        with array.device, sys.modules["cupy"].cuda.ExternalStream(handle):
            yield


class Contiguous:
    """A dense array as one run of bytes in row-major order: the array itself, or else a copy.

    Attributes:
        operand: what the library is given.
    """

    __slots__ = ("_array", "_copy", "_stream", "operand")

    def __init__(
        self, array: Any, described: Operand, role: str, stream: Stream, *, must_copy: bool = False
    ) -> None:
        self.operand = described
        self._copy: Any = None
        if described._is_contiguous and not must_copy:
            return
        if stream is not None and described._device == HOST:
            flaw = "overlaps the destination" if must_copy else "is not contiguous"
            raise ValueError(
                f"{role} is on the host and {flaw}, so a stream cannot copy it; pass a copy, or no stream"
            )
        if must_copy and _framework(array) is None:
            array = _as_framework_array(described, role)
        self._array, self._stream = _plain(array, role), stream
        with _on_stream(self._array, described._device, stream):
            self._copy = _contiguous_copy(self._array)
        self.operand = _with_type_of(described, self._copy, role, described.shape)

    def write_back(self) -> None:
        """Copies the result into the array, if a copy was made. Call it after `operand` was written."""
        if self._copy is None:
            return
        with _on_stream(self._array, self.operand._device, self._stream):
            self._array[...] = self._copy


class Sides:
    """The two arrays of a put or a get, as runs of bytes whose elements correspond.

    Attributes:
        operands: the destination and the source, for the library.
    """

    __slots__ = ("_destination", "_local", "operands")

    def __init__(self, to: Any, source: Any, stream: Stream, *, puts: bool) -> None:
        filled = _core.describe_dense(to, "the destination", True)
        read = _core.describe_dense(source, "the source", False)
        _core.check_match(filled, read)
        self._destination = filled
        self._local: Contiguous | None = None
        self.operands = filled, read
        if filled._is_contiguous and read._is_contiguous:
            return
        sides = (to, filled, "the destination"), (source, read, "the source")
        (remote_array, remote, remote_role), (local_array, local, local_role) = sides if puts else sides[::-1]
        if not remote._is_contiguous:  # only this rank's side can be copied, so it takes the other's order
            axes = memory_order(remote_array, remote_role)
            local_array = permuted(_plain(local_array, local_role).reshape(remote.shape), axes)
            local = _with_type_of(local, local_array, local_role)
            remote = _with_type_of(remote, permuted(_plain(remote_array, remote_role), axes), remote_role)
        self._local = Contiguous(local_array, local, local_role, stream)
        self.operands = (remote, self._local.operand) if puts else (self._local.operand, remote)

    def mark_written(self) -> None:
        _core.mark_written(self._destination)

    def write_back(self) -> None:
        """Copies the result of a get into the destination, if a copy was made."""
        if self._local is not None:
            self._local.write_back()
