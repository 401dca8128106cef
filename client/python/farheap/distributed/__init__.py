"""farheap as a backend of `torch.distributed`, for CPU and CUDA tensors.

A program needs no import to use it:

    torch.distributed.init_process_group("farheap")

This module is for programs that go on after a rank has failed, and so manage the job themselves.
"""

from __future__ import annotations

import torch.distributed as dist

import _farheap_backend

from .._job import Job
from ._group import ProcessGroupFarheap

__docformat__ = "google"
__all__ = ["ProcessGroupFarheap", "use"]

_farheap_backend.register()  # in case PyTorch has not run the entry point


def use(job: Job) -> None:
    """Makes `job` the default process group. Every rank of the job must make this call.

    It first destroys all earlier process groups, so wrap the model in DDP or FSDP again afterwards.

    A failure of this job never ends the process. On a GPU, it leaves wrong data in the results of
    collectives. So wait for the stream and call `job.check()` before you apply a step.
    """
    if not isinstance(job, Job):
        raise TypeError(f"job is {job!r}; pass the result of farheap.join, regroup or admit")
    if dist.is_initialized():
        dist.destroy_process_group()
    store = dist.HashStore()  # type: ignore[attr-defined]
    dist.init_process_group(
        _farheap_backend.NAME, store=store, rank=job.rank, world_size=job.size, pg_options=job
    )
