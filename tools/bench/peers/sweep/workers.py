"""How each worker of the sweep is started. worker.hpp says what a worker reads and prints."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..machine import ROOT, Absent, Command, Machine, Variables, output_of
from ..runs import (
    NCCL_SETTINGS,
    NVSHMEM_ON_ONE_NODE,
    OPEN_MPI,
    Figures,
    best,
    on_host,
    open_mpi_launcher,
    parse,
    run_open_mpi,
)
from .collective_draw import NVSHMEM_SCRATCH
from .shape import Launch

TORCH = {
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_WAIT_POLICY": "passive",  # so that the threads that filled a tensor do not spin during a call
    # Ranks may share a GPU, and a multicast group cannot have a GPU twice.
    "TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1",
    "TORCH_SYMM_MEM_DISABLE_MULTICAST": "1",
}
# NVSHMEM allocates the scratch memory for every team that it may have, and clears it with one thread.
NVSHMEM_WITH_SCRATCH = {"NVSHMEM_REDUCE_SCRATCH_SIZE": str(NVSHMEM_SCRATCH), "NVSHMEM_MAX_TEAMS": "32"}


class Start(NamedTuple):
    machine: Machine
    launch: Launch
    shapes: Path
    mps: bool

    def job(
        self, program: Path, *work: str, variables: Variables | None = None, on_gpu: bool = False
    ) -> Figures:
        return self.run(self.machine.trial(program, str(self.shapes), *work), variables or {}, on_gpu)

    def run(self, command: Command, variables: Variables, on_gpu: bool = False) -> Figures:
        _, ranks, nodes = self.launch
        return parse(self.machine.run_job(command, variables, nodes, on_gpu and self.mps, ranks))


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


def nvshmem_collectives(start: Start) -> Figures:
    start.machine.need_gpu()
    if not start.mps and start.launch.ranks > len(start.machine.gpus):
        raise Absent("NVSHMEM's collectives need MPS on a shared GPU")
    program = start.machine.nvshmem_program("sweep/nvshmem_collective_worker.cu")
    return start.job(program, variables={**NVSHMEM_ON_ONE_NODE, **NVSHMEM_WITH_SCRATCH}, on_gpu=True)


def open_mpi(start: Start) -> Figures:
    """Each shape counts with the setting that suits it."""
    machine = start.machine
    trial = machine.trial(machine.open_mpi_program("sweep/shmem_worker.cpp"), str(start.shapes))
    return best([[parse(run_open_mpi(trial, variables, machine.timeout))] for variables in OPEN_MPI.settings])


def need_package(name: str) -> None:
    if importlib.util.find_spec(name) is None:
        raise Absent(f"no Python package {name}")


def python_command(start: Start, module: str, *work: str) -> tuple[Command, Variables]:
    """The package farheap is that of the same build, or else the one that this Python has installed."""
    built = start.machine.programs.parent / "python"
    if not (built / "farheap").exists():
        need_package("farheap")
    _, *arguments = start.machine.trial(Path(), str(start.shapes), *work)
    path = os.pathsep.join([str(built), str(ROOT), *sys.path])
    return [sys.executable, "-m", f"{__package__}.{module}", *arguments], {"PYTHONPATH": path}


def python(start: Start) -> Figures:
    return start.run(*python_command(start, "python_worker"))


def on_tensors(device: str, settings: Sequence[Variables] = ({},)) -> Callable[[Start], Figures]:
    """Each shape counts with the setting that suits it."""

    def run(start: Start) -> Figures:
        if device == "cuda":
            start.machine.need_gpu()
        need_package("torch")
        command, path = python_command(start, "collective_worker", device)
        return best([[start.run(command, {**path, **TORCH, **each}, device == "cuda")] for each in settings])

    return run


def mpi(start: Start) -> Figures:
    """Every pair of ranks uses TCP on loopback, with one connection or four, whichever suits the shape."""
    need_package("torch")
    need_package("mpi4py")
    command, path = python_command(start, "collective_worker", "cpu")
    launcher = open_mpi_launcher("mpirun", start.launch.ranks, btl="self,tcp", btl_tcp_if_include="lo")
    samples = []
    for links in ("1", "4"):
        (start.machine.scratch / "rendezvous").unlink(missing_ok=True)
        job = [*launcher, "--bind-to", "none", "--mca", "btl_tcp_links", links, *command]
        samples.append([parse(output_of(job, {**path, **TORCH}, start.machine.timeout))])
    return best(samples)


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
    "nvshmem-collectives": ours("collectives", "gpu"),
    "torch-cpu": on_tensors("cpu"),
    "torch-gpu": on_tensors("cuda"),
    "torch-unmapped": on_tensors("cuda", [{"FARHEAP_GPU_PEERS": "none"}]),
    "NVSHMEM": nvshmem,
    "NVSHMEM-collectives": nvshmem_collectives,
    "NCCL": on_tensors("cuda", NCCL_SETTINGS),
    "MPI": mpi,
    "Open MPI": open_mpi,
    "libfabric": bare_transport,
}
