"""What a summary's `auto` says of the choice among candidates."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypedDict, cast

from fairdice.learners.auto.compare.stacks import STACK
from fairdice.learners.protocol import Result
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED

PARTWAY = f"of the way to {STACK}"


class Lead(NamedTuple):
    """In welfare."""

    value: float
    error: float


class Choice(TypedDict):
    route: str
    winner: str
    improves: bool
    gain: float
    interval: list[float]
    standard_error: float
    cannot_tell: str | None
    candidates: list["_Candidate"]


class _Candidate(TypedDict):
    name: str
    gain: float
    standard_error: float


def describe_choice(
    route: str, winner: str, gain: Estimated, error: float, leads: Mapping[str, Lead], refusal: str | None = None
) -> Choice:
    """`error` is the `gain`'s standard error. The `leads` are over the log, in order of rank."""
    return {
        "route": route,
        "winner": winner,
        "improves": bool(winner != LOGGED and gain.low > 0),
        "gain": float(gain.value),
        "interval": [float(gain.low), float(gain.high)],
        "standard_error": error,
        "cannot_tell": refusal,
        "candidates": [{"name": name, "gain": own.value, "standard_error": own.error} for name, own in leads.items()],
    }


def down_to(rolled: Result, held_out: Result) -> Result:
    """Its interval also reaches down to any smaller gain that was confirmed, since all its models can err alike."""
    own, other = (cast(Choice, result.summary["auto"]) for result in (rolled, held_out))
    if not other["improves"]:
        return rolled
    low, high = own["interval"]
    about = {**own, "interval": [min(low, other["interval"][0]), high]}
    return replace(rolled, summary={**rolled.summary, "auto": about})


def is_clone(result: Result) -> bool:
    return cast(Choice, result.summary["auto"])["winner"] == LOGGED


def out_of_reach(result: Result) -> bool:
    """Whether it confirms no whole step, and some candidate goes so far from the log that its estimate diverged."""
    choice = cast(Choice, result.summary["auto"])
    confirmed = choice["improves"] and not choice["winner"].endswith(PARTWAY)
    return not confirmed and any(math.isnan(own["gain"]) for own in choice["candidates"])
