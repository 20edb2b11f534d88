"""The default learner, `--beta auto`: FairDICE (Kim et al., 2025) with no beta to tune and no simulator.

FairDICE weighs each logged row by its own reward and next state, so a small beta chases lucky rows, and only a
simulator shows which beta is safe. This learner makes several candidates, and lets the log choose among them. How the
log can judge a policy decides the route. docs/auto.md has the details and the limits.

`compare/`: doubly robust scores on held-out episodes. For discrete actions, unless the log is very large or slow
(`discrete.py`). Also for one continuous action (`doses.py`), if each step is a decision by itself (`separation.py`).
A few continuous actions otherwise become discrete ones (`regimens.py`, `clusters.py`, `mean_doses.py`). Clusters
that are too few to hold out become groups (`sites.py`). Heavy tails are drawn in (`taming.py`). Compared groups that
the state shows share their models (`groups.py`).

1. `contest.py` fits the `entrants.py` without each fold: the clone, a constant rule and models of each action's effect
   (`effects.py`, `responses.py`, `stacks.py`, `foresight.py`), and the log's own finite model (`finite.py`,
   `hazards.py`).
2. `judging.py` picks one, and estimates its gain on folds that had no say in that choice.
3. `tradeoffs.py` solves the winner's model again for other weights and budgets, if `--front_points` asks.

Where `control.py` finds that the state and the action fix what follows, and `history.py` that no other action adds to
them, `simulating.py` judges the same candidates by rollouts in learned models (`world.py`) instead. The policies of
`reweight/` join them (`dice.py`). So do those that are made in such a model: clones of the best episodes
(`imitating.py`), a planned policy (`planning.py`) and a policy gradient (`steering.py`). `conduct.py` looks at where
the winner goes there. Where they fix only a part, rollouts judge if the held-out scores diverge.

Where `certainty.py` finds a world without chance, `exact.py` plans in it (`mazes.py`), and needs no contest.

`reweight/`: DICE reweighting, then weighted behaviour cloning (Lee et al., 2021). Its candidates are betas, judged to
first order. For what the others cannot take: slow effects, images, `--criterion episode`, many continuous actions.

1. `td_errors.py` values the behaviour policy, and gives each row its TD error delta.
2. `expectations.py` regresses delta and the flow of state features on the state and action, which removes the luck.
3. `beta_path.py` solves the FairDICE dual on those expectations exactly, for falling betas.
4. `validation.py` estimates each beta's gain on held-out episodes, and `weighting.py` picks one.
5. `cloning.py` fits the policy network under that beta's weights. Under `--criterion episode`, `lookahead.py` acts on
   that beta's advantage instead.

`select/`: offline policy selection (Paine et al., 2020) in a learned model. For continuous control, where a blend of
two good gaits falls over. It picks among logged behaviours, and is not the DICE objective.

1. `training.py` clones the best episodes' behaviour modes in one network, and learns the dynamics.
2. `halving.py` compares the modes by `rollouts.py` in that model, with `penalties.py` for what it may miss.

`doubts.py` withdraws those two routes' claims where the log shows something that would mislead them.
"""

import dataclasses
import math
from typing import NamedTuple, cast

import jax
import numpy as np
from jax.typing import ArrayLike

from fairdice.config.auto import AutoConfig
from fairdice.data.checks import check_action_count
from fairdice.data.store import Store
from fairdice.learners.auto.compare import training as comparing
from fairdice.learners.auto.doubts import with_doubts
from fairdice.learners.auto.reweight import cloning as reweighting
from fairdice.learners.auto.reweight import lookahead
from fairdice.learners.auto.select import training as selecting
from fairdice.learners.protocol import Metrics, Result, one_by_one
from fairdice.learners.shared.objectives import require_suited
from fairdice.learners.shared.welfares import noting_references
from fairdice.networks.modules import width_for


class _Schedule(NamedTuple):
    epochs: int
    most_updates: int
    rate: float


# These set the defaults of --total_train_steps, --policy_lr and --gamma, which a run stores.
_REWEIGHTING = _Schedule(epochs=40, most_updates=10_000, rate=3e-3)
_SELECTING = _Schedule(epochs=16, most_updates=3200, rate=1e-2)
_FEWEST_UPDATES = 1000
_HORIZONS = (100, 10**6)
_UNTRAINED = "The policy is untrained. On this log it is a network, so --total_train_steps must be above 0."

State = comparing.State | lookahead.State | reweighting.State | selecting.State


class Auto:
    def complete(self, store: Store, config: AutoConfig) -> dict[str, float]:
        schedule = _SELECTING if selecting.applies(store, config) else _REWEIGHTING
        updates = np.clip(schedule.epochs * store.size / config.batch_size, _FEWEST_UPDATES, schedule.most_updates)
        compares = comparing.applies(store, config)
        updates *= not (compares or lookahead.applies(store, config))
        horizon = np.clip(comparing.horizon(store, config) if compares else store.mean_length, *_HORIZONS)
        return {
            "total_train_steps": int(round(updates, -2)),
            "regimens": comparing.regimen_count(store, config) if compares and not store.task.actions.discrete else 0,
            "policy_lr": schedule.rate,
            "hidden_dim": width_for(store.size * (math.prod(store.observation_shape) + store.task.actions.size)),
            "gamma": float(f"{1 - 1 / horizon:.6f}"),
        }

    def prepare(self, store: Store, config: AutoConfig, key: jax.Array) -> State:
        store.require_transitions()
        check_action_count(store.task.actions)
        require_suited(store, config)
        seed = int(jax.random.bits(key)) // 2
        if comparing.applies(store, config):
            return comparing.start(store, config, key, seed)
        if lookahead.applies(store, config):
            return lookahead.State(jax.device_put(seed))
        if selecting.applies(store, config):
            return selecting.start(store, config, key, seed)
        return reweighting.start(store, config, key, seed)

    def update(self, state: State, store: Store, config: AutoConfig, key: jax.Array) -> tuple[State, Metrics]:
        if isinstance(state, comparing.State):
            return comparing.update(state, store, config, key)
        if isinstance(state, selecting.State):
            return selecting.update(state, store.plain, config, key)
        assert isinstance(state, reweighting.State)
        return reweighting.update(state, store, config, key)

    def update_many(
        self, state: State, store: Store, config: AutoConfig, keys: jax.Array, count: ArrayLike
    ) -> tuple[State, Metrics]:
        if isinstance(state, selecting.State):
            return selecting.updates(state, store.plain, config, keys, count)

        def update(state: State, key: jax.Array) -> tuple[State, Metrics]:
            return self.update(state, store, config, key)

        return one_by_one(update, cast(State, state), keys, count)

    def finish(self, state: State, store: Store, config: AutoConfig) -> Result:
        if isinstance(state, comparing.State):
            result = comparing.finish(state, store, config)
        elif isinstance(state, lookahead.State):
            result = with_doubts(lookahead.finish(state, store, config), store)
        elif isinstance(state, selecting.State):
            result = with_doubts(selecting.finish(state, store, config), store)
        else:
            result = with_doubts(reweighting.finish(state, store, config), store)
        if not (config.total_train_steps or isinstance(state, comparing.State | lookahead.State)):
            result = dataclasses.replace(result, warnings=(_UNTRAINED, *result.warnings))
        return noting_references(result, store, config)
