"""Fair IQL and fair CQL."""

import numpy as np
import pytest
from helpers import bandit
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


def test_cql_keeps_a_dose_between_the_logs_and_the_best():
    """A dose a pays its root and that of 1 - a. The log's mean is 0.5, and the best under these weights is 0.8."""
    dose = np.random.default_rng(0).random((3000, 1, 1))
    data = episodes(1.0 * (np.arange(3000) % 2).reshape(-1, 1, 1), dose, np.sqrt(np.concatenate([dose, 1 - dose], 2)))
    run = fairdice.train(data, learner="fair-cql", preference=(4, 1), **SMALL | {"total_train_steps": 10_000})
    given = run.policy.act([[0.0], [1.0]])
    assert given == pytest.approx(0.7, abs=0.1)
    assert 4 / run.summary["mu"][0] == pytest.approx(np.sqrt(given).mean(), abs=0.03)


@LEARNERS
def test_a_floor_that_no_action_reaches_is_refused(learner):
    data = fairdice.Dataset.from_arrays(**bandit())
    with pytest.raises(fairdice.InputError, match="No policy that this learner finds"):
        fairdice.train(data, learner=learner, floor=f"{data.task.objectives[1]}=2", **SMALL)


@pytest.mark.parametrize(("updates", "settled"), [(3000, False), (10_000, True)])
def test_the_piecewise_kink_is_at_one_a_step_where_episodes_end_and_too_few_updates_are_noticed(updates, settled):
    """The optimum is that of log(6 p - 1) + log(3 - 4 p)."""
    data = fairdice.Dataset.from_arrays(**bandit([(5, -1), (-1, 3)]))
    run = fairdice.train(data, learner="fair-cql", welfare="piecewise", **SMALL | {"total_train_steps": updates})
    assert (abs(run.policy.probabilities([[1.0]])[0, 0] - 11 / 24) < 0.05) == settled
    assert any("have not settled" in warning for warning in run.summary["warnings"]) != settled
