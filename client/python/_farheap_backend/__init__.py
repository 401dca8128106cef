"""Tells `torch.distributed` the name of farheap's backend.

Every `import torch` runs this through an entry point, so it loads nothing of the `farheap` package.
"""

from __future__ import annotations

from typing import Any

NAME = "farheap"


def _create(options: Any, job: Any) -> Any:
    from farheap.distributed._group import create

    return create(options, job)


def register() -> None:
    import torch.distributed as dist

    if dist.is_available() and NAME not in dist.Backend.backend_list:
        dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu", "cuda"])
