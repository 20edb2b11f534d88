"""FairDICE without tuning, `--beta auto`. The log decides between two routes; docs/auto.md has their equations."""

from typing import Any

import jax
import numpy as np

from fairdice.config.learners import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.reweight import by_steps
from fairdice.learners.auto.select import by_styles, styles
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.objectives import require_paid

_EPOCHS = 40
_FEWEST_UPDATES = 1000
_MOST_UPDATES = {by_steps: 10_000, by_styles: 7000}
State = by_steps.Steps | by_styles.Styles


def _route(store: Store, config: AutoConfig) -> Any:
    return by_styles if config.styles and styles.can_simulate(store.plain) else by_steps


class Auto:
    def complete(self, store: Store, config: AutoConfig) -> dict[str, Any]:
        updates = np.clip(
            _EPOCHS * store.size / config.batch_size, _FEWEST_UPDATES, _MOST_UPDATES[_route(store, config)]
        )
        horizon = max(100, store.size / len(store.terminated))
        return {"total_train_steps": int(round(updates, -2)), "gamma": float(f"{1 - 1 / horizon:.6f}")}

    def prepare(self, store: Store, config: AutoConfig, key: jax.Array) -> State:
        store.require_transitions()
        require_paid(store, config)
        return _route(store, config).start(store, config, key, int(jax.random.bits(key)) // 2)

    def update(self, state: State, store: Store, config: AutoConfig, key: jax.Array) -> tuple[State, Metrics]:
        if isinstance(state, by_styles.Styles):
            return by_styles.update(state, store.plain, config, key)
        return by_steps.update(state, store, config, key)

    def finish(self, state: State, store: Store, config: AutoConfig) -> Result:
        if isinstance(state, by_styles.Styles):
            return by_styles.finish(state, store, config)
        return by_steps.finish(state, store, config)
