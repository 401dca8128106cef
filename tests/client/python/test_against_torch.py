"""The all-reduce example, and collectives beside those of torch.distributed, with each allocator."""

import os

import torch
import torch.distributed as dist

from harness import EXAMPLES


def test_the_example_sums_over_the_ranks(launch, allocator):
    hiding = {"CUDA_VISIBLE_DEVICES": ""} if allocator.device == "cpu" else {}
    ended = launch.programs(EXAMPLES / "all_reduce.py", variables=hiding)
    for rank, each in enumerate(ended):
        assert (each.returncode, each.stdout) == (0, f"rank {rank} of 2: [3.0, 3.0, 3.0, 3.0]\n"), each.stderr


def in_place(collective, *arguments):
    return lambda to, source: collective(to.copy_(source), *arguments)


def test_collectives_match_those_of_gloo(launch, allocator, tmp_path):
    def rank(job):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=job.rank, world_size=job.size)
        # On a GPU it spans several of the 20 MiB pieces that an expandable segment is made of.
        length = 6_000_000 if allocator.device == "cuda" else 6_000
        own = torch.randn(length, generator=torch.Generator().manual_seed(job.rank))
        for ours, theirs, result_length in [
            (in_place(job.all_reduce), in_place(dist.all_reduce), length),
            (in_place(job.broadcast, 1), in_place(dist.broadcast, 1), length),
            (job.all_gather, dist.all_gather_into_tensor, length * job.size),
            (job.all_to_all, dist.all_to_all_single, length),
            (job.reduce_scatter, dist.reduce_scatter_tensor, length // job.size),
        ]:
            result, expected = torch.zeros(result_length, device=allocator.device), torch.zeros(result_length)
            ours(result, own.to(allocator.device))
            theirs(expected, own)
            assert torch.equal(result.cpu(), expected)  # with two ranks a sum has one order

        inbox, back = (
            job.tensor(length, device=allocator.device),
            torch.zeros(length, device=allocator.device),
        )
        job.put(inbox, own.to(allocator.device), 1 - job.rank)
        job.barrier()
        job.get(back, inbox, 1 - job.rank)
        assert torch.equal(back.cpu(), own)
        job.barrier()
        if allocator.device == "cuda":
            kinds = {segment["is_expandable"] for segment in torch.cuda.memory_snapshot()}
            assert kinds == {allocator.is_expandable}

    launch(rank)
