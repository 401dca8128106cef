"""Times training through `torch.distributed` beside NCCL and Gloo, and the elastic example's recovery."""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .machine import ROOT, SOURCES, Command, Failed, Machine, started
from .runs import NCCL_SETTINGS
from .table import markdown

EXAMPLE = ROOT / "examples" / "python" / "elastic"
REPORT = re.compile(r"rank (\d+) of (\d+) \(process (\d+)\)")


def python_variables(machine: Machine) -> dict[str, str]:
    folders = [str(EXAMPLE), str(machine.programs.parent / "python"), os.environ.get("PYTHONPATH", "")]
    return {"PYTHONPATH": ":".join(filter(None, folders)), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


def compare(machine: Machine, device: str, ranks: int, nodes: int, width: int) -> Iterator[list[str]]:
    """Each row is from the run in which the peer was fastest."""
    command: Command = [sys.executable, SOURCES / "training_worker.py", device, str(width)]
    runs = [
        json.loads(
            machine.run_job(
                command, {**python_variables(machine), **settings}, nodes, device == "cuda", ranks
            ).splitlines()[-1]
        )
        for settings in (NCCL_SETTINGS if device == "cuda" else [{}])
    ]
    for work in runs[0]:
        ours, theirs = min((run[work] for run in runs), key=lambda pair: pair[1])
        peer = "NCCL" if device == "cuda" else "Gloo"
        place = f"{ranks} ranks on {nodes} node{'s' * (nodes > 1)}"
        yield [work, place, f"{ours * 1e3:.3g} ms", f"{peer}: {theirs * 1e3:.3g} ms", f"{ours / theirs:.2f}×"]


def recovery_seconds(machine: Machine, device: str, victim: int) -> float:
    """Returns the time from a SIGKILL of one of three ranks until both survivors have finished a step."""
    command: Command = [machine.ours("farheap"), "run", "-n", "3", "--nodes", "2", "--keep-going", "--"]
    example: Command = [sys.executable, EXAMPLE / "train.py", "--steps", "1000000"]
    hiding = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    with started([*command, *example], python_variables(machine) | hiding) as run:
        assert run.stdout is not None
        killed, resumed = None, 0
        for report in filter(None, map(REPORT.match, run.stdout)):
            rank, size, process = map(int, report.groups())
            if killed is None and rank == victim:
                killed = time.monotonic()
                os.kill(process, signal.SIGKILL)
            resumed += size == 2
            if killed is not None and resumed == 2:
                return time.monotonic() - killed
    raise Failed("the survivors of the example have not gone on")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.bench.peers.training", description=__doc__)
    parser.add_argument("programs", type=Path, help="build/bin, or the bin/ of a bundle")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--width", type=int, default=512, help="of the model, which has 48 parameters for its square"
    )
    parser.add_argument("--ranks", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="farheap-") as scratch:
        machine = Machine(options.programs.resolve(), Path(scratch), 0, timeout=300)
        print(machine.describe())
        rows = [
            row
            for nodes in (1, 2)
            for row in compare(machine, options.device, options.ranks, nodes, options.width)
        ]
        print(markdown(["Work", "Job", "farheap", "Peer", "Ratio"], rows))
        for victim in (0, 2):
            seconds = recovery_seconds(machine, options.device, victim)
            print(f"Training again after the death of rank {victim}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
