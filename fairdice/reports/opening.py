"""What a report opens with for each dataset: the conclusion, and then what a board needs to check it."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from fairdice.reports.conclusion import ADOPT, REJECT, UNKNOWN, conclude
from fairdice.reports.conclusion_figures import gains_figure, tree_figure
from fairdice.reports.evidence import offline_scores, overview_table
from fairdice.reports.goals import constraint_tables, tradeoff_lines
from fairdice.reports.markup import html_figure, html_list, html_table
from fairdice.reports.rules import rules_title, share_text
from fairdice.reports.tradeoff_figures import tradeoff_figure
from fairdice.sweeps.ranking import Setting

_CLASSES = {ADOPT: "adopt", REJECT: "reject", UNKNOWN: "unknown"}


def leading(chosen: Sequence[Setting]) -> Setting:
    """The first or, if any is counterfactually fair, the first of those: the user asked for that."""
    return next((setting for setting in chosen if setting.values.get("counterfactual")), chosen[0])


def opening(dataset: str, chosen: Sequence[Setting], settings: int, stem: Path) -> Iterator[str]:
    """`chosen` are ranked, and the best of so many `settings`."""
    if not chosen:
        return
    setting = leading(chosen)
    summary = setting.finished[0].run.summary
    found = conclude(summary)
    yield f"<h2>{escape(dataset)}: {escape(setting.label)}</h2>"
    yield f'<p class="verdict {_CLASSES[found.verdict]}"><b>{found.verdict}.</b> {escape(found.reason)}</p>'
    yield html_list("Who gains and who loses", found.effects)
    if rules := summary.get("rules"):
        ranked = sorted(rules["rules"], key=lambda rule: -rule["share"])
        yield html_list(rules_title(rules), (f"{rule['text']} ({share_text(rule)} of decisions)" for rule in ranked))
    picked = [f"It was picked from {settings} settings on these same episodes, which flatters it."] * (settings > 1)
    seeds = [f"This is the first of {len(setting.finished)} seeds."] * (len(setting.finished) > 1)
    warned = ["The run's warnings stand with the details."] * bool(summary["warnings"])
    yield html_list("What this rests on", [*found.grounds, *picked, *seeds, *warned])
    if rules and len(rules["rules"]) > 1:
        caption = "This is the policy." if rules["exact"] else "It mimics the policy. The figures are the policy's own."
        caption += " Where an action is not allowed, another is drawn." * rules.get("if_allowed", False)
        yield from html_figure(tree_figure(rules), stem, "tree", "The rules as a tree", caption)
    caption = "Mean outcomes, with 95% intervals. Green is clearly better, and red clearly worse."
    yield from html_figure(gains_figure(found.changes), stem, "groups", "Gains by group", caption)
    yield from html_figure(
        tradeoff_figure(summary), stem, "tradeoff", "The trade-off", " ".join(tradeoff_lines(summary))
    )
    yield from map(html_table, constraint_tables(summary))
    if evidence := offline_scores(chosen):
        yield html_table(overview_table(evidence))
