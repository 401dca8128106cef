"""Ways of training a small language model in parallel, each beside the same run on Gloo or on NCCL."""

import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from harness import EXAMPLES

sys.path.append(str(EXAMPLES / "elastic"))
from language_model import Text, loss_of, make_model

CONTEXT = 8


def train(model, device, seed, compute_gradients=None):
    """Returns the weights after three steps."""
    text, optimizer = Text(CONTEXT, device), torch.optim.SGD(model.parameters(), lr=0.5, foreach=False)
    for step in range(3):
        passages, targets = text.batch(4, seed + 10 * step)
        optimizer.zero_grad()
        if compute_gradients is None:
            loss_of(model(passages), targets).backward()
        else:
            compute_gradients(passages, targets)
        optimizer.step()
    whole = [each.full_tensor() if isinstance(each, DTensor) else each for each in model.parameters()]
    return torch.cat([each.detach().flatten() for each in whole]).tolist()


def data_parallel(model, rank, device):
    return train(torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.01), device, rank)


def fully_sharded(model, rank, device):
    mesh = init_device_mesh(device, (2,))
    for part in (*model[1:3], model):
        fully_shard(part, mesh=mesh)
    return train(model, device, rank)


def tensor_parallel(model, rank, device):
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: RowwiseParallel() for name in ("merge", "down")}
    for block in model[1:3]:
        parallelize_module(block, init_device_mesh(device, (2,)), plan)
    return train(model, device, 0)


def pipelined(model, rank, device):
    part = model[:2] if rank == 0 else model[2:]
    schedule = Schedule1F1B(PipelineStage(part, rank, 2, torch.device(device)), 2, loss_of)
    step = (
        (lambda passages, _: schedule.step(passages)) if rank == 0 else lambda _, to: schedule.step(target=to)
    )
    return train(part, device, 0, step)


def compiled(model, rank, device):
    @torch.compile(fullgraph=True)
    def average(gradient):
        world = dist.group.WORLD
        share = functional.reduce_scatter_tensor(gradient / 4, "sum", 0, world)
        share = functional.all_to_all_single(
            functional.all_to_all_single(share, None, None, world), None, None, world
        )
        return functional.all_gather_tensor(share, 0, world) + functional.all_reduce(
            gradient / 4, "sum", world
        )

    def compute_gradients(passages, targets):
        loss_of(model(passages), targets).backward()
        gradients = [each.grad for each in model.parameters()]
        whole = average(torch.nn.utils.parameters_to_vector(gradients))
        for gradient, part in zip(gradients, whole.split([each.numel() for each in gradients]), strict=True):
            gradient.copy_(part.view_as(gradient))

    return train(model, device, rank, compute_gradients)


@pytest.mark.parametrize("way", [data_parallel, fully_sharded, tensor_parallel, pipelined, compiled])
def test_the_weights_match_those_of_the_usual_backend(in_group, on_one_node, on_two_nodes, device, way):
    def body(rank):
        return way(make_model(32, 2, CONTEXT).to(device), rank, device)

    expected = in_group(on_one_node, body, backend="gloo" if device == "cpu" else "nccl")
    untrained = torch.nn.utils.parameters_to_vector(make_model(32, 2, CONTEXT).parameters()).tolist()
    assert expected[0] != untrained[: len(expected[0])]
    for launch in (on_one_node, on_two_nodes):
        for ours, theirs in zip(in_group(launch, body), expected, strict=True):
            torch.testing.assert_close(torch.tensor(ours), torch.tensor(theirs))
