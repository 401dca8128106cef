"""Jobs that go on without a rank and take in replacements, and the example that trains in such a job."""

import collections
import contextlib
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import farheap
from harness import EXAMPLES, PROGRAMS, farheap_run, until


def admit_until(job, size):
    def has_grown():
        nonlocal job
        job = job.admit() or job
        return job.size == size

    until(has_grown)
    return job


def test_survivors_take_in_a_replacement_and_agree_on_a_step(launch):
    def body(rank):
        job = farheap.join(rank=rank % 3, size=3, replacement=rank == 3)
        if rank == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        if rank < 3:
            until(job.has_failed)
            job = admit_until(job.regroup()[0], 3)
        ranks = np.zeros(3, int)
        job.all_gather(ranks, np.array([rank]))
        step = {1: 28, 2: 27, 3: None}[rank]
        outcome = job.is_replacement, ranks.tolist(), job.agree_on_step(step), job.agree_on_step(None)
        job.leave()
        return outcome

    common = [1, 2, 3], (27, 1), (None, 0)
    assert launch.processes(body, 4) == [signal.SIGKILL, (False, *common), (False, *common), (True, *common)]


def test_a_separate_job_has_its_own_order_and_its_own_failure(launch):
    def body(job):
        if job.rank != 1:
            separate = job.form_job([2, 0], max_heap=2**26)
            assert (separate.rank, separate.size) == (1 - job.rank // 2, 2)
            with pytest.raises(farheap.ExhaustedError, match="max_heap"):
                separate.array(2**27, "uint8")
            separate.barrier()
        job.barrier()
        if job.rank != 1:
            separate.abandon("a test")
            assert separate.has_failed()
        with pytest.raises(ValueError, match="only its members form a job"):
            job.form_job([(job.rank + 1) % 3])
        job.barrier()

    launch(body, ranks=3)


REPORT = re.compile(
    r"rank \d+ of (?P<size>\d+) \(process (?P<process>\d+)\): step (?P<step>\d+), .* weights (?P<sum>\w+)"
)


def test_the_example_outlives_rank_0_and_then_another_rank(device):
    command = [PROGRAMS / "farheap", "run", "-n", "3", "--nodes", "2", "--respawn", "1", "--"]
    command += [sys.executable, EXAMPLES / "elastic" / "train.py", "--steps", "1000000"]
    variables = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})
    with contextlib.ExitStack() as stack:
        run = stack.enter_context(subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True))
        stack.callback(run.terminate)

        def next_step_of(size):
            """Returns a step that this many ranks have reported with equal weights, and their processes."""
            reports = collections.defaultdict(list)
            for line in run.stdout:
                report = REPORT.fullmatch(line.strip())
                if int(report["size"]) == size:
                    same = reports[int(report["step"])]
                    same.append(report)
                    if len(same) == size:
                        assert len({each["sum"] for each in same}) == 1
                        same.sort(key=lambda each: each.string)
                        return int(report["step"]), [int(each["process"]) for each in same]
            pytest.fail("the run has ended")

        next_step_of(3)
        step, first = next_step_of(3)
        os.kill(first[0], signal.SIGKILL)
        resumed, survivors = next_step_of(2)
        assert (resumed >= step, survivors) == (True, first[1:])
        grown, second = next_step_of(3)
        assert (grown > resumed, second[:2]) == (True, survivors)
        os.kill(second[1], signal.SIGKILL)
        assert next_step_of(2)[1] == [second[0], second[2]]


SURVIVOR = """
import os, farheap
job = farheap.join()
if job.rank == 1 and not job.is_replacement:
    os._exit(9)
try:
    job.barrier()
    job.wait(job.counter())
except farheap.JobFailedError:
    print(job.regroup()[0].size, end="")
"""


@pytest.mark.parametrize("option", ["--keep-going", "--respawn=1"])
def test_a_run_succeeds_if_its_survivors_do_and_ends_a_replacement_that_nobody_takes_in(option):
    ended = farheap_run(f"-n 3 --nodes 1 {option}", SURVIVOR)
    assert (ended.returncode, ended.stdout) == (0, "22"), ended.stderr
    assert "rank 1 (node node-0) exited with status 9" in ended.stderr


def test_a_run_fails_if_its_last_job_does():
    script = SURVIVOR.replace(
        'print(job.regroup()[0].size, end="")', "job.rank == 0 and exit(7 * job.regroup()[0].size)"
    )
    ended = farheap_run("-n 3 --nodes 1 --keep-going", script)
    assert ended.returncode == 9
    assert "rank 0 (node node-0) exited with status 7" in ended.stderr


def test_forming_a_job_can_be_tried_again_after_a_timeout(on_one_node):
    def body(rank):
        with farheap.join(join_timeout=1) as job:
            if rank == 0:
                with pytest.raises(farheap.TimedOutError, match="each must pass the same list"):
                    job.form_job([0, 1])
            job.barrier()
            job.form_job([0, 1]).barrier()

    on_one_node.processes(body)
