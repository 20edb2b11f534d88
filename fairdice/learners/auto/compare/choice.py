"""What a summary's `auto` says of the choice among candidates."""

from collections.abc import Mapping
from typing import NamedTuple

from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED


class Lead(NamedTuple):
    """In welfare."""

    value: float
    error: float


def describe_choice(
    route: str, winner: str, gain: Estimated, error: float, leads: Mapping[str, Lead], refusal: str | None = None
) -> dict[str, object]:
    """`error` is the `gain`'s standard error. The `leads` are over the log, in order of rank."""
    return {
        "route": route,
        "winner": winner,
        "improves": bool(winner != LOGGED and gain.low > 0),
        "gain": gain.value,
        "interval": [gain.low, gain.high],
        "standard_error": error,
        "cannot_tell": refusal,
        "candidates": [{"name": name, "gain": own.value, "standard_error": own.error} for name, own in leads.items()],
    }
