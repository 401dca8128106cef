"""Joining, leaving, failing, forking and Ctrl-C."""

import concurrent.futures
import gc
import logging
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import torch.distributed
import torch.utils.data

import farheap
from farheap._bootstrap import through_group
from harness import until


def total(job):
    value = np.array(job.rank + 1)
    job.all_reduce(value)
    return int(value)


def test_join_leave_and_join_again_with_another_size(on_two_nodes):
    def rank(own):
        def descriptors_and_threads():
            return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

        before, totals = descriptors_and_threads(), []
        for size in (3, 2, 3, 3):
            if own < size:
                name = f"{os.environ['FARHEAP_JOB']}-{size}"
                totals.append(total(farheap.join(rank=own, size=size, name=name)))  # and dropping it leaves
        until(lambda: descriptors_and_threads() == before)
        return totals

    assert on_two_nodes.processes(rank, ranks=3) == [[6, 3, 6, 6], [6, 3, 6, 6], [6, 6, 6]]


def test_two_libraries_each_have_a_job(on_one_node):
    unique_id = farheap.unique_id()

    def rank(own):
        with (
            farheap.join() as first,
            farheap.join(unique_id=unique_id.encode(), rank=1 - own, size=2) as second,
        ):
            with pytest.raises(ValueError, match="not within an allocation of this job"):
                second.put(first.array(1), np.ones(1, "f"), 0)
            return first.rank, second.rank, total(first), total(second)

    assert on_one_node.processes(rank) == [(0, 1, 3, 3), (1, 0, 3, 3)]


def test_a_process_group_gives_the_ranks(on_two_nodes, tmp_path):
    def rank(own):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=own, world_size=3)
        ends = torch.distributed.new_group([0, 2])
        with farheap.join(torch.distributed.group.WORLD) as job:
            assert (job.rank, total(job)) == (own, 6)
        if own == 1:
            with pytest.raises(TypeError, match="that this process is in"):
                farheap.join(ends)
        else:
            with farheap.join(ends) as job:
                assert (job.rank, total(job)) == (own // 2, 3)

    on_two_nodes.processes(rank, ranks=3)


def test_a_group_tells_apart_ranks_that_cannot_share_a_daemon(on_one_node, tmp_path):
    def rank(own):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=own, world_size=2)
        together = through_group(torch.distributed.group.WORLD)
        os.environ["SLURM_STEP_ID"] = str(own)
        return together.machines, through_group(torch.distributed.group.WORLD).machines

    assert on_one_node.processes(rank) == [(1, 2)] * 2


def test_bad_joins_are_refused(on_one_node):
    def rank(_):
        for kind, words, options in [
            (ValueError, "both rank and size", {"rank": 0}),
            (ValueError, "rank is 2", {"rank": 2, "size": 2}),
            (ValueError, "no rank 0 of 20000", {"rank": 0, "size": 20000}),
            (ValueError, "machines is 0", {"machines": 0}),
            (TypeError, "name must be a string", {"name": 5}),
            (ValueError, "zero byte", {"name": "a\0b"}),
            (ValueError, "unique id", {"unique_id": "fh1-short"}),
            (TypeError, "number of seconds", {"timeout": "5s"}),
            (TypeError, "process group or an mpi4py", {"group": "world"}),
            (farheap.UnavailableError, "/nowhere", {"socket": "/nowhere"}),
            (farheap.TimedOutError, "ranks 1-2", {"rank": 0, "size": 3, "join_timeout": 0.01}),
        ]:
            with pytest.raises(kind, match=words):
                farheap.join(**options)

    on_one_node.processes(rank, ranks=1)


def test_a_killed_rank_is_named_and_the_survivor_joins_again(launch, device):
    def rank(own):
        with farheap.join() as job:
            kept = job.tensor(4, device=device).fill_(2)
            never = job.counter("gpu" if device == "cuda" else "host")
            ready = job.counter()
            if own == 1:
                job.wait(ready)
                os.kill(os.getpid(), signal.SIGKILL)
            with pytest.raises(farheap.JobFailedError, match=r"rank 1 .* disconnected") as caught:
                job.signal(ready, 1), job.wait(never), job.quiet()
            assert (caught.value.rank, caught.value.failed_rank) == (0, 1)
        with farheap.join(unique_id=farheap.unique_id(), rank=0, size=1) as alone:
            alone.all_reduce(kept)
        return kept.tolist()

    assert launch.processes(rank) == [[2] * 4, signal.SIGKILL]


def test_survivors_regroup_and_keep_their_data(on_two_nodes):
    def rank(own):
        job = farheap.join()
        kept = job.array(1, "int64").numpy()
        kept[0] = 10**own
        assert job.survivors() == [0, 1, 2]
        with pytest.raises(farheap.InvalidArgumentError, match="has not failed"):
            job.regroup()
        with pytest.raises(farheap.JobFailedError, match="rank 0"):
            job.barrier()
            if own == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            job.barrier()
        total = kept.copy()
        job, former = job.regroup()
        del kept
        gc.collect()  # the old job goes, and the new one must not need it
        with job:
            job.all_reduce(total)
            return job.rank, former, total[0]

    assert on_two_nodes.processes(rank, ranks=3) == [signal.SIGKILL, (0, [1, 2], 110), (1, [1, 2], 110)]


def test_an_exception_reaches_the_other_ranks(on_two_nodes):
    words = ["rank 1 .* gave up: OSError: no such é; try e", "no such"]

    def rank(own):
        with (
            pytest.raises(OSError if own else farheap.JobFailedError, match=words[own]),
            farheap.join() as job,
        ):
            if own:
                error = OSError("no such\n  é; try e")
                error.__notes__ = ["a note"]
                raise error
            job.barrier()

    on_two_nodes.processes(rank)


def test_an_exception_that_is_caught_outside_the_block_is_not_reported_again(on_one_node):
    (ended,) = on_one_node.script(
        """
        import contextlib, farheap
        with contextlib.suppress(KeyError), farheap.join():
            raise KeyError
        """,
        ranks=1,
    )
    assert (ended.returncode, ended.stderr) == (0, "")


def test_leaving_ends_the_waits_of_other_threads_and_not_the_job(on_one_node, tmp_path):
    def rank(job):
        never, woken = job.counter(), job.counter()
        if job.rank == 1:
            until(flag.exists)
            return job.check()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            waiter = pool.submit(lambda: (job.signal(woken, 0), job.wait(never)))
            job.wait(woken)
            job.leave()
            with pytest.raises(farheap.InvalidArgumentError, match="rank 0 has left"):
                waiter.result()
        flag.touch()

    flag = tmp_path / "left"
    on_one_node(rank)


def test_exit_with_everything_alive_is_a_clean_leave(on_one_node):
    ended = on_one_node.script("""
        import threading, time, farheap
        job = farheap.join()
        view, never, team = job.array(9).numpy(), job.counter(), job.split(0, 1, 2)
        def spin():
            while True:
                try:
                    job.wait(never, timeout=1e-4)
                except farheap.Error:
                    pass
        threading.Thread(target=spin, daemon=True).start()
        job.barrier()
        if job.rank == 0:
            while job.survivors() != [0]:
                time.sleep(0.002)
            try:
                job.barrier()
            except farheap.JobFailedError as error:
                print(error)
    """)
    assert [(each.returncode, each.stderr) for each in ended] == [(0, "")] * 2
    assert "rank 1 left the job" in ended[0].stdout


def test_an_uncaught_exception_fails_the_job(on_one_node):
    waiter, thrower = on_one_node.script("""
        import farheap
        job = farheap.join()
        never = job.counter()
        job.wait(never, 1 // (1 - job.rank))
    """)
    assert (waiter.returncode, thrower.returncode) == (1, 1)
    assert "rank 1 (node node-0) gave up: ZeroDivisionError" in waiter.stderr


#: Rank 2 ends in the way of the arguments. Rank 1 stays, so that rank 0's wait could still be met.
ENDING = """
import multiprocessing, os, sys, farheap
where, how = sys.argv[1:]

def main():
    global kept
    job = farheap.join()
    never, kept = job.counter(), job if where == "global" else None
    if job.rank == 2:
        exec(how)
    while job.rank == 1 and 2 in job.survivors():
        pass
    try:
        job.wait(never, timeout=0.3 if how == "sys.exit(0)" else None)
    except farheap.Error as error:
        print(type(error).__name__, getattr(error, "failed_rank", None))

if where == "child":
    multiprocessing.get_context("fork").Process(target=main).start()
else:
    main()
"""


@pytest.mark.parametrize("where", ["global", "local", "child"])
def test_a_failing_exit_fails_the_job_and_a_good_one_does_not(on_two_nodes, where):
    def printed(how):
        return [each.stdout for each in on_two_nodes.programs("-c", ENDING, where, how, ranks=3)[:2]]

    assert printed("sys.exit(1)") == printed("1 / 0") == ["JobFailedError 2\n"] * 2
    assert printed("sys.exit(0)") == ["TimedOutError None\n"] * 2


def test_a_wait_ends_once_no_rank_or_thread_is_left_to_signal(on_two_nodes):
    def rank(job):
        word = job.array(1, "int64")
        if job.rank == 1:
            return job.signal(word, 0, 41)
        job.wait(word, 41)
        with pytest.raises(farheap.TimedOutError, match="waited 10 ms for a word at 41 to be >= 77"):
            job.wait_nbi(word, 77).wait(0.01)
        threading.Timer(1.2, job.signal, (word, 0)).start()
        job.wait(word, 42)
        with pytest.raises(farheap.JobFailedError, match="every other rank has left") as caught:
            job.wait(word, 77)
        return caught.value.failed_rank

    assert on_two_nodes(rank) == [1, None]


def test_a_forked_child_can_neither_use_nor_end_the_job(on_one_node):
    ended = on_one_node.script("""
        import os, sys, warnings, farheap
        warnings.filterwarnings("ignore", ".* is multi-threaded")  # a thread watches the daemon
        with farheap.join() as job:
            array = job.array(4)
            if os.fork() == 0:
                for call in (job.barrier, array.numpy, lambda: job.put(array, array, 0), job.counter):
                    try:
                        call()
                    except farheap.InvalidArgumentError as error:
                        print("forked child" in error.cause)
                sys.exit()
            assert os.wait()[1] == 0
            job.barrier()
    """)
    assert [(each.returncode, each.stdout, each.stderr) for each in ended] == [(0, "True\n" * 4, "")] * 2


def test_data_loader_workers_come_and_go(on_two_nodes, device):
    def rank(job):
        sums = job.tensor(1, torch.int64, device)
        for _ in range(2):
            for batch in torch.utils.data.DataLoader(range(8), batch_size=2, num_workers=2):
                job.all_reduce(batch.sum().reshape(1).to(device), to=sums)
            gc.collect(1)
        return int(sums)

    assert on_two_nodes(rank) == [26, 26]


def test_data_loader_workers_do_not_hide_a_death(on_one_node):
    def rank(job):
        batches = iter(torch.utils.data.DataLoader(range(8), num_workers=1, persistent_workers=True))
        next(batches)
        workers, ready = np.zeros(2, "int64"), job.counter()
        job.all_gather(workers, np.int64(batches._workers[0].pid))
        if job.rank == 1:
            job.wait(ready)
            os.kill(workers[1], signal.SIGSTOP)  # or it would notice by itself
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            with pytest.raises(farheap.JobFailedError, match=r"rank 1 .* disconnected"):
                job.signal(ready, 1), job.barrier()
        finally:
            os.kill(workers[1], signal.SIGKILL)

    assert on_one_node(rank) == [None, signal.SIGKILL]


def press_ctrl_c_soon():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
    signal.setitimer(signal.ITIMER_REAL, 0.1)


def test_ctrl_c_ends_waits_that_can_be_taken_up_again(on_one_node):
    def rank(job):
        counter, word = job.counter(), job.array(1, "int32")
        for wait in (
            lambda: job.wait(counter),
            lambda: job.wait(word),
            lambda: job.wait_nbi(counter).wait(),
            lambda: farheap.join(rank=0, size=2, name=os.environ["FARHEAP_JOB"] + "-more"),
        ):
            press_ctrl_c_soon()
            with pytest.raises(KeyboardInterrupt):
                wait()
        job.barrier()

    on_one_node(rank, ranks=1)


@pytest.mark.parametrize("call", ["barrier", "allocation", "all_reduce"])
def test_ctrl_c_in_a_collective_fails_the_job(on_one_node, call):
    def rank(job):
        never, values = job.counter(), job.array(4)
        calls = {
            "barrier": job.barrier,
            "allocation": job.counter,
            "all_reduce": lambda: job.all_reduce(values),
        }
        if job.rank == 0:
            press_ctrl_c_soon()
            with pytest.raises(KeyboardInterrupt):
                calls[call]()
        with pytest.raises(farheap.JobFailedError, match=r"rank 0 .* was interrupted"):
            job.wait(never)

    on_one_node(rank)


@pytest.mark.kernels
def test_ctrl_c_ends_a_leave_behind_a_waiting_stream(on_one_node, gpu):
    def rank(_):
        job = farheap.join()
        job.wait(job.counter("gpu"), stream=torch.cuda.Stream())
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            job.leave()
        assert torch.ones(2, device="cuda").sum() == 2

    on_one_node.processes(rank, ranks=1)


def test_signal_handlers_run_during_a_wait_and_cannot_reenter(on_one_node):
    def rank(job):
        counter, refusals = job.counter(), []

        def handler(*_):
            with pytest.raises(farheap.InvalidArgumentError, match="signal or log handler") as caught:
                job.counter()
            refusals.append(caught.value)
            threading.Thread(target=job.signal, args=(counter, 0)).start()

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        job.wait(counter)
        assert len(refusals) == 1

    on_one_node(rank, ranks=1)


def test_lines_go_to_logging(on_one_node):
    def rank(_):
        records = []
        handler = logging.Handler()
        handler.emit = records.append
        logging.getLogger("farheap").addHandler(handler)
        logging.getLogger("farheap").setLevel(logging.INFO)
        farheap.join(name=f"{os.getpid()} 100%s\n").leave()
        assert {record.levelname for record in records} == {"INFO"}
        assert f"rank 0 joined '{os.getpid()} 100%s\\" in records[0].getMessage()
        assert records[-1].getMessage() == "rank 0 left"

    on_one_node.processes(rank, ranks=1)


def test_the_level_comes_from_the_environment(on_one_node):
    def printed(level):
        return on_one_node.script(
            "import farheap; farheap.join()", ranks=1, variables={"FARHEAP_LOG": level}
        )[0].stderr

    assert printed("info").startswith("farheap: rank 0 joined")
    assert printed("warning") == ""
    assert "'loud' is not one of" in printed("loud")


def test_importing_loads_no_framework():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import farheap, sys; print(*sys.modules)"], text=True
    )
    assert {"farheap", "numpy", "torch"} & set(loaded.split()) == {"farheap"}
