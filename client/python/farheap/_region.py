"""Named regions and exports, as one process has them open."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

from . import _core, _dtypes
from ._arguments import integer, nanoseconds
from ._array import Array, ArrayLike, Shape, kernel_argument, parse_shape
from ._endpoint_state import EndpointState
from ._enums import ATOMIC_COMPARE_SWAP, ATOMIC_READ, ATOMICS, Atomic, Memory, choose
from ._errors import InvalidArgumentError
from ._operation import Operation
from ._streams import HOST

if TYPE_CHECKING:
    import numpy as np


class RegionArray(Array):
    """The memory of a region. Its views keep it mapped, even once the region is closed or removed.

    A forked child shares it if it is host memory.
    """

    __slots__ = ("_endpoint_state",)

    def __init__(
        self,
        endpoint_state: EndpointState,
        address: int,
        dtype: _dtypes.DType,
        shape: Sequence[int],
        device: int,
        holder: object,
    ) -> None:
        _core.Operand.__init__(self, address, (dtype.code, dtype.bits), shape, device, holder)
        self._endpoint_state = endpoint_state

    def __reduce__(self) -> NoReturn:
        self._endpoint_state.__reduce__()

    def _part(self, offset: int, dtype: _dtypes.DType, shape: Sequence[int]) -> Array:
        return RegionArray(
            self._endpoint_state, self.address + offset, dtype, shape, self._device, self._holder
        )

    def _checked_export(self) -> Any:
        if self._device != HOST and os.getpid() != self._endpoint_state.process:
            raise InvalidArgumentError(
                "a forked child cannot use its parent's GPU memory; "
                "start it with the method 'spawn', and let it open the region itself"
            )
        return self._export()

    def peer(self, rank: int) -> NoReturn:
        raise TypeError(f"a region belongs to no job, and so has no twin at rank {rank}")


class Region:
    """A named region or an export. Offsets are in bytes.

    A call first waits for the current stream if its array is on a GPU. Dropping a region closes it, once its
    arrays have gone too.

    Attributes:
        name: empty if it has none.
        handle: what `Endpoint.open_handle` takes; send it in any way.
    """

    def __init__(self, endpoint_state: EndpointState, core: _core.Region, own: object = None) -> None:
        self._endpoint_state = endpoint_state
        self._core = core
        self._own = own
        self.name, self.handle, self.node, self._address, self.nbytes, on_gpu, self._gpu = core.describe()
        self.memory: Memory = "gpu" if on_gpu else "host"

    def __del__(self) -> None:
        if self._own is not None:  # which must not be freed while others can write to it
            self._core.release()

    def __repr__(self) -> str:
        where = f"memory={self.memory!r}, node={self.node!r}"
        return f"farheap.Region({self.name or self.handle!r}, nbytes={self.nbytes}, {where})"

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Withdraws an export, and discards a named region that is not published. Arrays stay readable."""
        self._core.release()

    def check(self) -> None:
        """Raises if the region has gone, or a kernel's call on it has failed."""
        self._core.check()

    def publish(self, ttl: float | None = None) -> None:
        """Lets others open it, until it is removed or `ttl` seconds have passed. It waits for the GPU."""
        self._core.publish(0 if ttl is None else max(nanoseconds("ttl", ttl), 1))

    @property
    def is_mapped(self) -> bool:
        return self._address != 0

    def array(self, dtype: Any = "uint8", shape: Shape | None = None, offset: int = 0) -> Array:
        """The mapped memory from `offset`, with no copy. With no shape it is flat, and reaches to the end."""
        if not self.is_mapped:
            raise InvalidArgumentError(f"{self!r} is not mapped into this process; use get and put")
        element, start = _dtypes.parse(dtype), integer("offset", offset, 0, self.nbytes)
        lengths = parse_shape(
            (self.nbytes - start) // element.itemsize if shape is None else shape, element.itemsize
        )
        if start % element.itemsize or start + math.prod(lengths) * element.itemsize > self.nbytes:
            raise ValueError(
                f"{element.name} with shape {lengths} at offset {start} is misaligned, "
                f"or not within {self.nbytes} bytes"
            )
        device = HOST if self.memory == "host" else self._gpu
        return RegionArray(
            self._endpoint_state, self._address + start, element, lengths, device, (self._core, self._own)
        )

    def put(self, source: ArrayLike, offset: int = 0, *, signal: int = 0) -> None:
        """Returns when the data is there, and `signal` has been added to an export's counter."""
        self._move(True, source, None, offset, signal).wait()

    def get(self, to: ArrayLike, offset: int = 0, *, signal: int = 0) -> None:
        self._move(False, to, None, offset, signal).wait()

    def put_rows(
        self,
        source: ArrayLike,
        rows: Iterable[SupportsIndex],
        places: Iterable[SupportsIndex],
        *,
        offset: int = 0,
        signal: int = 0,
    ) -> Operation[None]:
        """Starts to put each of `source`'s `rows` at its place, counted in such rows from `offset`.

        If this endpoint has exported `source`, the daemon moves them all, and the call returns at once.
        """
        return self._move(True, source, zip(rows, places, strict=True), offset, signal)

    def get_rows(
        self,
        to: ArrayLike,
        rows: Iterable[SupportsIndex],
        places: Iterable[SupportsIndex],
        *,
        offset: int = 0,
        signal: int = 0,
    ) -> Operation[None]:
        return self._move(False, to, zip(rows, places, strict=True), offset, signal)

    def _move(
        self,
        puts: bool,
        array: ArrayLike,
        pairs: Iterable[tuple[SupportsIndex, SupportsIndex]] | None,
        offset: int,
        signal: int,
    ) -> Operation[None]:
        [local] = self._endpoint_state.prepare([array], "the source" if puts else "the destination", not puts)
        start, address = integer("offset", offset, 0, 2**62), local.address
        rows = 1 if pairs is None or not local.shape else local.shape[0]
        size = local.nbytes // max(rows, 1)
        most = 2**62 // max(size, 1)
        blocks = [
            (
                start + integer("a place", place, 0, most) * size,
                address + integer("a row", row, 0, rows - 1) * size,
            )
            for row, place in ([(0, 0)] if pairs is None else pairs)
        ]
        core = self._core.move(puts, blocks, size, integer("signal", signal))
        return self._endpoint_state.track(core, local, fills_arrays=not puts)

    def signal(self, amount: int = 1) -> None:
        self.put(b"", signal=amount)

    def read(self, offset: int, dtype: Any = "uint64") -> int | float:
        """The word at `offset`, read atomically."""
        return self._apply(offset, dtype, ATOMIC_READ, 0, 0)

    def fetch(self, offset: int, op: Atomic, value: int | float, dtype: Any = "uint64") -> int | float:
        """Applies an atomic to the word at `offset`, and returns its value from before."""
        return self._apply(offset, dtype, choose("op", op, ATOMICS), value, 0)

    def compare_swap(
        self, offset: int, expected: int | float, value: int | float, dtype: Any = "uint64"
    ) -> int | float:
        return self._apply(offset, dtype, ATOMIC_COMPARE_SWAP, value, expected)

    def _apply(
        self, offset: int, dtype: Any, op: int, value: int | float, expected: int | float
    ) -> int | float:
        word = _dtypes.of_word(_dtypes.parse(dtype))
        fields = op, word.number, word.pack(value), word.pack(expected)
        return word.unpack(self._core.apply(integer("offset", offset), *fields))

    @property
    def count(self) -> int:
        """For the exporter: its counter. The data of the signals that it counts is visible."""
        return self._core.count()

    def expect(self, at_least: int) -> Operation[None]:
        """For the exporter: ends when `count` reaches `at_least`."""
        return self._endpoint_state.track(self._core.expect(integer("at_least", at_least)), None)

    def device(self) -> np.void:
        """The argument for a kernel's `farheap::DeviceRegion`."""
        return kernel_argument(self._core.device())
