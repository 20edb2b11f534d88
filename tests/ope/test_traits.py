"""People who differ in a lasting way that no column records, and a state that holds their earlier outcomes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tasks import episodes

import fairdice
from fairdice.data.timeline import timeline
from fairdice.diagnostics.checkup import all_warnings
from fairdice.diagnostics.stand_ins import STAND_IN, stand_ins
from fairdice.models.traits import traits
from fairdice.ope.log import Log

CALLED = 0.5


def accounts(seed, people=400, weeks=12, spread=1.0, carried=0.0, noise=1.0, follows=0.0, cost=1.1, dosed=False):
    """The state is the weather and last week's sale. A call sells 0.8 more, and `carried` of a sale repeats.

    Customers' sizes have this `spread`, and the log-odds of a call rise by `follows` with a size. Also gives the sizes.
    """
    rng = np.random.default_rng(seed)
    size = spread * rng.normal(size=people)
    weather = rng.normal(size=(people, weeks + 1))
    sales = [size + noise * rng.normal(size=people)]
    calls = 1 * (rng.logistic(size=(people, weeks)) < follows * size[:, None])
    calls = rng.random(calls.shape) if dosed else calls
    for today, call in zip(weather.T, calls.T, strict=False):
        sales.append(size + carried * sales[-1] + 0.3 * today + 0.8 * call + noise * rng.normal(size=people))
    x = np.stack([weather, np.transpose(sales)], axis=2)
    return episodes(x[:, :-1], calls, (5 + x[:, 1:, 1] - cost * calls)[:, :, None], x[:, -1]), size


def forecasts(data):
    line = timeline(data, "test")
    return traits(data, line, line.states)[line.steps]


def always(data, action, **flags):
    x = data.observations
    table = {"id": data.episode_of, "step": data.times, "state_weather": x[:, 0], "state_sale": x[:, 1]}
    table |= {"action": data.actions, "reward": data.rewards[:, 0], "rule": np.full(len(x), action)}
    return fairdice.evaluate(dataset=pd.DataFrame(table), policy_column="rule", **flags)["offline"]


@pytest.mark.parametrize("week", [0, 3, 11])
def test_a_forecast_knows_as_much_as_the_sales_so_far_can_tell(week):
    """After n sales with a noise of 1, the posterior variance of a standard normal size is 1 / (n + 1)."""
    data, size = accounts(0, people=3000)
    known = np.corrcoef(forecasts(data)[data.times == week, 0], size)[0, 1] ** 2
    assert 1 - known == pytest.approx(1 / (week + 2), rel=0.1)


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_calls_do_not_move_the_forecast(seed):
    data = accounts(seed, people=2000, cost=0)[0]
    called = np.cumsum(data.actions.reshape(2000, 12) - CALLED, axis=1)[:, -2]
    assert abs(np.corrcoef(forecasts(data)[data.times == 11, 0], called)[0, 1]) < 0.08


def test_a_sale_that_really_repeats_is_no_trait():
    assert not any(forecasts(accounts(seed, spread=0, carried=0.6)[0]).size for seed in range(10))


@pytest.mark.parametrize(("spread", "carried"), [(1, 0), (1, 0.5), (0, 0.5)])
def test_the_gain_of_always_calling_counts_only_what_really_repeats(spread, carried):
    found = always(accounts(1, people=1500, spread=spread, carried=carried)[0], 1)
    truth = (1 - CALLED) * sum(0.8 * (carried ** np.arange(week)).sum() - 1.1 for week in range(1, 13))
    ((low, high),) = found["intervals"]["gain"]
    assert low < truth < high and high - low < 2.5


@pytest.mark.parametrize(("weeks", "noise"), [(12, 1), (40, 1), (40, 0.2)], ids=["short", "long", "predictable"])
def test_the_default_stops_the_calls_that_only_seem_to_build_a_habit(weeks, noise):
    data = accounts(0, people=6000 // weeks, weeks=weeks, noise=noise)[0]
    run = fairdice.train(data, front_points=0)
    low, high = run.summary["auto"]["interval"]
    assert run.policy.probabilities(data.observations)[:, 1].mean() < 0.1 and low < 0.3 * CALLED * weeks < high


def test_a_slow_running_mean_does_not_send_a_long_log_to_reweighting():
    data = accounts(0, people=50, weeks=200)[0]
    x = data.observations.reshape(50, 200, 2).copy()
    x[:, :, 1] = x[:, :, 1].cumsum(axis=1) / np.arange(1, 201)
    data = episodes(
        x[:, :-1], data.actions.reshape(50, 200)[:, :-1], data.rewards.reshape(50, 200, 1)[:, :-1], x[:, -1]
    )
    assert fairdice.train(data, front_points=0).policy.probabilities(data.observations)[:, 1].mean() < 0.3


def test_a_table_of_recency_and_frequency_gets_no_coupons_that_lose():
    """A coupon makes a purchase at most twice as likely, and takes 60% off."""
    rng = np.random.default_rng(0)
    coupons = rng.integers(2, size=(1000, 24))
    bought = rng.logistic(size=coupons.shape) < rng.normal(-1, 1.2, (1000, 1)) + 0.7 * coupons
    recent = np.lib.stride_tricks.sliding_window_view(bought, 6, axis=1)[:, :, ::-1]
    x = np.stack([np.where(recent.any(axis=2), recent.argmax(axis=2), 6), recent.sum(axis=2)], axis=2)
    data = episodes(1.0 * x[:, :-1], coupons[:, 6:], (bought * (1 - 0.6 * coupons))[:, 6:, None], x[:, -1])
    assert not Log(data, np.ones(1000, bool), 0).suits_table
    assert fairdice.train(data, front_points=0).policy.probabilities(data.observations)[:, 1].mean() < 0.1


@pytest.mark.parametrize("lasting", [False, True])
def test_a_table_is_doubted_if_a_trait_only_shows_in_where_a_step_leads(lasting):
    """The grade pays, and a lesson raises the next. That follows the pupil's ability, or else the grade before."""
    rng = np.random.default_rng(0)
    grades = [rng.integers(4, size=600)]
    lessons = rng.integers(2, size=(10, 600))
    for lesson in lessons:
        grades.append(np.digitize(grades[0 if lasting else -1] + lesson + rng.normal(size=600), [1, 2, 3]))
    x = np.transpose(grades)[:, 1:, None]
    data = episodes(1.0 * x[:, :-1], lessons[1:].T, x[:, :-1] + rng.normal(size=(600, 9, 1)), x[:, -1])
    assert Log(data, np.ones(600, bool), 0).suits_table != lasting


@pytest.mark.parametrize(("people", "weeks"), [(1500, 4), (600, 10), (200, 40)])
def test_calls_that_go_to_the_larger_customers_earn_no_gain(people, weeks):
    """Each loses 0.05."""
    data = accounts(0, people, weeks, follows=0.8, cost=0.85)[0]
    run = fairdice.train(data, front_points=0)
    assert not run.summary["auto"]["improves"] and run.policy.probabilities(data.observations)[:, 1].mean() < 0.55
    found = always(data, 1)
    assert found["gain"][0] > 0 and found["verdict"] == ["unclear"]


def test_a_gain_far_beyond_that_bias_is_still_claimed():
    data = accounts(0, 600, 10, follows=0.8, cost=-0.2)[0]
    auto = fairdice.train(data, front_points=0).summary["auto"]
    assert auto["improves"] and auto["interval"][0] < 10 * (1 - data.actions.mean()) < auto["interval"][1]


@pytest.mark.parametrize("weeks", [12, 40])
def test_the_check_up_names_the_entry_that_stands_in_and_calls_it_no_gauge(weeks):
    data = accounts(0, weeks=weeks)[0]
    said = " ".join(all_warnings(data))
    assert stand_ins(data) == [1] and "pass for a cause of later outcomes" in said and "readings are noisy" not in said
    assert not stand_ins(accounts(0, weeks=weeks, spread=0, carried=0.6)[0])


def test_what_takes_the_state_to_be_complete_cannot_tell():
    data = accounts(0)[0]
    auto = fairdice.train(data, compare_candidates=False, total_train_steps=50).summary["auto"]
    assert not auto["improves"] and auto["cannot_tell"] == STAND_IN
    assert always(data, 1, estimator="fqe")["cannot_tell"] == STAND_IN


def test_learned_simulators_cannot_tell_either():
    run = fairdice.train(accounts(0, dosed=True)[0], learner="bc", total_train_steps=50, holdout=0.3)
    assert run.summary["offline"]["cannot_tell"] == STAND_IN
