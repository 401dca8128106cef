"""How each worker of the sweep is started. worker.hpp says what a worker reads and prints."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..machine import ROOT, Absent, Machine, Variables
from ..runs import NVSHMEM_ON_ONE_NODE, OPEN_MPI, Figures, best, on_host, parse, run_open_mpi
from .shape import Launch


class Start(NamedTuple):
    machine: Machine
    launch: Launch
    shapes: Path
    mps: bool

    def job(
        self, program: Path, *work: str, variables: Variables | None = None, on_gpu: bool = False
    ) -> Figures:
        command = self.machine.trial(program, str(self.shapes), *work)
        _, ranks, nodes = self.launch
        return parse(self.machine.run_job(command, variables or {}, nodes, on_gpu and self.mps, ranks))


def ours(name: str, memory: str) -> Callable[[Start], Figures]:
    def run(start: Start) -> Figures:
        if memory == "gpu":
            start.machine.need_gpu()
        return start.job(start.machine.ours(f"farheap-compare-sweep-{name}"), memory, on_gpu=memory == "gpu")

    return run


def nvshmem(start: Start) -> Figures:
    start.machine.need_gpu()
    program = start.machine.nvshmem_program("sweep/nvshmem_worker.cu")
    return start.job(program, variables=NVSHMEM_ON_ONE_NODE, on_gpu=True)


def open_mpi(start: Start) -> Figures:
    """Each shape counts with the setting that suits it."""
    machine = start.machine
    trial = machine.trial(machine.open_mpi_program("sweep/shmem_worker.cpp"), str(start.shapes))
    return best([[parse(run_open_mpi(trial, variables, machine.timeout))] for variables in OPEN_MPI.settings])


def python(start: Start) -> Figures:
    """The package is that of the same build, or else the one that this Python has installed."""
    machine = start.machine
    built = machine.programs.parent / "python"
    if not (built / "farheap").exists() and importlib.util.find_spec("farheap") is None:
        raise Absent("no Python package farheap")
    path = os.pathsep.join([str(built), str(ROOT), *sys.path])
    _, *arguments = machine.trial(Path(), str(start.shapes))
    command = [sys.executable, "-m", f"{__package__}.python_worker", *arguments]
    return parse(machine.run_job(command, {"PYTHONPATH": path}, start.launch.nodes, ranks=start.launch.ranks))


def bare_transport(start: Start) -> Figures:
    """Its one shape is a round trip, which the comparison's own program measures."""
    return {"0": on_host("bare", "libfabric").measure(start.machine, {})["round trip"]}


#: Each returns the figure of every shape under the number of its line.
WORKERS: dict[str, Callable[[Start], Figures]] = {
    "native": ours("native", "gpu"),
    "nvshmem": ours("nvshmem", "gpu"),
    "openshmem": ours("shmem", "host"),
    "gpu-exports": ours("exports", "gpu"),
    "host-exports": ours("exports", "host"),
    "python": python,
    "NVSHMEM": nvshmem,
    "Open MPI": open_mpi,
    "libfabric": bare_transport,
}
