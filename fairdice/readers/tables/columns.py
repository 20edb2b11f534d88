"""Which column plays which part: as the flags say, or else by its name."""

import re
from collections.abc import Sequence

from fairdice.base.errors import InputError, listing, nearest
from fairdice.config.data import ReadSettings
from fairdice.data.task import Columns
from fairdice.readers.tables.cells import Cells

# Patterns for lower-case names. Of several, the first that matches any column wins.
_USUAL = {
    "episode_column": (r"episode([ _-]?id)?", r"id"),
    "time_column": (r"step|time[ _-]?step", r"time", r"timestamp", r"date|t"),
    "state_columns": (r"(state|obs).*",),
    "action_columns": (r"actions?([ _-]?\d+)?",),
    "reward_columns": (r"reward.*",),
    "terminal_column": (r"terminals?|terminated", r"done"),
    "timeout_column": (r"timeouts?|truncated",),
    "sensitive_columns": (r"z([ _-]?\d+)?",),
    "allowed_action_columns": (),
    "propensity_column": (),
    "cluster_column": (),
}
_NEXT = re.compile(r"^next[ _.]|[ _.]next(?![a-z])")
_REQUIRED = ("state_columns", "action_columns", "reward_columns")
_EXCLUSIVE = (
    ("action_columns", "state_columns"),
    ("action_columns", "reward_columns"),
    ("propensity_column", "state_columns"),
)


def find_column(cells: Cells, name: str, asked_by: str) -> str:
    """The header's spelling of `name`."""
    alike = cells.spellings(name)
    if len({*alike}) != 1:
        raise InputError(
            f"{cells.source} has no column {name!r}, which {asked_by} names. "
            f"{nearest(name, filter(None, cells.names))} "
            f"Its columns are {listing(filter(None, cells.names), 30)}."
        )
    return alike[0]


def choose_columns(cells: Cells, settings: ReadSettings, required: Sequence[str] = _REQUIRED) -> Columns:
    chosen: dict[str, list[str]] = {}
    for flag in _USUAL:
        if given := getattr(settings, flag, None):
            chosen[flag] = [
                find_column(cells, name, f"--{flag}") for name in ([given] if isinstance(given, str) else given)
            ]
    _refuse_double_use(chosen)
    named = {name for names in chosen.values() for name in names}
    named |= {*_twins(cells).values()}
    free = [name for name in cells.names if name not in named]
    for flag, patterns in _USUAL.items():
        if flag not in chosen:
            matches = ([name for name in free if re.fullmatch(pattern, name.lower())] for pattern in patterns)
            chosen[flag] = next(filter(None, matches), [])
        if flag.endswith("_column") and len(chosen[flag]) > 1:
            raise InputError(f"{cells.source}: {listing(chosen[flag])} could each be the --{flag}. Name one.")
    if lacking := [f"--{flag}" for flag in required if not chosen[flag]]:
        raise InputError(
            f"{cells.source}: pass {listing(lacking)}, because no column has a usual name (state*, obs*, action, "
            f"reward*). The header ({cells.reading.get('header', 'the column names')}) has "
            f"{listing(filter(None, cells.names), 30)}."
            + " If that is not the header, pass --header_row or --delimiter."
            * ("header" in cells.reading)
        )
    single = {flag: next(iter(names), None) for flag, names in chosen.items()}
    return Columns(
        episode=single["episode_column"],
        time=single["time_column"],
        states=tuple(chosen["state_columns"]),
        actions=tuple(chosen["action_columns"]),
        rewards=tuple(chosen["reward_columns"]),
        terminal=single["terminal_column"],
        timeout=single["timeout_column"],
        sensitive=tuple(chosen["sensitive_columns"]),
        allowed=tuple(chosen["allowed_action_columns"]),
        propensity=single["propensity_column"],
        cluster=single["cluster_column"],
    )


def _refuse_double_use(chosen: dict[str, list[str]]) -> None:
    for flag, names in chosen.items():
        if len(set(names)) < len(names):
            raise InputError(f"--{flag} names a column twice: {listing(names)}.")
    for one, other in _EXCLUSIVE:
        if both := sorted({*chosen.get(one, ())} & {*chosen.get(other, ())}):
            raise InputError(f"The column {both[0]!r} is named by both --{one} and --{other}.")


def _twins(cells: Cells) -> dict[str, str]:
    """From a column's lower-case name to the one that has the word `next` too, as `next_x` or `x_next` does."""
    names = {name.lower() for name in cells.names}
    bare = {name: _NEXT.sub("", name.lower(), count=1) for name in cells.names}
    return {own: name for name, own in bare.items() if own != name.lower() and own in names}


def following_columns(cells: Cells, columns: Columns) -> list[str]:
    """The `next` twin of every state column, or nothing unless all are there."""
    twins = _twins(cells)
    found = [twins.get(name.lower()) for name in columns.states]
    return [name for name in found if name] if all(found) else []


def describe_columns(cells: Cells, columns: Columns) -> dict[str, str]:
    parts: dict[str, Sequence[str | None]] = {
        "episode": [columns.episode],
        "time": [columns.time],
        "state": columns.states,
        "next state": following_columns(cells, columns),
        "action": columns.actions,
        "reward": columns.rewards,
        "terminal": [columns.terminal, columns.timeout],
        "sensitive": columns.sensitive,
        "allowed": columns.allowed,
        "propensity": [columns.propensity],
        "cluster": [columns.cluster],
    }
    used = {name for names in parts.values() for name in names}
    parts["unused"] = [name for name in cells.names if name not in used]
    described = {f"{part} columns": listing(filter(None, names), 100) for part, names in parts.items()}
    described |= {f"categories of {column.name}": listing(column.values) for column in columns.categories}
    return {part: names for part, names in described.items() if names}
