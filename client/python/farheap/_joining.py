"""Joining a job through a launcher, a group of another library or a unique id, and leaving it at exit."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

from . import _bootstrap, _core, _exiting, _logging
from ._arguments import integer, time_limit
from ._errors import Error, describe_exception
from ._job import Job, joined


def unique_id() -> str:
    """Returns a new unique id: a string with a name and a secret that no other job has.

    One process makes it and sends it to the others in any way. Each then passes it to `join`. Anyone who can
    read the id can use it, so keep it private.
    """
    return _core.make_unique_id()


def join(
    group: Any = None,
    *,
    unique_id: str | bytes | None = None,
    rank: int | None = None,
    size: int | None = None,
    machines: int | None = None,
    name: str | None = None,
    secret: str | None = None,
    socket: str | os.PathLike[str] | None = None,
    join_timeout: float | None = None,
    timeout: float | None = None,
    max_heap: int | None = None,
    replacement: bool = False,
) -> Job:
    """Joins a job, and returns when every rank has called `join`.

    Arguments that you leave out come from the launcher and the environment.

    Args:
        group: A `torch.distributed` process group or an mpi4py communicator, whose ranks become the job's.
        unique_id: The result of `farheap.unique_id`, the same on every rank.
        rank: This process's rank, from 0 to `size - 1`. Pass both `rank` and `size`, or neither.
        size: The number of ranks in the job.
        machines: The number of machines that the ranks are on. If it is 1, a daemon that is auto-started for
            a unique id opens no port.
        name: The job's name.
        secret: Ranks join the same job only if their secrets are equal.
        socket: The daemon's socket. Without it, farheap looks for a daemon, and starts one if it finds none.
        join_timeout: How many seconds to wait for the other ranks before `TimedOutError`. The default is 300.
        timeout: How many seconds a barrier, an allocation or a transfer may take before it fails the job.
        max_heap: The bytes to which each heap of a rank can grow, if less than the daemon's `max_heap`.
            Lower it in a process that joins many jobs at once, since each reserves that much address space.
        replacement: Waits until the running job of this name takes this process in with `Job.admit`.
            `farheap run --respawn` sets this for the processes that it starts.
    """
    _logging.follow_environment()
    if (rank is None) != (size is None):
        raise ValueError("pass both rank and size, or leave both to the launcher")
    text_id = unique_id.decode(errors="replace") if isinstance(unique_id, bytes) else unique_id
    path = None if socket is None else os.fspath(socket)
    for option, text in (("unique_id", text_id), ("name", name), ("secret", secret), ("socket", path)):
        if not isinstance(text, (str, type(None))):
            raise TypeError(f"{option} must be a string, and is of type {type(text).__name__}")
    limits = time_limit("join_timeout", join_timeout), time_limit("timeout", timeout)

    if group is not None:
        if size is not None or text_id is not None:
            raise ValueError("a group gives the rank, the size and the unique id; pass either it or those")
        options = _bootstrap.through_group(group)
    elif rank is not None and size is not None:
        count = integer("size", size, 1, 2**31 - 1)
        options = _bootstrap.JoinOptions(integer("rank", rank, 0, count - 1), count, text_id)
    elif text_id is None and name is None and path is None:
        options = _bootstrap.through_torchrun(join_timeout)
    else:
        options = _bootstrap.JoinOptions(unique_id=text_id)

    if machines is not None:
        options = options._replace(machines=integer("machines", machines, 1, 2**31 - 1))
    heap = 0 if max_heap is None else integer("max_heap", max_heap, 1)
    core = _core.Job(
        path,
        name,
        secret,
        options.rank,
        options.size,
        *limits,
        options.unique_id,
        options.machines,
        heap,
        bool(replacement),
    )
    return Job(core)


@atexit.register
def _leave_all() -> None:
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    failure = _exiting.failure_of_target() if uncaught is None else describe_exception(uncaught)
    for core in list(joined):
        if failure is not None:
            core.abandon(failure)
            continue
        try:
            core.leave_at_exit()
        except Error as error:
            _logging.emit(3, f"rank {core.rank} could not leave its job: {error}")
