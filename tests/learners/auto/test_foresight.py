"""Actions that pay only through the policy's own later decisions."""

import numpy as np
import pytest
from tasks import episodes

import fairdice
from fairdice.learners.auto.compare import entrants
from fairdice.learners.auto.compare.foresight import far_sighted


def assays(cost, people=3000):
    """Action 1 first buys an assay that shows z, and then treats, which pays 2 z. The log chooses at random.

    So an assay is worth nothing to the log, and E[max(2 z, 0)] = 0.8 to a policy that reads it.
    """
    rng = np.random.default_rng(0)
    z, age = rng.normal(size=(2, people))
    actions = rng.integers(2, size=(people, 2))
    bought = actions[:, 0]
    later = np.column_stack([np.ones(people), age, bought, bought * z])
    rewards = np.column_stack([-cost * bought, 2 * z * actions[:, 1]])
    states = np.stack([np.outer(age, [0, 1, 0, 0]), later], axis=1)
    return episodes(states, actions, 5 + rewards + 0.5 * rng.normal(size=(people, 2)))


@pytest.mark.parametrize("cost", [0.3, 1.3])
def test_looking_ahead_adds_what_reading_an_assay_pays_to_its_effect(cost, monkeypatch):
    effects = []

    def recorded(problem, scores, stack, rows):
        model = far_sighted(problem, scores, stack, rows)
        first = problem.x[problem.log.data.times == 0]
        effects.append([np.diff(own.every_head(first), axis=1).mean() for own in (stack, model)])
        return model

    monkeypatch.setattr(entrants, "far_sighted", recorded)
    fairdice.train(assays(cost))
    per_decision = np.mean(effects, axis=0) / 2  # effects are per episode, of two steps
    assert per_decision == pytest.approx([-cost, 0.8 - cost], abs=0.12)
