"""Transfers, signals, atomics and requests, on both paths and both kinds of memory."""

import array
import asyncio
import mmap
import os
import pickle
import random

import numpy as np
import pytest
import torch

import farheap
from harness import sealable_file, until


def test_any_array_is_a_local_buffer(launch):
    def rank(job):
        other, inbox = 1 - job.rank, job.array((5, 4), "uint8")
        row = bytes(range(job.rank, job.rank + 4))
        sources = [
            row,
            bytearray(row),
            array.array("B", row),
            np.frombuffer(row, "uint8"),
            torch.tensor(list(row)).byte(),
        ]
        for index, source in enumerate(sources):
            job.put(inbox[index], source, other)
        job.barrier()
        assert inbox.numpy().tolist() == [list(range(other, other + 4))] * 5
        for to in (bytearray(4), np.zeros((2, 2), "uint8"), torch.zeros(4, dtype=torch.uint8)):
            job.get(to, inbox.numpy()[2], np.int64(other))
            assert np.asarray(to).tobytes() == row

    launch(rank)


def test_transfers_move_exactly_their_bytes(launch, device):
    def rank(job):
        chance, length = random.Random(7), 3 << 20
        heap = job.tensor(length, torch.uint8, device)
        model = torch.zeros(length, dtype=torch.uint8)
        for count in (0, 1, 7, 4097, 300_001, 2 << 20):
            for place in ("cpu", device):
                start, skew = chance.randrange(length - count), chance.randrange(8)
                data = torch.randint(
                    256, (count + skew,), dtype=torch.uint8, generator=torch.manual_seed(start)
                )
                job.put(heap[start : start + count], data.to(place)[skew:], 1 - job.rank)
                model[start : start + count] = data[skew:]
                job.barrier()
                back = torch.empty(count + skew, dtype=torch.uint8, device=place)[skew:]
                job.get(back, heap[start : start + count], 1 - job.rank)
                assert torch.equal(back.cpu(), data[skew:])
                assert torch.equal(heap.cpu(), model)
                job.barrier()

    launch(rank)


def test_bad_transfers_are_refused_and_the_job_goes_on(on_one_node):
    def rank(job):
        heap, ones = job.array((2, 3)), np.ones((2, 3), "float32")
        counter, words = job.counter(), job.array(2, "int32")
        for kind, text, call in [
            (TypeError, "holds float32 and the source float64", lambda: job.put(heap, np.ones((2, 3)), 0)),
            (
                ValueError,
                r"shape \(2, 3\) and the source \(3, 2\)",
                lambda: job.put(heap, ones.reshape(3, 2), 0),
            ),
            (ValueError, r"and the source \(3,\)", lambda: job.put(heap, ones[0], 0)),
            (
                ValueError,
                "source is not contiguous",
                lambda: job.put(heap, np.ones((6, 2), "f").T[:, ::2], 0),
            ),
            (ValueError, "source is not contiguous", lambda: job.put(heap, torch.ones(1).expand(2, 3), 0)),
            (ValueError, "source is not contiguous", lambda: job.put(heap[0], ones[0, ::-1], 0)),
            (
                ValueError,
                "destination is not contiguous",
                lambda: job.put(heap.torch()[:, 0], ones[0, :2], 0),
            ),
            (ValueError, "destination is read-only", lambda: job.get(b"12", words.view("uint8")[:2], 0)),
            (ValueError, "no dense memory", lambda: job.put(heap, torch.ones(2, 3).to_sparse(), 0)),
            (ValueError, "no dense memory", lambda: job.put(heap, torch.ones(2, 3, device="meta"), 0)),
            (
                ValueError,
                "conjugated",
                lambda: job.put(heap.view("complex64"), torch.ones(3).cfloat().conj(), 0),
            ),
            (TypeError, "byte order", lambda: job.put(heap, ones.astype(">f4"), 0)),
            (TypeError, "no numbers", lambda: job.put(heap, np.array([None] * 3), 0)),
            (TypeError, "of type list", lambda: job.put(heap, [1.0] * 6, 0)),
            (TypeError, "of type NoneType", lambda: job.put(None, ones, 0)),
            (ValueError, "not within an allocation", lambda: job.put(ones, ones, 0)),
            (ValueError, "no rank 2", lambda: job.put(heap, ones, 2)),
            (ValueError, "no rank -1", lambda: job.get(ones, heap, -1)),
            (ValueError, "no rank 4294967296", lambda: job.put(heap, ones, 2**32)),
            (TypeError, "a rank is an integer", lambda: job.put(heap, ones, 0.0)),
            (TypeError, "stream is 'default'", lambda: job.put(heap, ones, 0, stream="default")),
            (
                TypeError,
                "transfer 1: .*float64",
                lambda: job.put_many([(heap, ones, 0), (heap, np.ones(6), 0)]),
            ),
            (TypeError, "transfer 0 is not a tuple", lambda: job.put_many([(heap, ones)])),
            (ValueError, "only 'add'", lambda: job.signal(counter, 0, op="set")),
            (ValueError, "op is 'nand'", lambda: job.signal(words[0], 0, op="nand")),
            (ValueError, "slice out one element", lambda: job.signal(words, 0)),
            (ValueError, "not a value of int32", lambda: job.signal(words[0], 0, 2**31)),
            (ValueError, "not a value of int32", lambda: job.fetch(words[0], 0, 0.5)),
            (TypeError, "no 'xor' of float32", lambda: job.fetch(heap[0][0], 0, 1, op="xor")),
            (TypeError, "32 or 64 bits", lambda: job.fetch(words.view("int16")[0], 0)),
            (ValueError, "compare is '=>'", lambda: job.wait(words, 1, compare="=>")),
            (ValueError, "only '>='", lambda: job.wait(counter, 1, compare="==")),
            (TypeError, "waits are on integers", lambda: job.wait(heap, 1)),
            (ValueError, "timeout is -1", lambda: job.wait(counter, timeout=-1)),
            (ValueError, "value is -1", lambda: job.wait(counter, -1)),
        ]:
            with pytest.raises(kind, match=text):
                call()
        job.barrier()
        assert not heap.numpy().any()
        job.barrier()
        job.put(heap, torch.ones(6, requires_grad=True), 1 - job.rank)
        job.barrier()
        assert heap.numpy().all()

    on_one_node(rank)


def test_an_array_with_nothing_but_dlpack(on_one_node):
    class Foreign:
        def __init__(self, plain):
            self.__dlpack__, self.__dlpack_device__ = plain.__dlpack__, plain.__dlpack_device__

    def rank(job):
        heap = job.array(3, "int64")
        job.put(heap, Foreign(np.arange(5)[2:]), 0)
        assert heap.numpy().tolist() == [2, 3, 4]
        with pytest.raises(ValueError, match="not contiguous"):
            job.put(heap, Foreign(np.arange(6)[::2]), 0)

    on_one_node(rank, ranks=1)


def test_a_signal_comes_after_its_data(launch, device):
    def rank(job):
        memory, other = "gpu" if device == "cuda" else "host", 1 - job.rank
        inbox, arrived = job.tensor((6, 100_000), device=device), job.counter(memory)
        flag = job.tensor(1, torch.int64, device)
        for step in range(0, 6, 2):
            job.put_signal(inbox[step], torch.full_like(inbox[0], step + 1), other, arrived)
            job.take(arrived)
            assert inbox[step].eq(step + 1).all()
            job.put_signal(inbox[step + 1], torch.full_like(inbox[0], -1), other, flag, -step - 1, op="set")
            job.wait(flag, -step - 1, compare="<=")
            assert inbox[step + 1].eq(-1).all()
        job.signal(arrived, other, 10)
        job.wait(arrived, 13)
        job.quiet()
        assert arrived.value == 13
        with pytest.raises(TimeoutError, match="at 13 to reach 14") as caught:
            job.wait(arrived, 14, timeout=0.01)
        assert caught.value.rank == job.rank
        with pytest.raises(farheap.TimedOutError):
            job.wait(flag, 0, timeout=0)

    launch(rank)


def test_atomics_hand_out_each_ticket_once(launch, device):
    def rank(job):
        words, real = job.tensor(3, torch.int32, device), job.tensor(1, torch.float64, device)
        tickets = [job.fetch(words[0], 0, -1) for _ in range(10)]
        has_won = job.compare_swap(words[1], 1, 0, job.rank + 1) == 0
        job.signal(words[2], 0, 1 << job.rank, op="or")
        job.signal(real, 0, 0.25)
        job.fence()
        job.barrier()
        assert (job.fetch(words[0], 0), job.fetch(words[2], 0), job.fetch(real, 0)) == (-30, 7, 0.75)
        assert has_won == (job.fetch(words[1], 1) == job.rank + 1)
        return tickets

    assert sorted(ticket for tickets in launch(rank, ranks=3) for ticket in tickets) == list(range(-29, 1))


def test_requests_are_polled_waited_for_and_awaited(launch, device):
    def rank(job):
        other = 1 - job.rank
        own, inbox = job.tensor((3, 1 << 18), device=device), job.tensor((3, 1 << 18), device=device)
        seen, arrived = torch.zeros_like(own), job.counter("gpu" if device == "cuda" else "host")
        own += torch.arange(1, 4, device=device)[:, None]

        job.put_nbi(inbox[0], own[0], other).wait()
        request = job.put_nbi(inbox[1], own[1].cpu(), other)
        while not request.done():
            pass

        async def exchange():
            waiting = asyncio.ensure_future(job.wait_nbi(arrived))
            await job.put_many((inbox[2, i::], own[2, i::], other) for i in (0, 5))
            job.signal(arrived, other)
            await waiting
            await asyncio.gather(
                job.get_nbi(seen[0], inbox[0], other), job.get_many([(seen[1:], inbox[1:], other)])
            )

        asyncio.run(exchange())
        assert torch.equal(inbox, own)
        assert torch.equal(seen, own)
        job.barrier()

    launch(rank)


def test_an_await_leaves_the_loop_running_and_can_be_cancelled(on_two_nodes):
    def rank(job):
        heap, flag = job.array((2, 1 << 22), "uint8"), job.array(1, "uint64")

        async def main():
            before = len(os.listdir("/proc/self/fd"))
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(job.wait_nbi(flag, 1), 0.02)
            tasks = [asyncio.ensure_future(job.put_nbi(heap[0], heap[1], 1 - job.rank)) for _ in range(8)]
            await asyncio.sleep(0)
            for task in tasks[:4]:
                task.cancel()
            await asyncio.gather(*tasks[4:])
            await asyncio.gather(*tasks, return_exceptions=True)
            until(lambda: len(os.listdir("/proc/self/fd")) == before)  # the library closes its copies

        asyncio.run(main())
        with pytest.raises(farheap.TimedOutError):
            job.wait_nbi(flag, 1).wait(0.01)

    on_two_nodes(rank)


def shared_bytes(length):
    file = sealable_file(length)
    return torch.frombuffer(mmap.mmap(file, length), dtype=torch.uint8)


def test_registered_tensors(launch, device):
    def rank(job):
        table = (shared_bytes(4096) if device == "cpu" else torch.zeros(4096, device=device).byte()).view(
            torch.int32
        )
        table[:] = job.rank + 1
        with job.register(table[24:]) as offer:
            pickles = np.zeros((2, 512), "uint8")
            job.all_gather(pickles, pickle.dumps(offer.remote).ljust(512))
            remote = pickle.loads(pickles[1 - job.rank].tobytes())
            seen = torch.zeros(4, dtype=torch.int32, device=device)
            job.get_remote(seen, remote, 996)
            assert seen.tolist() == [2 - job.rank] * 4
            job.put_remote(remote, np.full(2, 9, "int32"), 1)
            with pytest.raises(ValueError, match="4 elements from 997"):
                job.get_remote(seen, remote, 997)
            with pytest.raises(TypeError, match="holds int32"):
                job.put_remote(remote, np.zeros(1))
            job.barrier()
        assert table[24:28].tolist() == [job.rank + 1, 9, 9, job.rank + 1]
        with pytest.raises(ValueError, match="private to this process"):
            job.register(np.zeros(4))

    launch(rank)


def test_adopted_memory_keeps_its_contents(launch):
    def rank(job):
        own = shared_bytes(2 << 20).fill_(job.rank + 1)
        adopted = job.adopt(own)
        job.all_reduce(adopted[:4])
        assert own[:5].tolist() == [3, 3, 3, 3, job.rank + 1]

    launch(rank)
