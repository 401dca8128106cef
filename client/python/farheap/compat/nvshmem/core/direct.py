"""The enums, and the queries that involve no other PE."""

from __future__ import annotations

import enum

from .._impl.runtime import Runtime, runtime
from .._impl.translation import translated
from .nvshmem_types import Teams

__all__ = [
    "ComparisonType",
    "InitStatus",
    "SignalOp",
    "ThreadSupport",
    "init_status",
    "my_pe",
    "n_pes",
    "query_thread",
    "team_my_pe",
    "team_n_pes",
]


class ComparisonType(enum.IntEnum):
    CMP_EQ = 0
    CMP_NE = 1
    CMP_GT = 2
    CMP_LE = 3
    CMP_LT = 4
    CMP_GE = 5


class SignalOp(enum.IntEnum):
    SIGNAL_SET = 9
    SIGNAL_ADD = 10


class InitStatus(enum.IntEnum):
    STATUS_NOT_INITIALIZED = 0
    STATUS_IS_BOOTSTRAPPED = 1
    STATUS_IS_INITIALIZED = 2
    STATUS_LIMITED_MPG = 3
    STATUS_FULL_MPG = 4
    STATUS_INVALID = 32767


class ThreadSupport(enum.IntEnum):
    THREAD_SINGLE = 0
    THREAD_FUNNELED = 1
    THREAD_SERIALIZED = 2
    THREAD_MULTIPLE = 3


def init_status() -> InitStatus:
    """Every call works once `init` has returned, so there is no state between these two."""
    return InitStatus.STATUS_NOT_INITIALIZED if Runtime.running is None else InitStatus.STATUS_IS_INITIALIZED


def query_thread() -> ThreadSupport:
    return ThreadSupport.THREAD_MULTIPLE


def my_pe() -> int:
    return runtime().job.rank


def n_pes() -> int:
    return runtime().job.size


@translated
def team_my_pe(team: int | None) -> int:
    """-1 for `TEAM_INVALID`, and for the None that a split gives a PE that it leaves out."""
    return -1 if team in (None, Teams.TEAM_INVALID) else runtime().team(team).rank


@translated
def team_n_pes(team: int | None) -> int:
    """-1 where `team_my_pe` is."""
    return -1 if team in (None, Teams.TEAM_INVALID) else runtime().team(team).size
