"""Fixtures that run a function as every rank of a job, in processes of their own, against real daemons."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import time
import types

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # ranks are forked, and share a few cores
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or asking for a GPU here would keep them from using it

from harness import PROGRAMS, Launcher, has_gpu


def _listen_address(daemon, socket):
    deadline = time.monotonic() + 60
    while daemon.poll() is None and time.monotonic() < deadline:
        status = subprocess.run(
            [PROGRAMS / "farheap", "status", "--json", "--socket", socket], capture_output=True
        )
        if status.returncode == 0:
            return json.loads(status.stdout)["listen"]
    raise RuntimeError("the daemon did not start")


@pytest.fixture(scope="session")
def sockets(tmp_path_factory):
    """Those of two daemons on loopback that make one cluster."""
    secret = tmp_path_factory.mktemp("cluster") / "secret"
    secret.touch(0o600)
    secret.write_text(secrets.token_hex(16))
    names, registry = [], []
    with contextlib.ExitStack() as stack:
        for node in ("node-0", "node-1"):
            names.append(f"@farheap-test-{secrets.token_hex(8)}")
            settings = [
                "--socket",
                names[-1],
                "--node",
                node,
                "--secret-file",
                secret,
                "--log",
                "error",
                *registry,
            ]
            daemon = stack.enter_context(
                subprocess.Popen([PROGRAMS / "farheapd", "--listen", "127.0.0.1:0", *settings])
            )
            stack.callback(daemon.send_signal, signal.SIGINT)  # which ends its keeper too
            address = _listen_address(daemon, names[-1])
            registry = ["--registry", address]
        yield names


@pytest.fixture(scope="session", autouse=True)
def _fresh_compiler_cache(tmp_path_factory):
    """Its keys do not cover our code."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))


@pytest.fixture
def on_one_node(sockets):
    return Launcher(sockets[:1])


@pytest.fixture
def on_two_nodes(sockets):
    return Launcher(sockets)


@pytest.fixture(params=["one_node", "two_nodes"])
def launch(request):
    """Both placements: the direct path, and the proxied."""
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture
def gpu():
    if not has_gpu():
        if os.environ.get("FARHEAP_TESTS_NEED_GPU"):
            pytest.fail("there is no GPU")
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=["cpu", "cuda", "cuda-expandable"])
def allocator(request, monkeypatch):
    """As `device`, with both ways in which PyTorch gets GPU memory."""
    import torch

    device, _, expandable = request.param.partition("-")
    if device == "cuda":
        request.getfixturevalue("gpu")
    setting = f"expandable_segments:{bool(expandable)}"
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", setting)  # for new interpreters
    torch._C._accelerator_setAllocatorSettings(setting)  # for forked ranks
    yield types.SimpleNamespace(device=device, is_expandable=bool(expandable))
    torch._C._accelerator_setAllocatorSettings("expandable_segments:False")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Lets `-m gpu` choose the tests that need one."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "gpu" in item.fixturenames or any(
            parameters.get(name, "cpu") != "cpu" for name in ("device", "allocator")
        ):
            item.add_marker("gpu")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    config.addinivalue_line("markers", "kernels: runs kernels when it has a GPU, and is repeated under MPS")
