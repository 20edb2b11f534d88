"""Several steps among states that do not recur, in worlds whose effects are worked out by hand."""

import numpy as np
import pytest
from scipy import special
from tasks import episodes, treats_the_well, visits

import fairdice
from fairdice import Dataset
from fairdice.learners.auto.compare.advantages import Advantages
from fairdice.learners.auto.compare.judging import likely_gain
from fairdice.learners.auto.compare.values import Values
from fairdice.ope import doubly_robust
from fairdice.ope.log import Log
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED


def care(seed=0, people=1000, steps=4, act=None, pays=0.0, moves=0.0, ends=0.0, hides=0.0, risk=0.0, noise=1.0):
    """A step pays 3, a lasting column, a marker that halves, and noise. The log treats by that column.

    Treating `pays` at once, `moves` the marker, raises the `risk` of an end by `ends`, and adds what it `hides` to the
    last step's reward. Each of those may be a function of the state.
    """
    rng, rows = np.random.default_rng(seed), []
    state, alive, hidden = rng.normal(size=(people, 3)), np.ones(people, bool), np.zeros(people)
    for step in range(steps):
        action = 1 * (rng.random(people) < (act(state) if act else special.expit(0.5 * state[:, 0])))
        paid, moved, ended, hid = (
            action * (own(state) if callable(own) else own) for own in (pays, moves, ends, hides)
        )
        hidden += hid
        last = step == steps - 1
        reward = 3 + state[:, 0] + state[:, 2] + paid + last * hidden + noise * rng.normal(size=people)
        stops = (rng.random(people) < risk + ended) | last
        rows.append((state, action, reward, stops, alive))
        state = np.column_stack([state[:, :2], state[:, 2] / 2 + moved + 0.5 * rng.normal(size=people)])
        alive = alive & ~stops
    x, actions, rewards, stops, alive = (np.stack(own, axis=1) for own in zip(*rows, strict=True))
    return Dataset.from_arrays(
        observations=x[alive], actions=actions[alive], rewards=rewards[alive], terminals=stops[alive]
    )


def advantages(data):
    log = Log(data, np.ones(data.episodes, bool), 0)
    habits = log.behaviour / log.behaviour.sum(axis=1, keepdims=True)
    surprises = np.eye(habits.shape[1])[log.data.actions] - habits
    return Advantages(log, surprises, np.einsum("na,nak->nk", habits, log.expected_rewards), 1.0), log


def effect(data, values, rows=True):
    """In a log that treats half of all steps at random."""
    return values[rows & (data.actions == 1), 0].mean() - values[rows & (data.actions == 0), 0].mean()


def at_random(state):
    return 0.5


def values(data):
    """With each step's mean reward for a model of it, since that is not what is tested."""
    usual = (np.bincount(data.times, data.rewards[:, 0]) / np.bincount(data.times))[data.times, None]
    return Values(Log(data, np.ones(data.episodes, bool), 0), usual, 1.0)


def test_a_move_is_worth_what_the_marker_pays_in_the_steps_that_are_left():
    data = care(people=4000, act=at_random, moves=1.0)
    move = values(data).channels.move
    assert [effect(data, move, data.times == step) for step in range(4)] == pytest.approx([1.75, 1.5, 1, 0], abs=0.07)


def test_an_end_costs_the_steps_that_are_left():
    """The log goes on with chance 0.8, so the steps after the first are worth 3 (1 + 0.8 + 0.64)."""
    data = care(people=20_000, act=at_random, risk=0.1, ends=0.2)
    assert effect(data, values(data).channels.ending, data.times == 0) == pytest.approx(-0.2 * 3 * 2.44, rel=0.1)


def test_hastening_an_end_that_pays_the_same_changes_no_channel():
    """Every episode pays 1 as it ends. Taken apart, that reward would be a gain and the end a loss."""
    data = care(people=3000, steps=20, act=at_random, risk=0.2, ends=0.4)
    data = data.replace(rewards=data.terminals[:, None].astype(np.float32))
    assert effect(data, data.rewards) == pytest.approx(0.4, abs=0.03)
    assert [effect(data, own) for own in values(data).channels] == pytest.approx([0] * 4, abs=0.02)


@pytest.mark.parametrize(
    ("world", "shown"),
    [
        ({}, []),
        ({"pays": 0.3, "risk": 0.1}, ["reward"]),
        ({"pays": lambda state: 0.3 * state[:, 1]}, ["reward"]),
        ({"moves": 0.15}, ["move"]),
        ({"ends": 0.1, "risk": 0.1}, ["ending"]),
        ({"hides": 0.5}, ["reward", "later"]),
    ],
    ids=["placebo", "pays", "pays some", "moves", "ends", "hides"],
)
def test_the_channels_that_count_are_those_through_which_the_action_acts(world, shown):
    found = advantages(care(**world))[0].shown
    assert [name for name, own in found._asdict().items() if own] == shown


def test_a_gain_is_scored_near_the_log_and_not_far_from_it():
    """Treating all, not half, adds half a move at each step, and the moves are worth 1.75 + 1.5 + 1."""
    gains = {}
    for moves in (0.4, 4.0):
        found, log = advantages(care(people=3000, act=at_random, moves=moves, steps=4 if moves < 1 else 8))
        gains[moves] = found.gains(np.tile([0.0, 1.0], (len(log.x), 1)))
    assert gains[0.4].sum() / 3000 == pytest.approx(0.4 / 2 * 4.25, rel=0.1)
    assert gains[4.0] is None


@pytest.mark.parametrize(
    "world",
    [
        {"people": 150, "steps": 15, "risk": 0.05, "pays": lambda state: 0.5 * np.sign(state[:, 1])},
        {"people": 300, "steps": 6, "noise": 3.0, "moves": lambda state: 0.3 * np.sign(state[:, 1])},
        {"people": 2000, "steps": 3, "hides": lambda state: 0.5 * np.sign(state[:, 1])},
    ],
    ids=["deaths drown a reward", "noise drowns a marker", "the state hides the effect"],
)
def test_a_small_noisy_log_gets_the_policy_that_treats_those_who_gain(world):
    run = fairdice.train(care(**world))
    x = np.random.default_rng(0).normal(size=(2000, 3))
    assert np.mean(run.policy.probabilities(x)[np.arange(2000), 1 * (x[:, 1] > 0)]) > 0.85
    treated = care(1, **world | {"people": 100_000, "act": lambda state: run.policy.probabilities(state)[:, 1]})
    low, high = run.summary["auto"]["interval"]
    assert low < treated.returns().mean() - care(1, **world | {"people": 100_000}).returns().mean() < high


@pytest.mark.parametrize("strength", [0.15, 1])
def test_a_lasting_confounder_passes_for_an_effect_but_earns_no_score(strength):
    """Treatment does nothing, but the well get more of it, and the state does not show who they are."""
    found, log = advantages(visits(2, lambda own, rng: treats_the_well(strength * own, rng), seen=False)[0])
    assert found.shown.reward and found.gains(np.tile([0.0, 1.0], (len(log.x), 1))) is None


@pytest.mark.parametrize("lengths", [[1] * 60, [2] * 59 + [9]], ids=["single steps", "one long episode"])
def test_values_need_no_two_episodes_at_any_step(lengths):
    rng = np.random.default_rng(0)
    rows = sum(lengths)
    cut = np.isin(np.arange(rows), np.cumsum(lengths) - 1)
    x = rng.normal(size=(rows, 2))
    data = Dataset.from_arrays(observations=x, actions=rng.integers(2, size=rows), rewards=x[:, 0], timeouts=cut)
    assert np.isfinite(advantages(data)[0].each).all()


@pytest.mark.parametrize(("error", "expected"), [(0, -1), (2, 0.5), (np.inf, 2)])
def test_a_lead_yields_to_the_estimate_on_all_channels_as_far_as_that_is_precise(error, expected):
    """The lead is 2 and the estimate -1. With a standard error as large as the lead, they count alike."""
    assert likely_gain(2, Estimated(-1, -1 - 1.96 * error, -1 + 1.96 * error)) == pytest.approx(expected, abs=1e-3)


def test_a_gain_now_that_costs_more_at_the_end_is_taken_less_often_unless_a_discount_is_asked_for():
    """Each treatment pays 1 at once and costs 1.2 after the last of 30 steps. At 0.99 the first eleven would pay."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(400, 30))
    burden = np.cumsum(actions - 0.5 + 0.3 * rng.normal(size=actions.shape), axis=1)
    rewards = 1 + actions + 0.02 * rng.normal(size=actions.shape)
    rewards[:, -1] -= 1.2 * burden[:, -1]
    before = np.pad(burden[:, :-1], [(0, 0), (1, 0)])
    states = np.stack([before, rng.normal(size=actions.shape), np.tile(np.arange(30), (400, 1))], axis=2)
    data = episodes(states, actions, rewards[:, :, None])
    treated, discounted = (
        fairdice.train(data, **flags).policy.probabilities(data.observations)[:, 1].mean()
        for flags in ({}, {"gamma": 0.99})
    )
    assert treated < 0.4 and treated < discounted - 0.05  # a quarter of the way to 11 in 30 is 0.09 more


def test_a_clear_lead_yields_if_the_policy_takes_the_state_beyond_the_logs(monkeypatch):
    """That speaks against a policy, as a mere want of rows does not."""
    data = care(people=100, steps=18, pays=1.0)
    assert fairdice.train(data, front_points=0).summary["auto"]["winner"] != LOGGED
    monkeypatch.setattr(doubly_robust, "reach_refusal", lambda *_: "The policy takes the state beyond the log's.")
    assert fairdice.train(data, front_points=0).summary["auto"]["winner"] == LOGGED
