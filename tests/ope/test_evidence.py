"""The doubly robust estimate and its intervals, against values that are worked out by hand or solved exactly."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import shared
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from tasks import episodes, stock, treats_the_well, visits

import fairdice
from fairdice.config.evidence import ESTIMATORS, Terms
from fairdice.data.task import ActionSpace, Task
from fairdice.evaluation.measures import MEASURES, Outcomes
from fairdice.models.directions import along_directions
from fairdice.ope.log import Log
from fairdice.ope.overlap import reach_refusal

ACTG = (
    "--state_columns age,wtkg,hemo,homo,drugs,karnof,oprior,z30,preanti,strat,symptom,cd40,cd80 --action_columns arms "
    "--reward_columns cd420,cd496 --missing_reward censored"
)


def score(table, **flags):
    return fairdice.evaluate(dataset=pd.DataFrame(table), policy_column="rule", **flags)["offline"]


def holds(scores, truth, name="mean_return", within=np.inf):
    low, high = np.array(scores["intervals"][name], float).T
    return bool(np.all((low <= truth) & (truth <= high) & (high - low < 2 * within)))


def simpson(copies=10):
    """Treatment adds 1. The sick, who score 4 less, are treated 80% of the time, and the well 20%."""
    sick, treated = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], np.array([8, 2, 2, 8]) * copies, axis=1)
    return pd.DataFrame({"state": sick, "action": treated, "reward": 5.0 + treated - 4 * sick, "rule": 1})


def test_confounding_is_removed_and_every_reference_is_the_hand_worked_one():
    found = score(simpson().assign(z=["a", "b"] * 100))
    assert simpson().query("action == 1").reward.mean() == pytest.approx(2.8)  # below the log's own 3.5
    assert (found["estimator"], found["verdict"]) == ("doubly-robust", ["better"])
    assert [*found["mean_return"], *found["gain"]] == pytest.approx([4, 0.5])
    means = {name: own["mean_return"][0] for name, own in found["references"].items()}
    assert means == pytest.approx({"logged practice": 3.5, "always 1": 4, "always 0": 3})
    never = found["references"]["always 0"]
    assert never["gain"] == pytest.approx([-0.5]) and [g["lead"][0] for g in never["groups"]] == pytest.approx([1] * 3)
    # The weights are 1.25 for 80 people and 5 for 20.
    assert found["effective_episodes"] == pytest.approx(200**2 / (80 * 1.25**2 + 20 * 5**2), rel=0.1)


def test_a_rule_that_copies_the_logged_action_gains_nothing():
    table = simpson().assign(rule=lambda own: own.action)
    assert score(table)["gain"] == pytest.approx([0], abs=1e-9)


def test_the_small_effects_of_many_levels_are_not_shrunk_where_they_may_confound():
    """A level has 40 rows and a variance of 1 / 16, so a random effect keeps about 0.7 of its mean."""
    rng = np.random.default_rng(0)
    levels = rng.integers(30, size=(4, 1200))
    prognosis = np.take_along_axis(rng.normal(size=(4, 30)), levels, axis=1).sum(axis=0) / 4
    table = {f"state_{place}": [f"v{level}" for level in own] for place, own in enumerate(levels)}
    table = pd.DataFrame(table).assign(action=rng.integers(2, size=1200), reward=rng.normal(prognosis), chance=0.5)

    def kept(**reading):
        expected = Log(fairdice.Dataset.from_frame(table, **reading), np.ones(1200, bool), 0).expected_rewards
        return np.polyfit(prognosis, expected.mean(axis=(1, 2)), 1)[0]

    assert kept() == pytest.approx(np.polyfit(prognosis, table.reward, 1)[0], abs=0.03)
    assert kept(propensity_column="chance") < 0.8


def on_a_map(dose, effect=0.0, confounds=1.0):
    """Decisions follow a chequered map in two of six columns. So do outcomes, as far as it `confounds`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 6))
    need = np.tanh(3 * np.sin(2.5 * x[:, 0]) * np.sin(2.5 * x[:, 1]))
    action = need + rng.normal(size=2000) if dose else 1 * (rng.random(2000) < special.expit(1.5 * need))
    reward = 2 * confounds * need + effect * action + rng.normal(size=2000)
    return pd.DataFrame(x).add_prefix("state_").assign(action=action, reward=reward, rule=0.7 if dose else 1)


@pytest.mark.parametrize("dose", [False, True])
def test_a_map_that_drives_decisions_and_outcomes_is_warned_of_and_earns_no_verdict(dose, caplog):
    assert score(on_a_map(dose))["verdict"] == ["unclear"] and "learned it only in part" in caplog.text


@pytest.mark.parametrize("dose", [False, True])
def test_a_map_that_drives_outcomes_only_through_the_decisions_is_no_confounder(dose, caplog):
    table = on_a_map(dose, effect=2, confounds=0)
    assert score(table)["gain"] == pytest.approx([2 * (table.rule - table.action).mean()], rel=0.1)
    assert "learned it only in part" not in caplog.text


def with_a_final_outcome(prognosis, people=600, steps=8):
    """Treatment does nothing, but follows the prognosis. One outcome is measured at the end, and one always."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(people, 1, 6)).repeat(steps, axis=1)
    actions = 1 * (rng.random((people, steps)) < special.expit(0.8 * prognosis(x)))
    rewards = np.stack([prognosis(x), x[:, :, 5]], axis=2) + 0.5 * rng.normal(size=(people, steps, 2))
    rewards[:, :-1, 0] = 0
    return episodes(x, actions, rewards)


def test_a_final_outcome_is_learned_from_the_last_step_alone():
    data = with_a_final_outcome(lambda x: x[..., :5].sum(axis=-1) / 2)
    errors = Log(data, np.ones(data.episodes, bool), 0).reward_errors.reshape(data.episodes, -1, 2)
    assert not errors[:, :-1, 0].any()
    assert [errors[:, -1, 0].std(), errors[:, :, 1].std()] == pytest.approx([0.5, 0.5], rel=0.08)


def test_a_pattern_in_a_final_outcome_is_tested_against_every_decision_before_it():
    data = with_a_final_outcome(lambda x: 2.0 * (np.sum(x[..., :5] > 0.3, axis=-1) >= 3) - 0.6)
    assert Log(data, np.ones(data.episodes, bool), 0).missed_rewards[:, 0].any()


def hidden_driver(count=4000):
    """What drove the decision is not in the state, but the chances are known. Action 1 pays 1 more."""
    rng = np.random.default_rng(0)
    hidden = rng.random(count) < 0.5
    treated = np.where(hidden, 0.8, 0.2)
    action = 1 * (rng.random(count) < treated)
    table = {"state": rng.normal(size=count), "action": action, "reward": action + 2.0 * hidden, "rule": 1}
    return pd.DataFrame(table).assign(chance=np.where(action, treated, 1 - treated), treated=treated)


def test_known_propensities_remove_what_the_state_cannot():
    assert holds(score(hidden_driver(), propensity_column="chance"), 2, within=0.1)
    assert not holds(score(hidden_driver()), 2)


@pytest.mark.parametrize(("wrong", "cause"), [("treated", "contradicts its propensity"), ("sure", "should average 1")])
def test_propensities_that_the_log_contradicts_give_no_figure(wrong, cause):
    table = hidden_driver().assign(state=lambda own: own.treated, sure=0.95)
    found = score(table, propensity_column=wrong)
    assert found["mean_return"] == [None] and cause in found["cannot_tell"]


def test_a_rule_that_keeps_some_logged_actions_is_not_blamed_on_true_propensities():
    table = hidden_driver().assign(rule=lambda own: np.where(np.arange(len(own)) % 4, own.action, 1))
    found = score(table, propensity_column="chance")
    assert found["mean_return"] == [None] and "leave --propensity_column out" in found["cannot_tell"]


def test_the_interval_is_that_of_the_clusters_means():
    rng = np.random.default_rng(0)
    ward = np.repeat(np.arange(20), 100)
    table = pd.DataFrame({"state": 1, "action": np.arange(2000) % 2, "rule": 1, "ward": ward})
    table["reward"] = rng.normal(size=20)[ward] + 0.1 * rng.normal(size=2000)
    means = table.query("action == 1").groupby("ward").reward.mean()
    expected = stats.t.interval(0.95, 19, means.mean(), stats.sem(means))
    found = score(table, cluster_column="ward")
    assert found["clusters"] == 20 and found["intervals"]["mean_return"][0] == pytest.approx(expected, abs=0.06)
    assert np.ptp(score(table)["intervals"]["mean_return"]) < np.ptp(expected) / 4
    assert "about 2 clusters" in score(table.assign(ward=ward // 10), cluster_column="ward")["cannot_tell"]


@pytest.mark.parametrize("steps", [1, 8])
def test_a_site_that_drives_decisions_and_outcomes_is_adjusted_for(steps):
    """Every other site scores 3 more, and treats 80% of the time where the others treat 20%. Treating costs 0.5."""
    rng = np.random.default_rng(0)
    person = np.arange(2400) // steps
    good = person % 2
    action = 1 * (rng.random(2400) < 0.2 + 0.6 * good)
    table = {"id": person, "step": np.arange(2400) % steps, "state": 0, "ward": person % 12, "action": action}
    table |= {"reward": 5 + 3 * good - 0.5 * action + rng.normal(size=2400), "rule": 1}
    assert holds(score(table, cluster_column="ward"), -0.25 * steps, "gain", within=0.2 * steps)


def test_whole_sites_that_were_assigned_an_action_still_get_an_answer():
    rng = np.random.default_rng(0)
    ward = np.arange(1200) % 30
    table = {"state": rng.normal(size=1200), "ward": ward, "action": ward % 2, "rule": 1}
    table["reward"] = 2 * (ward % 2) + 0.5 * rng.normal(size=30)[ward] + rng.normal(size=1200)
    assert holds(score(table, cluster_column="ward"), 1, "gain", within=0.7)


def test_censored_outcomes_are_made_up_for_by_people_like_them():
    table = simpson(50)
    table.loc[(table.state == 1) & (table.index % 4 > 0), "reward"] = np.nan
    found = score(table, missing_reward="censored")
    assert table.reward.mean() > 4.4 and [*found["logged_mean_return"], *found["mean_return"]] == pytest.approx(
        [3.5, 4]
    )
    table.loc[table.state == 1, "reward"] = np.nan
    assert "hardly ever seen" in score(table, missing_reward="censored")["cannot_tell"]


@pytest.mark.parametrize(("steps", "noise"), [(3, 0), (8, 0), (8, 1)])
def test_those_who_are_lost_count_for_the_steps_that_they_missed(steps, noise):
    """Each step pays the action, and 2 more to the well. The sick leave at a rate of 15% a step."""
    rng, count = np.random.default_rng(0), 1500
    well, action = np.arange(count)[:, None] % 2, rng.integers(2, size=(count, steps))
    lost = np.cumsum((rng.random((count, steps)) < 0.15) & (well == 0), axis=1)
    columns = np.broadcast_arrays(*np.indices((count, steps)), well, action, np.where(lost, np.nan, action + 2 * well))
    table = pd.DataFrame(dict(zip(("id", "step", "state", "action", "reward"), map(np.ravel, columns), strict=True)))
    table = table.assign(rule=1, state2=noise * rng.normal(size=len(table)))[np.cumsum(lost > 0, axis=1).ravel() <= 1]
    found = score(table, missing_reward="censored")
    assert found["mean_return"] == pytest.approx([2 * steps], rel=0.01)
    assert found["logged_mean_return"] == pytest.approx([1.5 * steps], rel=0.02)


def treating_all(data):
    columns = {"episode": data.episode_of, "action": data.actions, "reward": data.rewards[:, 0], "rule": 1}
    return pd.DataFrame(data.observations).add_prefix("state_").assign(**columns)


@pytest.mark.parametrize("delayed", [0, -0.5])
def test_over_many_steps_an_effect_that_comes_a_step_late_counts_once(delayed):
    """Treatment adds 0.3 at once, and `delayed` at the next of eight steps, which no state shows."""

    def effect(treated):
        return 0.3 * treated + delayed * np.pad(treated[:, :-1], ((0, 0), (1, 0)))

    for seed in range(3):
        data, prognosis = visits(seed, treats_the_well, effect, people=500)
        true = special.expit(-prognosis).mean() * (8 * 0.3 + 7 * delayed)
        assert holds(score(treating_all(data)), true, "gain", within=1.3)


def test_a_late_effect_that_is_none_on_average_is_within_the_interval():
    """Each of six treatments adds 0.3 to the last outcome where the state is positive, and takes as much where not."""
    rng = np.random.default_rng(0)
    x, luck = rng.normal(size=(2, 1000, 6))
    treated = rng.integers(2, size=x.shape)
    rewards = (5 + 0.3 * np.sum(treated * np.sign(x), axis=1, keepdims=True) + luck) * (np.arange(6) == 5)
    found = score(treating_all(episodes(x[:, :, None], treated, rewards)).assign(rule=1 * (x > 0).ravel()))
    assert found["gain"][0] < 0.5 and holds(found, 6 * 0.3 / 2, "gain")


def test_a_rule_that_walks_in_circles_is_seen_to_beside_a_noisy_column():
    """Six places lie in a ring, numbered out of order. A step from the last to the first pays 1.

    The log goes either way at random. The rule goes forward, but back from the third, so it is seldom paid.
    """
    rng = np.random.default_rng(0)
    forward = rng.integers(2, size=(300, 20))
    place = (np.cumsum(2 * forward - 1, axis=1) - (2 * forward - 1)) % 6
    x = np.stack([np.array([3, 0, 5, 1, 4, 2])[place], rng.normal(size=place.shape)], axis=2)
    found = score(
        treating_all(episodes(x, forward, 1.0 * (place == 5) * forward)).assign(rule=1 * (place != 2).ravel())
    )
    assert holds(found, 0, within=0.5)


def test_many_fixed_categories_do_not_keep_a_small_log_from_an_answer():
    """Treating raises a marker by 1 at the next of 8 steps, and the marker is the reward. 80 people have 79 flags."""
    rng = np.random.default_rng(0)
    actions = 1 * (rng.random((80, 8)) < 0.3)
    marker = 0.3 * rng.normal(size=(80, 8)) + np.pad(actions[:, :-1], [(0, 0), (1, 0)])
    table = {"id": np.arange(640) // 8, "step": np.arange(640) % 8, "state": marker.ravel(), "action": actions.ravel()}
    table |= {
        f"state_{place}": np.repeat([f"v{level}" for level in rng.integers(20, size=80)], 8) for place in range(4)
    }
    assert holds(score(table | {"reward": marker.ravel(), "rule": 1}), 7, within=2)


def test_a_kept_treatment_counts_at_every_step_for_those_whom_it_suits():
    """Treatment adds the person's trait to the next marker, which is the reward. The log changes it 8% of the time.

    The rule treats if the trait is positive, so each of the last 11 steps pays the mean of its positive part.
    """
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(400, 1)).repeat(12, axis=1)
    kept = np.cumsum(rng.random((400, 13)) < np.append(0.5, np.full(12, 0.08)), axis=1) % 2
    marker = np.zeros((400, 12))
    marker[:, 1:] = (trait * kept[:, 1:])[:, :-1] + 0.5 * rng.normal(size=(400, 11))
    columns = {"state_0": trait, "state_1": marker, "state_2": kept[:, :-1], "action": kept[:, 1:], "reward": marker}
    table = {name: own.ravel() for name, own in (columns | {"rule": 1 * (trait > 0)}).items()}
    found = score(table | {"id": np.arange(4800) // 12, "step": np.arange(4800) % 12})
    assert holds(found, 11 * trait.clip(0).mean(), within=1.2)


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_that_drives_a_marker_past_the_logs_range_is_not_credited_with_the_trend_within_it(seed):
    """Treatment builds the marker up to 1.5, but it pays sin(3 x), and the log keeps it near 0."""
    rng = np.random.default_rng(seed)

    def play(actions):
        marker = np.zeros(actions.shape)
        for step in range(1, 30):
            marker[:, step] = 0.9 * marker[:, step - 1] + 0.15 * actions[:, step - 1] + rng.normal(0, 0.06, 100)
        return marker, np.sin(3 * marker) + rng.normal(0, 0.2, marker.shape)

    actions = rng.integers(-1, 2, size=(100, 30))
    marker, reward = play(actions)
    table = {"id": np.arange(3000) // 30, "state": marker.ravel(), "action": actions.ravel(), "reward": reward.ravel()}
    found = score(table | {"rule": 1})
    assert found["cannot_tell"] or holds(found, play(1 + 0 * actions)[1].sum(axis=1).mean())


@pytest.mark.parametrize(("shift", "refused"), [((2, 2), False), ((2.7, 2.7), True), ((0.3, -0.3), True)])
def test_a_mean_state_is_beyond_the_log_from_its_99th_percentile_in_any_direction(shift, refused):
    """Two standard normal columns go closely together. That percentile is 2.33, and a gap of 0.6 is six deviations."""
    rng = np.random.default_rng(0)
    states = rng.normal(size=(5000, 1)) + 0.07 * rng.normal(size=(5000, 2))
    centred = states - states.mean(axis=0)
    occupancy = 1 + centred @ np.linalg.solve(np.cov(states.T), shift)
    assert (reach_refusal(along_directions(states, 2), occupancy) is not None) == refused


def test_a_lasting_confounder_that_the_state_lacks_is_warned_of_and_earns_no_verdict(caplog):
    """Treatment does nothing, but the well get more of it."""
    found = score(treating_all(visits(0, treats_the_well, people=500, seen=False)[0]))
    assert found["gain"][0] > 1 and holds(found, 0, "gain") and found["verdict"] == ["unclear"]
    assert "Something lasting" in caplog.text


def test_decisions_that_react_to_the_last_outcome_are_no_sign_of_a_confounder(caplog):
    rng = np.random.default_rng(0)
    x, luck = rng.normal(size=(2, 500, 8))
    treated = 1 * (rng.logistic(size=x.shape) < 2 * np.pad(luck[:, :-1], ((0, 0), (1, 0))))
    found = score(treating_all(episodes(x[:, :, None], treated, 5 + 0.3 * treated + luck)))
    assert holds(found, 8 * 0.3 / 2, "gain", within=0.5) and "Something lasting" not in caplog.text


def test_in_long_episodes_a_high_return_so_far_does_not_make_an_effect_count_twice():
    """Treatment adds 1 at each of 120 steps. The return so far also shows a prognosis that the state lacks."""
    data = visits(0, lambda own, rng: rng.integers(2, size=own.shape), lambda own: own, 100, 120, seen=False)[0]
    assert score(treating_all(data))["gain"][0] == pytest.approx(60, rel=0.1)


@pytest.mark.parametrize("noise", [0, 1], ids=["a table", "features"])
def test_a_cost_that_builds_up_where_no_state_shows_it_outweighs_what_is_paid_at_once(noise):
    """Never acting forgoes 30, and lets a stock of 2 decay by 0.5% a step. Each unit of it costs 0.5 a step."""
    table = treating_all(stock(0, -0.5, count=200, seen=False)).assign(rule=0)
    table["state_0"] = noise * np.random.default_rng(0).normal(size=len(table))
    assert holds(score(table), np.sum(1 - 0.995 ** np.arange(300)) - 30, "gain", within=20)


def test_a_few_steps_need_no_state_that_remembers():
    """Only three 1s in a row pay, and the state never shows how many there were."""
    action = np.random.default_rng(0).integers(2, size=(2000, 3))
    reward = np.outer(action.all(axis=1), [0, 0, 1])
    table = {
        "id": np.arange(6000) // 3,
        "step": np.arange(6000) % 3,
        "action": action.ravel(),
        "reward": reward.ravel(),
    }
    found = score(table | {"state": 1, "rule": 1})
    assert holds(found, 1, within=0.1) and found["effective_episodes"] < 1200


def walk(moves, pay, rule, count, steps, rng, blur=0):
    """A table of uniformly random actions from state 0, and the rule's exact return. `pay` is (steps, S, A)."""
    state, rows, value = np.zeros(count, int), [], np.zeros(len(rule))
    for step in range(steps):
        action = rng.integers(moves.shape[1], size=count)
        shown = pd.DataFrame(np.eye(len(rule))[state] + blur * rng.normal(size=(count, len(rule)))).add_prefix("state")
        reward = pay[step, state, action] + rng.normal(size=count)
        rows.append(shown.assign(id=range(count), step=step, action=action, rule=rule[state], reward=reward))
        state = (moves[state, action].cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)
        value = (pay[steps - 1 - step] + moves @ value)[np.arange(len(rule)), rule]
    return pd.concat(rows), value[0]


@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1), st.integers(6, 30))
def test_a_long_walk_on_few_states_gets_its_exact_return(seed, steps):
    rng = np.random.default_rng(seed)
    moves, pay = rng.dirichlet(np.full(6, 0.3), (6, 3)), np.tile(rng.normal(size=(6, 3)), (steps, 1, 1))
    table, truth = walk(moves, pay, rng.integers(3, size=6), 400, steps, rng)
    found = score(table)
    width = np.ptp(found["intervals"]["mean_return"])
    assert found["value_model"] == "table of states" and abs(found["mean_return"][0] - truth) < width < 0.4 * steps


@pytest.mark.parametrize("blur", [0, 0.01])
def test_a_world_that_changes_with_time_is_not_averaged_over_it(blur):
    """Action 1 leads up a ladder, one rung a step. AccruedReturns on the top pays in the last step alone."""
    moves = np.eye(4)[[[0, 1], [0, 2], [0, 3], [0, 3]]]
    pay = np.zeros((8, 4, 2))
    pay[-1, 3] = 10
    table, truth = walk(moves, pay, np.ones(4, int), 1000, 8, np.random.default_rng(0), blur)
    found = score(table)
    assert truth == 10 and found["mean_return"] == pytest.approx([10], abs=1.2) and found["verdict"] == ["better"]


def test_a_real_end_at_the_last_step_is_not_taken_for_the_usual_hazard():
    """Half of the episodes really end at their tenth step. The others are cut off there."""
    step, episode = np.arange(2000) % 10, np.arange(2000) // 10
    action = np.random.default_rng(0).integers(2, size=2000)
    table = {"id": episode, "step": step, "state": 1, "action": action, "reward": action, "rule": 1}
    assert score(table | {"terminal": (step == 9) & (episode % 2 == 0)})["mean_return"] == pytest.approx([10])


def test_being_cut_off_for_ones_state_is_no_gain_for_a_policy():
    """Actions do nothing. Those in state 1 earn 1 a step and stay, and most of the others leave at once."""
    rng = np.random.default_rng(0)
    state = np.arange(2000) % 2
    lengths = np.where(state | (rng.random(2000) < 0.2), 10, 1)
    own = np.repeat(state, lengths)
    table = {"id": np.repeat(np.arange(2000), lengths), "state": own, "reward": own, "rule": 1}
    assert score(table | {"action": rng.integers(2, size=len(own))})["gain"] == pytest.approx([0], abs=0.1)


@pytest.mark.parametrize("estimator", ["doubly-robust", "fqe"])
def test_fishwood_gets_its_ten_fish(estimator):
    """Tossing a coin spends half of 200 steps fishing, with a catch one time in ten."""
    rng = np.random.default_rng(0)
    action = 1 * (rng.random((100, 200)) > 0.15)
    state = np.hstack([np.ones((100, 1), int), action[:, :-1]]).ravel()
    rewards = np.eye(2)[state] * (rng.random((20_000, 2)) < [0.1, 0.9])
    ends = np.arange(20_000) % 200 == 199
    log = fairdice.Dataset.from_arrays(observations=state, actions=action.ravel(), rewards=rewards, terminals=ends)
    found = fairdice.evaluate(fairdice.train(log.select([0]), learner="random"), dataset=log, estimator=estimator)[
        "offline"
    ]
    assert found["estimator"] == estimator and holds(found, [9.95, 90.45], within=2)


def test_no_figure_leaves_what_the_rewards_allow():
    """The goal pays 1 and ends the episode, so no return passes 1, however long an episode is."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(40):
        place = 0
        for step in range(25):
            action = int(rng.random() < 0.55)
            after = max(0, place + 2 * action - 1)
            rows.append((episode, step, place + 0.01 * rng.normal(), action, after == 4, after == 4, 1))
            if (place := after) == 4:
                break
    table = pd.DataFrame(rows, columns=["id", "step", "state", "action", "reward", "terminal", "rule"])
    for estimator in ("auto", "fqe"):
        found = score(table, estimator=estimator, gamma=0.9)
        figures = [*found["mean_return"], *found["intervals"]["mean_return"][0], found["value"]]
        assert found["cannot_tell"] or all(0 <= figure <= 1 for figure in figures if figure is not None)
    assert holds(score(table), 1)


def test_an_action_that_never_paid_in_few_tries_may_still_pay():
    action = np.arange(2000) % 50 == 0
    table = {"state": 1, "action": 1 * action, "reward": 1 * (np.arange(2000) % 30 == 1), "rule": 1, "chance": 0.98}
    found = score(pd.DataFrame(table).assign(chance=np.where(action, 0.02, 0.98)), propensity_column="chance")
    low, high = found["intervals"]["mean_return"][0]
    assert low == 0 and high == pytest.approx(stats.beta.ppf(0.975, 1, 40), rel=0.25)  # Clopper and Pearson's
    assert found["verdict"] == ["unclear"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"action": 1 * (np.arange(200) % 34 == 0)}, "about 6 logged decisions"),
        ({"action": lambda own: own.action * own.state}, "leaves the data's support"),
        ({"rule": "surgery"}, "100% of its decisions"),
    ],
)
def test_what_the_log_cannot_answer_gets_a_reason_and_no_figure(cli, change, cause):
    simpson().assign(**change).to_csv("log.csv", index=False)
    found = json.loads(cli("evaluate --dataset log.csv --policy_column rule --json").out)["offline"]
    assert cause in found["cannot_tell"] and found["verdict"] == ["cannot tell"]
    assert (found["mean_return"], found["gain"], found["score"], found["value"]) == ([None], [None], None, None)
    printed = cli("evaluate --dataset log.csv --policy_column rule").out
    row = next(line for line in printed.splitlines() if line.startswith("policy"))
    assert "cannot tell" in row and cause in printed and "no end" not in printed


def test_a_gap_in_a_continuous_states_support_is_found():
    rng = np.random.default_rng(0)
    state = rng.normal(size=(500, 3))
    action = 1 * ((rng.random(500) < 0.5) & (state[:, 0] < np.quantile(state[:, 0], 0.8)))
    found = score(pd.DataFrame(state).add_prefix("state").assign(action=action, reward=rng.normal(size=500), rule=1))
    assert found["unsupported_share"] == pytest.approx(0.2, abs=0.04) and found["verdict"] == ["cannot tell"]


def test_one_unsupported_decision_in_a_long_episode_is_warned_of():
    step = np.arange(3000) % 100
    action = np.random.default_rng(0).integers(2, size=3000) * (step > 0)
    found = score(
        {"id": np.arange(3000) // 100, "step": step, "state": step > 0, "action": action, "reward": action, "rule": 1}
    )
    assert found["unsupported_share"] == pytest.approx(0.01, abs=0.002) and "about 1.0 times" in " ".join(
        found["warnings"]
    )


def test_an_outcome_that_never_varies_gets_no_verdict():
    found = score(simpson().assign(reward_harm=0))
    assert found["verdict"] == ["better", "cannot tell"] and found["intervals"]["mean_return"][1] == [None, None]


def test_the_confounder_that_would_erase_a_gain_is_the_hand_worked_one():
    """With errors of +-1 and chances of 1/2, odds of L move the value by (1 - 1 / L) / 2. The gain is 1/4."""
    action, error = np.arange(4000) % 2, np.arange(4000) // 2 % 2 * 2 - 1
    found = score({"state": 1, "action": action, "reward": 0.5 * action + error, "rule": 1})
    assert found["confounding"] == pytest.approx([2], rel=0.03)
    assert 1 < found["intervals"]["confounding"][0][0] < 2 < found["intervals"]["confounding"][0][1]


def test_actg_175_as_it_is_gives_the_trials_own_means(cli):
    lines = shared("actg175/ACTG175.txt").read_text().splitlines()
    with open("trial.txt", "w") as file:  # noqa: PTH123
        file.writelines(f"{line} {1 if number else 'rule'}\n" for number, line in enumerate(lines))
    found = json.loads(cli("evaluate --dataset trial.txt --policy_column rule --json", ACTG).out)["offline"]
    assert holds(found, [403.2, 341.3], within=25) and found["verdict"][0] == "better"  # 341.3 among those seen
    for arm, mean in enumerate([336.1, 403.2, 372.0, 374.3]):
        low, high = found["references"][f"always {arm}"]["intervals"]["mean_return"][0]
        assert low < mean < high


def test_the_uniform_policy_from_open_bandits_thompson_log_agrees_with_its_own_log():
    columns = {"state_columns": "position,user_feature_0,user_feature_1", "action_columns": "item_id"}
    columns |= {"reward_columns": "click", "propensity_column": "propensity_score"}
    uniform = fairdice.train(shared("open-bandit/random-men.csv.gz"), learner="random", **columns)
    found = fairdice.evaluate(uniform, dataset=shared("open-bandit/bts-men.csv.gz"))["offline"]
    assert found["mean_return"][0] > 0.001 and holds(found, 0.0046, within=0.01) and found["verdict"] == ["unclear"]
    assert "training data" not in " ".join(found["warnings"])


@pytest.mark.parametrize("name", MEASURES)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 0.5, 1, 3]))
def test_every_measure_keeps_leading_axes_and_never_falls_with_a_return(name, seed, alpha):
    rng, task = np.random.default_rng(seed), Task((1,), ActionSpace((0, 1)), ("a", "b", "c"))
    stacked, terms = 0.1 + rng.random((4, 5, 7)), Terms.of({"alpha": alpha, "preference": [1, 0, 2]})
    less, more = (MEASURES[name](Outcomes.of(own), terms, task) for own in (stacked, stacked + rng.random(7)))
    assert less.shape == (4, 5) and (less <= more).all()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_scores_its_kind_of_action_and_refuses_the_other(name):
    rng = np.random.default_rng(0)
    dose = pd.DataFrame({"state": rng.normal(size=600), "action": rng.random(600), "rule": 0.75})
    dose["reward"] = 4 * dose.action + 1 + 0.1 * rng.normal(size=600)
    own, other = (dose, simpson()) if name in ("model", "kernel") else (simpson(), dose)
    found = score(own, estimator=name)
    assert found["estimator"] == name and holds(found, 4, within=0.7) and found["verdict"] == ["better"]
    with pytest.raises(fairdice.InputError, match=f"--estimator {name} is for"):
        score(other, estimator=name)


def dosing(rule):
    """The well get more. The response is -(dose - 1)^2, and the log's doses have a mean of 0 and a variance of 2."""
    rng = np.random.default_rng(0)
    state, deviation, noise = rng.normal(size=(3, 3000))
    table = pd.DataFrame({"state": state, "action": state + deviation})
    return table.assign(reward=9 + 3 * state - (table.action - 1) ** 2 + noise, rule=rule(table))


def test_one_dose_is_scored_by_the_rows_near_it():
    """Half of a dose more than is usual loses 1 + 1 / 4, where the log loses 2 + 1."""
    found = score(dosing(lambda table: table.state + 0.5))
    assert found["estimator"] == "kernel" and holds(found, 1.75, "gain", within=0.4) and found["confounding"][0] > 1.5


def test_a_dose_that_such_people_never_got_gets_no_figure():
    assert "support" in score(dosing(lambda table: (-3 * np.sign(table.state)).astype(float)))["cannot_tell"]


def test_the_kernel_refuses_episodes_of_several_steps():
    data = visits(0, lambda prognosis, rng: rng.normal(prognosis)[:, :, None], people=20)[0]
    with pytest.raises(fairdice.InputError, match="episodes of one step"):
        fairdice.train(data, learner="random", holdout=0.5, estimator="kernel")
