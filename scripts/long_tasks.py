"""Tasks for `benchmark_default.py` with few, long and noisy episodes, as a plant or a shop would log them.

The state is a level that the actions steer, a load that drifts by itself, and a column of noise. The three actions
do more and more to keep the level down. The practice is a blurred rule with a threshold, which each seed draws anew.
"""

import functools
from collections.abc import Callable

import numpy as np
from default_tasks import Case

import fairdice

_EPISODES = 60
_STEPS = 150
_SCORED = 1000

Step = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""From (n,) levels, loads and actions to the rewards and the next levels."""


def _queue(
    waiting: np.ndarray, load: np.ndarray, staff: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Staff cost at once, and a backlog costs for as long as it lasts. A twentieth of it gives up."""
    work = waiting + rng.gamma(2, np.exp(0.3 * load))
    served = np.minimum(work, (1 + staff) * rng.uniform(0.7, 1.3, len(work)))
    return 3 + served - 0.7 * staff - 0.1 * waiting, 0.95 * (work - served)


def _wear(
    wear: np.ndarray, load: np.ndarray, care: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A machine runs hard, runs gently, or stops for a service. Its output falls as it wears."""
    pace = np.array([1, 0.7, 0])[care]
    output = 5 * pace * np.exp(0.2 * load - wear / 8) + rng.normal(size=len(wear))
    return output, np.where(care == 2, 0.3 * wear, wear + pace**2 * rng.exponential(0.4, len(wear)))


def _stock(
    held: np.ndarray, load: np.ndarray, restraint: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An order is paid at once, and sells from the next step on. Stock costs to hold."""
    ordered = 2 * (2 - restraint)
    sold = np.minimum(held, rng.gamma(2, np.exp(0.3 * load)))
    return 2 + 2 * sold - ordered - 0.1 * held, 0.98 * (held - sold) + ordered


def long_run(step: Step, seed: int) -> Case:
    rng = np.random.default_rng([seed, 37])
    habit = rng.uniform(1, 8)
    blur = rng.uniform(2, 5)

    def logged(state: np.ndarray) -> np.ndarray:
        lean = np.tanh((state[:, 0] - habit) / blur)
        return (np.outer(lean, [-1, 0, 1]) + rng.gumbel(size=(len(state), 3))).argmax(axis=1)

    def rule(low: float, high: float, slope: float) -> Callable[[np.ndarray], np.ndarray]:
        return lambda state: np.digitize(state[:, 0] + slope * state[:, 1], [low, high])

    def play(act: Callable[[np.ndarray], np.ndarray], count: int, chance: np.random.Generator) -> list[np.ndarray]:
        """(count, steps, ...) states, actions and rewards."""
        level = chance.uniform(0, 6, count)
        load = chance.normal(size=count)
        rows = []
        for _ in range(_STEPS):
            state = np.column_stack([level, load, chance.normal(size=count)])
            action = act(state)
            reward, level = step(level, load, action, chance)
            load = 0.9 * load + 0.436 * chance.normal(size=count)
            rows.append((state, action, reward))
        return [np.stack(own, axis=1) for own in zip(*rows, strict=True)]

    def mean(act: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return play(act, _SCORED, np.random.default_rng(0))[2].sum(axis=1).mean(keepdims=True)

    def returns(policy: fairdice.Policy) -> np.ndarray:
        return mean(policy.start(_SCORED, seed=0).act)

    states, actions, rewards = (np.concatenate(own) for own in play(logged, _EPISODES, rng))
    last = np.arange(len(states)) % _STEPS == _STEPS - 1
    log = fairdice.Dataset.from_arrays(observations=states, actions=actions, rewards=rewards, timeouts=last)
    rules = [rule(low, low + gap, slope) for low in range(7) for gap in (0, 1, 2, 4) for slope in (-1, 0, 1)]
    return Case(log, returns, mean(logged), np.array([mean(own) for own in rules]), {})


_STEPS_OF = {"queue": _queue, "wear": _wear, "stock": _stock}
TASKS = {f"long-{name}": functools.partial(long_run, step) for name, step in _STEPS_OF.items()}
