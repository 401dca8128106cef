"""The loop of the workers that are written in Python. They behave as worker.hpp describes."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

Work = TypeVar("Work")


class Trial(Generic[Work]):
    """The arguments of a worker. Making one starts the time limit for the worker's start."""

    def __init__(self, parse: Callable[[str], Work]) -> None:
        signal.alarm(60)
        self.rendezvous = sys.argv[1]
        self.seconds = float(sys.argv[2])
        self.shapes: Sequence[Work] = [parse(line) for line in Path(sys.argv[3]).read_text().splitlines()]

    def report_shapes(self, rank: int, measure: Callable[[Work], float]) -> None:
        """`measure` returns the seconds of a shape, once every rank has checked its data."""
        if rank == 0:
            print(f"ready\t{len(self.shapes)}\tshapes", flush=True)
        for line, shape in enumerate(self.shapes):
            signal.alarm(int(10 + 10 * self.seconds))
            seconds = measure(shape)
            if rank == 0:
                print(f"{line}\t{seconds * 1e6:.6g}\tus", flush=True)
