"""Under `--criterion episode` with discrete actions, the fitted advantage is itself the policy.

A good policy soon has returns so far that few logged episodes had. A network that cloned its choices would have to
guess there, whereas the welfare's own formula still holds. So this needs no updates. Asking for some gives the network.
"""

from typing import NamedTuple, cast

import jax
import numpy as np

from fairdice.actors.lookahead import Lookahead, SavedAlphaFair
from fairdice.actors.rules import AsLogged, RuleActor
from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.reweight.beta_path import Problem
from fairdice.learners.auto.reweight.cloning import CLONED, NO_FRONT
from fairdice.learners.auto.reweight.expectations import fit_behaviour
from fairdice.learners.auto.reweight.resampling import weighed
from fairdice.learners.auto.reweight.transitions import MOST_COLUMNS, Transitions
from fairdice.learners.protocol import Result
from fairdice.maths.intervals import effective_size
from fairdice.models.features import Regressor
from fairdice.models.fitting import HELD_SHARE, fold_positions, one_standard_error
from fairdice.models.least_squares import LeastSquares, predictions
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
        _rest(found.problem, log, config, seed),
        found.problem.expectations.behaviour,
    )
    return Result(actor, summary, notes)


def _rest(problem: Problem, log: Transitions, config: AutoConfig, seed: int) -> Regressor:
    """How the actions' advantages differ beyond their expected gains, if held-out episodes show that they do.

    The gain itself is not regressed on. In the log it is nearly linear in the context, and elsewhere it is not.
    """
    assert log.shaped is not None
    model = problem.expectations
    left = log.reward[:, 0] - log.shaped[np.arange(len(log.x)), log.action]
    if problem.gamma:
        usual = np.sum(model.alternatives.chances * log.shaped, axis=1)
        left += (problem.delta @ problem.back - log.reward)[:, 0] + usual
    terms = model.features(log.x)
    own = left[:, None] - terms @ LeastSquares(terms, 0 * log.action, 1)(left[:, None])[0]
    held = fold_positions(log.episode, seed) < HELD_SHARE
    tried = LeastSquares(terms, log.action, log.choices, ~held).sparse(own)
    errors = np.square([own[held], own[held] - predictions(terms[held], tried, log.action[held])])[:, :, 0]
    shows = one_standard_error(errors, log.episode[held], config.gain_z)
    return Regressor(model.features, shows * LeastSquares(terms, log.action, log.choices).sparse(own))
