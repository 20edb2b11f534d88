"""The conclusion that a report and the terminal open with, on logs whose effects are known."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import fairdice
from fairdice.reports.conclusion import conclude
from fairdice.reports.rules import rules_title

MARKUP = "<b>pills & $rest$"


def trial(gains, count=1200):
    """Pills add the first of the `gains` to the 5 points of the young, and the second to those of the old."""
    rng = np.random.default_rng(0)
    old, pills = np.arange(count) % 2, np.arange(count) // 2 % 2
    table = pd.DataFrame({"age": np.where(old, "old", "young"), "action": np.where(pills, MARKUP, "wait")})
    table["points"] = 5 + pills * np.take(gains, old) + 0.3 * rng.normal(size=count)
    table.assign(x=rng.normal(size=count)).to_csv("trial.csv", index=False)
    return {"dataset": "trial.csv", "reward_columns": "points", "learner": "tree", "holdout": 0.5}


def test_the_page_and_the_terminal_open_with_the_same_verdict_and_say_who_gains(cli):
    trial([2, -1])
    flags = "--reward_columns points --state_columns x --fair_across age --alpha 0 --holdout 0.5 --out run"
    printed = cli("train --dataset trial.csv --learner tree --max_depth 0", flags).out
    cli("report run")
    page = (fairdice.Run("run").path / "report.html").read_text()
    text = html.unescape(re.sub(r"<[^>]*>", "", page[page.index("<body>") :]))
    (verdict,) = re.findall(r"^Adopt\. .*", printed, re.MULTILINE)
    parts = [verdict, "Better: points for age=young", "Worse: points for age=old", f"Always: {MARKUP}", "It rests on"]
    places = [text.index(part) for part in (*parts, "Gains by group", "From the log alone", "Details")]
    assert places == sorted(places) and MARKUP not in page and not re.search(r'(src|href)="(?!data:|#)', page)
    changes = {own.group: own.difference[0] for own in conclude(fairdice.Run("run").summary).changes}
    assert changes == pytest.approx({"Everyone": 0.25, "age=young": 1, "age=old": -0.5}, abs=0.15)


def test_a_harm_that_falls_is_a_gain_in_its_own_units():
    found = conclude(fairdice.train(**trial([-2, -2]), state_columns="x", minimise="points").summary)
    assert found.verdict == "Adopt" and re.match(r"Better: points, from [34]\.\d+ to [23]\.\d+ \(-", found.effects[0])


@pytest.mark.parametrize(
    ("gains", "more", "verdict", "reason"),
    [
        ([0, 0], {}, "Cannot tell", "may be better or worse"),
        ([1, 1], {"learner": "random"}, "Do not adopt", "is clearly better. Beside the logged practice"),
        ([1, 1], {"holdout": 0}, "Cannot tell", "were not scored"),
        ([1, 1], {"budget": f"{MARKUP}=0.1"}, "Cannot tell", "logged practice breaks the constraints"),
        ([1, 1], {"learner": "random", "budget": f"{MARKUP}=0.1"}, "Do not adopt", "misses --budget"),
    ],
    ids=["no effect", "a better constant rule", "no evidence", "a budget that costs", "a missed budget"],
)
def test_it_does_not_say_adopt_without_a_clear_gain(gains, more, verdict, reason):
    found = conclude(fairdice.train(**trial(gains) | more, state_columns="x").summary)
    assert found.verdict == verdict and reason in found.reason


def test_every_summary_of_an_earlier_release_gets_a_conclusion():
    runs = [fairdice.Run(path.parent) for path in (ROOT / "tests" / "fixtures").glob("v[123]/**/summary.json")]
    assert runs and {conclude(run.summary).verdict for run in runs} == {"Cannot tell"}


def test_the_worst_off_groups_harm_falls_in_the_headline_too():
    flags = {"state_columns": "x", "minimise": "points", "fair_across": "age", "welfare": "maxmin"}
    found = conclude(fairdice.train(**trial([-2, -2]), **flags).summary)
    assert re.search(r"points for the worst-off age \(-[01][.\d]*, between -", found.reason)


def test_rules_say_that_they_hold_only_where_their_action_is_allowed():
    log = trial([1, 1])
    table = pd.read_csv("trial.csv")
    table.assign(**{MARKUP: (table.action == MARKUP) | (table.x > 0), "wait": 1}).to_csv("trial.csv", index=False)
    rules = fairdice.train(**log, state_columns="age", allowed_action_columns=[MARKUP, "wait"]).summary["rules"]
    assert rules_title(rules) == "What the policy does where that is allowed"
