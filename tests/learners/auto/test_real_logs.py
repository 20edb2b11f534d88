"""The default learner on shapes that real tables have: fixed profiles, idle categories, sites, protocols, no ends."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tasks import episodes

import fairdice
from fairdice import Dataset
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.diagnostics.checkup import all_warnings
from fairdice.diagnostics.coverage import ONE_ACTION_PER_STATE
from fairdice.diagnostics.stops import UNMARKED_ENDS, unmarked_ends
from fairdice.learners.auto.compare.training import horizon
from fairdice.learners.auto.reweight.transitions import read_transitions
from fairdice.maths.arrays import recur
from fairdice.models.protocols import protocol_tree
from fairdice.models.support import action_probabilities
from fairdice.ope.log import Log
from fairdice.ope.tabular import features_explain_more

SEEDS = st.integers(0, 10**6)


def test_states_recur_only_if_other_episodes_show_them_too():
    person = np.repeat(np.arange(50), 10)
    assert recur(person % 10, person) and recur(np.arange(500) % 20, person)
    assert not recur(person, person) and not recur(np.arange(500), person)


def test_a_profile_that_repeats_at_every_step_still_gives_a_policy_for_new_people():
    """Action 1 pays the first entry more."""
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(200, 1, 2)).repeat(6, axis=1), rng.integers(2, size=(200, 6))
    policy = fairdice.train(episodes(x, actions, 5 + actions * x[:, :, 0] + rng.normal(size=(200, 6)))).policy
    new = rng.normal(size=(1000, 2))
    assert (policy.probabilities(new)[:, 1] - 0.5) @ new[:, 0] > 0.9 * np.abs(new[:, 0]).sum() / 2


def categories(seed, effect, noise):
    """Four columns of four levels, drawn anew at each step. Action 1 pays their `effect` more."""
    rng = np.random.default_rng(seed)
    levels, actions = rng.integers(4, size=(400, 5, 4)), rng.integers(2, size=(400, 5))
    rewards = 5 + actions * effect(levels) + noise * rng.normal(size=actions.shape)
    return episodes(np.eye(4)[levels].reshape(400, 5, 16), actions, rewards)


def by_first_column(levels):
    return levels[..., 0] % 2 - 0.5


def by_parity(levels):
    return levels.sum(axis=-1) % 2 - 0.5


@given(SEEDS)
def test_a_table_is_thin_only_if_a_regression_finds_the_effects_better(seed):
    for effect, thin in ((by_first_column, True), (by_parity, False)):
        log = Log(categories(seed, effect, 0.5), np.ones(400, bool), 0)
        assert features_explain_more(log.x, log.states, log.data, log.line) == thin
        assert not (thin and log.suits_table)


def test_idle_columns_of_categories_do_not_hide_an_effect():
    """Each of five steps can gain 0.25."""
    run = fairdice.train(categories(0, by_first_column, 1))
    levels = np.random.default_rng(1).integers(4, size=(1000, 4))
    treated = run.policy.probabilities(np.eye(4)[levels].reshape(1000, 16))[:, 1]
    assert np.mean((treated - 0.5) * by_first_column(levels)) > 0.24
    assert run.summary["auto"]["interval"][0] < 1.25 < run.summary["auto"]["interval"][1]


def sites(count, effect, rows=1200):
    """Every other site scores 3 more, and treats 80% of its people where the others treat 20%."""
    rng = np.random.default_rng(0)
    site = np.arange(rows) % count
    action = 1 * (rng.random(rows) < np.where(site % 2, 0.8, 0.2))
    table = {"state": rng.normal(size=rows), "action": action, "site": site}
    table["reward"] = 5 + 3 * (site % 2) + effect * action + rng.normal(size=rows)
    return Dataset.from_frame(pd.DataFrame(table), cluster_column="site")


@pytest.mark.parametrize("count", [2, 12, 24])
def test_sites_are_no_confounder(count):
    run = fairdice.train(sites(count, -0.6))
    low, high = run.summary["auto"]["interval"]
    assert run.policy.probabilities([[0.0]])[0, 1] < 0.01 and 0 < low < 0.3 < high
    assert any(f"clusters ({count}) are too few" in warning for warning in run.summary["warnings"]) == (count < 20)


def test_reweighting_holds_out_whole_clusters():
    log = read_transitions(build_store(sites(12, 0)), 10**6, 96)
    folds = pd.Series(log.folds(0)).groupby(log.rows % 12)
    assert (folds.nunique() == 1).all() and folds.first().nunique() == 4
    assert not fairdice.train(sites(4, 0), compare_candidates=False, total_train_steps=1).summary["auto"]["improves"]


def test_many_actions_times_outcomes_still_get_a_model_of_their_effects():
    """Of 30 actions, the first two pay 1 more on all 7 outcomes, each on its own side of 0."""
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(1500, 1, 1)), rng.integers(30, size=(1500, 1))
    rewards = 5 + (actions == (x[:, :, 0] > 0))[:, :, None] + 0.3 * rng.normal(size=(1500, 1, 7))
    assert fairdice.train(episodes(x, actions, rewards)).policy.act([[-1.0], [1.0]]).tolist() == [0, 1]


def test_care_that_follows_a_change_from_baseline_claims_no_gain_where_it_has_none():
    """Those who changed much, either way, are treated and do worse. Neither column shows that by itself."""
    rng = np.random.default_rng(0)
    baseline, change, other = rng.normal(size=(3, 2000))
    treated = 1 * (rng.random(2000) < np.where(np.abs(change) > 0.7, 0.75, 0.25))
    x = np.column_stack([baseline, baseline + 0.1 * change, other])
    rewards = 10 - np.abs(change) + rng.normal(size=2000)
    run = fairdice.train(episodes(x[:, None], treated[:, None], rewards[:, None, None]), cross_fit=2)
    assert not run.summary["auto"]["improves"]
    never = run.summary["offline"]["references"]["always 0"]
    low, high = never["intervals"]["gain"][0]
    assert low < 0 < high


def test_a_long_tail_of_rare_actions_does_not_hide_what_the_common_ones_do():
    def share_advised_best(rng):
        x = rng.normal(size=(2000, 1, 3))
        rare = rng.random((2000, 1)) < 0.08
        actions = np.where(rare, rng.integers(2, 22, (2000, 1)), rng.integers(2, size=(2000, 1)))
        rewards = rng.normal(5 + 0.4 * (actions == 1) * np.sign(x[:, :, 0]) - 0.2 * rare)
        advice = fairdice.train(episodes(x, actions, rewards[:, :, None])).policy.probabilities(x[:, 0])
        return advice[np.arange(2000), 1 * (x[:, 0, 0] > 0)].mean()

    assert np.mean([share_advised_best(np.random.default_rng(seed)) for seed in range(4)]) > 0.8


def test_copied_rows_are_named_and_so_is_the_candidate_that_they_cost():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 3))).add_prefix("state_").assign(action=rng.integers(3, size=500))
    table["reward"] = 5 + 3 * (table.action == 1) * table.state_0 + 0.1 * rng.normal(size=500)
    warnings = " ".join(fairdice.train(Dataset.from_frame(pd.concat([table, table]))).summary["warnings"])
    assert "500 of the 1,000" in warnings and "seems to lead, but held-out episodes cannot tell" in warnings
    assert not any("Copies" in warning for warning in all_warnings(Dataset.from_frame(table)))


def protocol(x):
    return 1 * (x[:, 0] > 0.3) + 2 * ((x[:, 1] > 0) ^ (x[:, 0] > 0.3) & (x[:, 2] > -0.5))


def test_the_clone_of_a_protocol_keeps_its_thresholds():
    """It is overridden at random in 3% of the rows, so 97.75% follow it."""
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 1000, 20))
    actions = np.where(rng.random(1000) < 0.03, rng.integers(4, size=1000), protocol(x))
    run = fairdice.train(episodes(x[:, None], actions[:, None], np.ones((1000, 1))))
    assert run.summary["auto"]["winner"] == "logged practice"
    assert run.policy.probabilities(new)[np.arange(1000), protocol(new)].mean() > 0.92


@given(SEEDS)
def test_a_protocols_tree_has_the_shares_of_its_leaves_and_does_not_split_on_noise(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.arange(400) % 2, rng.normal(size=(400, 2))])
    labels = np.eye(2)[1 * (rng.random(400) < 0.1 + 0.7 * x[:, 0])]
    shares = (np.array([labels[::2].sum(axis=0), labels[1::2].sum(axis=0)]) + labels.mean(axis=0)) / 201
    assert np.mean(np.isclose(action_probabilities(protocol_tree(x, labels), x), shares[np.arange(400) % 2])) > 0.9


def debts(seed, by_chance=False):
    """A call costs 1, and raises the chance that 100 is paid from 0.2 to 0.4. That ends the case, unmarked."""
    rng = np.random.default_rng(seed)
    calls = rng.integers(2, size=(500, 8))
    paid = rng.random((500, 8)) < 0.2 + 0.2 * calls
    over = rng.random((500, 8)) < 0.3 if by_chance else paid
    case, step = np.nonzero(over.cumsum(axis=1) - over == 0)
    table = {"id": case, "step": step, "state": case % 3, "action": calls[case, step]}
    return Dataset.from_frame(pd.DataFrame(table).assign(reward=(100 * paid - calls)[case, step]))


@given(SEEDS)
def test_stops_look_like_ends_only_if_they_go_with_the_last_step(seed):
    data = debts(seed)
    assert unmarked_ends(data)[data.lengths < 8].all()
    assert not unmarked_ends(debts(seed, by_chance=True)).any()


def test_unmarked_ends_set_the_horizon_as_marked_ones_do():
    data = debts(0)
    marked = data.replace(terminated=data.lengths < 8)
    assert horizon(build_store(data), AutoConfig()) == horizon(build_store(marked), AutoConfig()) == 5 * 8


def test_what_only_an_unmarked_last_step_pays_is_learned_and_warned_of():
    run = fairdice.train(debts(0))
    assert run.policy.probabilities([0, 1, 2])[:, 1].mean() > 0.9 and UNMARKED_ENDS in run.summary["warnings"]


@pytest.mark.parametrize("final_states", [True, False])
def test_a_policy_is_chosen_for_the_long_run_only_if_the_log_shows_where_it_cut_episodes_off(final_states):
    """Action 1 costs 3 once, and each later step then pays 1 more. People are followed for two steps."""
    actions = 1 * (np.random.default_rng(0).random((200, 3)) < 0.2)
    states = np.maximum.accumulate(actions * [0, 1, 1], axis=1)[:, :, None] * 1.0
    rewards = 5 + states[:, :2, 0] - 3 * actions[:, 1:]
    data = episodes(states[:, :2], actions[:, 1:], rewards, states[:, 2] if final_states else None)
    run = fairdice.train(data.replace(terminated=np.zeros(200, bool)))
    assert run.policy.probabilities([0])[0, 1] == pytest.approx(1 * final_states, abs=0.1)
    assert any("chosen for the long run" in warning for warning in run.summary["warnings"]) == final_states


@pytest.mark.parametrize(("changed", "warned"), [(0.0, True), (0.04, False)])
def test_a_rule_with_exceptions_anywhere_does_show_alternatives(changed, warned):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1, 2))
    actions = 1 * ((x[:, :, 0] > 0) ^ (rng.random((4000, 1)) < changed))
    assert (ONE_ACTION_PER_STATE in all_warnings(episodes(x, actions, np.ones((4000, 1))))) == warned


@pytest.mark.parametrize("seed", [0, 1])
def test_a_harmful_treatment_is_not_adopted_for_a_pattern_that_the_models_learn_only_in_part(seed):
    """Treatment costs 0.15, but goes to those with a good prognosis, which is a product of three columns."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2000, 1, 6))
    prognosis = np.tanh(4 * x[:, :, :3].prod(axis=2))
    actions = 1 * (rng.random((2000, 1)) < 0.5 + 0.35 * prognosis)
    run = fairdice.train(episodes(x, actions, 5 + prognosis - 0.15 * actions + rng.normal(size=(2000, 1))))
    assert run.policy.probabilities(x[:, 0])[:, 1].mean() < 0.55
    assert run.summary["auto"]["interval"][0] < 0.075


def test_a_large_log_supports_an_action_that_it_takes_one_time_in_fifty():
    """Action 1 pays 1 more, and 400 rows show it."""
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(20_000, 1, 2)), 1 * (rng.random((20_000, 1)) < 0.02)
    run = fairdice.train(episodes(x, actions, 5 + actions + rng.normal(size=actions.shape)))
    assert run.policy.probabilities(rng.normal(size=(1000, 2)))[:, 1].mean() > 0.9
    assert run.summary["auto"]["interval"][0] < 0.98 < run.summary["auto"]["interval"][1]
