"""The default learner on several doses, or a dose over several visits, against optima that are worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tasks import episodes, visits

import fairdice
from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.compare.control import moves_smoothly

PEOPLE = np.random.default_rng(1).normal(size=(3000, 2)).clip(-2, 2)


def given_by(policy, x=PEOPLE):
    return policy.start(len(x), seed=0).act(x)


def two_doses(response, practice, rows=3000, noise=0.3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2))
    doses = practice(x, rng)
    mean = response(x, doses).reshape(rows, -1)
    return episodes(x[:, None], doses[:, None], (10 + x[:, :1] + mean + noise * rng.normal(size=mean.shape))[:, None])


def around_a_protocol(x, rng):
    return rng.normal(5 + 2 * x[:, :1], 1, (len(x), 2))


def test_two_doses_move_from_their_protocol_and_the_interval_holds_the_gain_of_the_regimens_centres(tmp_path):
    """The log loses 2 + 2, and a regimen as it was logged still loses its spread."""

    def response(x, doses):
        return -np.sum((doses - 5 - 2 * x[:, :1] - np.sign(x[:, 1:]) * [1, -1]) ** 2, axis=1)

    run = fairdice.train(two_doses(response, around_a_protocol))
    auto = run.summary["auto"]
    true = response(PEOPLE, given_by(run.policy)).mean() + 4
    assert true > 3.5 and auto["interval"][0] < auto["gain"] < true - 0.2 and true < auto["interval"][1] < true + 1
    assert (auto["route"], run.summary["steps"], run.config["regimens"]) == ("candidates", 0, 7)
    assert "actions" in fairdice.export(run.policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize("steps", [4, 25])
def test_over_several_visits_no_dose_falls_between_two_habits(steps):
    """The log gives 2 or 8. Either is right for half of the people, and 5 is harmful. The dose also moves a marker."""
    rng = np.random.default_rng(0)
    need = np.repeat(rng.normal(size=(3000 // steps, 1)), steps, axis=1)
    doses = rng.normal(rng.choice([2, 8], need.shape), 0.2)
    marker = rng.normal(size=need.shape) + 0.2 * (np.roll(doses, 1, axis=1) - 5) * (np.arange(steps) > 0)
    rewards = rng.normal(5 + ((doses > 5) == (need > 0)) - 3 * np.exp(-((doses - 5) ** 2)), 0.5)
    run = fairdice.train(episodes(np.stack([need, marker], axis=2), doses[:, :, None], rewards))
    chosen = given_by(run.policy)[:, 0]
    assert np.abs(np.abs(chosen - 5) - 3).max() < 0.6 and np.mean((chosen > 5) == (PEOPLE[:, 0] > 0)) > 0.95
    assert run.summary["auto"]["gain"] == pytest.approx(steps / 2, rel=0.2)


def test_without_an_effect_each_person_gets_the_usual_dose_of_one_drug_and_the_likelier_habit_of_the_other():
    def practice(x, rng):
        high = rng.random(len(x)) < np.where(x[:, 1] > 0, 0.8, 0.2)
        return np.column_stack([rng.normal(5 + 2 * x[:, 0], 0.3), 10.0 * high])

    run = fairdice.train(two_doses(lambda x, doses: 0 * x[:, 0], practice))
    people = PEOPLE[np.abs(PEOPLE[:, 1]) > 0.3]
    first, second = given_by(run.policy, people).T
    assert run.summary["auto"]["winner"] == "logged practice"
    assert np.abs(first - 5 - 2 * people[:, 0]).mean() < 0.15
    np.testing.assert_allclose(second, 10 * (people[:, 1] > 0), atol=0.01)


def test_none_stays_exactly_none_where_any_dose_at_all_does_harm():
    def practice(x, rng):
        return np.column_stack([(rng.random(len(x)) < 0.5) * rng.exponential(size=len(x)), rng.normal(size=len(x))])

    run = fairdice.train(two_doses(lambda x, doses: -1.0 * (doses[:, 0] > 0), practice))
    assert np.mean(given_by(run.policy)[:, 0] == 0) > 0.97
    assert run.summary["auto"]["interval"][0] < 0.5 < run.summary["auto"]["interval"][1]


@pytest.mark.parametrize("seen", [True, False])
def test_doses_that_only_follow_a_prognosis_earn_no_claim_even_if_the_state_lacks_it(seen):
    data = visits(0, lambda prognosis, rng: rng.normal(prognosis)[:, :, None], seen=seen)[0]
    auto = fairdice.train(data, separation_z=0).summary["auto"]
    assert auto["route"] == "candidates" and not auto["improves"]


def test_a_floor_is_met_and_a_front_has_policies_that_give_doses():
    def response(x, doses):
        more = doses[:, 0] - 5 - 2 * x[:, 0]
        return np.column_stack([more, -more])

    run = fairdice.train(
        two_doses(response, around_a_protocol), alpha=0, preference="1,3", floor="reward_0=10.5", front_points=2
    )
    assert 0.45 < response(PEOPLE, given_by(run.policy))[:, 0].mean() < 0.7
    ends = [
        response(PEOPLE, given_by(fairdice.load_policy(own)))[:, 0].mean() for own in (run.path / "front").iterdir()
    ]
    assert max(ends) > 1


@pytest.mark.parametrize("practice", [lambda x, rng: np.ones((len(x), 2)) * [1.5, 2.5], lambda x, rng: x * [1, -1]])
def test_doses_that_the_state_fixes_are_copied(practice):
    run = fairdice.train(two_doses(lambda x, doses: doses[:, 0], practice, rows=600), action_type="continuous")
    assert not run.summary["auto"]["improves"]
    assert np.abs(given_by(run.policy) - practice(PEOPLE, None)).mean() < 0.05


@given(st.integers(0, 10**6))
def test_only_long_episodes_whose_states_are_foretold_count_as_control(seed):
    def log(noise, steps):
        rng = np.random.default_rng(seed)
        x, doses = rng.normal(size=(2, 30, steps, 1))
        for step in range(1, steps):
            x[:, step] = 0.7 * x[:, step - 1] + doses[:, step - 1] + noise * x[:, step]
        return episodes(np.concatenate([x, 0 * x + x[:, :1], 0 * x], axis=2), doses, x[:, :, 0])

    config = AutoConfig()
    assert moves_smoothly(log(0.1, 30), config)
    assert not moves_smoothly(log(1, 30), config) and not moves_smoothly(log(0.1, 10), config)


def test_a_table_of_states_serves_its_regimens_doses():
    """A dose from 10 to 20 is best at 12, where it also moves a person up one of three stages."""
    rng = np.random.default_rng(0)
    doses = rng.uniform(10, 20, (150, 5))
    fit = np.exp(-(((doses - 12) / 2.5) ** 2))
    stages = [rng.integers(3, size=150)]
    for own in fit.T[:-1]:
        stages.append(np.clip(stages[-1] + np.where(rng.random(150) < own, 1, -1), 0, 2))
    x = np.transpose(stages)[:, :, None] * 1.0
    run = fairdice.train(episodes(x, doses, 1 + x + 2 * fit[:, :, None] + 0.2 * rng.normal(size=x.shape)))
    assert run.summary["auto"]["winner"] == "finite model"
    assert run.policy.act([[0.0], [1.0], [2.0]]) == pytest.approx(np.full((3, 1), 12), abs=1.5)
