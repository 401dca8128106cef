"""The calls of `torch.distributed` on the backend `farheap`."""

import inspect
import os
import signal
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import farheap
import farheap.distributed
from harness import farheap_run, until


def of_rank(rank, shape=(2, 3), device="cpu"):
    """They are multiples of 3, so that the average of three ranks is exact."""
    return 3.0 * torch.randint(1, 9, shape, generator=torch.Generator().manual_seed(rank)).to(device)


def finish(work):
    assert work is None or work.wait()


@pytest.mark.kernels
def test_every_collective_gives_what_the_docs_of_pytorch_say(in_group, launch, device):
    def check(rank, async_op):
        def equal(tensors, expected):
            assert [each.tolist() for each in tensors] == [each.tolist() for each in expected]

        def run(collective, *arguments, **options):
            finish(collective(*arguments, **options, async_op=async_op))

        def room(*shapes):
            return [torch.zeros(shape, device=device) for shape in shapes]

        everyone = torch.stack([of_rank(other, (3, 2), device) for other in range(3)])
        own = everyone[rank]
        for op, expected in [
            (ReduceOp.SUM, everyone.sum(0)),
            (ReduceOp.AVG, everyone.cpu().sum(0) / 3),
            (ReduceOp.PRODUCT, everyone.prod(0)),
            (ReduceOp.MIN, everyone.amin(0)),
            (ReduceOp.MAX, everyone.amax(0)),
            (dist._make_nccl_premul_sum(0.5), everyone.sum(0) / 2),
        ]:
            results = own.T.contiguous().T, own.clone(), *room(2, 2)  # the first is not contiguous
            run(dist.all_reduce, results[0], op)
            run(dist.reduce, results[1], 1, op)
            run(dist.reduce_scatter_tensor, results[2], own.flatten(), op)
            run(dist.reduce_scatter, results[3], list(own), op)
            equal(results, [expected, expected if rank == 1 else own, expected[rank], expected[rank]])
        for op, expected in [(ReduceOp.BAND, 8), (ReduceOp.BOR, 15), (ReduceOp.BXOR, 15)]:
            bits = torch.tensor(8 + 2**rank, device=device)
            run(dist.all_reduce, bits, op)
            assert bits.item() == expected

        result = own.clone().requires_grad_()
        run(dist.broadcast, result, 2)
        equal([result], [everyone[2]])
        results, (whole, part) = room(*[(3, 2)] * 3), room((9, 2), 2)
        run(dist.all_gather, results, own)
        run(dist.all_gather_into_tensor, whole, own)
        run(dist.scatter, part, list(own) if rank == 1 else None, 1)
        equal([*results, whole, part], [*everyone, everyone.flatten(0, 1), everyone[1, rank]])
        results = room(*[(3, 2)] * 3)
        run(dist.gather, own, results if rank == 2 else None, 2)
        equal(results, everyone * (rank == 2))
        results, (whole,) = room(2, 2, 2), room((3, 2))
        run(dist.all_to_all, results, list(own))
        run(dist.all_to_all_single, whole, own)
        equal([*results, whole], [*everyone[:, rank], everyone[:, rank]])

        # Uneven calls, in which rank 0 has or gets nothing.
        results, (whole, part) = room((0, 2), (1, 2), (2, 2)), room((3 * rank, 2), (rank, 2))
        run(dist.all_gather, results, own[:rank])
        run(dist.all_to_all_single, whole, own, [rank] * 3, [0, 1, 2])
        run(dist.reduce_scatter, part, list(own.split([0, 1, 2])))
        rows = everyone.split([0, 1, 2], 1)[rank]
        equal(
            [*results, whole, part],
            [*(everyone[other, :other] for other in range(3)), rows.flatten(0, 1), rows.sum(0)],
        )

        sparse = torch.sparse_coo_tensor(
            [[rank, 3]], [[1.0], [2.0]], (5, 1), device=device, check_invariants=True
        )
        run(dist.all_reduce, sparse)
        assert sparse.to_dense().flatten().tolist() == [1, 1, 1, 6, 0]
        results = room(3, 3, 3)
        run(dist.all_gather, results, own[:, 0])
        equal(results, everyone[:, :, 0])
        run(dist.barrier)

    def body(rank):
        check(rank, async_op=False)
        with torch.inference_mode():
            gathered = [torch.zeros(1, device=device) for _ in range(3)]
            dist.all_gather(gathered, torch.ones(1, device=device), async_op=True).get_future().wait()
            assert torch.cat(gathered).tolist() == [1] * 3
        check(rank, async_op=True)
        objects = [None] * 3
        dist.all_gather_object(objects, {"rank": "x" * rank})
        assert objects == [{"rank": ""}, {"rank": "x"}, {"rank": "xx"}]

    in_group(launch, body, ranks=3)


@pytest.mark.kernels
def test_sends_and_receives_in_a_circle(in_group, launch, device):
    def body(rank):
        after, before = (rank + 1) % 3, (rank - 1) % 3
        for shape in ((2, 3), (700, 1000)):
            inboxes = [torch.zeros(shape[::-1], device=device).T for _ in range(2)]
            batch = [dist.P2POp(dist.isend, of_rank(rank, shape, device), peer) for peer in (after, before)]
            batch += [dist.P2POp(dist.irecv, *pair) for pair in zip(inboxes, (before, after), strict=True)]
            for work in dist.batch_isend_irecv(batch):
                work.wait()
            assert torch.equal(inboxes[0].cpu(), of_rank(before, shape))
            assert torch.equal(inboxes[1].cpu(), of_rank(after, shape))
        token = torch.zeros(1, device=device)
        if rank > 0:
            dist.recv(token, before)
        if rank < 2:
            dist.send(token + 1, after)
        return token.item()

    assert in_group(launch, body, ranks=3) == [0, 1, 2]


def test_receives_on_the_cpu_match_by_group_and_tag_and_from_any_rank(in_group, launch):
    def body(rank):
        other = dist.new_group()
        inbox = torch.zeros(1)
        if rank == 1:
            sends = [(3, other, 1), (1, None, 1), (2, None, 2), (4, None, 3)]
            for work in [dist.isend(torch.tensor([float(n)]), 0, group, tag) for n, group, tag in sends]:
                work.wait()
        else:
            assert (dist.recv(inbox, tag=2), inbox.item()) == (1, 2)
            assert (dist.recv(inbox, 1, tag=1), inbox.item()) == (1, 1)
            assert dist.irecv(inbox, 1, other, 1).get_future().wait()[0].item() == 3
            with pytest.raises(dist.DistBackendError, match="has sent 4 bytes to a tensor of 8"):
                dist.recv(torch.zeros(2), 1, tag=3)
        dist.barrier()

    in_group(launch, body)


def test_subgroups_with_the_same_timeout_and_with_their_own(in_group, launch, device):
    def body(rank):
        sums = []
        for ranks, timeout in (([0, 2], None), ([1, 2], timedelta(seconds=100)), ([1], None)):
            group = dist.new_group(ranks, timeout=timeout)
            value = torch.tensor(10**rank, device=device)
            if rank in ranks:
                assert (group.job is dist.group.WORLD.job) == (timeout is None)
                dist.all_reduce(value, group=group)
                dist.destroy_process_group(group)
            sums.append(value.item())
        dist.barrier()
        return sums

    assert in_group(launch, body, ranks=3) == [[101, 1, 1], [10, 110, 10], [101, 110, 100]]


def test_a_subgroup_of_another_backend(in_group, on_two_nodes):
    def body(rank):
        value = torch.tensor(rank + 1)
        dist.all_reduce(value, group=dist.new_group(backend="farheap"))
        return value.item()

    assert in_group(on_two_nodes, body, backend="gloo") == [3, 3]


def test_a_call_on_the_cpu_returns_before_the_other_rank_has_come_and_ends_by_itself(
    in_group, launch, tmp_path
):
    def body(rank):
        value = torch.ones(100_000)
        if rank == 1:
            until((tmp_path / "started").exists)
        work = dist.all_reduce(value, async_op=True)
        if rank == 0:
            assert not work.is_completed()
            with pytest.raises(dist.DistBackendError, match=r"timed out after 0\.01 s"):
                work.wait(timedelta(milliseconds=10))
            (tmp_path / "started").touch()
        until(work.is_completed)
        assert value.unique().tolist() == [2]

    in_group(launch, body)


@pytest.mark.kernels
def test_a_wait_on_a_gpu_holds_the_stream_and_not_the_host(in_group, launch, gpu, tmp_path):
    def body(rank):
        value = torch.ones(100_000, device="cuda")
        dist.all_reduce(value)
        assert (value * 2).sum().item() == 400_000  # a kernel's first launch would wait for the collective
        if rank == 1:
            until((tmp_path / "queued").exists)
        work = dist.all_reduce(value, async_op=True)
        work.wait()
        doubled = value * 2
        if rank == 0:
            assert not work.is_completed()
            assert not torch.cuda.current_stream().query()
            (tmp_path / "queued").touch()
        assert doubled.unique().tolist() == [8]

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work = dist.all_reduce(value, async_op=True)
            dist.all_reduce(doubled)
            work.wait()
        for _ in range(2):
            graph.replay()
        assert (value.unique().tolist(), doubled.unique().tolist()) == ([16], [32])

    in_group(launch, body)


@pytest.mark.kernels
def test_calls_on_the_cpu_and_on_the_gpu_are_in_no_common_order(in_group, launch, gpu):
    def body(rank):
        values = [torch.ones(1), torch.ones(1, device="cuda")]
        for value in values:
            dist.all_reduce(value)
        for work in [dist.all_reduce(value, async_op=True) for value in values[:: 1 if rank else -1]]:
            work.wait()
        return [value.item() for value in values]

    assert in_group(launch, body) == [[4, 4]] * 2


def test_a_process_that_ends_finishes_the_calls_that_it_has_not_waited_for(on_one_node, tmp_path):
    ended = on_one_node.script(f"""
        import os, time, torch, torch.distributed as dist
        rank = int(os.environ["FARHEAP_RANK"])
        dist.init_process_group("farheap", "file://{tmp_path}/store", rank=rank, world_size=2)
        value = torch.ones(1 << 20)
        time.sleep(rank)
        dist.all_reduce(value, async_op=rank == 0)
        print(value.unique().tolist() if rank == 1 else "")
    """)
    assert [(each.returncode, each.stdout.strip()) for each in ended] == [(0, ""), (0, "[2.0]")], ended


def test_a_callback_can_wait_for_a_collective_of_its_own(in_group, on_one_node):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    def body(rank):
        futures = [
            dist.all_reduce(torch.full((n,), n), async_op=True).get_future().then(again) for n in range(1, 40)
        ]
        assert [future.wait().tolist() for future in futures] == [[4 * n] * n for n in range(1, 40)]

    in_group(on_one_node, body)


def test_ranks_that_disagree_get_an_error_and_can_go_on(in_group, on_one_node):
    def body(rank):
        with pytest.raises(dist.DistBackendError, match=r"rank 1 called all-reduce of 8 bytes"):
            dist.all_reduce(torch.ones(rank + 1))
        with pytest.raises(RuntimeError, match="called broadcast"):
            dist.broadcast(torch.ones(1), rank, async_op=True).get_future().wait()
        dist.barrier()

    in_group(on_one_node, body)


def test_a_timeout_names_the_rank_that_did_not_come(in_group, on_two_nodes, tmp_path):
    def body(rank):
        group = dist.new_group(timeout=timedelta(seconds=2))
        if rank == 0:
            with pytest.raises(dist.DistBackendError, match="timed out after 2 s"):
                dist.recv(torch.ones(1), 1, group)
            with pytest.raises(dist.DistBackendError, match="rank 1") as raised:
                dist.barrier(group)
            assert raised.value.__cause__.failed_rank == 1
        dist.barrier()

    in_group(on_two_nodes, body)


def test_every_kind_of_wait_ends_when_a_rank_dies(in_group, launch, tmp_path):
    def body(rank):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        loss = model(torch.ones(2)).sum()
        receive = dist.irecv(torch.ones(1))
        (tmp_path / str(rank)).touch()
        if rank == 1:
            until((tmp_path / "0").exists)
            os.kill(os.getpid(), signal.SIGKILL)
        for wait in (loss.backward, receive.wait, dist.barrier):
            with pytest.raises(RuntimeError, match=r"rank 1 \(node node-.\) disconnected"):
                wait()

    assert in_group(launch, body) == [None, signal.SIGKILL]


def test_a_failure_ends_a_process_that_uses_a_gpu_before_it_sees_wrong_data(on_one_node, gpu, tmp_path):
    ended = on_one_node.script(f"""
        import os, torch, torch.distributed as dist
        rank = int(os.environ["FARHEAP_RANK"])
        dist.init_process_group("farheap", "file://{tmp_path}/store", rank=rank, world_size=2)
        value = torch.ones(1, device="cuda")
        dist.all_reduce(value)
        value.item()
        if rank == 1:
            os._exit(3)
        dist.all_reduce(value)
        print(value.item())
    """)
    assert (ended[0].returncode, ended[0].stdout) == (1, "")
    assert "rank 1 (node node-0) disconnected" in ended[0].stderr


def test_an_abort_from_another_thread_ends_a_call(in_group, on_one_node):
    def body(rank):
        world = dist.group.WORLD
        job = world.job
        if rank == 0:
            work = dist.barrier(async_op=True)
            threading.Thread(target=world.abort).start()
            with pytest.raises(dist.DistBackendError, match="aborted its process group"):
                work.wait()
        until(job.has_failed)

    in_group(on_one_node, body)


@pytest.mark.skipif(not hasattr(dist, "_reconfigure"), reason="this PyTorch cannot reconfigure a group")
def test_pytorch_can_reconfigure_a_group(in_group, on_two_nodes, tmp_path):
    def body(rank):
        store = dist.FileStore(str(tmp_path / "handles"))
        store.set(str(rank), dist._get_reconfigure_handle())
        sums = []
        for number, members in enumerate(([0, 1], [2, 1], [1, 0, 2])):
            if rank in members:
                dist._reconfigure(number, [store.get(str(member)).decode() for member in members]).wait()
                assert (dist.get_rank(), dist.get_world_size()) == (members.index(rank), len(members))
                value = torch.tensor(10**rank)
                dist.all_reduce(value)
                sums.append(value.item())
        return sums

    expected = [[11, 111], [11, 110, 111], [110, 111]]
    assert in_group(on_two_nodes, body, ranks=3, enable_reconfigure=True) == expected


def test_torchft_can_give_each_quorum_a_new_group(on_two_nodes):
    pytest.importorskip("torchft")
    from farheap.distributed.torchft import ProcessGroupFarheap

    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

    def body(rank):
        group = ProcessGroupFarheap()
        sums = []
        for size in (3, 2):
            group.configure(f"127.0.0.1:{store.port}/quorum-{size}", str(rank), rank, size)
            assert group.errored() is None
            value = torch.tensor(10**rank)
            group.allreduce([value], ReduceOp.SUM).wait()
            sums.append(value.item())
            if size == 3:
                store.add("done", 1)
                until(lambda: store.add("done", 0) == 3)
                if rank == 2:
                    os.kill(os.getpid(), signal.SIGKILL)
                until(lambda: isinstance(group.errored(), farheap.JobFailedError))
        group.shutdown()
        return sums

    assert on_two_nodes.processes(body, 3) == [[111, 11], [111, 11], signal.SIGKILL]


def test_a_script_for_torchrun_needs_no_import_and_runs_under_farheap_run():
    script = """
        import os, sys, torch, torch.distributed as dist
        assert "farheap" not in sys.modules
        dist.init_process_group("farheap")
        value = torch.tensor(int(os.environ["LOCAL_RANK"]) + 1)
        dist.all_reduce(value)
        print(f"{dist.get_backend()} {value.item()}\\n", end="")
    """
    ended = farheap_run("-n 2 --nodes 1", script)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "farheap 3\n" * 2, "")


def test_the_private_names_of_pytorch_are_as_the_backend_expects():
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    assert callable(AsyncCollectiveTensor.wait)
    assert dist._make_nccl_premul_sum(0.25).__getstate__()[1] == 0.25
    assert list(inspect.signature(dist.batch_isend_irecv).parameters) == ["p2p_op_list"]
    assert hasattr(dist.Work, "_source_rank")
    overridden = {
        name for name in vars(farheap.distributed.ProcessGroupFarheap) if hasattr(dist.ProcessGroup, name)
    }
    private = {
        "_allgather_base",
        "_reduce_scatter_base",
        "_start_coalescing",
        "_end_coalescing",
        "_get_backend",
    }
    assert overridden >= private | {"_device_types"}
