"""The sweep's worker for the Python interface, in host memory. It behaves as worker.hpp describes."""

from __future__ import annotations

import functools
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

import farheap

from .shape import WORD, Shape
from .worker import Trial

Bytes = npt.NDArray[np.uint8]


def word_at(buffer: Bytes, offset: int) -> npt.NDArray[np.uint64]:
    return buffer[offset : offset + WORD].view(np.uint64)


def sides(shape: Shape, item: int, target: Bytes, source: Bytes) -> tuple[Bytes, Bytes]:
    """Returns the destination and the origin of an item."""
    local, remote = shape.local(item), shape.remote(item)
    to, origin = (local, remote) if shape.operation.startswith("get") else (remote, local)
    return target[to : to + shape.bytes], source[origin : origin + shape.bytes]


class Worker:
    def __init__(self, job: farheap.Job, extent: int) -> None:
        self.job = job
        # Each rank's source starts at another word of this data. No byte is zero.
        self.data: Bytes = np.random.default_rng(0).integers(0, 256, extent + job.size * WORD, np.uint8)
        self.data |= 1
        self.source: Bytes = job.array(extent, "uint8").numpy()
        self.target: Bytes = job.array(extent, "uint8").numpy()
        self.runs = job.array(1, "uint64").numpy()
        self.source[:] = self.source_of(job.rank)[:extent]

    def source_of(self, rank: int) -> Bytes:
        return self.data[rank * WORD :]

    def calls(self, shape: Shape, run: int) -> list[Callable[[], object]]:
        """Returns the calls of one run with their arguments, so that making the views is not timed."""
        job, items = self.job, range(shape.count)
        transfers = [(*sides(shape, item, self.target, self.source), shape.peer(item)) for item in items]
        if shape.operation in ("put", "get"):
            return [functools.partial(getattr(job, f"{shape.operation}_nbi"), *each) for each in transfers]
        if shape.operation in ("put_batch", "get_batch"):
            return [
                functools.partial(job.put_many if shape.operation == "put_batch" else job.get_many, transfers)
            ]
        if shape.operation in ("put_signal_set", "put_signal_add"):
            value, op = (1, "add") if shape.operation == "put_signal_add" else (run, "set")
            words = [word_at(self.target, shape.signal(item)) for item in items]
            put_signal: Callable[..., None] = job.put_signal
            return [
                functools.partial(put_signal, *transfers[item], words[item], value, op=op) for item in items
            ]
        atomic: Callable[..., object] = job.signal if shape.operation == "add" else job.fetch
        return [functools.partial(atomic, to.view(np.uint64), rank, 1) for to, _, rank in transfers]

    def time(self, shape: Shape, run: int) -> float:
        calls = self.calls(shape, run)
        start = time.perf_counter()
        returned = [call() for call in calls]
        self.job.quiet()
        seconds = time.perf_counter() - start
        if shape.operation == "fetch_add" and set(returned) != {run - 1}:
            sys.exit("cannot find the right data on rank 0")
        return seconds

    def target_after(self, shape: Shape, runs: int) -> Bytes:
        expected = np.zeros(shape.extent, np.uint8)
        gets = shape.operation.startswith("get")
        for item in range(shape.count):
            if self.job.rank != (0 if gets else shape.peer(item)):
                continue
            to, origin = sides(shape, item, expected, self.source_of(shape.peer(item) if gets else 0))
            if shape.operation in ("add", "fetch_add"):
                word_at(to, 0)[0] += runs
            else:
                to[:] = origin
            if shape.operation == "put_signal_set":
                word_at(expected, shape.signal(item))[0] = runs
            if shape.operation == "put_signal_add":
                word_at(expected, shape.signal(item))[0] += runs
        return expected

    def measure(self, shape: Shape, seconds: float) -> float:
        """Returns the median seconds of a run on rank 0, once every rank has checked its data."""
        job = self.job
        self.target[: shape.extent] = 0
        job.barrier()
        samples: list[float] = []
        if job.rank == 0:
            self.time(shape, 1)
            end = time.perf_counter() + seconds
            while len(samples) < 3 or time.perf_counter() < end:
                samples.append(self.time(shape, len(samples) + 2))
            self.runs[0] = len(samples) + 1
        job.barrier()
        runs = np.zeros(1, np.uint64)
        job.get(runs, self.runs, 0)
        if not np.array_equal(self.target[: shape.extent], self.target_after(shape, int(runs[0]))):
            sys.exit(f"cannot find the right data on rank {job.rank}")
        job.barrier()
        return statistics.median(samples or [0.0])


def main() -> None:
    trial = Trial(Shape.parse)
    with farheap.join() as job:
        worker = Worker(job, max(shape.extent for shape in trial.shapes))
        trial.report_shapes(job.rank, lambda shape: worker.measure(shape, trial.seconds))


if __name__ == "__main__":
    main()
