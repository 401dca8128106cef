"""The runs that give figures: farheap's with its defaults, and each peer's with the settings that suit it."""

from __future__ import annotations

import re
import socket
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .machine import Command, Failed, Machine, Variables, output_of, started, tool


class Figure(NamedTuple):
    value: float
    unit: str

    def __str__(self) -> str:
        if self.unit == "us" and self.value >= 1000:
            return str(Figure(self.value / 1000, "ms"))
        return f"{float(f'{self.value:.3g}'):,g} {self.unit.replace('us', 'µs')}"


Figures = dict[str, Figure]


@dataclass(frozen=True, eq=False)
class Run:
    measure: Callable[[Machine, Variables], Figures]
    settings: Sequence[Variables] = ({},)


def best(samples: Sequence[Sequence[Figures]]) -> Figures:
    """Each figure's median over the repeats of a setting, for the setting in which that is best."""

    def best_of(name: str, unit: str) -> Figure:
        medians = [statistics.median(figures[name].value for figures in repeats) for repeats in samples]
        return Figure(max(medians) if unit.endswith("/s") else min(medians), unit)

    return {name: best_of(name, figure.unit) for name, figure in samples[0][0].items()}


def parse(output: str) -> Figures:
    fields = (line.split("\t") for line in output.splitlines())
    return {line[0]: Figure(float(line[1]), line[2]) for line in fields if len(line) == 3}


def numbers_in(output: str, line: str) -> list[float]:
    numbers = [float(number) for number in re.findall(line, output, re.MULTILINE)]
    if not numbers:
        raise Failed(f"there is no figure in this output:\n{output[-2000:]}")
    return numbers


def on_host(program: str, *work: str) -> Run:
    def measure(machine: Machine, variables: Variables) -> Figures:
        command = machine.trial(machine.ours(f"farheap-compare-{program}"), *work)
        return parse(machine.run_job(command, variables, nodes=2))

    return Run(measure)


def on_gpu(
    program: Callable[[Machine], Path],
    *work: str,
    nodes: int = 1,
    mps: bool = False,
    before: Command = (),
    settings: Sequence[Variables] = ({},),
) -> Run:
    def measure(machine: Machine, variables: Variables) -> Figures:
        machine.need_gpu()
        return parse(
            machine.run_job([*before, *machine.trial(program(machine), *work)], variables, nodes, mps)
        )

    return Run(measure, settings)


def ported(*work: str, nodes: int = 1, mps: bool = False, warm: bool = False, **settings: str) -> Run:
    """A warm run is the second on its daemons, which have the GPU open by then. `settings` are theirs."""
    twice = ["sh", "-c", '"$@" >/dev/null && "$@"', "-"] if warm else []
    return on_gpu(
        lambda machine: machine.ours("farheap-compare-nvshmem"),
        *work,
        nodes=nodes,
        mps=mps,
        before=twice,
        settings=[{f"FARHEAP_{key.upper()}": value for key, value in settings.items()}],
    )


def nvshmem(*work: str, mps: bool = False) -> Run:
    return on_gpu(
        lambda machine: machine.nvshmem_program("nvshmem_work.cu"),
        *work,
        mps=mps,
        settings=[NVSHMEM_ON_ONE_NODE],
    )


def nccl(source: str) -> Run:
    return on_gpu(lambda machine: machine.nccl_program(source), "all", mps=True, settings=NCCL_SETTINGS)


def open_mpi_launcher(name: str, ranks: int, **transports: str) -> list[str]:
    """`transports` are parameters of Open MPI's components."""
    # Its patcher of memory calls crashes at exit. The rest keeps its own traffic on loopback.
    components = {"memory": "^patcher", "oob_tcp_if_include": "lo", "pml": "ob1", **transports}
    options = [word for component, value in components.items() for word in ("--mca", component, value)]
    return [tool(name), "-n", str(ranks), "--allow-run-as-root", "--oversubscribe", *options]


def run_open_mpi(trial: Command, variables: Variables, timeout: float = 60) -> str:
    """Returns the output of two PEs."""
    command = [*open_mpi_launcher("oshrun", 2, btl="self,vader"), *trial]
    try:
        return output_of(command, variables, timeout)
    except Failed as failure:
        if "shmem_init" not in str(failure):
            raise
    # It often crashes there unless addresses are fixed, which a container may forbid.
    return output_of([tool("setarch"), "-R", *command], variables, timeout)


def measure_open_mpi(machine: Machine, variables: Variables) -> Figures:
    return parse(
        run_open_mpi(machine.trial(machine.open_mpi_program("shmem_work.cpp"), "scatter"), variables)
    )


def measure_ucx_perftest(machine: Machine, variables: Variables) -> Figures:
    """It is UCX's own program, which puts to one place and checks no data."""
    machine.need_gpu()
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = [tool("ucx_perftest"), "-p", str(free.getsockname()[1])]
    test = ["127.0.0.1", "-t", "ucp_put_bw", "-m", "cuda", "-s", "8", "-n", "100000", "-f", "-v"]
    with started(command, variables) as server:
        time.sleep(2)
        if server.poll() is not None:
            raise Failed(f"ucx_perftest cannot serve: {server.communicate()[1]}")
        rates = numbers_in(output_of([*command, *test], variables), r"^\d+(?:,[\d.]+){6},(\d+)$")
    return {"scattered puts": Figure(rates[-1] / 1e6, "M/s")}


def measure_moe(machine: Machine, variables: Variables) -> Figures:
    machine.need_gpu()
    command: Command = [machine.ours("farheap-moe"), "--memory", "gpu", "--rounds", "12"]
    output = machine.run_job(command, variables, nodes=2, mps=True)
    rounds = numbers_in(output, r"^round \d+ of \d+: ([\d.]+) ms")
    return {"round": Figure(1e3 * statistics.median(rounds[1:]), "us")}


NVSHMEM_ON_ONE_NODE = {
    "NVSHMEM_REMOTE_TRANSPORT": "none",
    "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
    "NVSHMEM_DISABLE_NCCL": "1",
}
NCCL_ON_LOOPBACK = {"NCCL_NET": "Socket", "NCCL_SOCKET_IFNAME": "lo"}
NCCL_SETTINGS = [
    NCCL_ON_LOOPBACK,
    {**NCCL_ON_LOOPBACK, "NCCL_SOCKET_NTHREADS": "4", "NCCL_NSOCKS_PERTHREAD": "1"},
]
UCX_ON_LOOPBACK = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"}
OPEN_MPI = Run(measure_open_mpi, [UCX_ON_LOOPBACK, {**UCX_ON_LOOPBACK, "UCX_TCP_NODELAY": "n"}])
UCX_PERFTEST = Run(
    measure_ucx_perftest, [{**UCX_ON_LOOPBACK, "UCX_TLS": "tcp,cuda_copy", "UCX_PROTO_ENABLE": "y"}]
)
MOE = Run(measure_moe)
