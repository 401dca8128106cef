"""libfarheap-nccl beside NVIDIA's header and library, and under a PyTorch program that says "nccl"."""

import re
import subprocess
from pathlib import Path

import pytest

import farheap
from harness import farheap_run

OURS = Path(farheap.include_dir()) / "farheap" / "nccl" / "nccl.h"
LIBRARY = Path(farheap.library_dir()) / "libfarheap-nccl.so.1"


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def nvidia():
    """The folder of the NCCL that PyTorch brings."""
    return Path(pytest.importorskip("nvidia.nccl").__path__[0])


def test_the_numbers_and_the_prototypes_are_those_of_nvidias_header(nvidia, tmp_path):
    text = re.sub(r"/\*.*?\*/", "", OURS.read_text(), flags=re.DOTALL)
    constants = {
        name
        for body in re.findall(r"enum \{(.*?)\}", text, re.DOTALL)
        for name in re.findall(r"nccl\w+", body)
    }
    constants = sorted(constants - {"ncclNumResults"})  # which grows with NCCL's releases
    constants += ["NCCL_SPLIT_NOCOLOR", "NCCL_SHRINK_ABORT", "sizeof(ncclUniqueId)", "sizeof(ncclRedOp_t)"]
    prototypes = re.findall(r"^(?:ncclResult_t|const char\*) nccl.*?;", text, re.DOTALL | re.MULTILINE)
    assert len(constants) > 30 and len(prototypes) > 30
    prints = "".join(f'printf("{name} %ld\\n", (long){name});' for name in constants)
    source = f"#include <nccl.h>\n#include <stdio.h>\n{''.join(prototypes)} int main(void) {{ {prints} }}"
    for name in ("cuda_runtime.h", "cuda_fp16.h"):  # NVIDIA's header needs no more of CUDA than this
        (tmp_path / name).write_text(
            "#include <stddef.h>\n#include <stdint.h>\n"
            "typedef struct CUstream_st* cudaStream_t; typedef struct CUevent_st* cudaEvent_t;"
        )

    def numbers(folder):
        output_of("cc", "-xc", "-", f"-I{folder}", f"-I{tmp_path}", "-o", tmp_path / "print", input=source)
        return output_of(tmp_path / "print")

    assert numbers(OURS.parent) == numbers(nvidia / "include")


def test_no_function_that_takes_a_communicator_is_left_to_nvidias_library(nvidia):
    def exports(library):
        return set(re.findall(r" [TW] (nccl\w+)", output_of("nm", "-D", library)))

    headers = "".join(path.read_text() for path in (nvidia / "include").rglob("*.h"))
    needed = set(re.findall(r"\b(nccl\w+)\([^()]*\b(?:ncclComm_t|ncclWindow_t)\b", headers))
    needed &= exports(nvidia / "lib" / "libnccl.so.2")
    assert "ncclAllReduce" in needed
    assert needed - exports(LIBRARY) == set()


@pytest.mark.kernels
def test_a_program_that_says_nccl_runs_on_farheap_with_ranks_that_share_a_gpu(gpu):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
        rank = dist.get_rank()
        values = torch.full((1 << 20,), rank + 1.0, device="cuda")
        dist.all_reduce(values, dist._make_nccl_premul_sum(torch.full((1,), 2.0, device="cuda")))
        assert values.unique().tolist() == [12]

        inbox = torch.zeros(3, device="cuda")
        dist.all_to_all_single(inbox, torch.arange(3.0, device="cuda") + 10 * rank)
        assert inbox.tolist() == [rank, 10 + rank, 20 + rank]
        send = dist.P2POp(dist.isend, inbox.clone(), (rank + 1) % 3)
        for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, inbox, (rank - 1) % 3)]):
            work.wait()
        assert inbox[0] == (rank - 1) % 3

        pair = dist.new_group([0, 2])
        if rank != 1:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                dist.all_reduce(values, group=pair)
            graph.replay()
            graph.replay()
            assert values.unique().tolist() == [48]
        dist.barrier()
        dist.destroy_process_group()
    """
    ended = farheap_run("-n 3 --nodes 2 --nccl", script)
    assert ended.returncode == 0, ended.stderr
    assert "farheap" not in ended.stderr
