"""Small plants on which a learned model or a first-order gain misleads. Their true returns are simulated."""

import re

import numpy as np
import pytest
from tasks import episodes

import fairdice
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.diagnostics.gauges import gauge_warnings
from fairdice.diagnostics.stops import final_outcome, unheralded_outcome
from fairdice.learners.auto.compare.control import Predictable, how_predictable, moves_smoothly, predictable
from fairdice.learners.auto.compare.separation import in_regimens
from fairdice.maths.sums import sums_so_far

QUICK = {"front_points": 0, "imitation_rounds": 0, "planning_rounds": 2}


def play(plant, choose, count, seed, steps=40):
    """A plant has a range of first states, and a step from a state, an action, the one before and the time."""
    rng = np.random.default_rng(seed)
    (low, high), step = plant
    states, actions, rewards = [rng.uniform(low, high, count)], [np.zeros(count)], []
    for time in range(steps):
        actions.append(np.asarray(choose(states[-1], rng)))
        following, reward = step(states[-1], actions[-1], actions[-2], steps - time, rng.normal(size=count))
        states.append(following)
        rewards.append(reward)
    x = np.transpose(states)[:, :, None]
    return episodes(x[:, :-1], np.transpose(actions[1:]), np.transpose(rewards)[:, :, None], x[:, -1])


def true_gain(plant, practice, policy, steps=40):
    actor = policy.start(500, seed=0)
    choices = practice, lambda x, _: actor.act(x[:, None])
    logged, own = (play(plant, choose, 500, 9, steps).returns().mean() for choose in choices)
    return own - logged


def judged(data):
    return predictable(build_store(data), data, AutoConfig())


def a_third(x, rng):
    return 1 * (rng.random(len(x)) < 0.35)


def below(limit):
    return lambda x, rng: np.where(rng.random(len(x)) < 0.3, rng.integers(2, size=len(x)), x < limit)


def room(start_cost):
    return (17, 23), lambda x, a, before, _, e: (
        0.95 * x + 0.3 + 1.4 * a + 0.05 * e,
        5 - 0.2 * (x - 21) ** 2 - a - start_cost * (a > before),
    )


WELL = (80, 160), lambda x, a, _, __, e: (x * (1 - a * (0.1 + 0.003 * e)), a * (0.1 * x - 5))
REACTOR = (80, 92), lambda x, a, _, __, e: (x + 5 * a - 2.5 + 0.3 * e, x / 30 - 60 * (x > 100))
HERD = (20, 22), lambda x, a, _, left, e: (x + 0.7 + 0.3 * a + 0.02 * e, 2 * x * (left == 1) - 1.2 * a)
HEATER = (17, 23), lambda x, a, _, __, e: (0.95 * x + 0.3 + 0.5 * a + 0.05 * e, 5 - 0.3 * (x - 21) ** 2 - 0.3 * a)
ENGINE = (20, 60), lambda x, a, _, __, e: (0.9 * x + 12 * a + 0.5 * e, 1 + 0.5 * a)


def test_a_policy_may_leave_a_spent_well_alone():
    """The best policy pumps down to 50, and then idles for good. It gains 7.8."""
    run = fairdice.train(play(WELL, a_third, 60, 0), **QUICK)
    assert run.summary["auto"]["route"] == "rollouts" and true_gain(WELL, a_third, run.policy) > 6


@pytest.mark.parametrize("start_cost", [0, 2.5])
def test_no_model_judges_where_a_switch_has_a_cost(start_cost):
    assert judged(play(room(start_cost), below(20.5), 60, 0)) == (not start_cost)


def test_a_clone_that_lacks_the_practices_memory_is_said_to_be_below_it():
    heating = np.zeros(60, int)

    def hysteresis(x, rng):
        heating[:] = (x < 19 + 3.5 * heating) ^ (rng.random(60) < 0.03)
        return heating.copy()

    warnings = fairdice.train(play(room(2.5), hysteresis, 60, 0), **QUICK).summary["warnings"]
    assert any("That clone is" in warning for warning in warnings)


def test_a_sale_on_the_last_row_is_not_paid_many_times():
    """Rich feed costs twice what it adds, so the most to gain is 6."""
    run = fairdice.train(play(HERD, a_third, 80, 0, 30).replace(terminated=np.ones(80, bool)), **QUICK)
    assert run.summary["auto"]["gain"] < 10 and true_gain(HERD, a_third, run.policy, 30) > -0.5


def test_with_continuous_actions_that_sale_needs_the_step_in_the_state():
    data = play(HERD, lambda x, rng: rng.random(len(x)), 60, 0, 20)
    timed = episodes(
        np.column_stack([data.observations, data.times]).reshape(60, 20, 2),
        data.actions.reshape(60, 20),
        data.rewards.reshape(60, 20, 1),
    )
    assert final_outcome(timed) and not unheralded_outcome(timed) and moves_smoothly(timed, AutoConfig())
    assert not moves_smoothly(data, AutoConfig())
    tiny = {"hidden_dim": 8, "total_train_steps": 40, "selection_rollouts": 8, "ensemble": 1, "front_points": 0}
    summary = fairdice.train(data, regimens=0, holdout=0.4, **tiny).summary
    assert not summary["auto"]["improves"] and any("Add the step's number" in own for own in summary["warnings"])
    assert "Add the step's number" in summary["offline"]["cannot_tell"]


@pytest.mark.parametrize("seed", [5, 8])
def test_thirty_long_episodes_do_not_reverse_a_safety_thermostat(seed):
    """On these logs, reweighting's linear V misses the fine, and its policy loses over 2,000."""
    run = fairdice.train(play(REACTOR, below(93), 30, seed, 60), **QUICK)
    assert true_gain(REACTOR, below(93), run.policy, 60) > -15


def test_a_policy_that_keeps_to_the_edge_of_the_logs_range_is_said_to():
    summary = fairdice.train(play(ENGINE, below(60), 60, 0), **QUICK).summary
    (warning,) = (own for own in summary["warnings"] if "higher than in 98% of the log's" in own)
    share = float(re.search(r"spends (\d+)%", warning)[1]) / 100
    assert 0 <= summary["auto"]["interval"][0] < (1.01 - share) * summary["auto"]["gain"]


def too_little(x, rng):
    return 1.2 + 0.5 * (19 - x) + 0.4 * rng.normal(size=len(x))


def test_one_continuous_action_is_planned_beyond_every_logged_episode():
    """The room keeps near 19 degrees, and 21 is best. No episode of the log gets there."""
    data = play(HEATER, too_little, 60, 0)
    run = fairdice.train(data, **QUICK)
    actor = run.policy.start(500, seed=0)
    logged, own = (
        play(HEATER, choose, 500, 9).returns().mean()
        for choose in (too_little, lambda x, _: actor.act(x[:, None])[:, 0])
    )
    low, high = run.summary["auto"]["interval"]
    assert run.summary["auto"]["route"] == "rollouts" and 0 < low < own - logged < high
    assert own > data.returns().max()


def test_costs_up_to_a_time_limit_that_is_marked_as_an_end_are_still_lowered():
    data = play(room(0), below(19), 60, 0)
    run = fairdice.train(data.replace(rewards=data.rewards - 6, terminated=np.ones(60, bool)), **QUICK)
    assert run.summary["auto"]["improves"] and true_gain(room(0), below(19), run.policy) > 10


@pytest.mark.parametrize("ramp_cost", [0, 5])
def test_no_model_judges_where_a_change_of_dose_has_a_cost_that_a_smooth_practice_hardly_pays(ramp_cost):
    drift = np.random.default_rng(1).normal(0, 0.4, 60)

    def smooth(x, rng):
        drift[:] = 0.97 * drift + 0.097 * rng.normal(size=60)
        return 1.2 + drift

    data = play(HEATER, smooth, 60, 0)
    ramps = np.diff(data.actions, axis=0, prepend=0) ** 2 * (data.times[:, None] > 0)
    assert judged(data.replace(rewards=data.rewards - ramp_cost * ramps)) == (not ramp_cost)


@pytest.mark.parametrize("lacking", ["nothing", "wear", "wish"])
def test_no_model_judges_where_the_rewards_follow_what_only_the_other_doses_show(lacking):
    wish = 21 + (lacking == "wish") * np.random.default_rng(1).normal(0, 0.4, 60)
    data = play(HEATER, lambda x, rng: 1.5 + 0.6 * (wish - x) + 0.4 * rng.normal(size=60), 60, 0)
    wear = 0.2 * sums_so_far(data.actions, data.episode_starts, 0.8)
    comfort = -((data.observations - wish[data.episode_of, None]) ** 2)
    assert judged(data.replace(rewards=comfort - (lacking == "wear") * 3 * wear)) == (lacking == "nothing")


@pytest.mark.parametrize("pushed", [0, 0.3])
def test_an_entry_may_be_left_to_chance_if_no_action_moves_it(pushed):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(60, 41))
    weather = rng.normal(size=(60, 41)) + pushed * np.roll(actions, 1, axis=1)
    x = np.stack([np.cumsum(actions - 0.5, axis=1) - actions, weather], axis=2)
    assert judged(episodes(x[:, :-1], actions[:, :-1], x[:, :-1, :1] * x[:, :-1, 1:], x[:, -1])) == (not pushed)


def gauged(noise):
    """A tank keeps whatever is let in. Draining it pays, and its level is read with this noise."""
    tank = (3, 7), lambda x, a, _, __, e: (x + 0.5 * (a - 2), 3 + 3 * (2 - a) - 0.15 * (x - 5) ** 2)
    data = play(tank, lambda x, rng: 2 + 0.8 * (5 - x) + 0.6 * rng.normal(size=len(x)), 60, 0)
    rng = np.random.default_rng(0)
    return data.replace(observations=data.observations + np.float32(noise * rng.normal(size=(len(data), 1))))


def test_a_noisy_gauge_is_not_taken_for_a_tank_that_refills():
    assert judged(gauged(0)) and not gauge_warnings(gauged(0)) and not judged(gauged(0.17))
    summary = fairdice.train(gauged(0.17), **QUICK).summary
    assert not summary["auto"]["improves"] and summary["auto"]["interval"] == [None, None]
    assert any("whose readings are noisy" in warning for warning in summary["warnings"])


def test_the_days_since_a_chance_purchase_are_no_noisy_gauge():
    """Offers raise the chance of a purchase, and some people buy more than others."""
    rng = np.random.default_rng(0)
    offers = rng.integers(2, size=(300, 60))
    bought = rng.random(offers.shape) < rng.uniform(0, 0.3, (300, 1)) + 0.1 * offers
    counts = [np.zeros(300)]
    for today in bought.T:
        counts.append((counts[-1] + 1) * ~today)
    x = np.stack([np.transpose(counts), rng.normal(size=(300, 61))], axis=2)
    assert not gauge_warnings(episodes(x[:, :-1], offers, 1.0 * bought[:, :, None], x[:, -1]))


def tariffs(spelling, choose, count, seed):
    """A room is heated on one of three tariffs. It is drawn anew at a tenth of the steps, or else follows the hour."""
    rng = np.random.default_rng(seed)
    warmth, hour, rows = rng.uniform(17, 23, count), rng.integers(24, size=count), []
    for _ in range(41):
        state = np.column_stack([warmth, {"hour": hour, "code": hour // 8, "one-hot": np.eye(3)[hour // 8]}[spelling]])
        price = np.array([0.2, 1, 3])[hour // 8]
        heat = choose(state, price, rng)
        rows.append((state, heat, 8 - 0.3 * (warmth - 21) ** 2 - heat * price))
        warmth = 0.95 * warmth + 0.3 + 1.4 * heat + 0.05 * rng.normal(size=count)
        drawn = np.where(rng.random(count) < 0.1, rng.integers(24, size=count), hour)
        hour = (hour + 1) % 24 if spelling == "hour" else drawn
    x, actions, rewards = (np.stack(own, axis=1) for own in zip(*rows, strict=True))
    return episodes(x[:, :-1], actions[:, :-1], rewards[:, :-1, None], x[:, -1])


@pytest.mark.parametrize("spelling", ["one-hot", "code", "hour"])
def test_an_entry_with_few_values_keeps_to_them_in_the_models(spelling):
    def gain(choose):
        ours, logged = (tariffs(spelling, own, 500, 9).returns().mean() for own in (choose, practice))
        return ours - logged

    def practice(x, _, rng):
        return below(19)(x[:, 0], rng)

    run = fairdice.train(tariffs(spelling, practice, 80, 0), **QUICK)
    actor = run.policy.start(500, seed=0)
    true = gain(lambda x, *_: actor.act(x))
    low, high = run.summary["auto"]["interval"]
    assert true > 0.9 * gain(lambda x, price, _: 1 * (x[:, 0] + 0.6 * price < 21.5)) and 0 < low < true < high


@pytest.mark.parametrize(("noise", "expected"), [(0, Predictable.WHOLLY), (10, Predictable.NOISILY)])
def test_noisy_rewards_do_not_make_a_smooth_plant_rough_or_send_it_to_selection(noise, expected):
    data = play(HEATER, too_little, 60, 0)
    store = build_store(data.replace(rewards=np.random.default_rng(0).normal(data.rewards, noise)))
    assert how_predictable(store, store.to_dataset(), AutoConfig()) == expected and in_regimens(store, AutoConfig())
