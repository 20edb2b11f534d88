"""A treatment that is brought in while the outcome drifts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairdice
from fairdice.diagnostics.checkup import all_warnings
from fairdice.reports.conclusion import conclude

WARNING = "both change along the log's rows"


def brought_in(seed, ramp=0.8, trend=2.0, rows=2000):
    """Treatment loses 0.3. Its share rises by `ramp` over the log, and the outcome by `trend`."""
    rng = np.random.default_rng(seed)
    time, x = np.linspace(-0.5, 0.5, rows), rng.normal(size=rows)
    action = 1 * (rng.random(rows) < 0.5 + ramp * time)
    reward = 5 + x + trend * time - 0.3 * action + rng.normal(size=rows)
    return pd.DataFrame({"state": x, "action": action, "reward": reward})


def warns(table, **flags):
    return WARNING in " ".join(all_warnings(fairdice.Dataset.from_frame(table, **flags)))


@given(st.integers(0, 10**6))
def test_it_takes_a_change_in_both(seed):
    assert warns(brought_in(seed)) and not warns(brought_in(seed).sample(frac=1, random_state=0))


def test_a_change_in_one_alone_is_harmless():
    assert not any(warns(brought_in(seed, **{name: 0})) for name in ("ramp", "trend") for seed in range(20))


@pytest.mark.parametrize("column", ["state", "action", "reward"])
def test_a_table_that_is_sorted_by_a_column_has_no_order_of_its_own(column):
    table = brought_in(0, 0, 0).assign(reward=lambda own: own.reward + 2 * own.action)
    assert not warns(table.sort_values(column)) and not warns(table.sort_values(column, ascending=False))


def test_a_date_among_the_states_is_enough_and_censored_outcomes_are_left_out():
    assert not warns(brought_in(0).assign(state_day=np.arange(2000) // 20))
    assert warns(brought_in(0).assign(reward=lambda own: own.reward.mask(own.state > 1)), missing_reward="censored")


@pytest.mark.parametrize("periods", [12, 50])
def test_scoring_warns_and_the_advice_undoes_the_false_gain(periods):
    table = brought_in(0).assign(rule=1, period=np.arange(2000) * periods // 2000)
    fooled, adjusted = (
        fairdice.evaluate(dataset=table, policy_column="rule", **flags)["offline"]
        for flags in ({}, {"cluster_column": "period"})
    )
    assert fooled["verdict"] == ["better"] and WARNING in " ".join(fooled["warnings"])
    assert adjusted["gain"][0] == pytest.approx(-0.15, abs=0.07) and WARNING not in " ".join(adjusted["warnings"])
    policy = fairdice.train(fairdice.Dataset.from_frame(table, cluster_column="period")).policy
    assert policy.probabilities(np.linspace(-1, 1, 9))[:, 1].mean() < 0.2


def test_the_files_own_order_counts_too_and_holds_back_the_verdict():
    table = brought_in(0, rows=4000).assign(id=np.random.default_rng(0).permutation(4000))
    summary = fairdice.train(fairdice.load_dataset(table), holdout=0.3).summary
    conclusion = conclude(summary)
    assert summary["offline"]["verdict"] == ["better"] and conclusion.verdict == "Cannot tell"
    assert WARNING in conclusion.reason
