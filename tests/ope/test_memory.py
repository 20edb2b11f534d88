"""Effects that come late, and that no state shows: finding them, following them, and acting on them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from tasks import episodes

import fairdice
from fairdice.maths.arrays import distinct_rows, one_hot
from fairdice.ope.memory import delay_traces
from fairdice.ope.tabular import misses_the_past


def offers(seed, later, annoys=0.0, people=400, days=14, decay=0.0):
    """An offer pays 1, and `later` in all on the next days, when it `annoys` a share into leaving.

    The state is the weekday.
    """
    rng = np.random.default_rng(seed)
    offer = 1 * (rng.random((people, days)) < 0.4)
    before = signal.lfilter([0, 1 - decay], [1, -decay], offer)
    leaves = rng.random(offer.shape) < annoys * before
    there = leaves.cumsum(axis=1) - leaves == 0
    day = np.nonzero(there)[1]
    return fairdice.Dataset.from_arrays(
        observations=np.eye(7)[day % 7],
        actions=offer[there],
        rewards=(5 + offer + later * before + rng.normal(size=offer.shape))[there],
        terminals=leaves[there],
        timeouts=(day == days - 1) & ~leaves[there],
    )


def missed(data):
    return misses_the_past(distinct_rows(data.observations), data)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_a_table_misses_a_late_effect_on_rewards_or_on_ends(seed):
    assert missed(offers(seed, -0.3)) and missed(offers(seed, 0, annoys=0.1))


def test_a_table_misses_a_lasting_confounder_unless_the_propensities_are_known():
    """A hidden half buy 2 more, and get most of the offers, which each lose 0.2."""
    rng = np.random.default_rng(0)
    favoured = np.arange(300)[:, None] % 2 * np.ones(10)
    chance = 0.3 + 0.4 * favoured
    offer = 1 * (rng.random(chance.shape) < chance)
    data = episodes(np.ones((300, 10, 1)), offer, 5 + 2 * favoured - 0.2 * offer + rng.normal(size=offer.shape))
    assert missed(data) and not missed(data.replace(propensities=np.where(offer, chance, 1 - chance).ravel()))
    run = fairdice.train(data)
    assert run.policy.probabilities([1.0])[0, 1] < 0.55 and "such as a confounder" in " ".join(run.summary["warnings"])


@pytest.mark.parametrize("decay", [0.5, 0.9])
def test_a_trace_fades_as_the_effect_does(decay):
    data = offers(0, -3, people=1000, days=30, decay=decay)
    errors = data.rewards - data.actions[:, None]
    traces = delay_traces(data, one_hot(data.actions, 2) - [0.6, 0.4], errors - errors.mean())[:, 1].reshape(1000, 30)
    assert traces[0, 1] - (data.actions[1] - 0.4) == pytest.approx(decay * traces[0, 0])


def test_a_table_that_holds_all_is_seldom_doubted():
    assert sum(missed(offers(seed, 0)) for seed in range(100)) <= 2


def test_rare_actions_that_happen_to_meet_no_rare_outcome_show_no_late_effect():
    def rare(rng):
        actions = np.where(rng.random((300, 10)) < 0.2, rng.integers(20, size=(300, 10)), 0)
        return episodes(np.ones((300, 10, 1)), actions, 1.0 * (rng.random((300, 10)) < 0.05))

    assert sum(missed(rare(np.random.default_rng(seed))) for seed in range(30)) <= 1


def test_rounding_and_a_last_step_that_pays_for_all_are_no_late_effects():
    actions = np.random.default_rng(0).integers(2, size=(500, 6))
    count = (actions.cumsum(axis=1) - actions)[:, :, None]
    assert not missed(episodes(count, actions, 0.1 * count[:, :, 0] * (np.arange(6) == 5)))


@pytest.mark.parametrize(("power", "curved"), [(1, False), (2, True)])
def test_the_sums_of_past_surprises_come_with_their_squares_only_if_the_effect_bends(power, curved):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(500, 12))
    so_far = (actions - 0.5).cumsum(axis=1) - (actions - 0.5)
    errors = so_far + (power - 1) * (so_far**2 - np.mean(so_far**2)) + rng.normal(size=actions.shape)
    data = episodes(np.ones((500, 12, 1)), actions, errors)
    plain, others = np.hsplit(delay_traces(data, one_hot(data.actions, 2) - 0.5, errors.reshape(-1, 1)), 2)
    assert np.allclose(others, plain**2) == curved


def test_the_default_makes_no_offers_that_cost_more_on_the_next_day():
    """The log makes them on 40% of 14 days. Each but the last loses 1, and the last gains 1."""
    run = fairdice.train(offers(0, -2))
    low, high = run.summary["auto"]["interval"]
    assert run.policy.probabilities(np.eye(7))[:6, 1].max() < 0.01 and 3 < low < 0.4 * 12 < high < 7


@pytest.mark.parametrize("seed", range(3))
def test_errors_that_drift_do_not_split_a_chain_into_periods_in_which_it_diverges(seed):
    """Without offers, each of 28 days pays 5 on average. A period of two days shows only two weekdays."""
    data = offers(seed, -2, people=500, days=28, decay=0.8)
    segment = data.episode_of % 4
    reward = data.rewards[:, 0] + segment - 1.5 + (data.times % 7 - 3) / 3
    columns = {"id": data.episode_of, "step": data.times, "action": data.actions, "reward": reward, "rule": 0}
    table = pd.DataFrame(np.hstack([data.observations, np.eye(4)[segment]])).add_prefix("state_").assign(**columns)
    low, high = fairdice.evaluate(dataset=table, policy_column="rule")["offline"]["intervals"]["mean_return"][0]
    assert 133 < low < 140 < high < 147
