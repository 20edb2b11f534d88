"""A policy's rules, as tables and lines."""

from collections.abc import Iterator

import numpy as np

from fairdice.base.files import Stored
from fairdice.models.wording import decision_text
from fairdice.reports.evidence import brief
from fairdice.reports.formatting import Table

_MOST_COLUMNS = 10


def share_text(rule: Stored) -> str:
    return f"{rule['share']:.0%}" if rule["share"] >= 0.01 else "under 1%"


def rules_table(rules: Stored) -> Table:
    rows = [
        (
            " and ".join(rule["when"]) or "always",
            decision_text(rule["action"], rule["probabilities"]),
            share_text(rule),
        )
        for rule in sorted(rules["rules"], key=lambda rule: -rule["share"])
    ]
    return Table(rules_title(rules), ("If", "Then", "Share of decisions"), rows)


def rules_title(rules: Stored) -> str:
    title = "What the policy does" + " where that is allowed" * rules.get("if_allowed", False)
    if rules["exact"]:
        return title
    near = "likeliest action" if rules["rules"][0]["probabilities"] else "action, to a tenth of its range,"
    return f"{title}, roughly: these rules give its {near} in {rules['agreement']:.0%} of held-out rows"


def explanation_tables(found: Stored) -> Iterator[Table]:
    yield rules_table(found)
    if columns := found["columns"][:_MOST_COLUMNS]:
        rows = [(own["name"], f"{own['importance']:.0%}", f"{own['folds']:.0%}") for own in columns]
        yield Table("The columns that matter", ("Column", "Importance", "Folds whose rules ask about it"), rows)
    if not (cost := found["cost"])["cannot_tell"]:
        figures = zip(cost["objectives"], cost["difference"], cost["intervals"], strict=True)
        losses = [(name, brief(np.array([value, *ends], float))) for name, value, ends in figures]
        yield Table("What following the rules instead would cost, with 95% intervals", ("Outcome", "Loss"), losses)


def explanation_lines(found: Stored) -> Iterator[str]:
    if reason := found["cost"]["cannot_tell"]:
        yield f"Cannot tell what following the rules instead would cost. {reason}"
    yield f"Rules from a fifth of the log alone decide as these do in {found['stability']:.0%} of held-out rows."
