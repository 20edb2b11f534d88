"""Settings that say whose returns count, from where they are measured, and what a policy must not do."""

import math
from dataclasses import dataclass

from fairdice.base.errors import InputError
from fairdice.config.fields import setting

LOGGED = "logged"
MISSED = "missed"
"""A constraint's verdict."""


@dataclass(frozen=True)
class GoalSettings:
    """Every run is judged by these. A learner with a `FairConfig` also trains for them."""

    fair_across: str | None = setting(None, "the objectives become each group's mean return, by this column")
    floor: tuple[str, ...] | None = setting(None, "NAME=VALUE: an objective's least mean return; logged: the log's")
    cap: tuple[str, ...] | None = setting(None, "NAME=VALUE: the most mean return of a harm that --minimise names")
    budget: tuple[str, ...] | None = setting(None, "ACTION=SHARE: the largest share of decisions with that action")
    reference: tuple[str, ...] | None = setting(
        None, "NAME=VALUE: the return from which welfare and hypervolume measure an objective; or logged"
    )
    relative: bool = setting(False, "measure each objective as a multiple of the log's mean return")

    @property
    def measures(self) -> bool:
        return bool(self.reference or self.relative)

    def assignments(self, flag: str) -> dict[str | None, float | None]:
        """A flag's values by name. A name of None is every objective, and a value of None is the log's own."""
        found: dict[str | None, float | None] = {}
        for word in getattr(self, flag) or ():
            name, equals, value = (part.strip() for part in word.rpartition("="))
            if not name and (equals or value.lower() != LOGGED or flag in ("cap", "budget")):
                form = "ACTION=SHARE" if flag == "budget" else "NAME=VALUE"
                raise InputError(f"--{flag} takes {form}, with commas between several, not {word!r}.")
            if (name or None) in found:
                raise InputError(f"--{flag} names {name or LOGGED!r} twice.")
            found[name or None] = None if value.lower() == LOGGED else _number(value, flag)
        return found

    def check(self) -> None:
        for flag in ("floor", "cap", "budget", "reference"):
            self.assignments(flag)


def _number(text: str, flag: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"--{flag} needs a number or `{LOGGED}` after each =, not {text!r}.")
    if flag == "budget" and not 0 <= number <= 1:
        raise InputError(f"--budget takes shares from 0 to 1, such as 0.2 for a fifth, not {text}.")
    return number
