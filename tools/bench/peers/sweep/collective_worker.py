"""The sweep's worker for collectives on PyTorch's tensors. Its last argument is `cpu` or `cuda`.

farheap and a peer can share one job, which saves starting PyTorch twice. The ranks coordinate through Gloo.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable

import torch
import torch.distributed as dist

from .collective import Collective
from .collective_data import MARGIN, Data
from .collective_libraries import LIBRARIES
from .worker import Trial

CALLS_IN_A_GRAPH = 16
LONG_BYTES = 1 << 20  # above which a graph has one call, because its launch no longer matters


def captured(call: Callable[[], object], calls: int) -> Callable[[], object]:
    """Returns what replays a CUDA graph of that many calls."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    for _ in range(calls):
        call()
    graph.capture_end()
    return graph.replay


class Worker:
    def __init__(self, trial: Trial[Collective], device: torch.device, exits: contextlib.ExitStack) -> None:
        self.seconds = trial.seconds
        self.device = device
        extent = max(shape.bytes for shape in trial.shapes) + MARGIN
        self.data = Data(dist.get_rank(), dist.get_world_size(), extent, device)
        self.ordinary = torch.empty(extent, dtype=torch.uint8, device=device)
        self.second = torch.empty_like(self.ordinary)
        names = sorted({shape.library for shape in trial.shapes})
        self.libraries = {name: LIBRARIES[name](exits) for name in names}
        self.symmetric = {
            name: each.symmetric_buffer(extent, device) for name, each in self.libraries.items()
        }

    def finish(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream().synchronize()

    def time(self, call: Callable[[], object], calls: int) -> float:
        """Returns the seconds of the slowest rank."""
        self.finish()
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        self.finish()
        seconds = torch.tensor(time.perf_counter() - start, dtype=torch.float64)
        dist.all_reduce(seconds, dist.ReduceOp.MAX)
        return seconds.item()

    def seconds_per_call(self, call: Callable[[], object]) -> float:
        """Follows the rule of `seconds_per_call` in collective.hpp."""
        least = self.seconds / 4
        self.time(call, 1)
        samples: list[float] = []
        calls, total = 1, 0.0
        while len(samples) < 3 and total < 25 * self.seconds:
            seconds = self.time(call, calls)
            if seconds < least:
                calls = int(calls * 1.25 * least / seconds) + 1
            else:
                samples.append(seconds / calls)
                total += seconds
        return statistics.median_low(samples)

    def measure(self, shape: Collective) -> float:
        """The call that is checked has other data than the timed calls, so nothing left by them can pass."""
        symmetric = self.symmetric[shape.library]
        first = self.ordinary if symmetric is None else symmetric
        operands = self.data.operands(shape, first, self.second)
        times = []
        for call, result in self.libraries[shape.library].ways(shape, operands):
            self.data.fill(operands, first, seed=0)
            if shape.scope == "graph":
                self.time(call, 1)  # which sets up what a capture cannot
                calls = CALLS_IN_A_GRAPH if shape.bytes <= LONG_BYTES else 1
                times.append(self.seconds_per_call(captured(call, calls)) / calls)
                call = captured(call, 1)
            else:
                times.append(self.seconds_per_call(call))

            self.data.fill(operands, first, seed=1)
            self.time(call, 1)
            margin = first[operands.to.nbytes :][:MARGIN]
            if not self.data.is_right(shape, result, seed=1) or margin.any():
                raise ValueError(f"cannot find the right data on rank {dist.get_rank()}")
            dist.barrier()
        return min(times)


def from_launcher(ours: str, open_mpi: str) -> int:
    return int(os.environ.get(ours) or os.environ[open_mpi])


def run() -> None:
    trial = Trial(Collective.parse)
    rank = from_launcher("FARHEAP_RANK", "OMPI_COMM_WORLD_RANK")
    ranks = from_launcher("FARHEAP_RANKS", "OMPI_COMM_WORLD_SIZE")
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // ranks))
    device = torch.device("cpu")
    if sys.argv[4] == "cuda":
        device = torch.device("cuda", rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
    dist.init_process_group("gloo", init_method=f"file://{trial.rendezvous}", rank=rank, world_size=ranks)
    exits = contextlib.ExitStack()
    worker = Worker(trial, device, exits)
    dist.barrier()
    trial.report_shapes(rank, worker.measure)
    exits.close()
    dist.barrier()


def main() -> None:
    """It ends the process at once, since a peer's handlers of exit may wait for the other ranks."""
    try:
        run()
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
