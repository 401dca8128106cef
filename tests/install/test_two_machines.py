"""torchrun over two network namespaces, as a user with no root, no settings and no shared home directory."""

import contextlib
import os
import shlex
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(func_only=True)  # installing can be a whole build

EXAMPLE = Path(__file__).parents[2] / "examples/python/all_reduce.py"
NOBODY = 65534
HOSTS = ["10.77.0.1", "10.77.0.2"]
RENDEZVOUS = {
    "static": lambda node: [f"--master-addr={HOSTS[0]}", f"--node-rank={node}"],
    "c10d": lambda node: [
        "--rdzv-backend=c10d",
        f"--rdzv-endpoint={HOSTS[0]}:29400",
        f"--rdzv-conf=is_host={1 - node}",
        f"--local-addr={HOSTS[node]}",
    ],
}


@pytest.fixture
def machines():
    """For each of two machines with one cable between them, the words that run a command there."""
    if (
        os.geteuid() != 0
        or subprocess.run(["unshare", "--net", "ip", "link", "add", "type", "veth"]).returncode
    ):
        pytest.skip("network namespaces need root")
    with contextlib.ExitStack() as stack:
        holders = []
        for _ in HOSTS:
            hold = ["unshare", "--net", "sh", "-c", "echo && exec cat"]
            holders.append(
                stack.enter_context(subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            )
            holders[-1].stdout.readline()
        entries = [["nsenter", f"--net=/proc/{holder.pid}/ns/net"] for holder in holders]
        cable = f"link add nic0 type veth peer name nic0 netns {holders[1].pid}"
        subprocess.check_call([*entries[0], "ip", *cable.split()])
        for entry, host in zip(entries, HOSTS, strict=True):
            lines = f"link set lo up\nlink set nic0 up\naddress add {host}/24 dev nic0\n"
            subprocess.run([*entry, "ip", "-batch", "-"], input=lines, text=True, check=True)
        yield entries


def as_nobody(stage):
    """The words that drop root. They first open a way to the interpreter, which may be in root's home."""
    steps, needed = ["mount -t sysfs sysfs /sys"], sorted({Path(sys.base_prefix), Path(sys.prefix)})
    closed = {above for path in needed for above in path.parents if not above.stat().st_mode & stat.S_IXOTH}
    places = [(shlex.quote(str(path)), shlex.quote(f"{stage}/{index}")) for index, path in enumerate(needed)]
    steps += [f"mkdir -p {aside} && mount --bind {path} {aside}" for path, aside in places]
    steps += [
        f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(path))}" for path in sorted(closed, reverse=True)
    ]
    steps += [f"mkdir -p {path} && mount --bind {aside} {path}" for path, aside in places]
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return ["unshare", "--mount", "sh", "-c", " && ".join([*steps, 'exec "$@"']), "-", *drop]


@pytest.mark.parametrize("rendezvous", RENDEZVOUS)
def test_torchrun_spans_two_machines_without_root(user, machines, rendezvous, tmp_path):
    user.home.chmod(0o755)
    script = shutil.copy(EXAMPLE, user.home)
    with contextlib.ExitStack() as stack:
        agents, homes = [], [user.home / f"{rendezvous}-{node}" for node in range(2)]
        for node, home in enumerate(homes):
            home.mkdir(0o700)
            os.chown(home, NOBODY, NOBODY)
            torchrun = ["python", "-m", "torch.distributed.run", "--nnodes=2", *RENDEZVOUS[rendezvous](node)]
            agent = subprocess.Popen(
                [*machines[node], *as_nobody(tmp_path), *torchrun, script],
                cwd=home,
                env=user.variables | {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            agents.append(stack.enter_context(agent))
            stack.callback(agent.terminate)
        printed, errors = zip(*(agent.communicate(timeout=200) for agent in agents), strict=True)

    assert [agent.returncode for agent in agents] == [0, 0], "\n".join(errors)
    assert sorted(printed) == [f"rank {rank} of 2: [3.0, 3.0, 3.0, 3.0]\n" for rank in range(2)]
    assert [text.count("has started one that meets those") for text in errors] == [1, 1]
    assert [(home / "farheap-own/log").stat().st_uid for home in homes] == [NOBODY] * 2
