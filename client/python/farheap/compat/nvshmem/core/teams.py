"""Making and destroying teams, which programs know by a number."""

from __future__ import annotations

import dataclasses
import itertools

import farheap

from .._impl.runtime import runtime
from .._impl.translation import translated_to_error
from .nvshmem_types import Teams

__all__ = [
    "TeamConfig",
    "team_destroy",
    "team_get_config",
    "team_split_2d",
    "team_split_strided",
    "team_translate_pe",
]

_FIRST_HANDLE = 7  # NVSHMEM keeps those below for its own teams
_MASK_NUM_CONTEXTS = 1


@dataclasses.dataclass
class TeamConfig:
    """Contexts cost nothing here, so `num_contexts` is only kept for `team_get_config`."""

    version: int = 2
    num_contexts: int = 0
    uniqueid: int = 0


def _contexts(config: TeamConfig | None, mask: int) -> int:
    if not isinstance(config, (TeamConfig, type(None))):
        raise TypeError(f"the config is {config!r}; pass a TeamConfig")
    return config.num_contexts if config is not None and mask & _MASK_NUM_CONTEXTS else 0


def _check_unused(*names: str | None) -> None:
    for name in names:
        if name in Teams:
            raise ValueError(f"this PE has a team named {name} already; destroy it, or choose another name")


def _enter(team: farheap.Team, contexts: int, name: str | None, stem: str) -> int:
    state = runtime()
    handle = next(
        number
        for number in itertools.count(_FIRST_HANDLE)
        if number not in state.teams and f"{stem}_{number}" not in Teams
    )
    state.teams[handle], state.contexts[handle] = team, contexts
    Teams._made[name or f"{stem}_{handle}"] = handle
    return handle


@translated_to_error
def team_split_strided(
    parent_team: int,
    start: int,
    stride: int,
    size: int,
    config: TeamConfig | None = None,
    config_mask: int = 0,
    new_team_name: str | None = None,
) -> int | None:
    """Collective over the parent. It returns None on a PE that is left out."""
    parent = runtime().team(parent_team)
    with parent._collectives.refusing():
        contexts = _contexts(config, config_mask)
        team = parent.split(start, stride, size)
    if team is None:
        return None
    _check_unused(new_team_name)  # only now, since the others may have no such team, and would wait
    return _enter(team, contexts, new_team_name, "TEAM")


@translated_to_error
def team_split_2d(
    parent_team: int,
    xrange: int,
    xaxis_config: TeamConfig | None = None,
    xaxis_mask: int = 0,
    yaxis_config: TeamConfig | None = None,
    yaxis_mask: int = 0,
    new_team_name: str | None = None,
) -> tuple[int, int]:
    """Collective over the parent: this PE's row and column, whose names end in _X and _Y."""
    parent = runtime().team(parent_team)
    with parent._collectives.refusing():
        row_contexts = _contexts(xaxis_config, xaxis_mask)
        column_contexts = _contexts(yaxis_config, yaxis_mask)
        row, column = parent.split_2d(xrange)
    row_name, column_name = (new_team_name and f"{new_team_name}_{axis}" for axis in "XY")
    _check_unused(row_name, column_name)
    return (
        _enter(row, row_contexts, row_name, "TEAM_X"),
        _enter(column, column_contexts, column_name, "TEAM_Y"),
    )


@translated_to_error
def team_destroy(team: int | str | None) -> None:
    """Takes a handle or a name. It does nothing to None or `TEAM_INVALID`, and waits for no other PE."""
    state = runtime()
    handle = Teams.get(team, team) if isinstance(team, str) else team
    if handle in (None, Teams.TEAM_INVALID):
        return
    state.team(handle)
    for name, made in Teams._made.items():
        if made == handle:
            del Teams._made[name], state.teams[made], state.contexts[made]
            return
    raise ValueError(f"team {team} is predefined; destroy only those that a split has made")


@translated_to_error
def team_get_config(team: int) -> TeamConfig:
    state = runtime()
    state.team(team)
    return TeamConfig(num_contexts=state.contexts.get(team, 0))


@translated_to_error
def team_translate_pe(src_team: int, src_pe: int, dest_team: int) -> int:
    """-1 if that PE is not in `dest_team`."""
    state = runtime()
    pe = state.team(src_team).translate(src_pe, state.team(dest_team))
    return -1 if pe is None else pe
