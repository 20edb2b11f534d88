"""Clones of a log's best episodes, and what keeps such a certain policy from standing still for ever."""

import dataclasses

import numpy as np
import pytest
from fixtures.make import corridor
from hypothesis import given
from hypothesis import strategies as st

import fairdice
from fairdice.actors.acting import Acting
from fairdice.actors.rules import Greedy, RuleActor
from fairdice.actors.wrappers import Tabu
from fairdice.data.task import ActionSpace, Task
from fairdice.learners.auto.compare.control import standing_still_loses
from fairdice.models.features import Regressor, linear
from fairdice.models.fitting import fit_within
from fairdice.models.support import action_probabilities


def test_the_policy_walks_straight_to_either_end_half_of_the_time_and_does_not_stay_stuck():
    """A straight walk takes 16 steps, and the log's 27. By symmetry, Nash welfare wants each end equally often."""
    run = fairdice.train(corridor(100, 0), planning_rounds=0, front_points=0, ensemble=1)
    assert run.summary["auto"]["winner"] == "clones of the best episodes"
    assert any("can get stuck" in warning for warning in run.summary["warnings"])
    left, stay, right = run.policy.probabilities([-0.6, -0.2, 0, 0.2, 0.6]).T
    np.testing.assert_allclose(right, [0, 0, 0.5, 1, 1], atol=0.12)
    np.testing.assert_allclose(left + right, 1, atol=1e-6)
    assert not stay.any()
    acting = run.policy.start(1, seed=0)
    assert sorted(acting.act([[0.6]])[0] for _ in range(3)) == [0, 1, 2]


def test_a_clone_of_a_few_rows_follows_them_where_they_differ_and_the_others_where_they_say_nothing():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3000, 1))
    marked = (rng.random(3000) < 0.2) & (x[:, 0] < 0.2)
    label = np.where(x[:, 0] > 0, 2, marked)
    chances = action_probabilities(fit_within(x, label, 3, np.arange(3000), 0, marked), np.array([[-0.5], [0.8]]))
    assert chances.argmax(axis=1).tolist() == [1, 2]


@given(st.lists(st.integers(0, 2), min_size=1, max_size=12), st.booleans())
def test_an_action_is_barred_only_in_the_state_that_it_was_lately_taken_in(states, overruled):
    """The rule prefers action 0 to 1, and 1 to 2. If it is overruled, action 1 is always the one taken."""
    inputs = linear(np.array([[0.0], [2]]))
    prefers = Greedy.on([Regressor(inputs, np.array([[[3.0, 2, 1], [0, 0, 0]]]))])
    actor = Tabu(RuleActor(prefers, Regressor(inputs, np.zeros((1, 2, 3)))), choices=3, span=4)
    acting = Acting(actor, Task((1,), ActionSpace(labels=(0, 1, 2)), ("reward",)), 1, 0, None, None)
    history = []
    for state in states:
        action = acting.act([[state]], [1] if overruled else None)[0]
        assert action == min({0, 1, 2} - {taken for seen, taken in history[-4:] if seen == state}, default=0)
        history.append((state, 1 if overruled else action))


@pytest.mark.parametrize(
    ("still", "moving", "expected"), [(-1, -1, True), (0, 1, True), (-2, -1, True), (0.5, 1, False), (-0.1, -1, False)]
)
def test_standing_still_loses_unless_it_pays_or_saves(still, moving, expected):
    data = corridor(5, 0)
    data = dataclasses.replace(data, rewards=np.where(data.actions[:, None] == 1, still, moving) * np.ones((1, 3)))
    assert standing_still_loses(data, np.ones(3)) == expected
    assert not standing_still_loses(corridor(5, 0, lambda _: 2), np.ones(3))


def test_an_action_that_fails_by_chance_is_worth_another_try():
    data = corridor(20, 0)
    assert standing_still_loses(data, np.ones(3))
    slips = dataclasses.replace(data, actions=np.where(data.actions == 1, 2, data.actions))
    assert not standing_still_loses(slips, np.ones(3))
