"""The default learner, `--beta auto`: FairDICE (Kim et al., 2025) with no beta to tune and no simulator.

FairDICE weighs each logged row by its own reward and next state, so a small beta chases lucky rows, and only a
simulator shows which beta is safe. This learner takes one of two routes instead. docs/auto.md has their results.

`reweight/`: DICE reweighting, then weighted behaviour cloning (Lee et al., 2021). For most logs.

1. `td_errors.py` values the behaviour policy, and gives each row its TD error delta.
2. `expectations.py` regresses delta and the flow of state features on the state and action, which removes the luck.
3. `beta_path.py` solves the FairDICE dual on those expectations exactly, for falling betas.
4. `validation.py` estimates each beta's gain on held-out episodes, and `weighting.py` picks one.
5. `cloning.py` fits the policy network under that beta's weights.

`select/`: offline policy selection (Paine et al., 2020) in a learned model. For continuous control, where a blend of
two good gaits falls over. It picks among logged behaviours, and is not the DICE objective.

1. `training.py` clones the best episodes' behaviour modes in one network, and learns the dynamics.
2. `halving.py` compares the modes by `rollouts.py` in that model, less the `penalties.py` for what it may miss.
"""

import jax
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.reweight import cloning as reweight
from fairdice.learners.auto.select import training as select
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.objectives import require_paid

# These set the defaults of --total_train_steps and --gamma, which a run stores.
_EPOCHS = 40
_FEWEST_UPDATES = 1000
_MOST_UPDATES = 10_000
_MOST_SELECTION_UPDATES = 7000
_SHORTEST_HORIZON = 100

State = reweight.State | select.State


class Auto:
    def complete(self, store: Store, config: AutoConfig) -> dict[str, float]:
        most = _MOST_SELECTION_UPDATES if select.applies(store.plain, config) else _MOST_UPDATES
        updates = np.clip(_EPOCHS * store.size / config.batch_size, _FEWEST_UPDATES, most)
        horizon = max(_SHORTEST_HORIZON, store.size / len(store.terminated))
        return {"total_train_steps": int(round(updates, -2)), "gamma": float(f"{1 - 1 / horizon:.6f}")}

    def prepare(self, store: Store, config: AutoConfig, key: jax.Array) -> State:
        store.require_transitions()
        require_paid(store, config)
        seed = int(jax.random.bits(key)) // 2
        if select.applies(store.plain, config):
            return select.start(store, config, key, seed)
        return reweight.start(store, config, key, seed)

    def update(self, state: State, store: Store, config: AutoConfig, key: jax.Array) -> tuple[State, Metrics]:
        if isinstance(state, select.State):
            return select.update(state, store.plain, config, key)
        return reweight.update(state, store, config, key)

    def finish(self, state: State, store: Store, config: AutoConfig) -> Result:
        if isinstance(state, select.State):
            return select.finish(state, store, config)
        return reweight.finish(state, store, config)
