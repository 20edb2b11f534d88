"""A count of earlier offers in the state, beside a trait that may drive both the offers and the sales."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairdice
from fairdice.diagnostics.records import record_warnings
from fairdice.diagnostics.tallies import TALLY, tallies, tally_warnings


def offers(seed, people=600, days=8, trait=1.0, shown=False, reacts=0.0, builds=0.0):
    """Each offer loses 0.15, and adds `builds` to every later sale. Keen people buy more, and get more offers."""
    rng = np.random.default_rng(seed)
    keen = rng.normal(size=people)
    sent, luck, rows = np.zeros(people), np.zeros(people), []
    for day in range(days):
        mood = rng.normal(size=people)
        offer = 1 * (rng.logistic(size=people) < trait * keen + 0.5 * mood + reacts * luck - 0.8)
        luck = rng.normal(size=people)
        sale = 3 + 0.5 * keen + 0.3 * mood + builds * sent - 0.15 * offer + luck
        bent = {"state_age": np.cbrt(keen) * np.abs(keen) ** -0.2} if shown else {}
        columns = {"state_mood": mood, "state_sent": sent, **bent, "action": offer, "reward": sale}
        rows.append(pd.DataFrame({"episode": np.arange(people), "step": day, **columns}))
        sent = sent + offer
    return pd.concat(rows).sort_values(["episode", "step"])


def read(table):
    return fairdice.Dataset.from_frame(table, episode_end="terminal")


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.sampled_from([(2000, 2), (600, 8), (100, 120)]))
def test_the_check_up_names_the_tally(seed, size):
    (warning,) = tally_warnings(read(offers(seed, *size)))
    assert "'state_sent'" in warning and "mood" not in warning


@pytest.mark.parametrize(
    "world",
    [{"trait": 0}, {"trait": 0, "builds": 0.2}, {"shown": True}],
    ids=["no confounder", "a real effect", "a bent column shows the trait"],
)
def test_a_tally_that_hides_nothing_raises_no_alarm(world):
    assert not any(tallies(read(offers(seed, **world))) for seed in range(4))


def test_a_confounder_with_no_tally_is_left_to_the_negative_controls():
    assert not tallies(read(offers(0).drop(columns="state_sent")))


def test_the_default_sends_no_more_offers_for_it_and_no_estimate_calls_that_better():
    data = read(offers(0))
    run = fairdice.train(data, holdout=0.3)
    assert run.policy.probabilities(data.observations)[:, 1].mean() < data.actions.mean() + 0.03
    assert not run.summary["auto"]["improves"] and run.summary["offline"]["cannot_tell"] == TALLY


def test_reweighting_claims_no_gain_for_it():
    auto = fairdice.train(read(offers(0)), compare_candidates=False, total_train_steps=50).summary["auto"]
    assert not auto["improves"] and auto["cannot_tell"] == TALLY


@pytest.mark.parametrize("column", ["action", "reward"])
@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.parametrize("shifted", [False, True])
def test_a_running_figure_that_counts_its_own_row_is_named(column, mean, shifted):
    table = offers(0, 50, trait=0).reset_index(drop=True)
    total = table.groupby("episode")[column].cumsum() - shifted * table[column]
    table["state_so_far"] = total / (table.step + 1 - shifted).clip(1) if mean else total
    leaks = [own for own in record_warnings(read(table)) if "Shift it" in own]
    assert len(leaks) == (not shifted) and all("'state_so_far'" in own and column in own for own in leaks)
