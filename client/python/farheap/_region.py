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
    """The mapped memory of a region. Its views keep it mapped, even after the region is closed or removed.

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
        raise TypeError(f"a region belongs to no job, so rank {rank} has no copy of it")


class Region:
    """A named region or an export that this process has open. Offsets are in bytes.

    The methods of `Endpoint` create and open regions. A call whose array is on a GPU first waits for the
    current stream. The region is closed at the end of a `with` block, or when it and all its arrays are gone.

    Attributes:
        name: The region's name, or an empty string if it has none.
        handle: The string that `Endpoint.open_handle` takes. You can send it to other processes in any way.
        node: The name of the node that has the memory.
        nbytes: The size in bytes.
        memory: Where the memory is: `"host"` or `"gpu"`.
    """

    def __init__(self, endpoint_state: EndpointState, core: _core.Region, own: object = None) -> None:
        """@private Programs get regions from the methods of `Endpoint`."""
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
        """Closes the region in this process. Its arrays stay readable.

        Closing your own export withdraws it, and no new write to its memory starts afterwards. Closing a
        named region that you created and have not published discards it.
        """
        self._core.release()

    def check(self) -> None:
        """Raises if the region is known to be gone, or if a kernel's call on it has failed."""
        self._core.check()

    def publish(self, ttl: float | None = None) -> None:
        """Lets other processes open a region from `Endpoint.create`.

        The region then outlives this process, until it is removed or `ttl` seconds have passed. If it is on a
        GPU, the call first waits for this process's GPU work.
        """
        self._core.publish(0 if ttl is None else max(nanoseconds("ttl", ttl), 1))

    @property
    def is_mapped(self) -> bool:
        """Whether the memory is mapped into this process, so that `array` works."""
        return self._address != 0

    def array(self, dtype: Any = "uint8", shape: Shape | None = None, offset: int = 0) -> Array:
        """Returns the mapped memory from `offset` on as an `Array`, without copying.

        Without a `shape`, the array has one axis and reaches to the end of the region. Raises
        `InvalidArgumentError` unless `is_mapped` is true.
        """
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
        """Copies the contiguous `source` into the region at `offset`, and returns when the data has arrived.

        It then adds `signal` to an export's counter, also before it returns.
        """
        self._move(True, source, None, offset, signal).wait()

    def get(self, to: ArrayLike, offset: int = 0, *, signal: int = 0) -> None:
        """Fills the contiguous `to` from the region at `offset`, and returns when the data is in `to`.

        It then adds `signal` to an export's counter, also before it returns.
        """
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
        """Starts to copy row `rows[i]` of `source` to row `places[i]` of the region, for every `i`.

        The region's rows have the size of those of `source`, and row 0 is at `offset`. After the last row,
        `signal` is added to an export's counter. If this endpoint has exported `source`, the daemon moves the
        rows and the call returns at once. Otherwise the calling thread copies them.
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
        """Starts to copy row `places[i]` of the region to row `rows[i]` of `to`, for every `i`.

        In all other respects it is like `put_rows`.
        """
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
        """Adds `amount` to an export's counter, and returns when that has happened."""
        self.put(b"", signal=amount)

    def read(self, offset: int, dtype: Any = "uint64") -> int | float:
        """Atomically reads the word at `offset`. `dtype` is an integer or float type of 32 or 64 bits."""
        return self._apply(offset, dtype, ATOMIC_READ, 0, 0)

    def fetch(self, offset: int, op: Atomic, value: int | float, dtype: Any = "uint64") -> int | float:
        """Atomically applies `op` with `value` to the word at `offset`, and returns its previous value."""
        return self._apply(offset, dtype, choose("op", op, ATOMICS), value, 0)

    def compare_swap(
        self, offset: int, expected: int | float, value: int | float, dtype: Any = "uint64"
    ) -> int | float:
        """Atomically sets the word at `offset` to `value` if it equals `expected`. Returns its previous
        value.
        """
        return self._apply(offset, dtype, ATOMIC_COMPARE_SWAP, value, expected)

    def _apply(
        self, offset: int, dtype: Any, op: int, value: int | float, expected: int | float
    ) -> int | float:
        word = _dtypes.of_word(_dtypes.parse(dtype))
        fields = op, word.number, word.pack(value), word.pack(expected)
        return word.unpack(self._core.apply(integer("offset", offset), *fields))

    @property
    def count(self) -> int:
        """The counter of an export, which only the exporting process can read.

        The data of every signal that it includes is visible to this process.
        """
        return self._core.count()

    def expect(self, at_least: int) -> Operation[None]:
        """Returns an operation that ends when `count` reaches `at_least`. It is for the exporting process."""
        return self._endpoint_state.track(self._core.expect(integer("at_least", at_least)), None)

    def device(self) -> np.void:
        """Returns the value to pass for a kernel's `farheap::DeviceRegion` parameter."""
        return kernel_argument(self._core.device())
