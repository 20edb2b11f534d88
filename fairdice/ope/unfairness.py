"""The CF metric from a log: the policy is replayed on each individual's states at every level.

Those states come from a learned environment. Fitted once to the policy's own data, it would share the policy's errors
and find it perfectly fair. So it is refitted on resampled individuals, and the metric is the mean over those fits.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.fitting import Dynamics
from fairdice.counterfactual.preprocessing import counterfactual_rewards, counterfactual_states
from fairdice.data.replay import dataset_moments
from fairdice.evaluation.replaying import replay
from fairdice.maths.welfare import disagreements
from fairdice.ope.practice import Practice

_FITS = 20


class Unfairness(NamedTuple):
    policy: np.ndarray
    """One figure for each fit."""
    logged: np.ndarray
    logged_least: float
    about: dict[str, Any]
    warnings: list[str]


def measure_unfairness(
    policy: Policy, practice: Practice, scored: np.ndarray, settings: CounterfactualSettings, seed: int
) -> Unfairness:
    """The environment is learned from the whole log, and the decisions are those of the `scored` episodes."""
    reads_rewards, rng = "last_reward" in policy.actor.reads, np.random.default_rng([seed, 3])
    dynamics = Dynamics(practice.filled, settings, seed, rewards=reads_rewards)
    raw, line, raw_line = practice.raw.select(scored), practice.line.select(scored), practice.raw_line.select(scored)
    members, level, real = dynamics.partition.members, dynamics.level[scored], dataset_moments(raw, raw_line)
    width = raw_line.states.shape[1] - len(raw.task.allowed_columns)
    figures: list[list[float]] = []
    for _ in range(_FITS):
        weight = rng.exponential(size=practice.raw.episodes)
        model = dynamics.fit(weight)
        arms = counterfactual_states(model, line, raw.actions, level)
        rewards = counterfactual_rewards(model, line, arms, raw, level) if reads_rewards else None
        actions, at_level = [], []
        for arm, member in enumerate(members):
            # What is missing or allowed stays as it was logged.
            states, observations = line.states.copy(), raw_line.states.copy()
            states[:, :width] = arms[:, arm, :width]
            observations[:, :width] = np.where(np.isnan(observations[:, :width]), np.nan, states[:, :width])
            told = raw.task.spell_groups(np.tile(member, (raw.episodes, 1)))
            moments = real if rewards is None else dataset_moments(raw.replace(rewards=rewards[:, arm]), raw_line)
            actions.append(
                replay(policy, dataclasses.replace(moments, observations=observations, sensitive=told), seed).actions
            )
            at_level.append(states)
        if not figures:  # the first fit serves all: the practice's own model is the larger doubt
            apart, confirmed = _logged_differences(practice, at_level, members)
        own = weight[scored][line.episode]
        figures.append(
            [(own @ differ / own.sum()).max() for differ in (disagreements(np.stack(actions, axis=1)), apart)]
        )
    own_figures, logged_figures = np.transpose(figures)
    return Unfairness(own_figures, logged_figures, confirmed, dynamics.describe(), dynamics.warnings())


def _logged_differences(
    practice: Practice, at_level: list[np.ndarray], members: np.ndarray
) -> tuple[np.ndarray, float]:
    """(R, pairs) how often the practice must differ between two levels, and the figure that both halves confirm."""
    inputs = (practice.inputs(s, np.tile(member, (len(s), 1))) for s, member in zip(at_level, members, strict=True))
    habits = np.array([[practice.probabilities(x, half) for half in (None, 0, 1)] for x in inputs])
    first, second = np.triu_indices(len(members), 1)
    whole, one, other = (habits[first] - habits[second]).swapaxes(0, 1)
    # Two random choices must differ at least as often as the total variation between their distributions.
    apart = np.abs(whole).sum(axis=2).T / 2
    # A classifier's own noise adds to that. Differences that two halves of the log do not share cancel out of this.
    return apart, (np.sign(one) * other + np.sign(other) * one).sum(axis=2).mean(axis=1).max() / 4
