"""The example of a graph neural network: its operator, and the script that trains with it."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
import torch._dynamo

from harness import EXAMPLES, TIMEOUT

sys.path.insert(0, str(EXAMPLES / "gnn"))  # another example also has a module "train"

import train
from features import Features, load_cuda_operator

NODES = 101  # shards differ in length


def sharded(job, device, width=16, dtype=torch.float32):
    """Returns all features too."""
    whole = torch.randn(NODES, width, generator=torch.Generator().manual_seed(width)).to(device, dtype)
    return Features(job, NODES, whole[job.rank :: job.size]), whole


@pytest.mark.kernels
def test_rows_of_any_length_come_from_their_owners(launch, device):
    def rank(job):
        torch.manual_seed(job.rank)
        many = 3000 if device == "cuda" else 200  # more warps than a ring has slots
        ids = torch.cat([torch.arange(NODES), torch.randint(NODES, (many,))]).to(device)
        for width, dtype in (
            (1, torch.float32),
            (7, torch.bfloat16),
            (64, torch.float32),
            (1100, torch.float64),
        ):
            features, whole = sharded(job, device, width, dtype)
            for chosen in ids[:0], ids[:1], ids[::7], ids if width < 1000 else ids[:NODES]:
                assert torch.equal(features.gather(chosen), whole[chosen])

    launch(rank, ranks=3)


@pytest.mark.kernels
def test_bad_ids_are_refused_and_the_job_goes_on(on_two_nodes, device):
    def rank(job):
        features, whole = sharded(job, device)
        for bad in -1, NODES, 2**40, -(2**63):
            with pytest.raises(IndexError, match=f"node id {bad} is not in a graph of {NODES} nodes"):
                features.gather(torch.tensor([0, 1, bad, 2, -5], device=device))
        ids = torch.arange(4, device=device)
        for unfit in ids.int(), ids.float(), ids.view(2, 2), ids[0], *[ids.cpu()] * ids.is_cuda:
            with pytest.raises(ValueError, match=f"node ids must be a vector of int64 on {device}"):
                features.gather(unfit)
        job.barrier()
        assert torch.equal(features.gather(ids), whole[ids])

    on_two_nodes(rank)


def test_one_compiled_graph_gathers_any_number_of_rows(on_two_nodes, device):
    def rank(job):
        features, whole = sharded(job, device)
        double = torch.compile(
            lambda ids: 2 * features.gather(ids), backend="aot_eager", fullgraph=True, dynamic=True
        )
        with torch._dynamo.config.patch(error_on_recompile=True):
            for count in 5, 40:
                ids = torch.arange(count, device=device)
                assert torch.equal(double(ids), 2 * whole[ids])
        with pytest.raises(IndexError, match="node id -2"):
            double(ids - 2)

    on_two_nodes(rank)


def test_training_on_two_nodes_matches_one_process(on_two_nodes, allocator, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py", "--device", allocator.device, "--compile", "aot_eager"])
    assert on_two_nodes.processes(lambda rank: train.main(), ranks=3) == [0, 0, 0]


def test_training_notices_one_wrong_row(on_one_node, monkeypatch):
    gather = Features.gather
    monkeypatch.setattr(Features, "gather", lambda self, ids: gather(self, torch.cat([ids[1:2], ids[1:]])))
    monkeypatch.setattr(sys, "argv", ["train.py", "--device", "cpu"])
    assert on_one_node.processes(lambda rank: train.main()) == [1, 1]


def test_the_script_runs_under_torchrun(sockets, allocator):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    run = subprocess.run(
        [*torchrun, "--nproc-per-node", "2", EXAMPLES / "gnn" / "train.py", "--device", allocator.device],
        env={**os.environ, "FARHEAP_SOCKET": sockets[0]},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("matches one process") == 2


@pytest.mark.skipif(
    not (torch.version.cuda and shutil.which("nvcc")), reason="needs nvcc and PyTorch for CUDA"
)
def test_the_cuda_operator_builds_and_loads_without_a_gpu(on_one_node, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))

    def has_kernel():
        return torch._C._dispatch_has_kernel_for_dispatch_key("gnn::gather", "CUDA")

    def build(_rank):
        had_kernel = has_kernel()
        load_cuda_operator()
        return had_kernel, has_kernel()

    assert on_one_node.processes(build, ranks=1) == [(False, True)]
