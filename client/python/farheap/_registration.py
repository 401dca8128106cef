"""Memory that is not symmetric, and that one rank lets the others reach."""

from __future__ import annotations

import dataclasses

from . import _core, _dtypes
from ._arguments import integer
from ._job_state import JobState


@dataclasses.dataclass(frozen=True)
class Remote:
    """Identifies a registered array for `Job.put_remote` and `Job.get_remote`.

    You can pickle it and send it to any rank of the job.

    Attributes:
        rank: The rank that registered the array.
        dtype: The name of the array's element type.
        size: The number of elements in the array.
    """

    rank: int
    dtype: str
    size: int
    _handle: tuple[int, int, int, int] = dataclasses.field(repr=False)

    def _offset_of(self, start: int, local: _core.Operand) -> int:
        """Returns the byte offset of element `start`, after checking that `local` fits from there on."""
        dtype = _dtypes.of(local)
        if dtype.name != self.dtype:
            raise TypeError(f"the registered array holds {self.dtype} and the local one {dtype.name}")
        count = local.nbytes // dtype.itemsize
        if integer("start", start) + count > self.size:
            raise ValueError(
                f"{count} elements from {start} are not within the {self.size} that are registered"
            )
        return int(start) * dtype.itemsize


class Registration:
    """Keeps an array registered, and alive, until it is closed or the job is gone.

    `Job.register` returns one. A `with` block closes it at the end.

    Attributes:
        remote: The `Remote` to send to the other ranks.
    """

    def __init__(self, job_state: JobState, memory: _core.Operand) -> None:
        """@private Programs get registrations from `Job.register`."""
        handle = job_state.core.register(memory)
        dtype = _dtypes.of(memory)
        self.remote = Remote(job_state.core.rank, dtype.name, memory.nbytes // dtype.itemsize, handle)
        self._job_state = job_state
        self._region = handle[2]
        job_state.registered[self._region] = memory

    def close(self) -> None:
        """Waits for the transfers that any rank has started on the array, and deregisters it.

        A transfer that starts later fails the job. Closing it again does nothing.
        """
        if self._region in self._job_state.registered:
            self._job_state.core.deregister(self.remote._handle)
            del self._job_state.registered[self._region]

    def __enter__(self) -> Registration:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
