"""Times the opening of a named region against copying as many bytes into place.

    python tools/bench/reopen_region.py --size 16GiB --memory gpu

It starts a daemon of its own. The region's writer has exited before the first figure. For the second, the
daemon has been killed and replaced while another process held the region. Each opening is by a new process
whose CUDA context exists, and which then checks every word.
"""

from __future__ import annotations

import argparse
import multiprocessing
import secrets
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import farheap
from farheap import _core
from farheap._enums import Memory

STEP = 1 << 24  # words
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["torch"])


def pieces(region: farheap.Region) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Each part of the region, and what it should hold."""
    words = region.array("int64").torch()
    for start in range(0, len(words), STEP):
        part = words[start : start + STEP]
        yield part, torch.arange(start, start + len(part), device=part.device)


def write(socket: str, size: int, memory: Memory) -> None:
    with farheap.attach(socket=socket) as endpoint, endpoint.create("weights", size, memory) as region:
        for part, expected in pieces(region):
            part.copy_(expected)
        region.publish()


def reopen(socket: str, device: str) -> float:
    torch.zeros(1, device=device).item()
    start = time.perf_counter()
    with farheap.attach(socket=socket) as endpoint:
        region = endpoint.open("weights")
        seconds = time.perf_counter() - start
        if not all(torch.equal(*piece) for piece in pieces(region)):
            raise SystemExit("the region's contents are wrong")
    return seconds


def copy_into_place(size: int, device: str) -> float:
    """From pinned host memory, which is quicker than any file."""
    source = torch.ones(min(STEP, size // 8), dtype=torch.int64, pin_memory=device == "cuda")
    start = time.perf_counter()
    weights = torch.empty(size // 8, dtype=torch.int64, device=device)
    for part in weights.split(len(source)):
        part.copy_(source[: len(part)])
    weights[-1].item()
    return time.perf_counter() - start


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        return pool.submit(function, *arguments).result()


def start_daemon(socket: str) -> subprocess.Popen[bytes]:
    program = Path(farheap.__file__).parent / "bin" / "farheapd"
    daemon = subprocess.Popen([program, "--socket", socket, "--log", "warning"])
    while daemon.poll() is None:
        try:
            farheap.attach(socket=socket).close()
            return daemon
        except farheap.UnavailableError:
            time.sleep(0.01)
    raise SystemExit("the daemon did not start")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=_core.parse_size, default=1 << 30)
    parser.add_argument("--memory", choices=["host", "gpu"], default="host")
    options = parser.parse_args()
    socket, device = f"@farheap-reopen-{secrets.token_hex(8)}", "cuda" if options.memory == "gpu" else "cpu"
    copying = in_new_process(copy_into_place, options.size, device)
    print(f"copying {_core.format_size(options.size)} into place: {copying * 1e3:.1f} ms")

    def report(when: str) -> None:
        times = [in_new_process(reopen, socket, device) for _ in range(3)]
        median = statistics.median(times)
        figures = f"{median * 1e3:.1f} ms ({median / copying:.4f} of that), at most {max(times) * 1e3:.1f}"
        print(f"attaching and opening {when}: {figures}")

    daemon = start_daemon(socket)
    try:
        in_new_process(write, socket, options.size, options.memory)
        report("after its writer has exited")
        with farheap.attach(socket=socket) as holder, holder.open("weights"):
            daemon.kill()
            daemon.wait()
            daemon = start_daemon(socket)
            holder.open("weights", timeout=60)  # which waits until the new daemon has it
        report("after a restart of the daemon")
    finally:
        daemon.send_signal(signal.SIGINT)  # which frees the region
        daemon.wait()


if __name__ == "__main__":
    main()
