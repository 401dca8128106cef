"""Collects the sends and receives of `batch_isend_irecv` on a GPU, which must be launched together."""

from __future__ import annotations

import dataclasses
import sys

import torch.distributed as dist

from ._communicator import Transfer


@dataclasses.dataclass
class Batch:
    """`size` is the number of transfers that will come, or None if a call will say when they end."""

    size: int | None = None
    sends: list[Transfer] = dataclasses.field(default_factory=list)
    receives: list[Transfer] = dataclasses.field(default_factory=list)

    def is_full(self) -> bool:
        return len(self.sends) + len(self.receives) == self.size


def size_of_calling_batch() -> int:
    """Returns the length of the list of the `batch_isend_irecv` that this thread is in, or else 1.

    PyTorch 2.11 does not tell a group that is written in Python where a batch starts and ends.
    """
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(("farheap.", "torch")):
        if frame.f_code is dist.batch_isend_irecv.__code__:
            return len(frame.f_locals["p2p_op_list"])
        frame = frame.f_back
    return 1
