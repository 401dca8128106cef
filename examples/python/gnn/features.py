"""The features of a graph's nodes, sharded over the ranks of a job, and the operator that gathers them."""

import functools
from pathlib import Path

import torch

import farheap

torch.library.define(
    "gnn::gather",
    "(int job, Tensor shard, int node_count, Tensor ids) -> Tensor",
    tags=torch.Tag.cudagraph_unsafe,  # it waits for its kernel, to report bad ids
)

# An operator cannot take a Python object, so it takes the job's handle.
_jobs: dict[int, farheap.Job] = {}


class Features:
    """Node `n` is row `n // job.size` of the shard of rank `n % job.size`."""

    def __init__(self, job: farheap.Job, node_count: int, own_rows: torch.Tensor) -> None:
        """Collective. `own_rows` has the features of nodes `job.rank`, `job.rank + job.size` and so on."""
        if own_rows.is_cuda:
            load_cuda_operator()
        _jobs[job.handle] = job
        self.handle = job.handle
        self.node_count = node_count
        shape = (-(-node_count // job.size), own_rows.shape[1])
        self.shard = job.tensor(shape, dtype=own_rows.dtype, device=own_rows.device)
        self.shard[: len(own_rows)] = own_rows
        job.barrier()  # every shard is filled before any is read

    def gather(self, ids: torch.Tensor) -> torch.Tensor:
        """Returns a row for each id, without the owners' help. Raises IndexError for an invalid id."""
        return torch.ops.gnn.gather(self.handle, self.shard, self.node_count, ids)


@functools.cache
def load_cuda_operator() -> None:
    """One rank compiles the operator while the others wait. PyTorch caches it for later runs."""
    from torch.utils import cpp_extension

    here = Path(__file__).parent
    cpp_extension.load(
        "gnn_gather",
        [str(here / "gather_operator.cpp"), str(here / "gather_kernel.cu")],
        extra_include_paths=[farheap.include_dir()],
        extra_ldflags=farheap.link_flags(),
        is_python_module=False,
    )


@torch.library.register_fake("gnn::gather")
def _shape_of_rows(handle: int, shard: torch.Tensor, node_count: int, ids: torch.Tensor) -> torch.Tensor:
    """Gives torch.compile the shape and the type of the result."""
    return shard.new_empty(ids.shape[0], shard.shape[1])


@torch.library.register_kernel("gnn::gather", "cpu")
def _gather_on_host(handle: int, shard: torch.Tensor, node_count: int, ids: torch.Tensor) -> torch.Tensor:
    if ids.dim() != 1 or ids.dtype != torch.int64:
        raise ValueError("node ids must be a vector of int64 on cpu")
    job = _jobs[handle]
    rows = shard.new_empty(len(ids), shard.shape[1])
    for row, node in zip(rows, ids.tolist(), strict=True):
        if not 0 <= node < node_count:
            raise IndexError(f"node id {node} is not in a graph of {node_count} nodes")
        job.get(row, shard[node // job.size], node % job.size)
    return rows
