"""Sends a unique id to every rank through something that already connects the ranks."""

from __future__ import annotations

import os
import secrets
import sys
from typing import Any, NamedTuple

from . import _core, _waiting
from ._errors import TimedOutError


class JoinOptions(NamedTuple):
    """The options of a join that a group or a store supplies. The launcher supplies any that is 0 or None."""

    rank: int = 0
    size: int = 0
    unique_id: str | None = None
    machines: int = 0


def through_group(group: Any) -> JoinOptions:
    """Exchanges the id through a `torch.distributed` process group or an mpi4py communicator."""
    distributed, mpi = sys.modules.get("torch.distributed"), sys.modules.get("mpi4py.MPI")
    if distributed is not None and isinstance(group, distributed.ProcessGroup):
        rank, size = group.rank(), group.size()

        def gather(own: object) -> list[Any]:
            gathered = [None] * size
            distributed.all_gather_object(gathered, own, group)
            return gathered

    elif mpi is not None and isinstance(group, mpi.Intracomm) and group != mpi.COMM_NULL:
        rank, size, gather = group.Get_rank(), group.Get_size(), group.allgather
    else:
        raise TypeError(
            f"group is {group!r}; pass a torch.distributed process group or an mpi4py communicator "
            "that this process is in"
        )
    entries = gather((_core.machine(), _core.make_unique_id() if rank == 0 else None))
    return JoinOptions(rank, size, entries[0][1], len({machine for machine, _ in entries}))


def through_torchrun(timeout: float | None) -> JoinOptions:
    """Under torchrun on several nodes, exchanges the id through torchrun's store.

    The nodes then need no shared home directory. Anywhere else, it leaves all the options to the launcher.
    """
    variables = os.environ
    if (
        variables.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
        or variables.get("LOCAL_WORLD_SIZE") == variables.get("WORLD_SIZE")
        or any(variables.get(f"FARHEAP_{name}") for name in ("SOCKET", "JOB", "UNIQUE_ID", "RANK", "RANKS"))
    ):
        return JoinOptions()
    from torch.distributed import TCPStore  # type: ignore[attr-defined]

    if timeout is None:
        timeout = _core.parse_seconds("FARHEAP_JOIN_TIMEOUT", variables.get("FARHEAP_JOIN_TIMEOUT") or "5min")
    rank, size = int(variables["RANK"]), int(variables["WORLD_SIZE"])
    store = TCPStore(variables["MASTER_ADDR"], int(variables["MASTER_PORT"]))
    return JoinOptions(unique_id=through_store(store, rank, size, timeout).unique_id)


def through_store(store: Any, rank: int, size: int, timeout: float) -> JoinOptions:
    """Exchanges the id through a store of `torch.distributed`, and counts the ranks' machines."""
    unique_id, machines = _serve_id(store, size, timeout) if rank == 0 else _request_id(store, rank, timeout)
    return JoinOptions(rank, size, unique_id, machines)


# The store outlives a restart of the ranks. So each rank asks under a random key of its own, and cannot read
# an answer from an earlier run.


def _request_id(store: Any, rank: int, timeout: float) -> tuple[str, int]:
    def read(key: str, missing: str) -> str:
        if not _waiting.poll(lambda: store.check([key]), timeout):
            raise TimedOutError(
                f"rank {rank} cannot join: {missing} did not come within {timeout:g} s", rank=rank
            )
        return str(store.get(key).decode())

    answer = f"farheap/answer/{secrets.token_hex(8)}"
    store.set(f"farheap/question/{rank}", answer)
    receipt, unique_id = read(answer, "rank 0").split()
    store.delete_key(answer)
    store.set(f"{receipt}/{rank}", str(_core.machine()))
    return unique_id, int(read(f"{receipt}/machines", "another rank"))


def _serve_id(store: Any, size: int, timeout: float) -> tuple[str, int]:
    unique_id, receipt = _core.make_unique_id(), f"farheap/receipt/{secrets.token_hex(8)}"
    missing, answered, machines = set(range(1, size)), set(), {str(_core.machine())}

    def serve() -> bool:
        for rank in sorted(missing):
            question = f"farheap/question/{rank}"
            if store.check([f"{receipt}/{rank}"]):
                machines.add(store.get(f"{receipt}/{rank}").decode())
                missing.remove(rank)
            elif store.check([question]) and (answer := store.get(question).decode()) not in answered:
                store.set(answer, f"{receipt} {unique_id}")
                answered.add(answer)
        return not missing

    if not _waiting.poll(serve, timeout):
        raise TimedOutError(
            f"rank 0 cannot join: ranks {sorted(missing)} did not come within {timeout:g} s", rank=0
        )
    store.set(f"{receipt}/machines", str(len(machines)))
    return unique_id, len(machines)
