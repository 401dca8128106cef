"""Keeps the other ranks from waiting for ever when this rank raises before it enters a collective call."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable

from ._errors import Error


class FinishedCalls(threading.local):
    """Counts, for one team and one thread, the collective calls that have left no other rank waiting."""

    count = 0


class RefusalScope:
    """Calls `refuse` if its block raises while the other ranks are still waiting for this rank.

    Scopes can nest. Only the innermost one calls `refuse`.
    """

    __slots__ = ("_before", "_finished_calls", "_refuse")

    def __init__(self, finished_calls: FinishedCalls, refuse: Callable[[Exception], None]) -> None:
        self._finished_calls = finished_calls
        self._refuse = refuse
        self._before = finished_calls.count

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if not isinstance(error, Exception) or self._finished_calls.count != self._before:
            return
        self._finished_calls.count += 1
        with contextlib.suppress(Error):  # the job has failed, which the next call reports
            self._refuse(error)
