"""Warnings of copied rows, stray outcomes and codes, and their silence on honest tables that look alike."""

import numpy as np
import pandas as pd
import pytest

from fairdice import Dataset
from fairdice.diagnostics.checkup import all_warnings


def people(seed=0, profiles=None):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1000, 3))
    table = pd.DataFrame(x[rng.integers(profiles, size=1000)] if profiles else x).add_prefix("state_")
    return table.assign(action=rng.integers(2, size=1000), reward=rng.normal(5, size=1000), person=range(1000))


def said(table, words, **flags):
    return [warning for warning in all_warnings(Dataset.from_frame(table, **flags)) if words in warning]


@pytest.mark.parametrize("outcome", [lambda y: y, lambda y: 1 * (y > 6.5)], ids=["measure", "rare event"])
def test_a_few_copied_rows_are_counted_unless_their_person_is_named(outcome):
    table = people().assign(reward=lambda table: outcome(table.reward))
    joined = pd.concat([table, table[:30], table[:10]])
    (warning,) = said(joined, "Copies")
    assert warning.startswith("40 of the 1,040 episodes repeat")
    assert not said(joined, "Copies", cluster_column="person") and not said(table, "Copies")


@pytest.mark.parametrize("profiles", [20, 200, 900])
@pytest.mark.parametrize("outcome", [lambda own: 1 * (own.reward > 7), lambda own: own.state_0 + own.action])
def test_people_who_are_alike_by_chance_are_no_copies(profiles, outcome):
    assert not said(people(1, profiles).assign(reward=outcome), "Copies")


@pytest.mark.parametrize("flags", [{}, {"minimise": "reward"}])
def test_a_code_for_no_value_is_named_as_the_table_spells_it(flags):
    table = people().rename(columns={"person": "id"})
    table.loc[[17, 300, 301], "reward"] = -999
    (warning,) = said(table, "Most of the variance", **flags)
    assert "'reward' comes from 3 episode(s). Episode 17 has -999, where four in five lie between 3." in warning


@pytest.mark.parametrize("outcome", [np.exp, lambda y: 1000.0 * (y > 7.5), lambda y: np.where(y > 4, y, np.nan)])
def test_skewed_rare_or_censored_outcomes_are_no_slips(outcome):
    table = people().assign(reward=lambda table: outcome(table.reward))
    assert not said(table, "Most of the variance", missing_reward="censored")


@pytest.mark.parametrize(("doctors", "sway", "warned"), [(350, 1, True), (20, 1, False), (350, 0, False)])
def test_a_code_is_named_if_it_sways_care_and_outcomes_and_has_few_people_at_a_value(doctors, sway, warned):
    rng = np.random.default_rng(0)
    doctor = rng.integers(doctors, size=1000)
    skill = rng.normal(size=doctors)[doctor]
    table = people().assign(state_ward=rng.choice(["a", "b"], 1000), state_doctor=doctor)
    table = table.assign(action=1 * (rng.normal(sway * skill) > 0), reward=rng.normal(5 + skill))
    assert [warning.split()[0] for warning in said(table, "acts as a code")] == ["'state_doctor'"] * warned


@pytest.mark.parametrize(("code", "warns"), [(999, True), (-9999, True), (0, False), (1e6 + 90, False)])
def test_a_recurring_value_far_from_the_rest_of_a_state_column_is_named_unless_it_is_0(code, warns):
    table = people().assign(state_age=1e6 + np.arange(1000) % 60)
    table.loc[:29, "state_age"] = code
    assert bool(said(table, f"'state_age' has {code:g} in 30 rows")) == warns


def test_copies_among_a_few_states_show_in_the_outcomes_digits():
    table = people(2, 60).round(4)
    assert said(pd.concat([table, table]), "Copies") and not said(table, "Copies")
    far_apart = people(2, 5).assign(reward=lambda own: (1000 * own.state_0 + 10 * own.reward).round())
    assert not said(far_apart, "Copies")
