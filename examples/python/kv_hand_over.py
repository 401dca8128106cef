"""Prefill processes send paged KV caches to decode processes. Any of them may start or die at any time.

    python kv_hand_over.py prefill p0 &
    python kv_hand_over.py prefill p1 &
    python kv_hand_over.py decode p0 p1 --prompts 1000

A decoder exports its cache once. For each prompt it reserves pages of that cache, and sends a prefiller the
tokens and the page numbers. The prefiller writes its results straight into those pages, and replies.
With --gpu, the caches are in GPU memory.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import itertools
import random
import sys
from collections.abc import AsyncIterator

import numpy as np
import torch

import farheap

PAGES, PAGE_TOKENS, WIDTH = 1024, 16, 256
LONGEST_PROMPT_PAGES = 64
AT_ONCE = PAGES // LONGEST_PROMPT_PAGES
ORDER = 0  # the tag of a decoder's requests; a reply's tag is the number of its prompt


def keys_and_values(tokens: torch.Tensor) -> torch.Tensor:
    """Stands in for the model, and returns one page for each row of tokens."""
    return (tokens[..., None] + torch.arange(WIDTH, device=tokens.device)).remainder(2048).half()


class Cache:
    """Pages in exported memory, which other processes can write to."""

    def __init__(self, endpoint: farheap.Endpoint, on_gpu: bool) -> None:
        self.region = endpoint.export_new(PAGES * PAGE_TOKENS * WIDTH * 2, "gpu" if on_gpu else "host")
        self.pages = self.region.array("float16", (PAGES, PAGE_TOKENS, WIDTH)).torch()
        self._free = random.sample(range(PAGES), PAGES)
        self._turns = asyncio.Semaphore(AT_ONCE)

    @contextlib.asynccontextmanager
    async def reserve(self, count: int) -> AsyncIterator[list[int]]:
        async with self._turns:
            taken = [self._free.pop() for _ in range(count)]
            try:
                yield taken
            finally:
                self._free += taken


async def prefill(endpoint: farheap.Endpoint, cache: Cache) -> None:
    theirs: dict[str, farheap.Region] = {}

    async def fill(order: farheap.Message) -> None:
        handle, numbers, words = (
            order.parts[0].decode(),
            *(np.frombuffer(p, np.int64) for p in order.parts[1:]),
        )
        tokens = torch.tensor(words, device=cache.pages.device).view(-1, PAGE_TOKENS)
        try:
            async with cache.reserve(len(tokens)) as own:
                cache.pages[own] = keys_and_values(tokens)
                if handle not in theirs:
                    theirs[handle] = endpoint.open_handle(handle)
                await theirs[handle].put_rows(cache.pages, own, numbers[1:])
            await endpoint.send([], order.sender, tag=numbers[0])
        except (farheap.PeerLostError, farheap.RemovedError, farheap.StaleError) as error:
            theirs.pop(handle, None)
            print(f"dropped a prompt: {error}", file=sys.stderr)

    running: set[asyncio.Task[None]] = set()
    while True:
        task = asyncio.create_task(fill(await endpoint.receive(tag=ORDER)))
        running.add(task)
        task.add_done_callback(running.discard)


async def decode(endpoint: farheap.Endpoint, cache: Cache, prefillers: list[str], prompts: int) -> None:
    async def serve(number: int) -> None:
        tokens = torch.randint(50_000, (random.randint(1, LONGEST_PROMPT_PAGES), PAGE_TOKENS))
        async with cache.reserve(len(tokens)) as pages:
            order = [cache.region.handle.encode(), np.array([number, *pages], np.int64), tokens]
            for name in itertools.cycle(random.sample(prefillers, len(prefillers))):
                try:
                    peer = await asyncio.to_thread(endpoint.connect, name, timeout=0.1)
                    await endpoint.send(order, peer, tag=ORDER)
                    await endpoint.receive(sender=peer, tag=number)
                    break
                except (farheap.PeerLostError, farheap.NotFoundError, farheap.StaleError):
                    continue  # Try the next prefiller. This one may be back on the next pass.
            if not torch.equal(cache.pages[pages].cpu(), keys_and_values(tokens)):
                raise SystemExit(f"the pages of prompt {number} are wrong")
        print(f"prompt {number}: {len(pages)} pages from {name}", flush=True)

    await asyncio.gather(*(serve(number) for number in range(1, prompts + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("role", choices=["prefill", "decode"])
    parser.add_argument(
        "names", nargs="+", help="this prefiller's name, or the prefillers that a decoder uses"
    )
    parser.add_argument("--prompts", type=int, default=100)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    prefills = options.role == "prefill"
    with farheap.attach(options.names[0] if prefills else None) as endpoint:
        cache = Cache(endpoint, options.gpu)
        asyncio.run(
            prefill(endpoint, cache) if prefills else decode(endpoint, cache, options.names, options.prompts)
        )


if __name__ == "__main__":
    main()
