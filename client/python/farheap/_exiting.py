"""Finds out whether a `multiprocessing` process is failing, since its exit handlers are not told."""

from __future__ import annotations

import sys
from types import FrameType

#: The functions that go on after a process's target has ended, and where each keeps the exit status.
_STATUS_VARIABLES = {
    ("multiprocessing.process", "_bootstrap"): "exitcode",
    ("multiprocessing.popen_fork", "_launch"): "code",
    ("multiprocessing.forkserver", "main"): "code",
}


def failure_of_target() -> bytes | None:
    """If the target function of this process has failed, returns a reason to give the other ranks."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        variable = _STATUS_VARIABLES.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
        if variable is not None:
            status = frame.f_locals.get(variable)
            return f"its process is exiting with status {status}".encode() if status else None
        frame = frame.f_back
    return None
