"""A program that ends while its kernel waits leaves the other clients of its MPS server unharmed."""

import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

BYSTANDER = """
import cupy
values = cupy.arange(3)
print(values.tolist(), flush=True)
input()
print((values + 1).tolist())
"""

WAITER = """
import os, signal, sys, threading
import farheap

job = farheap.join()
counter = job.counter("host")
job.signal(counter, 0, stream=0)
job.wait(counter, 2, stream=0)
job.wait(counter, 1)
"""

ENDINGS = {
    "raise RuntimeError": 1,
    "job.abandon('enough'); sys.exit(4)": 4,
    "os.kill(os.getpid(), signal.SIGTERM); threading.Event().wait()": -signal.SIGTERM,
    "os.abort()": -signal.SIGABRT,
}


@pytest.fixture
def mps(gpu, monkeypatch):
    """A private MPS server, for the processes that the test starts."""
    if shutil.which("nvidia-cuda-mps-control") is None:
        pytest.skip("MPS is not installed")
    with tempfile.TemporaryDirectory() as pipes:  # pytest's own have paths too long for sockets
        monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", pipes)
        monkeypatch.setenv("CUDA_MPS_LOG_DIRECTORY", pipes)
        subprocess.check_call(["nvidia-cuda-mps-control", "-d"])
        yield
        subprocess.run(["nvidia-cuda-mps-control"], input="quit\n", text=True, timeout=30)


def test_another_client_keeps_its_context(on_one_node, mps):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", BYSTANDER], **pipes) as bystander:
        assert bystander.stdout.readline() == "[0, 1, 2]\n"
        for ending, status in ENDINGS.items():
            [ended] = on_one_node.script(WAITER + ending, ranks=1)
            assert ended.returncode == status, ended.stderr
        assert bystander.communicate("\n")[0] == "[1, 2, 3]\n"
