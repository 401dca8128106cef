"""The process's one job between `init` and `finalize`, with the teams and the memory that it holds."""

from __future__ import annotations

import array
import collections
import contextlib
import ctypes
import logging
from typing import Literal

import farheap

from .definitions import NvshmemInvalid, Teams


def _has_gpu() -> bool:
    """Asks the driver alone, so that a GPU which farheap cannot use is an error and not a quiet fallback."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _same_local_rank(job: farheap.Job) -> list[int]:
    """Returns the ranks that have the same position within their nodes as this rank has in its node."""
    nodes = collections.defaultdict(list)
    for rank in range(job.size):
        nodes[job.node_of(rank)].append(rank)
    place = nodes[job.node_of(job.rank)].index(job.rank)
    return sorted(ranks[place] for ranks in nodes.values() if place < len(ranks))


class Runtime:
    """What `init` makes.

    Attributes:
        inits: how many calls of `init` have had no `finalize` yet.
        teams: by handle.
        contexts: the `num_contexts` that teams were made with, by handle.
        handed_out: each address that the program was given, with the array if it is kept until it is freed.
    """

    running: Runtime | None = None

    def __init__(self, job: farheap.Job) -> None:
        self.job = job
        self.inits = 0
        self.teams: dict[int, farheap.Team] = {
            Teams.TEAM_WORLD: job,
            Teams.TEAM_SHARED: job.split_by_node(),
            Teams.TEAM_NODE: job.split_by_node(),
            Teams.TEAM_SAME_MYPE_NODE: job.form_team(_same_local_rank(job)),
        }
        self.contexts: dict[int, int] = {}
        self.handed_out: dict[int, farheap.Array | None] = {}
        self._memory: Literal["host", "gpu"] | None = None
        self._is_shared_team_final = False

    def team(self, handle: object) -> farheap.Team:
        if not isinstance(handle, int) or handle not in self.teams:
            raise ValueError(
                f"{handle!r} is no team that this PE is in; "
                "pass one of Teams, or one from a split that has not been destroyed"
            )
        return self.teams[handle]

    def bind(self, ordinal: int) -> None:
        if self._memory == "host":
            raise ValueError("the heap is in host memory already; pass the device to the first init")
        self.job._job_state.bind_gpu(ordinal)
        self._memory = "gpu"

    def start_shared_team(self) -> None:
        """Collective over the node. It shrinks TEAM_SHARED at once if all PEs there have bound a GPU."""
        has_gpu = array.array("i", [self._memory == "gpu"])
        self.teams[Teams.TEAM_SHARED].all_reduce(has_gpu, op="min")
        if has_gpu[0]:
            self.shrink_shared_team()

    def shrink_shared_team(self) -> None:
        """Collective over the node. It leaves in TEAM_SHARED only PEs that map each other's GPU memory.

        If the split finds no memory, it does so on all those PEs, and their next allocation tries again.
        """
        if self._is_shared_team_final or self._memory != "gpu":
            return
        with contextlib.suppress(farheap.ExhaustedError):
            self.teams[Teams.TEAM_SHARED] = self.teams[Teams.TEAM_SHARED].split_by_gpu_access()
            self._is_shared_team_final = True

    def memory(self) -> Literal["host", "gpu"]:
        """Where the heap is. If `init` had no device, the first allocation takes the current GPU, if any."""
        if self._memory is None:
            self._memory = "gpu" if _has_gpu() else "host"
            if self._memory == "host" and self.job.rank == 0:
                logging.getLogger("farheap").warning("CUDA finds no GPU, so NVSHMEM's heap is in host memory")
        return self._memory


def runtime() -> Runtime:
    if Runtime.running is None:
        raise NvshmemInvalid("NVSHMEM is not initialised; call init first, and nothing after finalize")
    return Runtime.running
