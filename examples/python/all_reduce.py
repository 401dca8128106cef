"""Sums a tensor over all ranks:  torchrun --nproc-per-node 2 all_reduce.py"""

import torch

import farheap

with farheap.join() as job:
    gpus = torch.cuda.device_count()
    values = torch.full((4,), job.rank + 1.0, device=f"cuda:{job.local_rank % gpus}" if gpus else "cpu")
    job.all_reduce(values)
    print(f"rank {job.rank} of {job.size}: {values.tolist()}\n", end="")
