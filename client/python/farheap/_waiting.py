"""Waiting for a descriptor or for what can only be polled, in a thread or in asyncio."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator

SPIN_SECONDS = 2e-3
_LONGEST_PAUSE = 1e-3


def pauses(is_ready: Callable[[], bool], timeout: float = math.inf) -> Iterator[float]:
    """Yields the seconds to pause between polls until `is_ready` or the timeout. The first pauses are 0."""
    start = time.monotonic()
    while not is_ready():
        waited = time.monotonic() - start
        if waited >= timeout:
            return
        yield 0 if waited < SPIN_SECONDS else min(waited / 32, _LONGEST_PAUSE)


def poll(is_ready: Callable[[], bool], timeout: float = math.inf) -> bool:
    """Polls until `is_ready` or the timeout, and returns whether it became ready."""
    for pause in pauses(is_ready, timeout):
        if pause:
            time.sleep(pause)
        else:
            os.sched_yield()
    return is_ready()


async def readable(descriptor: int) -> None:
    """Waits until `descriptor` is readable, and closes it."""
    import asyncio

    loop = asyncio.get_running_loop()
    is_readable = asyncio.Event()
    try:
        loop.add_reader(descriptor, is_readable.set)
        await is_readable.wait()
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
