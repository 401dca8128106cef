"""Starts ranks for the tests: forked ones that run a function, and whole programs."""

import contextlib
import ctypes
import functools
import multiprocessing
import multiprocessing.connection
import os
import secrets
import signal
import subprocess
import sys
import textwrap
import time
import traceback
from pathlib import Path

import farheap

PROGRAMS = Path(farheap.__file__).parent / "bin"
EXAMPLES = Path(__file__).parents[3] / "examples" / "python"
TIMEOUT = 120


@functools.cache
def gpu_count():
    """Asked in another process, since one that has started CUDA cannot fork ranks that use it."""
    probe = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0)
driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)"""
    return int(subprocess.run([sys.executable, "-c", probe], capture_output=True).stdout or 0)


def has_gpu():
    return gpu_count() > 0


def with_own_gpu_first(rank):
    """The variables that spread ranks which choose no GPU over all GPUs."""
    count = gpu_count()
    if count < 2:
        return {}
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    return {"CUDA_VISIBLE_DEVICES": ",".join(gpus[(rank + i) % count] for i in range(count))}


def sealable_file(length):
    """Returns the descriptor of a new file in memory. conda-forge's Python has no `os.memfd_create`."""
    close_on_exec, allow_sealing = 1, 2
    file = ctypes.CDLL(None).memfd_create(b"test", close_on_exec | allow_sealing)
    os.ftruncate(file, length)
    return file


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met"
        time.sleep(0.002)


class Launcher:
    """Spreads ranks in blocks over the daemons at `sockets`."""

    def __init__(self, sockets):
        self.sockets = sockets
        self.nodes = len(sockets)

    def variables(self, ranks):
        """For each rank of a new job."""
        job = secrets.token_hex(8)
        return [
            {
                "FARHEAP_SOCKET": self.sockets[rank * self.nodes // ranks],
                "FARHEAP_JOB": job,
                "FARHEAP_RANK": str(rank),
                "FARHEAP_RANKS": str(ranks),
                **with_own_gpu_first(rank),
            }
            for rank in range(ranks)
        ]

    def __call__(self, body, ranks=2):
        """Calls `body(job)` in every rank, and returns what they return."""

        def joined(_rank):
            with farheap.join() as job:
                return body(job)

        return self.processes(joined, ranks)

    def processes(self, body, ranks=2):
        """Calls `body(rank)`, which joins by itself. A rank that was killed gives its signal."""
        fork = multiprocessing.get_context("fork")
        children, readers = [], []
        try:
            for rank, variables in enumerate(self.variables(ranks)):
                reader, writer = fork.Pipe(duplex=False)
                children.append(fork.Process(target=_report, args=(writer, variables, body, rank)))
                children[-1].start()
                readers.append(reader)
                writer.close()
            outcomes = [_outcome(child, reader) for child, reader in zip(children, readers, strict=True)]
        finally:
            for child in children:
                child.kill()
                child.join()
        failures = [f"rank {rank}: {value}" for rank, (is_well, value) in enumerate(outcomes) if not is_well]
        assert not failures, "\n".join(failures)
        return [value for _, value in outcomes]

    def programs(self, *arguments, ranks=2, variables=None):
        """Runs an interpreter with `arguments` as every rank, and returns how each ended."""
        command = [sys.executable, *arguments]
        with contextlib.ExitStack() as stack:
            children = []
            for own in self.variables(ranks):
                environment = {**os.environ, **own, **(variables or {})}
                pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
                children.append(stack.enter_context(subprocess.Popen(command, env=environment, **pipes)))
                stack.callback(children[-1].kill)
            printed = [child.communicate(timeout=TIMEOUT) for child in children]
        return [
            subprocess.CompletedProcess(command, child.returncode, *texts)
            for child, texts in zip(children, printed, strict=True)
        ]

    def script(self, text, **options):
        return self.programs("-c", textwrap.dedent(text), **options)


def _report(writer, variables, body, rank):
    os.environ.update(variables)
    try:
        writer.send((True, body(rank)))
    except BaseException:
        writer.send((False, traceback.format_exc()))


def _outcome(child, reader):
    deadline = time.monotonic() + TIMEOUT
    while not reader.poll(0.05) and child.is_alive():  # its own children may hold the pipe open
        if time.monotonic() > deadline:
            return False, "did not end"
    with contextlib.suppress(EOFError):
        if reader.poll():
            return reader.recv()
    child.join()
    is_killed = child.exitcode == -signal.SIGKILL
    return is_killed, signal.SIGKILL if is_killed else f"ended with {child.exitcode}"


def farheap_run(options, script):
    """Runs a Python script to its end under `farheap run` with these options."""
    command = [
        PROGRAMS / "farheap",
        "run",
        *options.split(),
        "--",
        sys.executable,
        "-c",
        textwrap.dedent(script),
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
