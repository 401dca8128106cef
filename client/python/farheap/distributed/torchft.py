"""The backend for torchft, whose manager gives each quorum a new process group."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist
from torchft.process_group import ProcessGroupWrapper

import _farheap_backend

from .._errors import JobFailedError
from . import _group
from ._errors import translating
from ._membership import Membership

__docformat__ = "google"


class ProcessGroupFarheap(ProcessGroupWrapper):  # type: ignore[misc]
    """Pass it to `torchft.Manager` in place of `ProcessGroupGloo` or `ProcessGroupNCCL`."""

    def _create_pg(self, store: Any, rank: int, world_size: int) -> dist.ProcessGroup:
        timeout = self._timeout.total_seconds()
        membership = translating(
            lambda: Membership.through_store(store, rank, world_size, timeout, may_end_process=False)
        )
        return _group.ProcessGroupFarheap(rank, world_size, membership, timeout)

    def errored(self) -> Exception | None:
        """Returns why the quorum's job has failed. The manager asks once the GPU has finished the step."""
        try:
            if self._pg is not None:
                self._pg.job.check()
        except JobFailedError as error:
            return error
        return None

    def shutdown(self) -> None:
        if self._pg is not None:
            self._pg.shutdown()
        super().shutdown()

    def getBackendName(self) -> str:
        return f"torchft-{_farheap_backend.NAME}"
