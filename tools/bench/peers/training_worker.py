"""One rank of the training benchmark. It alternates between a group of farheap's and one of the peer's."""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from language_model import Text, loss_of, make_model
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

CONTEXT = 8  # With one short passage for each rank, communication takes most of a step.
TURNS = 5

#: It does some work, and returns the seconds that count.
Trial = Callable[[], float]


def finish(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def step_of(model: nn.Module, device: str) -> Trial:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    passages, targets = Text(CONTEXT, device).batch(1, dist.get_rank())

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss_of(model(passages), targets).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        finish(device)
        return time.perf_counter() - start

    return step


def data_parallel(group: dist.ProcessGroup, device: str, width: int) -> Trial:
    model = make_model(width, 4, CONTEXT).to(device)
    return step_of(
        nn.parallel.DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True), device
    )


def fully_sharded(group: dist.ProcessGroup, device: str, width: int) -> Trial:
    model, mesh = make_model(width, 4, CONTEXT).to(device), DeviceMesh.from_group(group, device)
    for part in (*list(model)[1:5], model):
        fully_shard(part, mesh=mesh)
    return step_of(model, device)


def eager_all_reduce(group: dist.ProcessGroup, device: str, _width: int) -> Trial:
    values = torch.zeros(1024, device=device)

    def calls() -> float:
        start = time.perf_counter()
        for _ in range(100):
            dist.all_reduce(values, group=group)
        seconds = time.perf_counter() - start
        finish(device)
        return seconds / 100

    return calls


WORKS = {
    "DDP step": data_parallel,
    "FSDP2 step": fully_sharded,
    "host time of a 4 KiB all-reduce": eager_all_reduce,
}


def main() -> None:
    device, width = sys.argv[1], int(sys.argv[2])
    os.environ["NCCL_HOSTID"] = f"rank-{os.environ['RANK']}"  # or NCCL would refuse ranks that share a GPU
    dist.init_process_group("gloo")
    groups = [dist.new_group(backend=name) for name in ("farheap", "nccl" if device == "cuda" else "gloo")]
    figures = {}
    for name, prepare in WORKS.items():
        trials = [prepare(group, device, width) for group in groups]
        samples: list[list[float]] = [[], []]
        for _ in range(TURNS):
            for trial, seconds in zip(trials, samples, strict=True):
                dist.barrier()
                seconds += [trial() for _ in range(3)][1:]
        figures[name] = [statistics.median(seconds) for seconds in samples]
    if dist.get_rank() == 0:
        print(json.dumps(figures))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
