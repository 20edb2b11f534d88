"""What a summary's `auto` says of the choice among candidates."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple, TypedDict, cast

from scipy import special

from fairdice.learners.protocol import Result
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED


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


def widest_error(gain: Estimated) -> float:
    """The standard error that the longer side of its 95% interval stands for."""
    return max(gain.high - gain.value, gain.value - gain.low) / special.ndtri(0.975)


def down_to(rolled: Result, held_out: Result) -> Result:
    """Its interval also reaches down to any smaller gain that was confirmed, since all its models can err alike."""
    own, other = (cast(Choice, result.summary["auto"]) for result in (rolled, held_out))
    if not other["improves"]:
        return rolled
    gain = Estimated(own["gain"], min(own["interval"][0], other["interval"][0]), own["interval"][1])
    about = {**own, "interval": [gain.low, gain.high], "standard_error": widest_error(gain._replace(high=gain.value))}
    return replace(rolled, summary={**rolled.summary, "auto": about})


def is_clone(result: Result) -> bool:
    return cast(Choice, result.summary["auto"])["winner"] == LOGGED


def out_of_reach(result: Result, shorter: Collection[str]) -> bool:
    """Whether it confirms at most a `shorter` step, and some candidate goes so far that its estimate diverged."""
    choice = cast(Choice, result.summary["auto"])
    confirmed = choice["improves"] and choice["winner"] not in shorter
    return not confirmed and any(math.isnan(own["gain"]) for own in choice["candidates"])
