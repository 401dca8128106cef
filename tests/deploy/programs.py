"""Runs the tools that an operator would."""

import contextlib
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).parents[2]
TIMEOUT = 240


def attempt(*command, given=None, timeout=TIMEOUT):
    return subprocess.run(
        list(map(str, command)), input=given, capture_output=True, text=True, timeout=timeout
    )


def run(*command, **how):
    """Returns what the command prints. It must succeed."""
    ended = attempt(*command, **how)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def run_in(image, *command):
    """As in a container, there is a /proc. A release's programs need it to find their own libraries."""
    return run("unshare", "--mount-proc", "--pid", "--kill-child", f"--root={image}", *command)


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.1)
    return result


class Background(subprocess.Popen):
    """A process whose output goes to a file. A `with` stops it, and shows that output."""

    def __init__(self, log, *command):
        self.log = log
        with log.open("w") as file:
            super().__init__(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    def output(self):
        return self.log.read_text()

    def child(self):
        """The id of its child, once that is process 1 of a namespace."""

        def find():
            assert self.poll() is None, self.output()
            for child in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
                with contextlib.suppress(OSError):
                    if f"\nNSpid:\t{child}\t1\n" in Path(f"/proc/{child}/status").read_text():
                        return int(child)

        return eventually(find)

    def __exit__(self, *_):
        self.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(40)
        self.kill()
        self.wait()
        print(f"== {self.log.name}\n{self.output()[-4000:]}")


def checksum_in(output):
    """Jacobi's result, which does not depend on how many ranks had a part in it."""
    (line,) = [line for line in output.splitlines() if line.startswith("checksum ")]
    return line
