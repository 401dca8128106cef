"""Collectives of the whole job between symmetric arrays, each waited for until its result is there."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._array import ArrayLike
from .._job import Job
from ._data import Data, check, pattern
from ._frameworks import Framework
from ._report import Row
from ._timing import loop_of, median_seconds


class _Collective(NamedTuple):
    call: Callable[[Job, ArrayLike, ArrayLike], object]
    scatters: bool  # whether a source has a block for each rank, or one for all
    combine: Callable[[list[Data]], Data]  # a rank's result, from the block that each rank has for it


def _add(blocks: list[Data]) -> Data:
    """Exact in any order, since the elements are small whole numbers."""
    return np.asarray(np.sum(blocks, axis=0))


_COLLECTIVES = {
    "all_reduce": _Collective(lambda job, to, source: job.all_reduce(source, to=to), False, _add),
    "reduce_scatter": _Collective(lambda job, to, source: job.reduce_scatter(to, source), True, _add),
    "all_gather": _Collective(lambda job, to, source: job.all_gather(to, source), False, np.concatenate),
    "all_to_all": _Collective(lambda job, to, source: job.all_to_all(to, source), True, np.concatenate),
    "broadcast": _Collective(
        lambda job, to, source: job.broadcast(source, to=to), False, lambda each: each[0]
    ),
}


def _path(job: Job) -> str:
    return "direct" if all(map(job.is_direct, range(job.size))) else "proxied"


def measure(job: Job, framework: Framework, operation: str, size: int, seconds: float) -> Row:
    """A reduction sums float32, and rounds `size` up to that. The others move bytes."""
    call, scatters, combine = _COLLECTIVES[operation]
    dtype = np.dtype("float32" if combine is _add else "uint8")
    length = -(-size // dtype.itemsize)

    def block(giver: int, taker: int) -> Data:
        return pattern(length, giver, taker if scatters else 0).astype(dtype)

    given = np.concatenate([block(job.rank, taker) for taker in range(job.size if scatters else 1)])
    expected = combine([block(giver, job.rank) for giver in range(job.size)])
    source, to = framework.symmetric(job, given), framework.symmetric(job, np.zeros_like(expected))
    is_queued = framework.memory == "gpu"

    def complete() -> None:
        call(job, to, source)
        if is_queued:
            job.quiet()

    job.barrier()
    (latency,) = median_seconds([loop_of(complete)], seconds, job)
    size = length * dtype.itemsize
    check(f"{operation} of {size} B of {framework.name}", job.rank, framework.read(to), expected)
    job.barrier()
    moved = max(given.nbytes, expected.nbytes)
    return Row(operation, framework.name, _path(job), "blocking", None, size, moved, latency)


def measure_barrier(job: Job, seconds: float) -> Row:
    """It moves no data of its own, so the check is that it completes a put to the next rank."""
    (latency,) = median_seconds([loop_of(job.barrier)], seconds, job)
    inbox = job.array(8, "uint8").numpy()
    job.put(inbox, pattern(inbox.size, job.rank), (job.rank + 1) % job.size)
    job.barrier()
    check("a put before a barrier", job.rank, inbox, pattern(inbox.size, (job.rank - 1) % job.size))
    job.barrier()
    return Row("barrier", None, _path(job), "blocking", None, None, None, latency)
