"""Teams: ordered sets of ranks that allocate and run collectives together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _core, _dtypes, _keys
from ._arguments import integer
from ._array import Array, ArrayLike, Counter, Shape, kernel_argument, parse_shape
from ._collectives import Collectives, Pattern
from ._enums import IS_ON_GPU, Memory, Reduction, choose
from ._job_state import JobState
from ._streams import Stream

if TYPE_CHECKING:
    import numpy as np
    import torch


class Team:
    """Every rank of a team makes the calls here, in the same order. Ranks in arguments count within the team.

    A collective takes any dense arrays. A source that is symmetric and contiguous must be the same place on
    every rank; any other costs a copy. One on GPU memory is queued on the current stream, and one on host
    memory is over when it returns.

    Attributes:
        rank: this process's place in the team.
        size: how many ranks the team has.
    """

    def __init__(self, job_state: JobState, core: _core.Team) -> None:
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
        """Allocates zeroed symmetric memory. The first on a GPU binds the thread's current one."""
        with self._collectives.refusing_allocation():
            element = _dtypes.parse(dtype)
            lengths = parse_shape(shape, element.itemsize)
            on_gpu, multiple = choose("memory", memory, IS_ON_GPU), integer("alignment", alignment)
            return self._collectives.allocate(lengths, element, on_gpu, multiple)

    def tensor(self, shape: Shape, dtype: Any = None, device: Any = None) -> torch.Tensor:
        """The same as a tensor, with PyTorch's defaults."""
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
        """Allocates a counter. Put it where it is waited for: on the GPU for streams and kernels."""
        return Counter(self.array(Counter.BYTES, "uint8", memory))

    def barrier(self, *, stream: Stream = None) -> None:
        """Completes this rank's operations, those of the current stream too, and waits for every rank to.

        With a `stream`, or while a graph is captured, it is queued instead.
        """
        self._collectives.run_barrier(Pattern.BARRIER, stream)

    def sync(self, *, stream: Stream = None) -> None:
        """A barrier that completes no operations."""
        self._collectives.run_barrier(Pattern.SYNC, stream)

    def all_reduce(
        self, array: ArrayLike, op: Reduction = "sum", *, to: ArrayLike = None, stream: Stream = None
    ) -> None:
        """Combines every rank's `array`, in place or into `to`. Every rank gets the same bits."""
        self._collectives.run(Pattern.ALL_REDUCE, array if to is None else to, array, stream, op)

    def broadcast(
        self, array: ArrayLike, root: int = 0, *, to: ArrayLike = None, stream: Stream = None
    ) -> None:
        """Gives every rank the `array` of `root`, in place or into `to`."""
        self._collectives.run(Pattern.BROADCAST, array if to is None else to, array, stream, root=root)

    def all_gather(self, to: ArrayLike, source: ArrayLike, *, stream: Stream = None) -> None:
        """Fills `to` with every rank's `source`, in order of rank."""
        self._collectives.run(Pattern.ALL_GATHER, to, source, stream)

    def reduce_scatter(
        self, to: ArrayLike, source: ArrayLike, op: Reduction = "sum", *, stream: Stream = None
    ) -> None:
        """Gives rank `i` the combination of every rank's block `i`."""
        self._collectives.run(Pattern.REDUCE_SCATTER, to, source, stream, op)

    def all_to_all(self, to: ArrayLike, source: ArrayLike, *, stream: Stream = None) -> None:
        """Block `j` of rank `i` becomes block `i` of rank `j`."""
        self._collectives.run(Pattern.ALL_TO_ALL, to, source, stream)

    def all_to_all_uneven(self, to: ArrayLike, source: ArrayLike, counts: Sequence[int]) -> list[int]:
        """Sends the next `counts[j]` rows of `source` to rank `j`, and returns how many came from each.

        They are packed at the start of `to`. It is over when it returns, on any memory.
        """
        return self._collectives.run_uneven(to, source, counts)

    def split(self, start: int, stride: int, size: int) -> Team | None:
        """The team of ranks `start`, `start + stride` and so on, or None on a rank that is left out."""
        core = self._collectives.split(self._team.split_strided, start=start, stride=stride, size=size)
        return Team(self._job_state, core) if core is not None else None

    def split_2d(self, width: int) -> tuple[Team, Team]:
        """This rank's row and column, with the ranks laid out in rows of `width`."""
        row, column = self._collectives.split(self._team.split_2d, width=width)
        return Team(self._job_state, row), Team(self._job_state, column)

    def split_by_node(self) -> Team:
        return Team(self._job_state, self._collectives.split(self._team.split_by_node))

    def translate(self, rank: int, to: Team) -> int | None:
        """What this team's `rank` is in the team or job `to`, or None if it is not there. Not collective."""
        if not isinstance(to, Team) or to._job_state is not self._job_state:
            raise ValueError(f"{to!r} is no team of this job")
        translated = self._team.translate(integer("rank", rank, 0, self.size - 1), to._team)
        return translated if translated >= 0 else None

    def device_team(self) -> np.void:
        """The argument for a kernel's `farheap::DeviceTeam`. Not collective."""
        self._job_state.bind_gpu()
        return kernel_argument(self._team.device())
