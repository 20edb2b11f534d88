"""`--policy_network`."""

import numpy as np
import pytest
from helpers import bandit, walk
from tasks import episodes

import fairdice
from fairdice import Dataset, InputError


def test_the_ensemble_follows_the_majority_where_the_gaussian_averages_in_the_outliers():
    """Four in five actions are x / 2, and the others -0.9. The mean is 0.4 x - 0.18, and the median x / 2."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2000, 1, 1))
    data = episodes(x, np.where(rng.random(x.shape) < 0.8, x / 2, -0.9), np.ones(x.shape))
    settings = {"learner": "bc", "hidden_dim": 16, "total_train_steps": 800, "action_low": -1, "action_high": 1}
    sturdy, plain = (fairdice.train(data, policy_network=name, **settings).policy for name in (None, "likelihood"))
    assert sturdy.act([-0.8, 0.8])[:, 0] == pytest.approx([-0.4, 0.4], abs=0.03)
    assert plain.act([0.8])[0, 0] == pytest.approx(0.14, abs=0.08)


def test_dice_weights_reach_the_ensemble():
    """log a + 3 log (1 - a) is largest at a = 1 / 4, and the log's median is 1 / 2."""
    dose = np.random.default_rng(0).random((1000, 1, 1))
    data = episodes(np.ones(dose.shape), dose, np.concatenate([dose, 1 - dose], axis=2))
    settings = {"beta": 0.1, "gamma": 0, "hidden_dim": 16, "total_train_steps": 1500, "ensemble": 2}
    run = fairdice.train(data, preference="1,3", policy_network="ensemble", **settings)
    assert run.policy.act([1.0])[0, 0] == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize(
    ("arrays", "flags", "expected"),
    [
        (walk(), {}, ("ensemble", 3, 0.003)),
        (walk(), {"num_layers": 1, "learner": "fair-iql"}, ("ensemble", 1, 0.01)),
        (walk(), {"tanh_squash_distribution": True}, ("likelihood", 2, 0.001)),
        (walk(), {"config": "published"}, ("likelihood", 3, 0.0003)),
        (bandit(), {}, ("likelihood", 2, 0.001)),
    ],
)
def test_a_baseline_stores_the_network_that_suits_its_log_and_flags(arrays, flags, expected):
    settings = {"learner": "bc", "hidden_dim": 4, "total_train_steps": 0} | flags
    config = fairdice.train(Dataset.from_arrays(**arrays), **settings).config
    assert (config["policy_network"], config["num_layers"], config["policy_lr"]) == expected


@pytest.mark.parametrize(
    ("arrays", "learner", "cause"), [(bandit(), "bc", "continuous"), (walk(), "fair-cql", "draws")]
)
def test_the_ensemble_is_refused_where_it_cannot_serve(arrays, learner, cause):
    with pytest.raises(InputError, match=cause):
        fairdice.train(Dataset.from_arrays(**arrays), learner=learner, policy_network="ensemble")
