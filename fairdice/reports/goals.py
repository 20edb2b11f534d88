"""Floors, budgets and the price of fairness, as text."""

from collections.abc import Iterator

import numpy as np

from fairdice.base.files import Stored
from fairdice.config.goal import MISSED
from fairdice.reports.evidence import brief
from fairdice.reports.formatting import Table, number

_MOST_CONSTRAINTS = 12


def constraint_tables(summary: Stored) -> Iterator[Table]:
    """Those that are missed come first."""
    if not (constraints := sorted(summary.get("constraints", ()), key=lambda own: own["verdict"] != MISSED)):
        return
    rows = [
        (
            own["name"],
            f"{'at most' if own['at_most'] else 'at least'} {number(own['bound'], 4)}",
            number(own["logged"], 4),
            brief(np.array([own["estimate"], *own["interval"]], float)),
            own["verdict"].replace("unclear", "within noise of the bound"),
            own["source"] or "",
        )
        for own in constraints[:_MOST_CONSTRAINTS]
    ]
    missed = sum(own["verdict"] == MISSED for own in constraints)
    more = f" (the first {len(rows)} of {len(constraints)}; {missed} missed)" * (len(rows) < len(constraints))
    yield Table(f"Constraints{more}", ("", "Asked", "Logged", "Policy", "Verdict", "Judged by"), rows)


def tradeoff_lines(summary: Stored) -> Iterator[str]:
    if not (tradeoff := summary.get("tradeoff")) or len(tradeoff["objectives"]) < 2:
        return
    logged, chosen, best, shares = (np.array(tradeoff[name]) for name in ("logged", "chosen", "utilitarian", "shares"))
    worst = int(logged.argmin())
    yield (
        f"The worst-off in the log, {tradeoff['objectives'][worst]}, goes from {number(logged[worst], 3)} to "
        f"{number(chosen[worst], 3)}. The policy with the largest total would give it {number(best[worst], 3)}."
    )
    totals = [number(own @ shares, 3) for own in (logged, chosen, best)]
    yield (
        f"The price of fairness is {number(tradeoff['price_of_fairness'], 2)}: the total goes from {totals[0]} to "
        f"{totals[1]}, where {totals[2]} is possible. These are from {tradeoff['source']}."
    )
