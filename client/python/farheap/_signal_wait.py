"""Waits of the calling thread for a counter or for words, and the request for such a wait."""

from __future__ import annotations

import threading
from collections.abc import Callable

from . import _core
from ._arguments import FOREVER, nanoseconds
from ._request import Request

#: Waits for so many nanoseconds. If they pass it raises, or returns False if its second argument is true.
Wait = Callable[[int, bool], bool]

_SLICE_NS = 500_000_000


def wait_for_signal(core: _core.Job, wait: Wait, limit_ns: int) -> None:
    """Calls `wait`. Without a limit, it fails the job once nothing is left that could send the signal.

    The library cannot detect that by itself, since it mistakes the threads of NumPy and PyTorch for threads
    of the program.
    """
    if limit_ns != FOREVER:
        wait(limit_ns, False)
        return
    is_alone = False
    while not wait(_SLICE_NS, True):
        is_alone = threading.active_count() == 1 and core.check_peers(is_alone)


class SignalRequest(Request):
    def __init__(self, core: _core.Job, watched: _core.Operand, wait: Wait) -> None:
        super().__init__(core, lambda: wait(0, True))
        self._watched = watched  # keeps its memory
        self._wait = wait

    def wait(self, timeout: float | None = None) -> None:
        limit_ns = nanoseconds("timeout", timeout)
        if not self.done():
            wait_for_signal(self._core, self._wait, max(limit_ns, 1))
            self._was_done = True
