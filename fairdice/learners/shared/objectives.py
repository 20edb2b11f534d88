"""The welfare that a learner maximises on a store, whether the log suits it, and what to do if not."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np

from fairdice.base.errors import InputError, TrainingError, listing
from fairdice.config.learners import FairConfig, WelfareConfig
from fairdice.data.store import Store
from fairdice.maths.arrays import Array, namespace
from fairdice.welfare.catalogue import make_welfare
from fairdice.welfare.constrained import Constrained
from fairdice.welfare.own import Own
from fairdice.welfare.piecewise import Piecewise
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import TOLERANCE, Welfare

_ADVICE = (
    "Alpha-fair welfare needs positive returns: measure it from a --reference, use --welfare piecewise or --alpha 0, "
    "shift the rewards with --normalize_reward True, or leave the objective out with --objectives."
)
_LEARNED_SMOOTHING = 0.004
_FAINT = 0.9
ROUGH_TOLERANCE = 0.1
"""Of a constraint's size, for a critic's or a learned model's estimate."""


def welfare_of(store: Store, config: FairConfig, mass: Array = 1.0, traced: bool = False) -> Welfare:
    """Of k, the mean reward per step times `mass`, with the store's reference points and constraints.

    With `traced` it serves inside compiled code.
    """
    xp = jnp if traced else np
    goal = store.goal
    limits = goal.limits if goal else ()
    mean, sizes = (xp.asarray(own, float) for own in (store.statistics.mean, store.statistics.size))
    count = len(mean) - len(limits)
    preference = xp.ones(count) if config.preference is None else xp.asarray(config.preference, float)
    preference = xp.tile(preference, count // len(preference))
    sizes = xp.where(sizes > 0, sizes, 1)[:count] * mass
    steps = store.mean_length / mass
    welfare = make_welfare(config.welfare_name, config.alpha, preference, sizes, config.gini_weights, steps)
    if traced:
        welfare = welfare.replace(smoothing=_LEARNED_SMOOTHING)
    if not goal:
        return welfare
    reference = xp.asarray([value or 0.0 for value in goal.reference]) * mass
    if not limits:
        return welfare.replace(reference=reference)
    return Constrained(
        config.alpha,
        xp.append(preference, xp.ones(len(limits))),
        xp.append(sizes, xp.asarray([limit.size for limit in limits]) * mass),
        reference=reference,
        smoothing=welfare.smoothing,
        family=welfare,
        logged=mean * mass,
        at_log=tuple(limit.at_log for limit in limits),
        least_worth=config.beta if isinstance(config, WelfareConfig) and config.beta is not None else 0.0,
    )


def episode_welfare_of(store: Store, config: FairConfig) -> Welfare:
    """Under `--criterion episode`, that of one episode's returns."""
    config.check_objectives(store.task.counted_names)
    require_suited(store, config)
    return with_references(welfare_of(store, config), store, config)


def objective_names(store: Store) -> list[str]:
    return list(store.goal.names) if store.goal else store.task.counted_names


def _must_be_positive(welfare: Welfare) -> np.ndarray:
    """(K,) the objectives whose k the welfare needs to be positive."""
    objectives = np.arange(len(welfare.preference)) < len(welfare.preference) - welfare.constraints
    return objectives & (welfare.preference > 0) & (welfare.positive_only and welfare.alpha > 0)


def _named_reference(store: Store) -> np.ndarray | bool:
    return np.array([value is not None for value in store.goal.reference]) if store.goal else False


def _names(store: Store, config: FairConfig, chosen: np.ndarray) -> str:
    """Those of the chosen objectives whose return must be positive."""
    minded = config.minds_negative_returns | _named_reference(store)
    chosen = chosen & _must_be_positive(welfare_of(store, config)) & minded
    return listing(repr(objective_names(store)[position]) for position in np.flatnonzero(chosen))


def require_suited(store: Store, config: FairConfig) -> None:
    """Refuse at once a log on which the welfare has no value."""
    welfare = welfare_of(store, config)
    highest = np.asarray(store.statistics.highest)
    if names := _names(store, config, welfare.measured(highest) <= 0):
        paid = "a positive reward" if not np.any(welfare.reference) else "more than its reference"
        raise InputError(f"Objective {names} is never paid {paid} in this log's transitions. {_ADVICE}")
    if isinstance(own := welfare.unconstrained, Own):
        own.check(welfare.measured(np.asarray(store.statistics.mean, float))[: len(own.preference)])


def require_reached(store: Store, config: FairConfig, k: np.ndarray) -> None:
    """`k` is the best that training found, less the reference."""
    logged = welfare_of(store, config).measured(np.asarray(store.statistics.mean))
    if names := _names(store, config, (k <= 0) & (logged <= 0)):
        raise TrainingError(f"No policy with a positive return on {names} was found. {_ADVICE}")


def require_met(store: Store, slack: np.ndarray, tolerance: float = TOLERANCE, *advice: str) -> None:
    """Refuse the constraints that the nearest policy, which has this (C,) slack, still misses."""
    limits = store.goal.limits if store.goal else ()
    missed = [
        f"{limit.name}={limit.bound:.4g} (the nearest is {limit.level(own):.4g})"
        for limit, own in zip(limits, slack, strict=True)
        if own < -tolerance
    ]
    if missed:
        together = " together with the other constraints" * (len(limits) > len(missed))
        cause = f"No policy that this learner finds in the log meets {listing(missed)}{together}."
        raise InputError(" ".join([cause, *advice]))


def without_interval(slack: np.ndarray) -> np.ndarray:
    """A `Result`'s."""
    return np.column_stack([slack, np.full((len(slack), 2), np.nan)])


def first_point(store: Store, welfare: Welfare, mass: float = 1.0) -> np.ndarray:
    """(K,) where the objective weights start: for a sum of utilities, log u' at the log's own k."""
    k = welfare.measured(np.asarray(store.statistics.mean, float) * mass)
    if welfare.positive_only:
        k = np.where(k > 0, k, np.maximum(np.asarray(store.statistics.deviation, float) * mass / 10, 1e-9))
    return without_tangent(welfare).first_point(k)


def without_tangent(welfare: Welfare) -> Welfare:
    """A sum of utilities as published, which is curved all the way down."""
    return welfare.replace(sizes=0.0) if isinstance(welfare, Separable) else welfare


def with_references(welfare: Welfare, store: Store, config: FairConfig, steps: float = 1) -> Welfare:
    """`welfare`, with a reference point for each objective whose logged mean is not positive, if `config` allows.

    An alpha-fair utility has no value there. The point, as in Nash's (1950) bargaining problem, is the mean return less
    the mean absolute one, spread over so many `steps`. For a cost that is twice the logged cost, so that saving a tenth
    of it is worth about as much as a tenth more of any other objective.
    """
    if config.minds_negative_returns or not _must_be_positive(welfare).any():
        return welfare
    returns = store.returns()
    mean = returns.mean(axis=0)
    kept = (mean > 0) | _named_reference(store)
    return welfare.replace(reference=np.where(kept, welfare.reference, (mean - np.abs(returns).mean(axis=0)) / steps))


def occupancy_mass(store: Store, config: WelfareConfig) -> Array:
    """The mean of the weights w under which the log is its own occupancy, which k is a multiple of."""
    leak = 1 - config.gamma + config.gamma * store.statistics.terminal_share
    return namespace(leak).where(config.terminal_correction, 1.0, (1 - config.gamma) / leak)


def ending_warnings(store: Store, config: WelfareConfig) -> Iterator[str]:
    """Where episodes end before the discount does, the weights average well below 1, and stalling raises them."""
    ends = float(store.statistics.terminal_share)
    mass = float(occupancy_mass(store, config))
    if mass < 0.5 and ends < 1:
        yield (
            f"Episodes really end after about {1 / ends:.0f} steps, sooner than --gamma {config.gamma:g} fades. The "
            "objective then pays a policy for stalling, the more so at a large --beta. --terminal_correction removes "
            "that."
        )
    if mass < _FAINT and config.alpha and isinstance(welfare_of(store, config).unconstrained, Piecewise):
        yield (
            f"Since episodes end, the published objective applies this utility to {mass:.2g} times the mean "
            "reward, where it bends less. The scores apply it to that reward itself, as --terminal_correction does."
        )


def discount_warnings(store: Store, config: FairConfig) -> tuple[str, ...]:
    """For a learner whose k is discounted. Bounds and reference points are on whole returns."""
    longest = int(np.diff(np.asarray(store.episode_starts)).max())
    last = config.gamma ** (longest - 1)
    if not (store.goal and (store.goal.limits or any(store.goal.reference))) or last > _FAINT:
        return ()
    return (
        f"This learner holds its bounds and reference points on discounted returns, in which step {longest:,} counts "
        f"{last:.2g} times as much as the first. If rewards or actions change over an episode, the policy and its own "
        "estimate can be far off. The default learner counts whole returns.",
    )


def default_beta(store: Store, config: WelfareConfig) -> float:
    """A fifth of the spread of one step's weighted rewards, and at least 0.1. Far below it, the weights chase luck.

    Rewards at an episode's end are left out: they are what the whole episode is for, and rarely paid.
    """
    welfare = welfare_of(store, config)
    mu = welfare.dual(np.minimum(first_point(store, welfare), 80)).mu
    return float(f"{max(0.1, 0.2 * np.linalg.norm(mu * np.asarray(store.statistics.ongoing_deviation))):.2g}")
