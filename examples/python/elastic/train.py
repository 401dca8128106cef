"""Trains a language model with DDP, goes on when a rank dies, and takes in its replacement.

    farheap run -n 3 --respawn 1 -- python examples/python/elastic/train.py

Kill any of the processes that it lists. The others keep their state, and are not restarted.
"""

from __future__ import annotations

import argparse
import gc
import os
import sys
import zlib

import torch
import torch.distributed as dist
from language_model import Text, loss_of, make_model
from torch.nn.parallel import DistributedDataParallel

import farheap
import farheap.distributed

CONTEXT = 32
STEPS_PER_ADMISSION = 10


class Trainer:
    """`step` counts the updates that the model has had. A replacement starts with None."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.text = Text(CONTEXT, device)
        self.model = make_model(width=64, blocks=2, context=CONTEXT).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-3)
        self.step: int | None = None

    def agree_on_state(self, job: farheap.Job) -> int:
        """A failure can reach some ranks before an update and others after it. All take the earlier state."""
        step, holder = job.agree_on_step(self.step)
        if step is None:
            sys.exit("every rank that had the model has died")
        state = [self.model.state_dict(), self.optimizer.state_dict()]
        dist.broadcast_object_list(state, holder)
        self.model.load_state_dict(state[0])
        self.optimizer.load_state_dict(state[1])
        self.step = step
        return step

    def train(self, job: farheap.Job, steps: int) -> farheap.Job | None:
        """Returns None after the last step, or a larger job as soon as that has taken in a replacement."""
        farheap.distributed.use(job)
        first = self.agree_on_state(job)
        parallel = DistributedDataParallel(self.model, init_sync=False)
        for step in range(first, steps):
            passages, targets = self.text.batch(8, seed=step * job.size + job.rank)
            self.optimizer.zero_grad()
            loss = loss_of(parallel(passages), targets)
            loss.backward()  # type: ignore[no-untyped-call]
            own_loss = loss.item()  # It waits for the GPU, so that the check covers the gradients.
            job.check()
            self.optimizer.step()
            self.step = step + 1
            if step == first or self.step % 50 == 0:
                self.report(job, own_loss)
            if self.step % STEPS_PER_ADMISSION == 0 and (larger := job.admit()):
                return larger
        return None

    def report(self, job: farheap.Job, loss: float) -> None:
        weights = torch.nn.utils.parameters_to_vector(self.model.parameters()).detach().cpu()
        checksum = zlib.crc32(weights.numpy().tobytes())
        place = f"rank {job.rank} of {job.size} (process {os.getpid()})"
        print(f"{place}: step {self.step}, loss {loss:.3f}, weights {checksum:08x}\n", end="", flush=True)


def choose_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return torch.device("cuda")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args().steps

    torch.set_num_threads(1)
    trainer = Trainer(choose_device())  # first, so that the others do not wait for a replacement to start
    job = farheap.join()
    if not job.is_replacement:
        trainer.step = 0
    while True:
        try:
            larger = trainer.train(job, steps)
            if larger is None:
                return job.leave()
            job = larger
        except (farheap.JobFailedError, RuntimeError):  # PyTorch raises the second in place of the first
            if not job.has_failed():
                raise
            job, _ = job.regroup()
        gc.collect()  # The old DDP wrapper has hooks on the model until it is freed.


if __name__ == "__main__":
    main()
