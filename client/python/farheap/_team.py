"""Teams: ordered sets of ranks that allocate and run collectives together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from . import _core, _dtypes, _keys
from ._arguments import integer
from ._array import Array, ArrayLike, Counter, Shape, kernel_argument, parse_shape
from ._collectives import Collectives, Pattern
from ._enums import IS_ON_GPU, Memory, Reduction, choose
from ._job_state import JobState
from ._request import Request
from ._streams import Stream

if TYPE_CHECKING:
    import numpy as np
    import torch

_NO_STEP = 2**64 - 1


class Team:
    """An ordered set of a job's ranks, which allocate memory and run collectives together.

    A `Job` is the team of all its ranks, and the `split` methods make smaller teams. Every rank of a team
    must call the same methods in the same order, unless a method says otherwise. Ranks in arguments are ranks
    within the team.

    A collective accepts any dense arrays, and ranks may differ in where theirs are. One on GPU memory
    is queued on the current stream, and one on host memory is complete when it returns. With a
    `stream`, it is queued on that stream. With `async_op=True`, it returns a `Request` without waiting. Leave
    its arrays alone until that is done. A team's collectives always run in the order of their calls.

    Attributes:
        rank: This process's rank in the team.
        size: The number of ranks in the team.
    """

    def __init__(self, job_state: JobState, core: _core.Team) -> None:
        """@private Programs get teams from the `split` methods and `Job.form_team`."""
        self.rank = core.rank
        self.size = core.size
        self._job_state = job_state
        self._team = core
        self._collectives = Collectives(job_state, core)
        self._key = _keys.issue(self)

    def __repr__(self) -> str:
        return f"farheap.{type(self).__name__}(rank={self.rank}, size={self.size})"

    def array(
        self, shape: Shape, dtype: Any = "float32", memory: Memory = "host", *, alignment: int = 0
    ) -> Array:
        """Allocates a zeroed symmetric array. Every rank must pass the same arguments.

        `dtype` is a name such as `"float32"`, or a type of NumPy, CuPy or PyTorch. `alignment` is in bytes,
        and 0 leaves it to farheap. If `memory` is `"gpu"` and the rank has no GPU yet, the thread's current
        GPU becomes the rank's GPU.
        """
        with self._collectives.refusing_allocation():
            element = _dtypes.parse(dtype)
            lengths = parse_shape(shape, element.itemsize)
            on_gpu, multiple = choose("memory", memory, IS_ON_GPU), integer("alignment", alignment)
            return self._collectives.allocate(lengths, element, on_gpu, multiple)

    def tensor(self, shape: Shape, dtype: Any = None, device: Any = None) -> torch.Tensor:
        """Allocates a zeroed symmetric tensor, as `array` does. `dtype` and `device` have
        PyTorch's defaults.
        """
        import torch

        with self._collectives.refusing_allocation():
            try:
                place = torch.device(torch.get_default_device() if device is None else device)
            except RuntimeError as error:
                raise ValueError(f"device is {device!r}: {error}") from None
            on_gpu = choose("the type of device", place.type, {"cpu": False, "cuda": True})
            if on_gpu and place.index is not None:
                self._job_state.bind_gpu(place.index)
        element = torch.get_default_dtype() if dtype is None else dtype
        return self.array(shape, element, "gpu" if on_gpu else "host").torch()

    def counter(self, memory: Memory = "host") -> Counter:
        """Allocates a `Counter` on every rank. Put it on the GPU if streams or kernels will wait for it."""
        return Counter(self.array(Counter.BYTES, "uint8", memory))

    def barrier(self, *, stream: Stream = None) -> None:
        """Waits until every rank has completed its earlier operations and entered the barrier.

        That includes the operations on each rank's current stream. With a `stream`, or while a CUDA graph is
        being captured, the barrier is queued on the stream instead.
        """
        self._collectives.run_barrier(Pattern.BARRIER, stream)

    def sync(self, *, stream: Stream = None) -> None:
        """Waits until every rank has entered this call. Unlike `barrier`, it completes no operations."""
        self._collectives.run_barrier(Pattern.SYNC, stream)

    def all_reduce(
        self,
        array: ArrayLike,
        op: Reduction = "sum",
        *,
        to: ArrayLike = None,
        factor: float | None = None,
        stream: Stream = None,
        async_op: bool = False,
    ) -> Request | None:
        """Combines every rank's `array` element by element with `op`, in place or into `to`.

        Every rank gets exactly the same bits. In a sum, every rank can pass a `factor` of its own,
        by which its elements are multiplied first.
        """
        return self._collectives.run(
            Pattern.ALL_REDUCE, array if to is None else to, array, stream, async_op, op, 0, factor
        )

    def reduce(
        self,
        array: ArrayLike,
        root: int = 0,
        op: Reduction = "sum",
        *,
        to: ArrayLike = None,
        factor: float | None = None,
        stream: Stream = None,
        async_op: bool = False,
    ) -> Request | None:
        """Like `all_reduce`, but only rank `root` gets the result. The other ranks' arrays do not change."""
        return self._collectives.run(
            Pattern.REDUCE, array if to is None else to, array, stream, async_op, op, root, factor
        )

    def broadcast(
        self,
        array: ArrayLike,
        root: int = 0,
        *,
        to: ArrayLike = None,
        stream: Stream = None,
        async_op: bool = False,
    ) -> Request | None:
        """Copies the `array` of rank `root` to every rank, in place or into `to`."""
        return self._collectives.run(
            Pattern.BROADCAST, array if to is None else to, array, stream, async_op, None, root
        )

    def all_gather(
        self, to: ArrayLike, source: ArrayLike, *, stream: Stream = None, async_op: bool = False
    ) -> Request | None:
        """Fills `to` with every rank's `source`, in order of rank.

        `to` must have `size` times as many elements as `source`.
        """
        return self._collectives.run(Pattern.ALL_GATHER, to, source, stream, async_op)

    def gather(
        self,
        to: ArrayLike,
        source: ArrayLike,
        root: int = 0,
        *,
        stream: Stream = None,
        async_op: bool = False,
    ) -> Request | None:
        """Like `all_gather`, but only rank `root` gets the result. The other ranks can pass None for `to`."""
        return self._collectives.run(Pattern.GATHER, to, source, stream, async_op, None, root)

    def scatter(
        self,
        to: ArrayLike,
        source: ArrayLike,
        root: int = 0,
        *,
        stream: Stream = None,
        async_op: bool = False,
    ) -> Request | None:
        """Copies block `i` of the `source` of rank `root` into `to` on rank `i`.

        `source` must have `size` times as many elements as `to`. The other ranks can pass None for it.
        """
        return self._collectives.run(Pattern.SCATTER, to, source, stream, async_op, None, root)

    def reduce_scatter(
        self,
        to: ArrayLike,
        source: ArrayLike,
        op: Reduction = "sum",
        *,
        factor: float | None = None,
        stream: Stream = None,
        async_op: bool = False,
    ) -> Request | None:
        """Combines block `i` of every rank's `source` with `op`, into `to` on rank `i`.

        `source` must have `size` times as many elements as `to`. `factor` is as for `all_reduce`.
        """
        return self._collectives.run(Pattern.REDUCE_SCATTER, to, source, stream, async_op, op, 0, factor)

    def all_to_all(
        self, to: ArrayLike, source: ArrayLike, *, stream: Stream = None, async_op: bool = False
    ) -> Request | None:
        """Copies block `j` of `source` on rank `i` to block `i` of `to` on rank `j`.

        Both arrays must have the same number of elements, which is divided into `size` equal blocks.
        """
        return self._collectives.run(Pattern.ALL_TO_ALL, to, source, stream, async_op)

    def all_to_all_uneven(self, to: ArrayLike, source: ArrayLike, counts: Sequence[int]) -> list[int]:
        """Sends the first `counts[0]` rows of `source` to rank 0, the next `counts[1]` to rank 1, and so on.

        Returns how many rows came from each rank. They are packed at the start of `to`, in order of rank. The
        call is complete when it returns, even on GPU memory.
        """
        return self._collectives.run_uneven(Pattern.ALL_TO_ALL_UNEVEN, to, source, counts)

    def all_gather_uneven(self, to: ArrayLike, source: ArrayLike) -> list[int]:
        """Sends all rows of `source` to every rank, and is otherwise like `all_to_all_uneven`."""
        return self._collectives.run_uneven(Pattern.ALL_GATHER_UNEVEN, to, source, None)

    def all_to_all_counted(
        self,
        to: ArrayLike,
        received: ArrayLike,
        source: ArrayLike,
        counts: ArrayLike,
        *,
        stream: Stream = None,
    ) -> None:
        """Like `all_to_all_uneven`, with the counts in arrays of `size` int64 on the device of the data.

        `received` gets how many rows came from each rank. On a GPU the call is queued, and the host does not
        read the counts, so a CUDA graph can capture it. They must add up to at most the rows of `source`.
        """
        self._collectives.run_uneven_with_arrays(
            Pattern.ALL_TO_ALL_UNEVEN, to, source, counts, received, stream
        )

    def all_gather_counted(
        self,
        to: ArrayLike,
        received: ArrayLike,
        source: ArrayLike,
        count: ArrayLike,
        *,
        stream: Stream = None,
    ) -> None:
        """Like `all_to_all_counted`, but every rank gets the first rows of `source`. `count` is one int64."""
        self._collectives.run_uneven_with_arrays(
            Pattern.ALL_GATHER_UNEVEN, to, source, count, received, stream
        )

    def send(
        self, array: ArrayLike, rank: int, *, stream: Stream = None, async_op: bool = False
    ) -> Request | None:
        """Sends `array` to `rank`, whose next `receive` from this rank gets it. No other rank takes part.

        A send ends only once its receive has started. So ranks that send to each other must use `async_op` or
        `send_and_receive`.
        """
        return self._collectives.run_message(Pattern.SEND, array, rank, stream, async_op)

    def receive(
        self, array: ArrayLike, rank: int, *, stream: Stream = None, async_op: bool = False
    ) -> Request | None:
        """Fills `array` from the next `send` of `rank`, which must be of the same size and type."""
        return self._collectives.run_message(Pattern.RECEIVE, array, rank, stream, async_op)

    def send_and_receive(
        self,
        sends: Iterable[tuple[ArrayLike, int]],
        receives: Iterable[tuple[ArrayLike, int]],
        *,
        stream: Stream = None,
    ) -> None:
        """Makes a `send` and a `receive` for each `(array, rank)` of the two lists, all at the same time."""
        self._collectives.run_group(sends, receives, stream)

    def reserve_scratch(self, memory: Memory = "host") -> None:
        """Allocates the memory that the team's long collectives use now, instead of at the first of them."""
        with self._collectives.refusing():
            on_gpu = choose("memory", memory, IS_ON_GPU)
            if on_gpu:
                self._job_state.bind_gpu()
            self._collectives.final_call(self._team.reserve_scratch, on_gpu)

    def agree_on_step(self, step: int | None) -> tuple[int | None, int]:
        """Finds the last step that every rank has completed. A failure can reach them in different steps.

        Every rank passes its count of completed steps, or None if it has no state yet, as a replacement does.
        Returns the least count, and the first rank that is at that step, whose state the others can copy.
        """
        with self._collectives.refusing():
            own = _NO_STEP if step is None else integer("step", step, 0, _NO_STEP - 1)
            agreed, holder = self._collectives.final_call(self._team.agree_on_step, own)
        return None if agreed == _NO_STEP else agreed, holder

    def split(self, start: int, stride: int, size: int) -> Team | None:
        """Returns the team of the `size` ranks `start`, `start + stride` and so on.

        Every rank of this team must call it, and a rank that is left out gets None.
        """
        core = self._collectives.split(self._team.split_strided, start=start, stride=stride, size=size)
        return Team(self._job_state, core) if core is not None else None

    def split_2d(self, width: int) -> tuple[Team, Team]:
        """Arranges the ranks in rows of `width`, and returns the teams of this rank's row and its column.

        The last row may be shorter than the others.
        """
        row, column = self._collectives.split(self._team.split_2d, width=width)
        return Team(self._job_state, row), Team(self._job_state, column)

    def split_by_node(self) -> Team:
        """Returns the team of this team's ranks that are on the same node as this rank."""
        return Team(self._job_state, self._collectives.split(self._team.split_by_node))

    def split_by_gpu_access(self) -> Team:
        """Splits like `split_by_node`, and then further, so that a team's ranks map each other's GPU memory.

        A rank binds the current GPU if it has none, unless it is alone on its node.
        """
        return Team(self._job_state, self._collectives.split(self._team.split_by_gpu_access))

    def translate(self, rank: int, to: Team) -> int | None:
        """Returns the rank in `to` of this team's `rank`, or None if it is not a member of `to`.

        No other rank takes part in this call.
        """
        if not isinstance(to, Team) or to._job_state is not self._job_state:
            raise ValueError(f"{to!r} is no team of this job")
        translated = self._team.translate(integer("rank", rank, 0, self.size - 1), to._team)
        return translated if translated >= 0 else None

    def device_team(self) -> np.void:
        """Returns the value to pass for a kernel's `farheap::DeviceTeam` parameter.

        No other rank takes part in this call.
        """
        self._job_state.bind_gpu()
        return kernel_argument(self._team.device())
