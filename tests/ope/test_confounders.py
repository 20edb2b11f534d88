"""What a log records beside its states, and drives its decisions; and outcomes that are running totals."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairdice
from fairdice.actors.actor import Actor, Decision
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.diagnostics.checkup import all_warnings
from fairdice.diagnostics.confounders import CLUSTERS, STEP, confounders
from fairdice.learners.auto.compare.control import moves_smoothly, predictable


def care(seed, busy, people=400, steps=12):
    """Where `busy(day, step)` holds, treatment is commoner and the outcome higher. Treatment loses 0.3."""
    rng = np.random.default_rng(seed)
    person, step = np.divmod(np.arange(people * steps), steps)
    day = rng.integers(200, size=people)[person] + step
    state = rng.integers(3, size=len(step))
    action = 1 * (rng.random(len(step)) < 0.15 + 0.1 * state + 0.5 * busy(day, step))
    reward = 4 + state + 2 * busy(day, step) - 0.3 * action + rng.normal(size=len(step))
    date = (pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d")
    return pd.DataFrame({"id": person, "date": date, "state": state, "action": action, "reward": reward}), day, step


def warnings_of(table):
    return " ".join(all_warnings(fairdice.load_dataset(table)))


def test_a_schedule_is_named_until_the_state_holds_the_step():
    table, _, step = care(0, lambda _, step: step % 4 == 1)
    assert "change with the step's number" in warnings_of(table) and STEP in confounders(fairdice.load_dataset(table))
    table["state_visit"] = step
    assert "step's number" not in warnings_of(table) and not any(confounders(fairdice.load_dataset(table)))


def test_weekends_are_found_in_the_dates_until_the_state_holds_them():
    table, day, _ = care(0, lambda day, _: day % 7 >= 5)
    assert "both change with the day of the week" in warnings_of(table)
    assert "both change with" not in warnings_of(table.assign(state_weekend=1 * (day % 7 >= 5)))


@pytest.mark.parametrize("busy", [lambda day, _: day % 7 >= 5, lambda day, _: day / 200], ids=["weekends", "trend"])
@pytest.mark.parametrize("steps", [1, 12])
def test_scores_and_the_default_learner_adjust_for_the_calendar(busy, steps, tmp_path):
    table = care(0, busy, 4800 // steps, steps)[0].assign(rule=0)
    table = table.drop(columns="id").sample(frac=1, random_state=0) if steps == 1 else table
    fooled, adjusted = (
        fairdice.evaluate(dataset=own, policy_column="rule")["offline"]["gain"][0] / steps
        for own in (table.drop(columns="date"), table)
    )
    assert fooled < adjusted - 0.05 and adjusted == pytest.approx(0.3 * table.action.mean(), abs=0.06)
    fairdice.load_dataset(table).save(tmp_path / "log.npz")
    assert fairdice.train(tmp_path / "log.npz").policy.probabilities([0, 1, 2])[:, 0].mean() > 0.9


def test_a_treatment_that_begins_halfway_is_scored_unless_the_outcomes_drift_too():
    table, day, _ = care(0, lambda day, _: 0 * day, 4000, 1)
    table = table[(day >= 100) | (table.action == 0)].assign(rule=1)
    steady, drifting = (
        fairdice.evaluate(dataset=table.assign(reward=table.reward + slope * day[table.index]), policy_column="rule")
        for slope in (0, 0.01)
    )
    assert steady["offline"]["verdict"] == ["worse"] and drifting["offline"]["cannot_tell"]


@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(2, 12))
def test_a_practice_that_follows_only_the_state_raises_no_alarm(seed, people, steps):
    assert "change with" not in warnings_of(care(seed, lambda day, _: 0 * day, people, steps)[0])


def test_a_bent_rule_in_a_state_that_drifts_is_no_schedule():
    rng = np.random.default_rng(0)
    person, step = np.divmod(np.arange(4000), 20)
    state = step / 3 + 0.2 * rng.normal(size=4000)
    columns = {"state": state, "action": 1 * (np.sin(2 * state) > 0), "reward": 2 + np.cos(2 * state)}
    assert "change with" not in warnings_of(pd.DataFrame({"id": person, "step": step, **columns}))


def test_a_table_does_not_credit_a_treatment_with_the_first_visit():
    table = care(0, lambda _, step: step == 0, 1000)[0]
    policy = fairdice.train(fairdice.load_dataset(table), front_points=0).policy
    assert policy.probabilities([[0], [1], [2]])[:, 1].max() < 0.05


@pytest.mark.parametrize("timetable", [0, 1])
def test_no_model_of_single_steps_judges_heating_by_a_timetable(timetable):
    """The rooms are in use from the 8th hour, which pays. Heat only costs."""
    rng = np.random.default_rng(0)
    in_use = timetable * (np.arange(24) >= 8)
    heat = 2 + in_use + 0.6 * rng.normal(size=(150, 24))
    warmth = 18 + 2 * rng.normal(size=(150, 1)) + 0.1 * (heat.cumsum(axis=1) - heat)
    arrays = {"observations": warmth, "actions": heat, "rewards": 10 + in_use - 2 * heat}
    data = fairdice.Dataset.from_arrays(**{name: own.reshape(-1, 1) for name, own in arrays.items()}, horizon=24)
    assert predictable(build_store(data), data, AutoConfig()) == moves_smoothly(data, AutoConfig()) == (not timetable)


def by_site(seed, sites, people, steps, doses=0, noise=0.5):
    """Every other site treats more, and does better by 1.6. Treatment loses, and leaves a trace in the state."""
    rng = np.random.default_rng(seed)
    site = np.arange(people) % sites
    good = 2.0 * (site % 2) - 1
    trace, rows = np.zeros(people), []
    for step in range(steps):
        given = 0.5 * good[:, None] + 0.7 * rng.normal(size=(people, max(doses, 1)))
        given = given if doses else np.sign(given)
        reward = 5 + 0.8 * good - 0.25 * given.mean(axis=1) + noise * rng.normal(size=people)
        actions = {f"action{n}": own if doses else 1 * (own > 0) for n, own in enumerate(given.T)}
        rows.append(pd.DataFrame({"id": range(people), "step": step, "site": site, "state": trace, **actions}))
        rows[-1]["reward"] = reward
        trace = 0.5 * trace + 0.3 * given.mean(axis=1) + 0.4 * noise * rng.normal(size=people)
    return pd.concat(rows)


def test_moving_a_trace_of_treatment_does_not_move_anyone_to_a_better_site():
    data = fairdice.load_dataset(by_site(0, 60, 1200, 6), cluster_column="site")
    run = fairdice.train(data, holdout=0.3, front_points=0)
    assert run.policy.probabilities(data.observations)[:, 1].mean() < 0.05
    ((low, high),) = run.summary["offline"]["intervals"]["gain"]
    assert 0 < low < 6 * 0.25 < high


@pytest.mark.parametrize("flags", [{"cluster_column": "site"}, {"sensitive_columns": "site"}])
def test_no_table_pools_a_few_sites_that_treat_and_fare_differently(flags):
    table = by_site(0, 4, 600, 6)
    data = fairdice.load_dataset(table.assign(state=np.sign(table.state)), **flags)
    assert fairdice.train(data, front_points=0).policy.probabilities([[-1], [0], [1]])[:, 1].max() < 0.05


def test_simulators_compare_doses_within_sites():
    table = by_site(0, 100, 4000, 1, doses=2)
    table = table.assign(state=np.random.default_rng(0).normal(size=4000))
    data = fairdice.load_dataset(table, cluster_column="site")
    lower = fairdice.Policy(Lower(), data.task, {"learner": "bc"})
    assert fairdice.evaluate(lower, dataset=data)["offline"]["gain"][0] == pytest.approx(0.25 * 0.4, abs=0.08)


class Lower(Actor):
    kind = "lower-doses"

    def step(self, memory, inputs):
        return None, Decision(jnp.full((len(inputs.observation), 2), -0.4))


@pytest.mark.parametrize("flags", [{"cluster_column": "site"}, {"sensitive_columns": "site"}])
def test_long_episodes_that_a_site_or_a_group_confounds_are_found(flags):
    table = by_site(0, 4, 120, 25, doses=1, noise=0.1).assign(state=np.random.default_rng(0).normal(size=3000))
    assert len([*confounders(fairdice.load_dataset(table, **flags))]) == 1
    assert not any(confounders(fairdice.load_dataset(table.assign(site=table.id // 30), **flags)))


def test_a_site_confounds_long_episodes_even_if_the_state_gives_it_away():
    table = by_site(0, 30, 300, 25, doses=1, noise=0.1)
    assert [*confounders(fairdice.load_dataset(table, cluster_column="site"))] == [CLUSTERS]


def test_known_propensities_can_show_what_the_state_lacks():
    table, day, _ = care(0, lambda day, _: day % 7 >= 5)
    chance = 0.15 + 0.1 * table.state + 0.5 * (day % 7 >= 5)
    table["chance"] = np.where(table.action, chance, 1 - chance)
    assert [*confounders(fairdice.load_dataset(table, propensity_column="chance"))] == ["the propensities"]


def test_reweighting_claims_no_gain_that_a_group_confounds():
    data = fairdice.load_dataset(by_site(0, 2, 2000, 1), sensitive_columns="site")
    summary = fairdice.train(data, compare_candidates=False, total_train_steps=10, front_points=0).summary
    assert not summary["auto"]["improves"] and "both go with 'site'" in summary["warnings"][-1]


def test_a_running_total_is_named_but_not_a_cure_that_lasts():
    table = care(0, lambda day, _: 0 * day)[0]
    assert "running total" in warnings_of(table.assign(reward=table.groupby("id").reward.cumsum()))
    assert "running total" not in warnings_of(table.assign(reward=table.groupby("id").action.cummax()))
    assert "running total" not in warnings_of(table)
