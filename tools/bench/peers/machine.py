"""What this machine has of GPUs and peers, and how the comparison builds and runs programs on it."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

SOURCES = Path(__file__).parent
ROOT = SOURCES.parents[2]
BUILD_TIMEOUT = 600  # seconds

Command = Sequence[str | Path]
Variables = Mapping[str, str]


class Absent(Exception):
    """The machine lacks what a run needs."""


class Failed(Exception):
    """A program has failed, or found wrong data. `output` is what it had printed by then."""

    def __init__(self, message: str = "", output: str = "") -> None:
        super().__init__(message)
        self.output = output


@contextlib.contextmanager
def started(command: Command, variables: Variables) -> Iterator[subprocess.Popen[str]]:
    """Nothing that the command starts outlives this."""
    with subprocess.Popen(
        command,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)  # which a launcher passes on
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                process.kill()


def output_of(command: Command, variables: Variables | None = None, timeout: float = 60) -> str:
    line = shlex.join(map(str, command))
    with started(command, variables or {}) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired as expiry:
            output = (expiry.stdout or b"").decode(errors="replace")
            raise Failed(f"{line} has not ended within {timeout:g} s", output) from None
    if process.returncode != 0:
        raise Failed(f"{line} ended with status {process.returncode}:\n{errors[-2000:]}", output)
    logging.info("%s\n%s", line, output)
    return output


def tool(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if path is None:
        raise Absent(f"no {name}")
    return path


def nvidia_package(name: str) -> Path:
    """From NVSHMEM_HOME or NCCL_HOME, or else from NVIDIA's wheel for this Python."""
    variable = f"{name.upper()}_HOME"
    homes = [Path(os.environ[variable])] if variable in os.environ else []
    for home in homes or [Path(folder, "nvidia", name) for folder in sys.path]:
        if (home / "include" / f"{name}.h").exists():
            return home
    raise Absent(f"no {name.upper()}; install its wheel or set {variable}")


class Machine:
    def __init__(
        self,
        programs: Path,
        scratch: Path,
        seconds: float,
        timeout: float | None = None,
        builds: Path | None = None,
    ) -> None:
        """Each figure takes about `seconds`, and a run fails if it takes longer than `timeout`.

        The peers' programs are built in `builds`, or else in `scratch`, unless they are there already.
        """
        self.programs = programs
        self.scratch = scratch
        self.builds = (builds or scratch).resolve()
        self.seconds = seconds
        self.timeout = timeout or 60 + 40 * seconds

    @functools.cached_property
    def gpus(self) -> list[str]:
        try:
            return output_of([tool("nvidia-smi"), "--query-gpu=name", "--format=csv,noheader"]).splitlines()
        except (Absent, Failed):
            return []

    def describe(self) -> str:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
        cores = f"{len(os.sched_getaffinity(0))} cores of {next(models, os.uname().machine)}"
        return f"{cores}, {', '.join(self.gpus) or 'no GPU'}"

    def need_gpu(self) -> None:
        if not self.gpus:
            raise Absent("no GPU")

    def ours(self, name: str) -> Path:
        if not (self.programs / name).exists():
            raise Absent(f"no {name} in {self.programs}")
        return self.programs / name

    def _built(self, name: str, command: Command) -> Path:
        if not (self.builds / name).exists():
            self.builds.mkdir(parents=True, exist_ok=True)
            output_of([*command, "-o", self.builds / name], timeout=BUILD_TIMEOUT)
        return self.builds / name

    def _built_by_nvcc(self, name: str, library: Path, *arguments: str | Path) -> Path:
        home = library.parents[1]
        flags = ["-O3", "-std=c++20", "-arch=native", f"-I{home}/include", f"-L{library.parent}"]
        return self._built(
            name, [tool("nvcc"), *flags, *arguments, f"-Xlinker={library},-rpath,{library.parent}"]
        )

    def nvshmem_program(self, source: str) -> Path:
        library = nvidia_package("nvshmem") / "lib" / "libnvshmem_host.so.3"
        return self._built_by_nvcc(
            Path(source).stem, library, "-rdc=true", SOURCES / source, "-lnvshmem_device"
        )

    def nccl_program(self, source: str) -> Path:
        library = nvidia_package("nccl") / "lib" / "libnccl.so.2"
        folders = ("examples/moe", "examples/common", "client/include", "proto/include")
        headers = [f"-I{ROOT / folder}" for folder in folders]
        sources = [SOURCES / source, ROOT / "examples/moe/batch.cpp"]
        return self._built_by_nvcc(Path(source).stem, library, *headers, *sources)

    def open_mpi_program(self, source: str) -> Path:
        return self._built(Path(source).stem, [tool("oshc++"), "-O2", "-std=c++17", SOURCES / source])

    def trial(self, program: Path, *work: str) -> list[str | Path]:
        """The command of one rank, as trial.hpp describes it."""
        return [program, self.scratch / "rendezvous", str(self.seconds), *work]

    def run_job(
        self, command: Command, variables: Variables, nodes: int, mps: bool = False, ranks: int = 2
    ) -> str:
        """Ranks on private daemons. With `mps` the ranks are inside it, and the daemons outside."""
        (self.scratch / "rendezvous").unlink(missing_ok=True)
        with contextlib.ExitStack() as stack:
            inside = stack.enter_context(self._mps_server(ranks)) if mps else {}
            settings = [f"{name}={value}" for name, value in inside.items()]
            launcher: Command = [self.ours("farheap"), "run", "-n", str(ranks), "--nodes", str(nodes), "--"]
            return output_of([*launcher, "env", *settings, *command], variables, self.timeout)

    @contextlib.contextmanager
    def _mps_server(self, ranks: int) -> Iterator[dict[str, str]]:
        control = tool("nvidia-cuda-mps-control")
        folder = tempfile.mkdtemp(dir=self.scratch)
        private = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        subprocess.run([control, "-d"], env={**os.environ, **private}, check=True, timeout=30)
        try:
            # NVSHMEM refuses to reduce unless the shares of a GPU sum to 100 at most.
            yield {**private, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(100 // ranks)}
        finally:
            subprocess.run([control], input=b"quit\n", env={**os.environ, **private}, timeout=30)
