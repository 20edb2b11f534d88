"""Scoring a policy with continuous actions by rollouts in learned models (as in Zhang et al., 2021).

A log cannot tell whether a model's errors are the world's own noise, nor what follows outside its support. An interval
spans those readings, and is widened by how far models of different resamples of the log disagree.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.acting import Acting, actor_step
from fairdice.actors.actor import Actor
from fairdice.base.errors import InputError
from fairdice.config.evidence import Terms
from fairdice.data.dataset import Dataset
from fairdice.data.scaling import Scaler, action_scaler
from fairdice.data.store import Store, build_store, read_rows
from fairdice.diagnostics.confounders import CLUSTERS, confounders
from fairdice.diagnostics.gauges import NOISY_GAUGE, noisy_gauges
from fairdice.diagnostics.stand_ins import STAND_IN, stand_ins
from fairdice.diagnostics.stops import UNHERALDED, unheralded_outcome
from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.maths.arrays import Array
from fairdice.models import dynamics
from fairdice.models.coins import Coins
from fairdice.models.inputs import lasting_inputs, unadjusted_clusters
from fairdice.models.rollouts import Choose, Episodes, Position, Simulator, horizons, roll_out
from fairdice.models.simulators import Recipe, resampled_models
from fairdice.networks.modules import width_for
from fairdice.ope.estimator import Estimate, Target, means_of
from fairdice.ope.log import Log, Part
from fairdice.ope.overlap import leaves_support
from fairdice.transforms.missing import fill_missing

_MODELS = 3
_EPISODES = 256
_NOISE = 0.5
_OTHER_NOISES = (0.0, 1.0)
_REFERENCE_ROWS = 20_000
_ASKED_ROWS = 2000
_NEIGHBOURS = 30
_USUAL = 0.995
_SLACK = 0.05
_TOLERATED_EXITS = 0.1
_TOLERATED_ERROR = 0.5
_HARMED_STEPS = 10
_MOST_UNSUPPORTED = 0.75


def _modelled(log: Dataset) -> Dataset:
    """The log with no gaps and every objective.

    After each state come the indicators of what was missing, the individual's group and site, and the step's number.
    Any of those may drive both the decisions and the outcomes.
    """
    filled = fill_missing(log)[0]
    episode = log.episode_of
    lasting = lasting_inputs(log)
    sources = np.zeros(len(filled.extra_observations), int)
    extra = filled.successors >= len(log)
    sources[filled.successors[extra] - len(log)] = np.flatnonzero(extra)
    clock = log.times[:, None][:, : int(log.lengths.max() > 1)]
    states = np.hstack([filled.observations, lasting[episode], clock])
    finals = np.hstack([filled.extra_observations, lasting[episode[sources]], clock[sources] + 1])
    task = filled.task.replace(scored=None, observation_shape=states.shape[1:], least_preference=())
    return filled.replace(observations=states, extra_observations=finals, task=task)


def _indicators(log: Dataset, store: Store) -> np.ndarray:
    """(F,) where those stand in a `_modelled` state."""
    return log.task.observation_shape[0] + np.arange(len(store.task.flagged) * log.task.carry_missing)


@functools.lru_cache(1)  # the runs of a sweep are scored in the same models
def _learn_models(log: Log) -> tuple[Store, list[dynamics.Dynamics]]:
    data = log.centred.replace(rewards=log.data.rewards, staying=log.data.staying)
    zero = log.data.task.declared_scale()[0]
    store = build_store(_modelled(data), False)
    width = width_for(store.size * (store.observation_shape[0] + store.task.actions.size))
    return store, resampled_models(store, data.units, _MODELS, Recipe(width, zero), log.seed)


@functools.lru_cache(1)
def _coins(log: Log) -> Coins | None:
    return Coins.of(_learn_models(log)[0])


def _as_logged(actions: Array, watched: Array, position: Position) -> tuple[None, Array, Array]:
    return None, actions, jnp.hstack([position.observation, actions])[watched]


class _Player(NamedTuple):
    """A saved policy in the model, which has other scales than the policy's own."""

    actor: Actor
    context: Mapping[str, Array]
    seed: Array
    spread: Array
    shift: Array
    """With `spread`, from the model's scales to the policy's."""
    gaps: Array
    """(model's entries, policy's entries) 1 where the former says that the latter is missing."""
    actions: Scaler
    watched: Array
    """The episodes whose states and actions are noted."""

    def choose(self, position: Position) -> tuple[object, Array, Array]:
        """The memory holds the actor's own, and its last action."""
        state = position.observation * self.spread[None] + self.shift[None]
        told = {"observation": jnp.where(state @ self.gaps > 0.5, jnp.nan, state[:, : self.gaps.shape[1]])}
        memory, action = position.memory or (None, None)  # type: ignore[misc]
        latest = {"last_action": action, "last_reward": position.reward} if position.memory else {}
        told |= {name: value for name, value in latest.items() if name in self.actor.reads}
        rows = jnp.arange(len(position.observation))
        memory, decision = actor_step(self.actor, memory, self.seed, position.time, rows, {**told, **self.context})
        return (memory, decision.action), *_as_logged(self.actions(decision.action), self.watched, position)[1:]


def _play(
    target: Target, part: Part, store: Store, model: dynamics.Dynamics, gamma: float, noise: float, seed: int
) -> tuple[Episodes, np.ndarray]:
    """From each of the part's first states, in rounds. Also returns the states and actions of some decisions."""
    log = part.log.raw
    episodes = np.tile(part.episodes, -(-_EPISODES // len(part.episodes)))
    watched = np.random.default_rng(seed).permutation(len(episodes))[:_EPISODES]
    firsts = np.asarray(jax.jit(Store.first_observations)(store, episodes))
    scaler = action_scaler(log.task.actions)
    if policy := target.policy:
        sensitive = None if log.groups is None else log.task.spell_groups(log.groups[episodes])
        context = Acting(policy.actor, policy.task, len(episodes), seed, policy.preference, sensitive).context
        width = log.task.observation_shape[0]
        shift, factor = map(np.array, jax.device_get(store.observation_scaler))
        spread = np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)
        shift[:width] += part.log.origin - np.array(policy.task.origin or 0.0)
        gaps = np.zeros((len(shift), width), np.float32)
        for indicator, entry in zip(_indicators(log, store), store.task.flagged, strict=False):
            gaps[indicator, entry] = 1
        player = _Player(policy.actor, context, np.uint32(seed % 2**32), spread, shift, gaps, scaler, watched)
        choose = Choose(_Player.choose, player)
    else:
        choose = Choose(_as_logged, scaler(part.log.choices[episodes].astype(np.float32)), watched)  # type: ignore[index]
    steps = horizons(log.lengths, log.terminated | log.lost, np.random.default_rng(seed))
    simulator = Simulator.of(model, store, gaussian=noise < 1)._replace(coins=_coins(part.log))
    found = roll_out(simulator, choose, firsts, steps[episodes], noise, seed, gamma=gamma)
    if not np.isfinite(found.notes).all():
        raise InputError("The policy's output is not finite. These observations lie far outside its training data.")
    return found, found.notes[np.arange(len(found.notes))[:, None] < found.lengths[None, watched]]


def _unsupported_share(store: Store, decisions: np.ndarray, seed: int) -> float:
    """How often an action is farther from all that the nearest states show than nearly any logged action is.

    `decisions` holds a state and an action in each row.
    """
    rng = np.random.default_rng(seed)
    size = store.observation_shape[0]
    there = jax.device_get(read_rows(store, rng.permutation(store.size)[:_REFERENCE_ROWS]))

    def gaps(states: np.ndarray, actions: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        distances = np.sum(there.observation**2, axis=1) - 2 * states @ there.observation.T
        distances[episodes[:, None] == there.episode[None]] = np.inf
        near = np.argpartition(distances, min(_NEIGHBOURS, len(there.step)) - 1, axis=1)[:, :_NEIGHBOURS]
        return np.linalg.norm(there.action[near] - actions[:, None], axis=2).min(axis=1)

    logged = gaps(*(part[:_ASKED_ROWS] for part in (there.observation, there.action, there.episode)))
    own = rng.permutation(decisions)[:_ASKED_ROWS]
    return float(
        np.mean(gaps(own[:, :size], own[:, size:], np.full(len(own), -1)) > np.quantile(logged, _USUAL) + _SLACK)
    )


def _had_it_failed(
    stacked: np.ndarray, unsupported: float, least: np.ndarray, weights: np.ndarray, gamma: float
) -> np.ndarray:
    """How the outcomes would shift if each unsupported decision had some steps earn the `least`.

    All the models can miss such a harm together, since none has seen it.
    """
    found = Outcomes.of(stacked)
    failed = Outcomes(least * found.lengths, found.lengths, least @ weights * (1 - gamma**found.lengths) / (1 - gamma))
    return -np.expm1(-unsupported * np.minimum(_HARMED_STEPS, found.lengths)) * (failed.stacked() - stacked)


class ModelRollouts:
    discrete = False

    def fit(self, target: Target, part: Part, terms: Terms) -> Estimate:
        seed = part.log.seed
        weights = objective_weights(terms, part.data.task)
        store, models = _learn_models(part.log)

        def play(model: int, noise: float) -> tuple[Episodes, np.ndarray]:
            return _play(target, part, store, models[model], terms.gamma, noise, seed + model)

        def scores(played: Episodes) -> np.ndarray:
            """(E, C) means over the rounds."""
            stacked = Outcomes(played.returns, played.lengths, played.discounted @ weights).stacked()
            return stacked.reshape(-1, part.data.episodes, stacked.shape[1]).mean(axis=0)

        played, decisions = zip(*(play(model, _NOISE) for model in range(len(models))), strict=True)
        each = np.array([scores(own) for own in played])
        means = each.mean(axis=1)
        readings = [scores(play(i, noise)[0]).mean(axis=0) - means[i] for i, noise in enumerate(_OTHER_NOISES)]
        least = np.asarray(models[0].least_reward)
        hopeful = [scores(own.had_none_left(least, terms.gamma)) for own in played]
        readings.append(np.mean(hopeful, axis=(0, 1)) - means.mean(axis=0))
        outside = float(np.mean([own.out_of_support for own in played]))
        unsupported = _unsupported_share(store, np.vstack(decisions), seed)
        readings.append(_had_it_failed(means.mean(axis=0), unsupported, least, weights, terms.gamma))
        return Estimate(
            means=means_of(Outcomes.of(each.mean(axis=0))),
            model="learned simulators",
            unsupported=unsupported,
            refusal=_refusal(unsupported, part.log),
            ensemble=means - means.mean(axis=0),
            readings=np.array(readings),
            warnings=tuple(_warnings(outside, store, models[0], part)),
            details={"strayed_share": outside},
        )


def _refusal(unsupported: float, log: Log) -> str | None:
    if unsupported > _MOST_UNSUPPORTED:
        return leaves_support(unsupported)
    if unheralded_outcome(log.data):
        return UNHERALDED
    if stand_ins(log.raw):
        return STAND_IN
    return NOISY_GAUGE if noisy_gauges(log.raw) else None


def _warnings(outside: float, store: Store, model: dynamics.Dynamics, part: Part) -> Iterator[str]:
    if outside > _TOLERATED_EXITS:
        yield (
            f"The policy leaves the data's support: {outside:.0%} of its simulated episodes reach states beyond the "
            "log's range. From there on they count as earning the least."
        )
    if unadjusted_clusters(part.log.data) and CLUSTERS in confounders(part.log.data):
        yield (
            "The actions and the outcomes both differ among the clusters, which are too many or too small for the "
            "learned simulators. That can pass for an effect of the actions, and the intervals do not cover it."
        )
    errors = dynamics.unexplained(model, store.sample(jax.random.key(0), 4096))[
        : part.log.raw.task.observation_shape[0]
    ]
    if errors.max() > _TOLERATED_ERROR and part.data.lengths.max() > 1:
        yield (
            f"Chance decides {errors.max():.0%} of how entry {errors.argmax()} of the state changes. The learned "
            "simulators take it to have one shape in every state, and the intervals do not cover that assumption."
        )
