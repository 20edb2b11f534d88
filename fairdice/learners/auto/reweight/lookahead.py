"""Under `--criterion episode` with discrete actions, the fitted advantage is itself the policy.

A good policy soon has returns so far that few logged episodes had. A network that cloned its choices would have to
guess there, whereas the welfare's own formula still holds. So this needs no updates. Asking for some gives the network.
"""

from typing import NamedTuple, cast

import jax
import numpy as np

from fairdice.actors.lookahead import Lookahead, SavedAlphaFair
from fairdice.actors.rules import AsLogged, RuleActor, choosable
from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.reweight.beta_path import Problem
from fairdice.learners.auto.reweight.cloning import CLONED, NO_FRONT
from fairdice.learners.auto.reweight.expectations import fit_behaviour
from fairdice.learners.auto.reweight.resampling import weighed
from fairdice.learners.auto.reweight.transitions import MOST_COLUMNS, Transitions
from fairdice.learners.protocol import Result
from fairdice.maths.intervals import effective_size
from fairdice.models.features import Regressor, apply_heads
from fairdice.models.least_squares import LeastSquares
from fairdice.transforms.episode_criterion import ReturnForecast
from fairdice.welfare.alpha_fair import AlphaFair


class State(NamedTuple):
    seed: jax.Array


def applies(store: Store, config: AutoConfig) -> bool:
    """A saved policy holds no code, so its welfare must be the one that the actor knows."""
    if config.total_train_steps or not store.within or store.goal or type(store.within.welfare) is not AlphaFair:
        return False
    shape = store.observation_shape
    return store.task.actions.discrete and len(shape) == 1 and shape[0] <= MOST_COLUMNS


def finish(state: State, store: Store, config: AutoConfig) -> Result:
    assert store.within is not None
    seed = int(state.seed)
    log, (found,) = weighed(store, config, config.weighed_rows // 2, seed)
    summary = {
        "beta": found.beta or None,
        "effective_sample_share": effective_size(found.weights) / len(found.weights),
        "auto": {"route": "steps", "improves": bool(found.beta and found.gain > 0)},
    }
    notes = (NO_FRONT,) if config.front_points else ()
    if found.problem is None:
        return Result(RuleActor(AsLogged(), fit_behaviour(log, seed)), summary, (CLONED, *notes))
    assert log.reward_model is not None
    actor = Lookahead(
        log.reward_model,
        cast(ReturnForecast, store.within.forecast),
        SavedAlphaFair.of(cast(AlphaFair, store.within.welfare)),
        _rest(found.problem, log, config),
        found.problem.expectations.behaviour,
        log.carried,
    )
    return Result(actor, summary, notes)


def _rest(problem: Problem, log: Transitions, config: AutoConfig) -> Regressor:
    """How the actions' advantages differ beyond their expected gains, shrunk by the evidence (MacKay, 1994).

    A regression on the context runs wild where the log has none like it. So the gain itself is not regressed on, and
    the rest is dropped if the gain alone chooses about as well in the log.
    """
    assert log.shaped is not None
    model = problem.expectations
    chances = model.alternatives.chances
    left = log.reward[:, 0] - log.shaped[np.arange(len(log.x)), log.action]
    if problem.gamma:
        left += (problem.delta @ problem.back - log.reward)[:, 0] + np.sum(chances * log.shaped, axis=1)
    terms = model.features(log.x)
    own = left[:, None] - terms @ LeastSquares(terms, 0 * log.action, 1)(left[:, None])[0]
    rest = Regressor(model.features, LeastSquares(terms, log.action, log.choices).sparse(own))
    advantage = log.shaped + apply_heads(terms, rest.weights)[:, :, 0]
    advantage -= np.sum(chances * advantage, axis=1, keepdims=True)
    choices = (np.where(choosable(chances, None), by, -np.inf).argmax(axis=1) for by in (log.shaped, advantage))
    alone, best = (advantage[np.arange(len(terms)), chosen].mean() for chosen in choices)
    return rest if alone < config.enough_gain * best else rest.replace(weights=0 * rest.weights)
