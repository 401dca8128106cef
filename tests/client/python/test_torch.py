"""The operators of farheap.torch: eagerly, compiled, differentiated and in CUDA graphs."""

import pytest
import torch
import torch._dynamo

import farheap
import farheap.torch as ft


def sample(rank, *shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(rank))


#: Each operator, and the result on `rank` given every rank's source.
COLLECTIVES = {
    ft.all_reduce: lambda sources, rank: sum(sources),
    ft.all_gather: lambda sources, rank: torch.cat(sources),
    ft.all_to_all: lambda sources, rank: torch.cat([source.chunk(len(sources))[rank] for source in sources]),
    ft.reduce_scatter: lambda sources, rank: sum(sources).chunk(len(sources))[rank],
    ft.broadcast: lambda sources, rank: sources[0],
}


def model(job, source):
    """Every collective, on sources that are not contiguous, with a loss that differs between ranks."""
    return sum((operator(job, source.t() * 2) * (job.rank + 1)).sin().sum() for operator in COLLECTIVES)


def check_model(job, function, device):
    sources = [sample(rank, 3, 4).requires_grad_() for rank in range(job.size)]
    losses = [
        sum(
            (result([each.t() * 2 for each in sources], rank) * (rank + 1)).sin().sum()
            for result in COLLECTIVES.values()
        )
        for rank in range(job.size)
    ]
    sum(losses).backward()
    source = sample(job.rank, 3, 4).to(device).requires_grad_()
    loss = function(job, source)
    loss.backward()
    torch.testing.assert_close(loss.cpu(), losses[job.rank])
    torch.testing.assert_close(source.grad.cpu(), sources[job.rank].grad)


def pass_along(job, inbox, arrived, values):
    ft.put(job, inbox[1], values + 1, 1 - job.rank, arrived)
    received = ft.wait(job, arrived, inbox[1]) * 2
    ft.barrier(job)
    own = ft.get(job, inbox[1], 1 - job.rank)
    ft.quiet(job)
    ft.signal(job, arrived, 1 - job.rank, 2)
    ft.wait(job, arrived, amount=2)
    ft.barrier(job)
    return received + ft.all_reduce(job, own, "max")


def check_passing(job, function, device):
    inbox, arrived = job.tensor((2, 8), device=device), job.counter("gpu" if device == "cuda" else "host")
    for step in range(4):
        result = function(job, inbox, arrived, torch.full((8,), 10.0 * step + job.rank, device=device))
        assert result.tolist() == [2 * (10 * step + 2 - job.rank) + 10 * step + 2] * 8
    assert arrived.value == 12


@pytest.mark.kernels
def test_eager_operators_match_one_process(launch, device):
    def rank(job):
        check_model(job, model, device)
        check_passing(job, pass_along, device)
        heap = job.tensor((2, 2), device=device).fill_(job.rank)
        assert ft.all_gather(job, heap[job.rank]).tolist() == [0, 0, 1, 1]
        with pytest.raises(NotImplementedError, match="'max' has no gradient"):
            ft.all_reduce(job, torch.ones(1, device=device, requires_grad=True), "max").backward()

    launch(rank)


def test_compiled_operators_match_one_process(on_two_nodes, device):
    def rank(job):
        # Inductor's code for CPUs takes a C++ compiler minutes, so there it gets the shorter function only.
        backend = "inductor" if device == "cuda" else "aot_eager"
        check_model(job, torch.compile(model, fullgraph=True, backend=backend), device)
        check_passing(job, torch.compile(pass_along, fullgraph=True, backend=backend), device)

    on_two_nodes(rank)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor_keeps_the_order_and_every_call(on_one_node, mode):
    def step(job, inbox, arrived, large):
        gathered = ft.all_gather(job, large)  # to save memory, a compiler would like to make this late
        ft.all_reduce(job, large)  # unused, and yet the other rank needs it
        ft.put(job, inbox, large[:1], 1 - job.rank, arrived)
        received = ft.wait(job, arrived, inbox)
        ft.barrier(job)
        return received, ft.reduce_scatter(job, ft.all_to_all(job, large)), gathered

    def rank(_):
        with farheap.join() as job:
            function = torch.compile(step, fullgraph=True, mode=mode) if job.rank == 0 else step
            inbox, arrived = job.tensor(1), job.counter()
            steps = [
                function(job, inbox, arrived, torch.full((1 << 20,), 10.0 * i + job.rank)) for i in range(2)
            ]
            return [[result[-1].item() for result in results] for results in steps]

    assert on_one_node.processes(rank) == [[[1, 0, 1], [11, 20, 11]], [[0, 2, 1], [10, 22, 11]]]


def test_ranks_share_no_cached_gradient_of_a_broadcast(on_one_node):
    def rank(job):
        source = torch.ones(2, requires_grad=True)
        graphs = []
        torch.compile(ft.broadcast, backend=lambda graph, _: graphs.append(graph.code) or graph)(job, source)
        return graphs[0]

    at_root, elsewhere = on_one_node(rank)
    assert at_root != elsewhere  # the forward graph is the key of the backward one


@pytest.mark.kernels
def test_compiled_into_cuda_graphs(on_one_node, gpu):
    def rank(job):
        check_passing(job, torch.compile(pass_along, fullgraph=True, mode="reduce-overhead"), "cuda")
        return dict(torch._dynamo.utils.counters["inductor"]).get("cudagraph_skips", 0)

    assert on_one_node(rank) == [0, 0]


@pytest.mark.kernels
def test_each_replay_of_a_graph_synchronises_afresh(launch, gpu):
    def captured(job, inbox, arrived, values, state={}):  # noqa: B006
        if not state:  # the first call warms up, and the others replay
            result = pass_along(job, inbox, arrived, values)
            state.update(graph=torch.cuda.CUDAGraph(), values=values)
            with torch.cuda.graph(state["graph"]):
                state["result"] = pass_along(job, inbox, arrived, values)
            return result
        state["values"].copy_(values)
        state["graph"].replay()
        return state["result"]

    def rank(job):
        check_passing(job, captured, "cuda")
        large, graph = torch.ones(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):  # a longer call than any before needs no warming up
            large += 1
            job.all_reduce(large)
        for expected in (4, 10):
            graph.replay()
            assert large.unique().tolist() == [expected]
        job.barrier()

    launch(rank)


@pytest.mark.kernels
def test_operations_follow_the_current_stream(launch, gpu):
    def rank(job):
        inbox, values = job.tensor(1 << 16, device="cuda"), torch.zeros(1 << 16, device="cuda")
        other = torch.zeros(4, device="cuda")
        job.all_reduce(values.add_(0))  # a kernel's first launch would wait for the sleep below
        job.barrier()
        first, second = torch.cuda.Stream(), torch.cuda.Stream()
        with torch.cuda.stream(first):
            torch.cuda._sleep(200_000_000)
            values += job.rank + 1
            job.put(inbox, values, 1 - job.rank)
            job.all_reduce(values)
        assert not first.query()
        job.all_reduce(other, stream=second)  # behind the team's last, though on another stream
        job.barrier()
        assert first.query()
        assert (inbox.unique().tolist(), values.unique().tolist()) == ([2 - job.rank], [3])

    launch(rank)
