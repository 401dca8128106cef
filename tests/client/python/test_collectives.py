"""Teams and their collectives, on symmetric and on ordinary arrays."""

import os
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import farheap


def contribution(rank, count, dtype=torch.int64):
    return torch.randint(1, 5, (count,), generator=torch.Generator().manual_seed(rank + count)).to(dtype)


@pytest.mark.kernels
def test_collectives_match_a_model(launch, device):
    def rank(job):
        def symmetric(values):
            return job.tensor(values.shape, values.dtype, device).copy_(values)

        def ordinary(values):
            return values.to(device, copy=True)

        for count in (0, 3, 300_000):
            everyone = torch.stack([contribution(rank, count) for rank in range(job.size)])
            own, blocks = everyone[job.rank], everyone.reshape(job.size, job.size, count // job.size)
            for make_source, make_to in [(symmetric, symmetric), (symmetric, ordinary), (ordinary, ordinary)]:
                source = make_source(own)
                for collective, arguments, expected in [
                    (job.all_gather, (), everyone),
                    (job.all_to_all, (), blocks[:, job.rank]),
                    (job.reduce_scatter, ("max",), blocks[:, job.rank].amax(0)),
                    (lambda to, source: job.all_reduce(source, "product", to=to), (), everyone.prod(0)),
                    (lambda to, source: job.broadcast(source, 2, to=to), (), everyone[2]),
                ]:
                    to = make_to(torch.zeros_like(expected))
                    collective(to, source, *arguments)
                    assert torch.equal(to.cpu(), expected)
                job.all_to_all(source, source)
                assert torch.equal(source.cpu(), blocks[:, job.rank].flatten())
                job.all_reduce(source.copy_(own))
                assert torch.equal(source.cpu(), everyone.sum(0))

    launch(rank, ranks=3)


def test_every_type_reduces(on_one_node):
    def rank(job):
        for dtype in (
            torch.int8,
            torch.uint8,
            torch.int32,
            torch.half,
            torch.bfloat16,
            torch.float,
            torch.double,
        ):
            values = contribution(job.rank, 5, dtype)
            job.all_reduce(values)
            assert torch.equal(values, contribution(0, 5, dtype) + contribution(1, 5, dtype))
        for op, expected in {"min": 5, "max": 6, "and": 4, "or": 7, "xor": 3}.items():
            value = np.array(5 + job.rank, "uint16")
            job.all_reduce(value, op)
            assert value == expected

    on_one_node(rank)


@pytest.mark.kernels
def test_uneven_all_to_all(launch, device):
    def rank(job):
        counts = [job.rank * 100_000 + to for to in range(job.size)]
        source = torch.cat([torch.full((count, 2), 10 * job.rank + to) for to, count in enumerate(counts)])
        to = torch.zeros(400_000, 2, dtype=torch.int64, device=device)
        received = job.all_to_all_uneven(to, source.to(device), counts)
        assert received == [sender * 100_000 + job.rank for sender in range(job.size)]
        expected = torch.cat([torch.full((count, 2), 10 * i + job.rank) for i, count in enumerate(received)])
        assert torch.equal(to[: len(expected)].cpu(), expected)
        with pytest.raises(farheap.DisagreementError, match="with room for"):
            job.all_to_all_uneven(to[:5], source.to(device), counts)

    launch(rank, ranks=3)


@pytest.mark.kernels
def test_rooted_calls_averages_and_factors(launch, device):
    def rank(job):
        for count in (2, 100_000):
            everyone = torch.stack([contribution(rank, count, torch.float) for rank in range(job.size)])
            own, is_root = everyone[job.rank].to(device), job.rank == 1
            gathered = torch.zeros_like(everyone, device=device) if is_root else None
            job.gather(gathered, own, 1)
            assert not is_root or torch.equal(gathered.cpu(), everyone)
            result = torch.zeros_like(own)
            job.scatter(result, gathered * 2 if is_root else None, 1)
            assert torch.equal(result, own * 2)
            job.reduce(result, 1, "max")
            assert torch.equal(result.cpu(), 2 * (everyone.amax(0) if is_root else everyone[job.rank]))
            job.all_reduce(own, "average", to=result)
            assert torch.equal(result.cpu(), everyone.mean(0))
            job.all_reduce(own, factor=job.rank, to=result)
            assert torch.equal(result.cpu(), torch.arange(4.0) @ everyone)
        whole = torch.tensor([2**61 + 1, -3], device=device)
        job.all_reduce(whole, factor=job.rank - 1)
        assert whole.tolist() == [2**62 + 2, -6]
        with pytest.raises(farheap.InvalidArgumentError, match="must be a whole number"):
            job.all_reduce(torch.ones(2, dtype=torch.int32), factor=0.5)

    launch(rank, ranks=4)


@pytest.mark.kernels
def test_8_bit_floats_round_as_pytorch_does(launch, device):
    def rank(job):
        for dtype in (torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz):
            numbers = torch.arange(256, dtype=torch.uint8).view(dtype).float()
            numbers = numbers[numbers.abs() <= 100]
            operands = torch.cartesian_prod(numbers, numbers).T.contiguous()
            values = operands[job.rank].to(dtype).to(device)
            job.all_reduce(values)
            assert torch.equal(
                values.cpu().view(torch.uint8), (operands[0] + operands[1]).to(dtype).view(torch.uint8)
            )

    launch(rank)


@pytest.mark.kernels
def test_uneven_calls_with_counts_in_arrays(launch, device):
    def rank(job):
        source = torch.full((6, 2), job.rank, device=device)
        to, received = source.new_full((12, 2), -1), source.new_zeros(3)
        job.all_to_all_counted(to, received, source, torch.arange(1, 4, device=device))
        assert received.tolist() == [job.rank + 1] * 3
        assert to[: 3 * job.rank + 3, 0].tolist() == sorted([0, 1, 2] * (job.rank + 1))
        job.all_gather_counted(to, received, source, torch.tensor([2 * job.rank], device=device))
        assert (received.tolist(), to[:6, 1].tolist()) == ([0, 2, 4], [1, 1, 2, 2, 2, 2])
        assert job.all_gather_uneven(to, source[: 2 - job.rank]) == [2, 1, 0]
        assert to[:3, 0].tolist() == [0, 0, 1]

    launch(rank, ranks=3)


@pytest.mark.kernels
def test_sends_and_receives(launch, device):
    def rank(job):
        following, previous = (job.rank + 1) % 3, (job.rank + 2) % 3
        own = contribution(job.rank, 60_000).to(device).reshape(200, 300)
        received = torch.zeros(300, 200, dtype=own.dtype, device=device).T
        job.send_and_receive([(own, following)], [(received, previous)])
        assert torch.equal(received.cpu().flatten(), contribution(previous, 60_000))
        if job.rank == 0:
            job.send(own, 2)
        if job.rank == 2:
            job.receive(received, 0)
            assert torch.equal(received.cpu().flatten(), contribution(0, 60_000))

    launch(rank, ranks=3)


def test_a_started_call_keeps_its_arrays_and_reports_at_the_wait(on_two_nodes):
    def rank(job):
        go, values = job.counter(), np.ones(300_000)
        if job.rank == 1:
            job.wait(go)
        job.all_reduce(np.ones(3_000_000), async_op=True)
        request = job.all_reduce(values, async_op=True)
        if job.rank == 0:
            assert not request.done()
            job.signal(go, 1)
        request.wait()
        assert (values == 2).all()
        with pytest.raises(farheap.DisagreementError, match="with root 1"):
            job.broadcast(values, job.rank, async_op=True).wait()

    on_two_nodes(rank)


def test_a_collective_does_not_import_dynamo():
    program = (
        "import sys, farheap, torch; farheap.join().all_reduce(torch.ones(2)); "
        "print('torch._dynamo' in sys.modules)"
    )
    command = [
        sys.executable,
        "-m",
        "farheap",
        "run",
        "-n",
        "1",
        "--nodes",
        "1",
        "--",
        sys.executable,
        "-c",
        program,
    ]
    assert subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=120
    ).stdout.split() == ["False"]


def test_teams(on_two_nodes):
    def rank(job):
        def members(team):
            ranks = np.zeros(team.size, "int64")
            team.all_gather(ranks, np.int64(job.rank))
            assert [team.translate(index, job) for index in range(team.size)] == ranks.tolist()
            assert ranks[team.rank] == job.rank
            return ranks.tolist()

        row, column = job.split_2d(2)
        node, odd = job.split_by_node(), job.split(3, -2, 2)
        ends = job.form_team([0, 3]) if job.rank in (0, 3) else None
        assert job.translate(job.rank ^ 2, node) is None
        shared = node.array(1, "int64")
        job.signal(shared, job.rank ^ 1, 4)
        node.barrier()
        assert shared.numpy()[0] == 4
        return [team and members(team) for team in (row, column, node, odd, ends)]

    assert on_two_nodes(rank, ranks=4) == [
        [[0, 1], [0, 2], [0, 1], None, [0, 3]],
        [[0, 1], [1, 3], [0, 1], [3, 1], None],
        [[2, 3], [0, 2], [2, 3], None, None],
        [[2, 3], [1, 3], [2, 3], [3, 1], [0, 3]],
    ]


def test_ranks_that_disagree_all_get_an_error_and_go_on(launch):
    def rank(job):
        with pytest.raises(farheap.DisagreementError, match=r"4 bytes.*8 bytes"):
            job.array(1 + job.rank)
        with pytest.raises(
            farheap.DisagreementError, match=r"of 8 bytes.*of 16 bytes|of 16 bytes.*of 8 bytes"
        ):
            job.all_reduce(np.ones(1 + job.rank))
        with pytest.raises(farheap.DisagreementError, match="all-reduce of 8000008 bytes"):
            job.all_reduce(np.ones(1 + job.rank * 1_000_000))
        kind, words = (
            (ValueError, "op is 'mean'") if job.rank else (farheap.DisagreementError, "rank 1 .*bad argument")
        )
        with pytest.raises(kind, match=words):
            job.all_reduce(np.ones(1), "mean" if job.rank else "sum")
        for allocate in (
            lambda: job.array(4 - 8 * job.rank),
            lambda: job.tensor(4, device=["cpu", "gpu"][job.rank]),
        ):
            with pytest.raises(kind, match="is -4|device is 'gpu'" if job.rank else words):
                allocate()
        value = np.ones(1)
        job.all_reduce(value)
        assert value == 2

    launch(rank)


def test_every_collective_compares_types_and_is_named_as_it_was_called(on_one_node):
    def rank(job):
        dtype = [torch.half, torch.bfloat16][job.rank]
        to, source = torch.zeros(2, dtype=dtype), torch.ones(2, dtype=dtype)
        for _ in range(2):  # before the team has scratch, and after
            for name, call in {
                "broadcast": lambda: job.broadcast(source),
                "all-gather": lambda: job.all_gather(to, source[:1]),
                "all-to-all": lambda: job.all_to_all(to, source),
                "uneven all-to-all": lambda: job.all_to_all_uneven(to, source, [1, 1]),
            }.items():
                with pytest.raises(farheap.DisagreementError, match=f"called {name} of") as caught:
                    call()
                assert "half" in caught.value.cause and "bfloat16" in caught.value.cause
            job.reserve_scratch()

    on_one_node(rank)


def test_any_refusal_on_one_rank_reaches_the_other(on_one_node):
    class Broken:
        def __dlpack_device__(self):
            raise KeyError

        __dlpack__ = __dlpack_device__

    def rank(job):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        ones = np.ones(2)
        for good, bad in [
            (lambda: job.all_reduce(ones), lambda: job.all_reduce(Broken())),
            (lambda: job.all_reduce(ones), lambda: job.all_reduce(ones, stream=0)),
            (lambda: job.all_to_all_uneven(ones, ones, [1, 1]), lambda: job.all_to_all_uneven(ones, ones, 1)),
            (job.barrier, lambda: job.barrier(stream="default")),
            (lambda: job.split(0, 1, 2), lambda: job.split(0, 1, 2.0)),
            (lambda: job.split_2d(1), lambda: job.split_2d(2**40)),
            (lambda: job.form_team([0, 1]), lambda: job.form_team([0, 1, 2])),
            (lambda: job.tensor(1), lambda: job.tensor(1, device="cuda:0")),
            (lambda: job.array(1), lambda: job.adopt(None)),
        ]:
            kinds = (KeyError, TypeError, ValueError, farheap.UnavailableError)
            with pytest.raises(kinds if job.rank else farheap.DisagreementError) as caught:
                bad() if job.rank else good()
            assert job.rank or re.search("rank 1.* had a bad argument", caught.value.cause)
        job.all_reduce(ones)
        assert ones.tolist() == [2, 2]

    on_one_node(rank)


def test_bad_collectives_are_refused(on_one_node):
    def rank(job):
        four = np.ones(4)
        for kind, words, call in [
            (TypeError, "no 'xor' of float64", lambda: job.all_reduce(four, "xor")),
            (TypeError, "no 'max' of complex128: it has 'sum'", lambda: job.all_reduce(four * 1j, "max")),
            (
                TypeError,
                "can only be moved",
                lambda: job.all_reduce(torch.ones(1, dtype=torch.float8_e8m0fnu)),
            ),
            (
                TypeError,
                "holds float32 and the source float64",
                lambda: job.all_gather(np.ones(8, "f"), four),
            ),
            (ValueError, "2 times the source's", lambda: job.all_gather(np.ones(4), four)),
            (ValueError, "2 times the destination's", lambda: job.reduce_scatter(np.ones(4), four)),
            (ValueError, "multiple of 2", lambda: job.all_to_all(np.ones(3), np.ones(3))),
            (ValueError, "root is 2", lambda: job.broadcast(four, 2)),
            (ValueError, "not contiguous", lambda: job.all_reduce(four[::2])),
            (ValueError, "add up to at most", lambda: job.all_to_all_uneven(np.ones(9), four, [3, 2])),
            (ValueError, "do not pick distinct ranks", lambda: job.split(0, 1, 3)),
            (ValueError, "not among", lambda: job.form_team([])),
        ]:
            with pytest.raises(kind, match=words):
                call()
        job.barrier()

    on_one_node(rank)


def test_threads_need_teams_of_their_own(on_one_node):
    def rank(job):
        second, go = job.split(0, 1, 2), job.counter()
        if job.rank == 1:
            job.wait(go)
            return job.barrier(), second.barrier()

        def enter():
            try:
                job.barrier()
            except farheap.InvalidArgumentError as error:
                refusals.append(error.cause)
                job.signal(go, 1)  # which this thread could not do if the other held the GIL

        refusals = []
        other = threading.Thread(target=enter)
        other.start()
        enter()
        other.join()
        assert len(refusals) == 1 and "another thread" in refusals[0]
        return second.barrier()

    on_one_node(rank)
