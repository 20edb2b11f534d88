"""Fair IQL and fair CQL."""

import numpy as np
import pytest
from tasks import episodes

import fairdice

SMALL = {"hidden_dim": 32, "batch_size": 64, "total_train_steps": 3000}
LEARNERS = pytest.mark.parametrize("learner", ["fair-iql", "fair-cql"])


@LEARNERS
def test_a_later_payment_is_shared_where_the_plain_method_takes_the_larger(learner):
    """Action 0 leads to a state that pays (3, 0), action 1 to one that pays (0, 1). Nash welfare wants each half."""
    actions = np.random.default_rng(0).choice(2, (500, 2), p=[0.75, 0.25])
    rewards = np.stack([np.zeros((500, 2)), np.array([[3.0, 0], [0, 1]])[actions[:, 0]]], axis=1)
    data = episodes(np.eye(3)[np.stack([0 * actions[:, 0], 1 + actions[:, 0]], axis=1)], actions, rewards)
    plain, fair = (fairdice.train(data, learner=learner, alpha=alpha, **SMALL) for alpha in (0, 1))
    assert plain.policy.probabilities([[1, 0, 0]])[0, 0] > 0.9 and plain.summary["mu"] == [1, 1]
    assert fair.policy.probabilities([[1, 0, 0]])[0, 0] == pytest.approx(0.5, abs=0.12)
    assert fair.summary["mu"][1] > 2 * fair.summary["mu"][0]


@LEARNERS
def test_a_continuous_dose_is_balanced_where_the_plain_method_takes_the_larger(learner):
    """A dose a pays (5 a, 1 - a). The sum wants a = 1, and Nash welfare a = 1 / 2."""
    dose = np.random.default_rng(0).random((1000, 1, 1))
    data = episodes(np.ones((1000, 1, 1)), dose, np.concatenate([5 * dose, 1 - dose], axis=2))
    settings = SMALL | {"learner": learner} | ({"softness": 1} if learner == "fair-iql" else {})
    plain, fair = (fairdice.train(data, alpha=alpha, **settings).policy.act([[1.0]])[0, 0] for alpha in (0, 1))
    assert plain > 0.7 and fair == pytest.approx(0.5, abs=0.1)
