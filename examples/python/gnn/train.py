"""Trains a GraphSAGE layer on features that are sharded over the ranks, and checks it against one process.

    torchrun --nproc-per-node 2 train.py [--device cpu] [--compile]

Each rank takes a share of every batch and fetches the features that it needs. An all-reduce sums gradients.
"""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

import torch
from features import Features
from torch import nn

import farheap

NODES, NEIGHBOURS, WIDTH, CLASSES = 5003, 5, 64, 4
BATCH, STEPS, LEARNING_RATE = 96, 12, 2.0
TOLERANCE = 1e-4  # ranks add the same numbers up in another order

Gather = Callable[[torch.Tensor], torch.Tensor]


@dataclass
class Graph:
    features: torch.Tensor
    neighbourhoods: torch.Tensor  # for each node: itself, and then its neighbours
    labels: torch.Tensor
    batches: torch.Tensor


def random_graph() -> Graph:
    """The same on every rank. A node's label depends on its neighbours' features, so it can be learnt."""
    torch.manual_seed(0)
    features = torch.randn(NODES, WIDTH)
    neighbours = torch.randint(NODES, (NODES, NEIGHBOURS))
    labels = features[neighbours, :CLASSES].mean(1).argmax(1)
    neighbourhoods = torch.column_stack([torch.arange(NODES), neighbours])
    return Graph(features, neighbourhoods, labels, torch.randint(NODES, (STEPS, BATCH)))


class Sage(nn.Module):
    """Classifies a node by its own features and the mean of its neighbours'."""

    def __init__(self, gather: Gather) -> None:
        super().__init__()
        self.gather = gather
        self.linear = nn.Linear(2 * WIDTH, CLASSES)

    def forward(self, ids: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
        """Each row of `places` is one node's neighbourhood, given as indices into `ids`."""
        rows = self.gather(ids)[places]
        return self.linear(torch.cat([rows[:, 0], rows[:, 1:].mean(1)], dim=1))


def new_model(gather: Gather) -> Sage:
    torch.manual_seed(1)
    return Sage(gather)


def train(model: Sage, graph: Graph, share: slice, add_up: Callable[[torch.Tensor], object]) -> torch.Tensor:
    """Returns the loss of each step. `add_up` sums a tensor in place over all ranks."""
    device = model.linear.weight.device
    losses = torch.zeros(STEPS, device=device)
    for step, nodes in enumerate(graph.batches[:, share]):
        # A node that several neighbourhoods have is fetched once.
        ids, places = graph.neighbourhoods[nodes].to(device).unique(return_inverse=True)
        scores = model(ids, places)
        loss = nn.functional.cross_entropy(scores, graph.labels[nodes].to(device), reduction="sum") / BATCH
        model.zero_grad()
        loss.backward()
        with torch.no_grad():
            losses[step] = loss
            for parameter in model.parameters():
                add_up(parameter.grad)
                parameter -= LEARNING_RATE * parameter.grad
    add_up(losses)
    return losses.cpu()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--compile", nargs="?", const="inductor", metavar="BACKEND", help="use torch.compile")
    options = parser.parse_args()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())

    graph = random_graph()
    with farheap.join() as job:
        share = slice(job.rank, None, job.size)
        features = Features(job, NODES, graph.features[share].to(options.device))
        model = new_model(features.gather).to(options.device)
        if options.compile:
            model.compile(backend=options.compile, fullgraph=True, dynamic=True)
        losses = train(model, graph, share, job.all_reduce)
        name = f"rank {job.rank} of {job.size} on {options.device}"

    reference = new_model(lambda ids: graph.features[ids])
    reference_losses = train(reference, graph, slice(None), lambda tensor: None)
    pairs = [(losses, reference_losses), *zip(model.cpu().parameters(), reference.parameters(), strict=True)]
    matches = all(torch.allclose(ours, theirs, rtol=0, atol=TOLERANCE) for ours, theirs in pairs)
    verdict = "matches" if matches else "DIFFERS from"
    print(f"{name}: loss {losses[0]:.3f} -> {losses[-1]:.3f}, {verdict} one process", flush=True)
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
