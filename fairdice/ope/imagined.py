"""Scoring a policy with continuous actions in simulators that are learned from the log."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.acting import Acting
from fairdice.actors.policy import Policy
from fairdice.base.files import plain
from fairdice.counterfactual.levels import group_inputs
from fairdice.data.dataset import Dataset
from fairdice.data.scaling import action_scaler
from fairdice.data.store import Store, build_store
from fairdice.evaluation.scores import value_terms
from fairdice.maths.intervals import mean_interval
from fairdice.models import dynamics
from fairdice.ope.verdicts import few_episodes, offline_score, score_name, unsupported_warnings
from fairdice.transforms.missing import fill_missing

_MODELS, _WIDTH, _BATCH, _RATE = 3, 128, 256, 3e-3
_EPOCHS, _FEWEST_UPDATES, _MOST_UPDATES = 20, 500, 5000
_EPISODES, _NOISE, _OTHER_NOISES = 256, 0.5, (0.0, 1.0)
_REFERENCE_ROWS, _ASKED_ROWS, _NEIGHBOURS, _USUAL, _SLACK = 20_000, 2000, 30, 0.995, 0.05
_TOLERATED_STRAYS, _TOLERATED_ERROR = 0.1, 0.5

_latest: dict[tuple[str, int, bytes], tuple[Store, list[dynamics.Dynamics]]] = {}
"""The runs of a sweep are scored in the same simulators."""


def _modelled(log: Dataset) -> Dataset:
    """The log with no gaps, every objective, and each individual's group after their state."""
    filled, width = fill_missing(log)[0], log.task.observation_shape[0]
    sizes = tuple(len(column.values) for column in log.task.sensitive)
    episode = np.repeat(np.arange(log.episodes), log.lengths)
    groups = np.zeros((log.episodes, 0)) if log.groups is None else group_inputs(log.groups, sizes)
    owners, extra = np.zeros(len(filled.extra_observations), int), filled.successors >= len(log)
    owners[filled.successors[extra] - len(log)] = episode[extra]
    states = [
        np.hstack([x[:, :width], groups[own]])
        for x, own in ((filled.observations, episode), (filled.extra_observations, owners))
    ]
    task = log.task.replace(scored=None, observation_shape=states[0].shape[1:], least_preference=())
    return filled.replace(observations=states[0], extra_observations=states[1], task=task)


@functools.partial(jax.jit, static_argnums=3)
def _train(model: dynamics.Dynamics, store: Store, key: jax.Array, updates: int) -> dynamics.Dynamics:
    """On a resample of the episodes, so that the simulators differ as they would on another log."""
    weight_key, key = jax.random.split(key)
    weights = jax.random.exponential(weight_key, store.terminated.shape)[store.episode_of]
    rows = jax.random.choice(key, store.size, (updates, 1, _BATCH), p=weights / weights.sum())
    return jax.lax.scan(
        lambda own, index: dynamics.learn_dynamics(own, jax.vmap(store.rows)(index), _RATE, updates), model, rows
    )[0]


def simulators(log: Dataset, seed: int) -> tuple[Store, list[dynamics.Dynamics]]:
    zero = log.task.declared_scale()[0]
    if (name := (log.fingerprint(), seed, zero.tobytes())) not in _latest:
        store, keys = build_store(_modelled(log), False), jax.random.split(jax.random.key(seed), (_MODELS, 2))
        updates = int(round(np.clip(_EPOCHS * len(log) / _BATCH, _FEWEST_UPDATES, _MOST_UPDATES), -2))
        _latest.clear()
        _latest[name] = (
            store,
            [_train(dynamics.start_dynamics(store, _WIDTH, a[None], zero), store, b, updates) for a, b in keys],
        )
    return _latest[name]


def _play(
    policy: Policy, log: Dataset, store: Store, model: dynamics.Dynamics, chosen: np.ndarray, noise: float, seed: int
) -> tuple[dynamics.Episodes, np.ndarray]:
    """Also returns the states and actions of some of its decisions."""
    rng, width = np.random.default_rng(seed), log.task.observation_shape[0]
    episodes = np.resize(rng.permutation(chosen), max(_EPISODES, min(len(chosen), 16 * _EPISODES)))
    sensitive = None if log.groups is None else log.task.spell_groups(log.groups[episodes])
    acting = Acting(policy.actor, policy.task, len(episodes), seed, policy.preference, sensitive)
    (shift, factor), scaler = jax.device_get(store.observation_scaler), action_scaler(log.task.actions)
    spread = np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)

    decisions = []

    def choose(x: np.ndarray, reward: np.ndarray | None) -> np.ndarray:
        action = acting.act((x * spread + shift)[:, :width], None, None if reward is None else reward * log.task.signs)
        action = ((action - scaler.shift) * scaler.factor).astype(np.float32)
        decisions.append(np.hstack([x, action])[:_EPISODES])
        return action

    firsts = np.asarray(store.first_observations(jnp.asarray(episodes)))
    steps = dynamics.horizons(log.lengths, log.terminated, rng)
    found = dynamics.imagine(model, store, choose, firsts, steps[episodes], noise, seed, gamma=value_terms(policy)[0])
    return found, np.array(decisions)[np.arange(len(decisions))[:, None] < found.lengths[None, :_EPISODES]]


def _unsupported_share(store: Store, decisions: np.ndarray, seed: int) -> float:
    """How often an action is farther from all that the nearest states show than nearly any logged action is.

    `decisions` holds a state and an action in each row.
    """
    rng, size = np.random.default_rng(seed), store.observation_shape[0]
    there = jax.device_get(store.rows(jnp.asarray(rng.permutation(store.size)[:_REFERENCE_ROWS])))

    def gaps(states: Any, actions: Any, episodes: Any) -> np.ndarray:
        distances = np.sum(there.observation**2, axis=1) - 2 * states @ there.observation.T
        distances[episodes[:, None] == there.episode[None]] = np.inf
        near = np.argpartition(distances, min(_NEIGHBOURS, len(there.step)) - 1, axis=1)[:, :_NEIGHBOURS]
        return np.linalg.norm(there.action[near] - actions[:, None], axis=2).min(axis=1)

    logged = gaps(*(part[:_ASKED_ROWS] for part in (there.observation, there.action, there.episode)))
    own = rng.permutation(decisions)[:_ASKED_ROWS]
    return float(
        np.mean(gaps(own[:, :size], own[:, size:], np.full(len(own), -1)) > np.quantile(logged, _USUAL) + _SLACK)
    )


def _had_none_strayed(played: dynamics.Episodes, least: np.ndarray, gamma: float) -> dynamics.Episodes:
    """The episodes, had each gone on earning at its own rate where it left the log's range."""
    kept = played.lengths - played.lost
    more = (played.returns - np.outer(played.lost, least)) / kept[:, None] - least
    discounts = np.append(0, np.cumsum(gamma ** np.arange(played.lengths.max())))
    weight = discounts[played.lengths.astype(int)] - discounts[kept.astype(int)]
    return played._replace(
        returns=played.returns + played.lost[:, None] * more, discounted=played.discounted + weight[:, None] * more
    )


def score_imagined(policy: Policy, log: Dataset, chosen: np.ndarray, seed: int) -> dict[str, Any]:
    """From the first states of the episodes `chosen`.

    The log cannot tell whether a simulator's errors are the world's own noise, nor what follows outside its range. An
    interval spans those readings, and is widened by how far the simulators disagree.
    """
    (store, models), scored, (gamma, preference) = simulators(log, seed), log.select(chosen), value_terms(policy)
    logged, name = scored.returns(), score_name(scored)

    def figures(parts: Sequence[dynamics.Episodes]) -> dict[str, np.ndarray]:
        returns, discounted, lengths, _ = (np.mean(own, axis=1) for own in zip(*parts, strict=True))
        score = offline_score(name, returns, lengths, log.task, preference)
        return {"mean_return": returns, "score": score, "value_within_log": discounted @ preference}

    played, decisions = zip(
        *(_play(policy, log, store, model, chosen, _NOISE, seed + i) for i, model in enumerate(models)), strict=True
    )
    others = [_play(policy, log, store, models[i], chosen, noise, seed + i)[0] for i, noise in enumerate(_OTHER_NOISES)]
    hopeful = [_had_none_strayed(own, np.asarray(models[0].least_reward), gamma) for own in played]
    samples, noisy, kept = figures(played), figures(others), figures(hopeful)
    intervals = {"logged_mean_return": mean_interval(logged)}
    for key, values in samples.items():
        with np.errstate(invalid="ignore"):
            shifts = np.stack([*(noisy[key] - values[: len(others)]), (kept[key] - values).mean(axis=0)])
        reach = np.stack([np.minimum(shifts.min(axis=0), 0), np.maximum(shifts.max(axis=0), 0)], axis=-1)
        intervals[key] = mean_interval(values) + reach
    scores: dict[str, Any] = {
        "episodes": len(chosen),
        "gamma": gamma,
        "value_model": "learned simulators",
        "score_name": name,
        **{key: values.mean(axis=0) for key, values in samples.items()},
        "logged_mean_return": logged.mean(axis=0),
        "logged_score": offline_score(
            name, logged.mean(axis=0)[None], scored.lengths.mean()[None], log.task, preference
        )[0],
        **dict.fromkeys(("value", "cf_metric")),
        "intervals": intervals,
        "unsupported_share": _unsupported_share(store, np.vstack(decisions), seed),
        "strayed_share": np.mean([own.strayed for own in played]),
        "objectives": log.task.objectives,
        "minimised": log.task.minimised,
    }
    scores["warnings"] = list(_doubts(scores, store, models[0], log))
    return plain(scores)


def _doubts(scores: dict[str, Any], store: Store, model: dynamics.Dynamics, log: Dataset) -> Iterator[str]:
    yield from few_episodes(scores["episodes"])
    yield from unsupported_warnings(scores["unsupported_share"])
    if scores["strayed_share"] > _TOLERATED_STRAYS:
        yield (
            f"The policy leaves the data's support: {scores['strayed_share']:.0%} of its simulated episodes reach "
            "states beyond the log's range. From there on they count as earning the least."
        )
    errors = dynamics.unexplained(model, store.sample(jax.random.key(0), 4096))[: store.observation_shape[0]]
    if errors.max() > _TOLERATED_ERROR:
        yield (
            f"Chance decides {errors.max():.0%} of how entry {errors.argmax()} of the state changes. The learned "
            "simulators take it to be Gaussian, and the intervals do not cover that assumption."
        )
    if log.groups is not None:
        yield "The CF metric and the figures for each group were not estimated: they need discrete actions."
