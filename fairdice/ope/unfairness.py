"""The CF metric from a log: the policy is replayed on each individual's states at every level.

Those states come from a learned environment. Fitted once to the policy's own data, it would share the policy's errors
and find it perfectly fair. So it is refitted on resampled individuals, and the metric is the mean over those fits.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.fitting import Dynamics
from fairdice.counterfactual.levels import disagreements
from fairdice.counterfactual.model import Counterfactuals
from fairdice.counterfactual.preprocessing import counterfactual_rewards, counterfactual_states
from fairdice.data.replay import dataset_moments
from fairdice.evaluation.replaying import replay
from fairdice.maths.intervals import interval, resample
from fairdice.models.features import Regressor
from fairdice.models.fitting import fit_classifier
from fairdice.models.support import action_probabilities
from fairdice.ope.log import Log, Part
from fairdice.ope.results import Estimated

_FITS = 20


class Unfairness(NamedTuple):
    figures: dict[str, Estimated]
    noise: str | None
    """The model of noise that they assume."""
    warnings: list[str]


def unfairness_scores(
    policies: Sequence[Policy], parts: Sequence[Part], settings: CounterfactualSettings
) -> Unfairness:
    """Each policy decides in its own part of the log."""
    log = parts[0].log
    reads_rewards = any("last_reward" in policy.actor.reads for policy in policies)
    if not log.data.task.actions.discrete:
        return Unfairness({}, None, ["The CF metric was not estimated: it needs discrete actions."])
    try:
        dynamics = Dynamics(log.data, settings, log.seed, rewards=reads_rewards)
        fits, confirmed = _fit_repeatedly(policies, parts, dynamics)
    except InputError as error:
        return Unfairness({}, None, [f"The CF metric was not estimated. {error}"])
    own, logged = interval(fits, "resamples")
    noise = abs(fits[:, 1].mean() - confirmed)
    figures = {
        "cf_metric": Estimated(fits[:, 0].mean(), *np.clip(own, 0, 1)),
        "logged_cf_metric": Estimated(fits[:, 1].mean(), *np.clip(logged + np.array([-noise, noise]), 0, 1)),
    }
    return Unfairness(figures, dynamics.describe()["noise"], dynamics.warnings())


def _fit_repeatedly(policies: Sequence[Policy], parts: Sequence[Part], dynamics: Dynamics) -> tuple[np.ndarray, float]:
    """(fits, 2) the metric of the policies and of the logged practice; and what both halves confirm of that."""
    log = parts[0].log
    episode = np.concatenate([part.episodes[part.line.episode] for part in parts])
    figures: list[list[float]] = []
    for weight in np.vstack(list(resample(log.data.units, _FITS, log.seed))):
        model = dynamics.fit(weight)
        each = (_at_every_level(policy, part, dynamics, model) for policy, part in zip(policies, parts, strict=True))
        actions, states = (np.concatenate(own) for own in zip(*each, strict=True))
        if not figures:  # the first fit serves all: the behaviour model's error is larger
            apart, confirmed = _logged_differences(log, states, dynamics.partition.members)
        own = weight[episode]
        figures.append([(own @ differ / own.sum()).max() for differ in (disagreements(actions), apart)])
    return np.array(figures), confirmed


def _at_every_level(
    policy: Policy, part: Part, dynamics: Dynamics, model: Counterfactuals
) -> tuple[np.ndarray, np.ndarray]:
    """(R, L) the policy's actions and (R, L, D) the states, had each person been at each level."""
    log = part.log
    line = part.line
    raw = log.raw.select(part.episodes)
    raw_line = log.raw_line.select(part.episodes)
    level = dynamics.level[part.episodes]
    real = dataset_moments(raw, raw_line)
    width = raw_line.states.shape[1] - len(raw.task.allowed_columns)
    counterfactuals = counterfactual_states(model, line, raw.actions, level)
    rewards = (
        counterfactual_rewards(model, line, counterfactuals, raw, level)
        if "last_reward" in policy.actor.reads
        else None
    )
    actions = []
    at_level = []
    for position, member in enumerate(dynamics.partition.members):
        # What is missing or allowed stays as it was logged.
        states = line.states.copy()
        observations = raw_line.states.copy()
        states[:, :width] = counterfactuals[:, position, :width]
        unmoved = states[:, :width] + log.origin[:width]
        observations[:, :width] = np.where(np.isnan(observations[:, :width]), np.nan, unmoved)
        told = raw.task.spell_groups(np.tile(member, (raw.episodes, 1)))
        moments = real if rewards is None else dataset_moments(raw.replace(rewards=rewards[:, position]), raw_line)
        moments = dataclasses.replace(moments, observations=observations, sensitive=told)
        actions.append(replay(policy, moments, log.seed).actions)
        at_level.append(states)
    return np.stack(actions, axis=1), np.stack(at_level, axis=1)


@functools.lru_cache(1)
def _classifiers(log: Log) -> list[Regressor]:
    """Of the logged actions: from the whole log, and from each half."""
    data = log.data
    rows = log.x[log.line.steps], data.actions, data.task.actions.size, data.units[data.episode_of]
    return [fit_classifier(*rows, log.seed, half) for half in (None, 0, 1)]


def _logged_differences(log: Log, states: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, float]:
    """(R, pairs) how often the behaviour policy must differ between two levels, and what both halves confirm."""
    inputs = (log.inputs(states[:, level], np.tile(member, (len(states), 1))) for level, member in enumerate(members))
    chances = np.array([[action_probabilities(model, x) for model in _classifiers(log)] for x in inputs])
    first, second = np.triu_indices(len(members), 1)
    whole, one, other = (chances[first] - chances[second]).swapaxes(0, 1)
    # Two random choices must differ at least as often as the total variation between their distributions.
    apart = np.abs(whole).sum(axis=2).T / 2
    # A classifier's own noise adds to that. Differences that two halves of the log do not share cancel out of this.
    return apart, (np.sign(one) * other + np.sign(other) * one).sum(axis=2).mean(axis=1).max() / 4
