"""The job behind a process group, and the group's ranks in it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import secrets
import zlib
from collections.abc import Sequence
from typing import Any

from .. import _bootstrap, _core
from .._endpoint import Endpoint, attach_ranks
from .._errors import JobFailedError
from .._job import Job
from .._joining import join
from .._team import Team

#: A job that no program allocates from holds only scratch, and a process may be in many.
_MAX_HEAP = 16 * 2**30


@dataclasses.dataclass
class _SharedJob:
    job: Job
    endpoint: Endpoint
    is_programs: bool  # The program has joined it, and will leave it.
    may_end_process: bool
    groups: int = 0


class Membership:
    """A group's place in a job, which it may share with other groups.

    Attributes:
        ranks: The job's rank for each rank of the group.
        number: It tells the group apart from the others of the job.
        timeout: The group's timeout in seconds.
    """

    def __init__(self, shared: _SharedJob, ranks: Sequence[int], name: str, timeout: float) -> None:
        shared.groups += 1
        self._shared = shared
        self.job = shared.job
        self.endpoint = shared.endpoint
        self.ranks = ranks
        self.number = zlib.crc32(name.encode())
        self.timeout = timeout

    @staticmethod
    def of_job(
        job: Job, timeout: float, *, is_programs: bool = False, may_end_process: bool = False
    ) -> Membership:
        shared = _SharedJob(job, attach_ranks(job), is_programs, may_end_process)
        return Membership(shared, range(job.size), "", timeout)

    @staticmethod
    def through_store(
        store: Any, rank: int, size: int, timeout: float, *, may_end_process: bool
    ) -> Membership:
        options = _bootstrap.through_store(store, rank, size, timeout)
        job = _join(options, None, timeout)
        return Membership.of_job(job, timeout, may_end_process=may_end_process)

    @staticmethod
    def make_handle() -> str:
        """Returns what the other ranks need to know of this process for `through_handles`."""
        return json.dumps([secrets.token_hex(8), str(_core.machine()), _core.make_unique_id()])

    @staticmethod
    def through_handles(handles: Sequence[str], own: str, number: int, timeout: float) -> Membership:
        """Joins a job with one rank for each handle. `number` must differ from that of any earlier job."""
        if own not in handles:
            raise ValueError("the handles lack this process's own; pass one from every rank of the new group")
        _, machines, ids = zip(*map(json.loads, handles), strict=True)
        options = _bootstrap.JoinOptions(handles.index(own), len(handles), ids[0], len(set(machines)))
        return Membership.of_job(_join(options, f"torch-{number}", timeout), timeout)

    def subgroup(self, ranks: Sequence[int], name: str, timeout: float) -> Membership:
        """The subgroup shares this job if it can have its timeout and its order of ranks."""
        shared = self._shared
        if list(ranks) == sorted(ranks) and (timeout == self.timeout or shared.is_programs):
            return Membership(shared, ranks, name, timeout)
        job = self.job.form_job(ranks, timeout=timeout, max_heap=_MAX_HEAP)
        return Membership.of_job(job, timeout, may_end_process=shared.may_end_process)

    def form_team(self) -> Team:
        return self.job.form_team(self.ranks)

    def guard_gpu_work(self) -> None:
        """A stream goes on after a failed collective. Unless the program expects that, the process ends."""
        if self._shared.may_end_process:
            self.job._core.exit_on_failure(True)

    def abandon(self) -> None:
        self.job._core.exit_on_failure(False)
        self.job.abandon("it aborted its process group")

    def close(self) -> None:
        """The job's last group leaves the job."""
        self._shared.groups -= 1
        if self._shared.groups > 0:
            return
        self.endpoint.close()
        if not self._shared.is_programs:
            with contextlib.suppress(JobFailedError):
                self.job.leave()


def _join(options: _bootstrap.JoinOptions, name: str | None, timeout: float) -> Job:
    return join(
        unique_id=options.unique_id,
        rank=options.rank,
        size=options.size,
        machines=options.machines,
        name=name,
        join_timeout=timeout,
        timeout=timeout,
        max_heap=_MAX_HEAP,
    )
