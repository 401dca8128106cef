"""Symmetric arrays and counters."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

from . import _core, _dtypes, _keys
from ._arguments import integer
from ._enums import Memory
from ._job_state import JobState
from ._streams import HOST

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt
    import torch

#: An `Array`, or a dense array of NumPy, PyTorch, CuPy or anything else with DLPack or a buffer.
ArrayLike = Any
Shape = SupportsIndex | Sequence[SupportsIndex]

_MOST_BYTES = 2**62


def parse_shape(shape: Shape, itemsize: int) -> tuple[int, ...]:
    """Returns `shape` as a tuple of lengths. Raises `TypeError` or `ValueError` if it is not a
    valid shape.
    """
    lengths = shape if isinstance(shape, Sequence) and not isinstance(shape, str) else (shape,)
    parsed = tuple(integer("each length of a shape", length, 0, _MOST_BYTES) for length in lengths)
    if len(parsed) > 32 or math.prod(parsed) * itemsize > _MOST_BYTES:
        raise ValueError(f"shape {parsed} is too large for any memory")
    return parsed


def kernel_argument(plain: bytes) -> np.void:
    """Wraps the bytes of a struct in the form in which CuPy passes a struct to a kernel by value."""
    import numpy as np

    argument: np.void = np.frombuffer(plain, np.dtype([("words", np.uint64, len(plain) // 8)])).copy()[0]
    return argument


class Array(_core.Operand):
    """Symmetric memory, or a part of it: every rank of a team has it at the same place in its heap.

    `Team.array` allocates one. An array only holds memory. To compute with it, make a view with `numpy`,
    `torch`, `cupy` or DLPack, none of which copies. Every farheap call accepts such a view, or a slice of
    one, in place of the array. The memory is released when the array and all its views are gone.

    Attributes:
        address: The address of the first element in this process.
        nbytes: The size in bytes.
        shape: The length of each axis.
    """

    __slots__ = ("_job_state",)
    __iter__ = None  # or `numpy.array` would take it for a list of arrays

    def __init__(
        self,
        job_state: JobState,
        address: int,
        dtype: _dtypes.DType,
        shape: Sequence[int],
        device: int,
        holder: object,
    ) -> None:
        """@private Programs get arrays from `Team.array`."""
        super().__init__(address, (dtype.code, dtype.bits), shape, device, holder)
        self._job_state = job_state

    @property
    def dtype(self) -> str:
        """The name of the element type, such as `"float32"`."""
        return _dtypes.of(self).name

    @property
    def memory(self) -> Memory:
        """Where the array is: `"host"` or `"gpu"`."""
        return "host" if self._device == HOST else "gpu"

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of one element and no axes has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"farheap.Array(shape={self.shape}, dtype={self.dtype!r}, memory={self.memory!r})"

    def __reduce__(self) -> NoReturn:
        self._job_state.__reduce__()

    def _part(self, offset: int, dtype: _dtypes.DType, shape: Sequence[int]) -> Array:
        return Array(self._job_state, self.address + offset, dtype, shape, self._device, self._holder)

    def __getitem__(self, index: SupportsIndex | slice) -> Array:
        """Returns one row, or a slice of consecutive rows, as an `Array` of the same memory.

        To read or write elements, use a view.
        """
        rows, dtype, row = range(len(self)), _dtypes.of(self), self.shape[1:]
        row_bytes = math.prod(row) * dtype.itemsize
        if isinstance(index, slice):
            run = rows[index]
            if len(run) > 1 and run.step != 1:
                raise ValueError(f"a step of {run.step} would not be contiguous; slice a view instead")
            return self._part(run.start * row_bytes if run else 0, dtype, (len(run), *row))
        if not isinstance(index, SupportsIndex):
            raise TypeError(f"an Array takes one index or slice, not {index!r}; index a view instead")
        if not -len(rows) <= operator.index(index) < len(rows):
            raise IndexError(f"there is no row {index} among {len(rows)}")
        return self._part(rows[index] * row_bytes, dtype, row)

    def view(self, dtype: Any = None, shape: Shape | None = None) -> Array:
        """Returns an `Array` of the same bytes with another element type or shape.

        Without a `shape`, the result has one axis. Raises `ValueError` unless the new type and shape cover
        the bytes exactly and the array is aligned for that type.
        """
        element = _dtypes.of(self) if dtype is None else _dtypes.parse(dtype)
        lengths = parse_shape(self.nbytes // element.itemsize if shape is None else shape, element.itemsize)
        if math.prod(lengths) * element.itemsize != self.nbytes:
            raise ValueError(f"{self.nbytes} bytes are not an array of {element.name} with shape {lengths}")
        if self.address % element.itemsize:
            raise ValueError(f"the array does not start at a multiple of {element.itemsize} bytes")
        return self._part(0, element, lengths)

    def peer(self, rank: int) -> Array | None:
        """Returns the same array on `rank`, mapped into this process for plain loads and stores.

        Returns None if that memory is not mapped here, as for a rank on another node. Use `Job.put` and
        `Job.get` then.
        """
        return peer_of(self._job_state, self, rank)

    def _checked_export(self) -> Any:
        if self._job_state.core.is_inherited:
            self._job_state.refuse(
                "a forked child cannot use its parent's job; make the view before the fork"
            )
        return self._export()

    def __dlpack__(self, **options: Any) -> Any:
        if not _dtypes.of(self).is_in_dlpack:
            raise BufferError(f"DLPack has no {self.dtype}; use torch(), or view the array as integers")
        return self._checked_export().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self._device == HOST else (2, self._device)

    def __buffer__(self, flags: int) -> memoryview:
        if self._device != HOST:
            raise TypeError("the array is on a GPU; use torch() or cupy(), or get it into host memory")
        if not _dtypes.of(self).is_in_numpy:
            raise TypeError(f"NumPy has no {self.dtype}; use torch(), or view the array as integers")
        return memoryview(self._checked_export())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        view = self.numpy()
        return view.astype(view.dtype if dtype is None else dtype, copy=bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device == HOST or not _dtypes.of(self).is_in_numpy:
            raise AttributeError("only an array on a GPU, of one of NumPy's types, has this interface")
        import numpy as np

        data = (self.address if self.nbytes else 0, False)
        return {"version": 3, "shape": self.shape, "typestr": np.dtype(self.dtype).str, "data": data}

    def numpy(self) -> npt.NDArray[Any]:
        """Returns a NumPy array of the same memory, without copying.

        Raises `TypeError` if the array is on a GPU, or if NumPy does not have its element type.
        """
        import numpy as np

        return np.asarray(self.__buffer__(0))

    def torch(self) -> torch.Tensor:
        """Returns a PyTorch tensor of the same memory, without copying."""
        import torch.utils.dlpack

        dtype = _dtypes.of(self)
        if dtype.is_in_dlpack:
            tensor = torch.utils.dlpack.from_dlpack(self)
        else:
            integers = self.view(f"int{dtype.bits}", self.shape)
            tensor = torch.utils.dlpack.from_dlpack(integers).view(getattr(torch, dtype.name))
        if tensor.is_cuda:  # or a compiled graph would be handed a copy, which no other rank has
            import torch._dynamo

            torch._dynamo.mark_static_address(tensor, guard=True)
        return tensor

    def cupy(self) -> Any:
        """Returns a CuPy array of the same memory, without copying. Raises `TypeError` for host memory."""
        if self._device == HOST:
            raise TypeError("the array is in host memory; use numpy() or torch(), or allocate it on the GPU")
        import cupy

        return cupy.from_dlpack(self)


def peer_of(job_state: JobState, own: _core.Operand, rank: int) -> Array | None:
    """Returns the memory of `own` on `rank` as an `Array`, or None if it is not mapped here."""
    address = job_state.core.peer_address(own.address, rank) if own.nbytes else own.address
    return (
        Array(job_state, address, _dtypes.of(own), own.shape, own._device, own._holder) if address else None
    )


def view_like(array: Array, model: object) -> Any:
    """Returns a view of `array` in the framework that `model` belongs to."""
    for framework, kind in (("torch", "Tensor"), ("cupy", "ndarray"), ("numpy", "ndarray")):
        if isinstance(model, getattr(sys.modules.get(framework), kind, ())):
            return getattr(array, framework)()
    return array


class Counter:
    """A count of signals. Every rank of a team has its own, which starts at 0 and only grows.

    `Team.counter` allocates one. Other ranks add to it with `Job.signal` and `Job.put_signal`, and this rank
    waits for it with `Job.wait` or `Job.take`.

    Attributes:
        address: The counter's address in this process.
        memory: Where the counter is: `"host"` or `"gpu"`.
        BYTES: The size of a counter in bytes.
    """

    BYTES = 32

    def __init__(self, words: Array) -> None:
        """@private Programs get counters from `Team.counter`."""
        self._words = words
        self._taken = 0  # by host threads; a stream keeps its own total on the GPU
        self._key = _keys.issue(self)
        self._ordinal = words._device
        self.address = words.address
        self.memory = words.memory

    def __repr__(self) -> str:
        return f"farheap.Counter(memory={self.memory!r})"

    @property
    def value(self) -> int:
        """This rank's count. The data of every signal that it includes is visible to this rank."""
        return self._words._job_state.core.read(self.address)

    def device(self) -> np.void:
        """Returns the value to pass for a kernel's `farheap::DeviceCounter` parameter."""
        return kernel_argument(self.address.to_bytes(8, sys.byteorder))
