"""Named regions, exports and messages from Python."""

import asyncio
import contextlib
import gc
import itertools
import os
import pickle
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import farheap
from harness import EXAMPLES, TIMEOUT, until


@pytest.fixture
def pair(on_two_nodes):
    """Runs `body(near, far)` in a process of its own, with an endpoint on each node."""

    def run(body):
        def attached(_rank):
            near, far = (farheap.attach(socket=socket) for socket in on_two_nodes.sockets)
            with near, far:
                return body(near, far)

        return on_two_nodes.processes(attached, ranks=1)[0]

    return run


def memory_of(device):
    return "gpu" if device == "cuda" else "host"


def test_a_named_region_outlives_its_writer_and_its_arrays_outlive_it(pair, device):
    name = secrets.token_hex(8)

    def write(near, _far):
        with near.create(name, 4000, memory_of(device)) as region:
            region.array("float32").torch().copy_(torch.arange(1000))
            region.publish(ttl=3600)

    def read(near, far):
        weights = near.open(name).array("float32", (10, 99), offset=40).torch()
        reached = far.open(name)
        assert (reached.is_mapped, reached.nbytes, reached.node) == (False, 4000, "node-0")
        part = torch.zeros(3, device=device)
        reached.get(part, offset=8)
        assert part.tolist() == [2, 3, 4]
        reached.put(np.float32([-1]), 40)
        assert reached.fetch(44, "add", 0.5, "float32") == 11
        assert reached.compare_swap(0, 0, 7, "int32") == 0
        assert reached.read(0, "int32") == 7

        with pytest.raises(farheap.NameTakenError, match=name):
            far.create(name, 1)
        far.remove(name)
        with pytest.raises(farheap.RemovedError):
            until(lambda: reached.get(part))
        with pytest.raises(farheap.StaleError):
            near.open_handle(reached.handle)
        with pytest.raises(LookupError):
            near.open(name)
        with pytest.raises(farheap.ForbiddenError):
            near.open(name, owner=os.getuid() + 1)
        near.close()
        gc.collect()
        assert weights[0, :3].tolist() == [-1, 11.5, 12]

    pair(write)
    pair(read)


@pytest.mark.parametrize("reader", ["unbound", "first"])
@pytest.mark.usefixtures("gpu")
def test_an_array_of_a_gpu_region_is_on_the_gpu_that_can_reach_it(pair, reader):
    """The region is on the last GPU, so with several it is not on the one that is current by default."""
    name = secrets.token_hex(8)

    def write(near, _far):
        last = torch.cuda.device_count() - 1
        with torch.cuda.device(last):
            torch.zeros(1, device="cuda")
            with near.create(name, 4096, "gpu") as region:
                region.array().torch().fill_(7)
                region.publish()
        return last

    def read(near, _far):
        if reader == "first":
            torch.zeros(1, device="cuda:0")
        region = near.open(name)
        if region.is_mapped:
            tensor = region.array().torch()
            assert tensor.device.index == (0 if reader == "first" else last)
        else:
            assert reader == "first"
            assert last > 0
            region.get(tensor := torch.zeros(4096, dtype=torch.uint8, device="cuda:0"))
        assert int(tensor.sum()) == 7 * 4096
        near.remove(name)

    last = pair(write)
    pair(read)


def test_a_forked_worker_reads_a_region_that_its_parent_has_opened(pair):
    name = secrets.token_hex(8)

    def fork_a_worker(near, _far):
        with near.create(name, 4096) as made:
            made.array().numpy()[:] = 7
            made.publish()
        region = near.open(name)
        before = region.array().numpy()
        if (worker := os.fork()) == 0:
            try:
                sums = {int(before.sum()), int(region.array().torch().sum())}
                region.close()
                near.close()
                os._exit(int(sums != {7 * 4096}))
            finally:
                os._exit(2)
        assert os.waitpid(worker, 0)[1] == 0
        region.check()
        near.remove(name)

    pair(fork_a_worker)


def test_rows_go_to_an_export_and_back_under_asyncio(pair, device):
    async def hand_over(near, far):
        shape, size = (2000, 64), 2000 * 64 * 4
        pages = torch.zeros(shape, device="cuda") if device == "cuda" else None
        cache = far.export(pages) if device == "cuda" else far.export_new(size)
        pages = pages if device == "cuda" else cache.array("float32", shape).torch()
        own = near.export_new(size, memory_of(device)).array("float32", shape).torch()
        own.copy_(torch.randn(shape))
        places = np.random.default_rng(1).permutation(2000)
        target = near.open_handle(pickle.loads(pickle.dumps(cache.handle)))
        target.put_rows(own, range(2000), places, signal=2)  # it goes on though it is dropped
        await cache.expect(2)
        assert torch.equal(pages[places], own)
        back = torch.zeros(2, 64)
        await target.get_rows(back, [1, 0], places[:2])
        assert torch.equal(back.flip(0), own[:2].cpu())
        target.signal()
        assert cache.count == 3

        cache.close()
        with pytest.raises(farheap.RemovedError):
            until(target.signal)

    pair(lambda near, far: asyncio.run(hand_over(near, far)))


def test_messages_have_several_parts_and_can_be_awaited_and_cancelled(pair, device):
    async def talk(near, far):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(far.receive(tag=5), 0.01)
        large = torch.randn(300_000, device=device)
        sent = near.send([b"head", large], far.peer, tag=5)
        head, body = bytearray(4), torch.empty_like(large)
        message = await far.receive([head, body], tag=5)
        await sent
        assert (message.sender, message.tag, message.sizes) == (near.peer, 5, [4, 1_200_000])
        assert head == b"head"
        assert torch.equal(body, large)

        far.send([b"", np.arange(3, dtype="uint8")], message.sender, tag=0x21)
        gc.collect()
        assert (await near.receive(tag=0x20, mask=0xF0)).parts == [b"", b"\0\1\2"]

        unwanted = near.send(large, far.peer)
        with pytest.raises(farheap.TimedOutError):
            unwanted.wait(0)
        unwanted.cancel()
        with pytest.raises(farheap.CancelledError):
            await unwanted
        orphan = near.receive(sender=far.peer, tag=None)
        far.close()
        with pytest.raises(farheap.PeerLostError):
            await orphan

    pair(lambda near, far: asyncio.run(talk(near, far)))


def _arrive(near, far):
    """Returns once all that `near` has sent to `far` is known there."""
    near.send(b"", far.peer, tag=99)
    far.receive(tag=99).wait(TIMEOUT)


@pytest.mark.parametrize("exported", [False, True])
def test_a_loop_of_wait_for_gets_every_message_in_order(pair, exported):
    async def talk(near, far):
        words = 100_000
        room = far.export_new(4 * words).array("int32").numpy() if exported else np.zeros(words, "int32")
        sends = [near.send(np.full(words, number, "int32"), far.peer) for number in range(30)]
        deadline = time.monotonic() + 30
        for number in range(len(sends)):
            for attempt in itertools.count():
                assert time.monotonic() < deadline, f"message {number} is lost"
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(far.receive(room), attempt * 1e-4)
                    break
                room[:] = -1
            assert (room == number).all()
        await asyncio.gather(*sends)

    pair(lambda near, far: asyncio.run(talk(near, far)))


def test_a_receive_that_is_given_up_in_any_way_leaves_its_message_for_the_next(pair):
    def dropped(far):
        far.receive(bytearray(5))

    def cancelled(far):
        receive = far.receive()
        assert receive.done()
        receive.cancel()
        return receive

    def task_cancelled_before_it_starts(far):
        async def cancel():
            task = asyncio.ensure_future(far.receive())
            task.cancel()
            return await asyncio.gather(task, return_exceptions=True), task

        return asyncio.run(cancel())

    def interrupted_at_the_last_moment(far):
        with (
            mock.patch.object(farheap.Message, "__init__", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt) as caught,
        ):
            far.receive().wait()
        return caught

    def body(near, far):
        for give_up in (dropped, cancelled, task_cancelled_before_it_starts, interrupted_at_the_last_moment):
            near.send(b"first", far.peer)
            near.send(b"later", far.peer)
            _arrive(near, far)
            _kept = give_up(far)
            assert [far.receive().wait(0).parts for _ in range(2)] == [[b"first"], [b"later"]], (
                give_up.__name__
            )

        with pytest.raises(farheap.TimedOutError) as _caught:
            far.receive().wait(0.001)
        near.send(b"third", far.peer)
        room = bytearray(5)
        polled = far.receive(room)
        _arrive(near, far)
        assert polled.done()
        del polled
        assert room == b"third"
        assert not far.receive().done()

    pair(body)


def test_ranks_send_to_each_other(on_two_nodes):
    def body(job):
        with farheap.attach_ranks(job) as endpoint:
            sent = endpoint.send(bytes([job.rank]), endpoint.peer_of(1 - job.rank))
            received = endpoint.receive().wait().parts
            sent.wait()
            job.barrier()
            return received

    assert on_two_nodes(body) == [[b"\1"], [b"\0"]]


def test_mistakes_are_refused_clearly_and_a_wait_answers_signals(pair):
    def body(near, far):
        cache = near.export_new(64)
        rows = np.zeros((4, 16), "uint8")
        for error, words, mistake in [
            (ValueError, "a row is 4", lambda: cache.put_rows(rows, [4], [0])),
            (ValueError, "not within the 64", lambda: cache.put_rows(rows, [0], [4])),
            (ValueError, "shorter", lambda: cache.put_rows(rows, [0, 1], [0])),
            (ValueError, "contiguous", lambda: cache.put(rows[:, ::2])),
            (ValueError, "not within 64", lambda: cache.array("int32", 17)),
            (ValueError, "not mapped", lambda: far.open_handle(cache.handle).array()),
            (ValueError, "zero byte", lambda: near.create("a\0b", 1)),
            (ValueError, "'host', 'gpu'", lambda: near.create("a", 1, "cuda")),
            (ValueError, "private to this process.*let farheap allocate", lambda: near.export(rows)),
            (TypeError, "name must be a string", lambda: farheap.attach(7)),
            (farheap.UnavailableError, "no/such", lambda: farheap.attach(socket=Path("no/such"))),
            (ValueError, "read-only", lambda: near.receive(b"fixed")),
            (TypeError, "32 or 64 bits", lambda: cache.read(0, "uint8")),
            (TypeError, "`handle`", lambda: pickle.dumps(cache)),
        ]:
            with pytest.raises(error, match=words):
                mistake()

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        arrival = cache.expect(1)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            arrival.wait()
        cache.signal()
        arrival.wait()

    pair(body)


def test_a_program_ends_cleanly_with_work_under_way(on_one_node):
    script = """
        import farheap
        endpoint = farheap.attach()
        kept = [endpoint.receive(), endpoint.send(bytes(1 << 20), endpoint.peer, 1)]
        kept.append(endpoint.export_new(8).expect(1))
    """
    [outcome] = on_one_node.script(script, ranks=1)
    assert (outcome.returncode, outcome.stderr) == (0, "")


def test_a_program_ends_cleanly_beside_daemon_threads_in_any_call(on_one_node):
    script = """
        import contextlib, logging, sys, threading, time, types
        import farheap

        class Slow:
            def __dlpack__(self, **_):
                time.sleep(0.01)
                raise TypeError("no array")

            __dlpack_device__ = __dlpack__

        class SlowHandler(logging.Handler):
            def handle(self, _record):
                time.sleep(0.01)

        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # so that every thread asks for the GIL while the interpreter shuts down

        def repeat(call):
            while True:
                with contextlib.suppress(farheap.Error, TypeError):
                    call()

        logging.getLogger("farheap").addHandler(SlowHandler())
        job, endpoint = farheap.join(), farheap.attach()
        cache, receive, words = endpoint.export_new(8), endpoint.receive(tag=1), job.array(1, "int64", "host")
        for call in (
            lambda: endpoint.export_new(8).close(),
            lambda: farheap.attach().close(),
            lambda: farheap.join(rank=0, size=1, name=farheap.unique_id()[-20:]).leave(),
            lambda: endpoint.send(Slow(), 1),
            lambda: endpoint.receive().wait(),
            lambda: endpoint.open("nothing"),
            lambda: job.put(words, Slow(), 0),
            lambda: job.array(1, "int64", "host"),
            lambda: job.node_of(7),
            cache.close,
            receive.cancel,
        ):
            threading.Thread(target=repeat, args=(call,), daemon=True).start()
        sys.modules["lingering"] = types.ModuleType("lingering")
        sys.modules["lingering"].last = Lingering()
        time.sleep(0.1)
    """
    [outcome] = on_one_node.script(script, ranks=1, variables={"FARHEAP_LOG": "debug"})
    assert (outcome.returncode, outcome.stderr) == (0, "")


def test_the_kv_example_goes_on_when_a_prefiller_is_killed_and_replaced(sockets, device):
    names = [secrets.token_hex(8) for _ in sockets]
    with contextlib.ExitStack() as stack:

        def start(socket, *arguments):
            command = [
                sys.executable,
                EXAMPLES / "kv_hand_over.py",
                *arguments,
                *["--gpu"] * (device == "cuda"),
            ]
            environment = {**os.environ, "FARHEAP_SOCKET": socket}
            process = stack.enter_context(
                subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return process

        first = start(sockets[1], "prefill", names[0])
        decoder = start(sockets[0], "decode", *names, "--prompts", "300")
        assert decoder.stdout.readline().endswith(f"from {names[0]}\n")
        first.kill()
        start(sockets[0], "prefill", names[1])
        assert decoder.wait(TIMEOUT) == 0
        assert len(decoder.stdout.readlines()) == 299
