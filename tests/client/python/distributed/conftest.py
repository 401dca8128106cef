"""Runs a function as every rank of a `torch.distributed` group."""

import itertools
import os

import pytest
import torch.distributed as dist


@pytest.fixture
def in_group(tmp_path):
    """Gives `run(launch, body)`, which calls `body(rank)` after `init_process_group`."""
    stores = (f"file://{tmp_path}/store-{number}" for number in itertools.count())

    def run(launch, body, ranks=2, backend="farheap", **options):
        store = next(stores)

        def joined(rank):
            os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
            os.environ["NCCL_HOSTID"] = f"host-{rank}"  # or NCCL would refuse ranks that share a GPU
            dist.init_process_group(backend, store, rank=rank, world_size=ranks, **options)
            result = body(rank)
            if dist.is_initialized():
                dist.destroy_process_group()
            return result

        return launch.processes(joined, ranks)

    return run
