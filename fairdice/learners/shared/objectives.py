"""Whether a log suits the welfare objective, and what to do if not."""

import jax.numpy as jnp
import numpy as np

from fairdice.base.errors import InputError, TrainingError, listing
from fairdice.config.learners import FairConfig, WelfareConfig
from fairdice.data.store import Store
from fairdice.maths.arrays import Array
from fairdice.welfare.welfare import Welfare, welfare_class

_ADVICE = (
    "Alpha-fair welfare needs positive returns: use --u_nonlinearity piecewise or --alpha 0, shift the rewards with "
    "--normalize_reward True, or leave the objective out with --objectives."
)


def _names(store: Store, config: FairConfig, chosen: np.ndarray) -> str:
    """Those of the chosen objectives whose return must be positive."""
    welfare = welfare_of(config, np.ones(len(chosen)))
    chosen = chosen & (welfare.preference > 0) & welfare.needs_positive_returns & config.minds_negative_returns
    return listing(repr(store.task.counted_names[position]) for position in np.flatnonzero(chosen))


def require_paid(store: Store, config: FairConfig) -> None:
    if names := _names(store, config, np.asarray(store.statistics.highest) <= 0):
        raise InputError(f"Objective {names} is never paid a positive reward in this log's transitions. {_ADVICE}")


def require_reached(store: Store, config: FairConfig, k: np.ndarray) -> None:
    """`k` is the best mean reward that training found."""
    if names := _names(store, config, (k <= 0) & (np.asarray(store.statistics.mean) <= 0)):
        raise TrainingError(f"No policy with a positive return on {names} was found. {_ADVICE}")


def marginal_utility(store: Store, config: FairConfig) -> np.ndarray:
    """log u' at the log's own mean reward, where objective weights start. (K,)."""
    mean = np.asarray(store.statistics.mean, float)
    deviation = np.asarray(store.statistics.deviation, float)
    welfare = welfare_of(config, np.ones(len(mean)))
    if welfare.positive_only:
        mean = np.where(mean > 0, mean, np.maximum(deviation / 10, 1e-9))
    return welfare.log_marginal(mean)


def welfare_of(config: FairConfig, sizes: np.ndarray) -> Welfare:
    """The welfare that `config` asks for, of returns whose usual (K,) sizes are given."""
    preference = np.broadcast_to(np.array(config.preference or 1.0), len(sizes))
    return welfare_class(config.welfare_name)(config.alpha, preference, np.where(sizes > 0, sizes, 1) / 100)


def with_references(welfare: Welfare, store: Store, config: FairConfig, steps: float = 1) -> Welfare:
    """`welfare`, with a reference point for each objective whose logged mean is not positive, if `config` allows.

    An alpha-fair utility has no value there. The point, as in Nash's (1950) bargaining problem, is the mean return less
    the mean absolute one, spread over so many `steps`. For a cost that is twice the logged cost, so that saving a tenth
    of it is worth about as much as a tenth more of any other objective.
    """
    if config.minds_negative_returns or not welfare.needs_positive_returns:
        return welfare
    returns = store.returns()
    mean = returns.mean(axis=0)
    return welfare.replace(reference=np.where(mean > 0, 0, mean - np.abs(returns).mean(axis=0)) / steps)


def traced_welfare(config: FairConfig, objectives: int) -> Welfare:
    """The same inside compiled code, where alpha and the preference are arrays."""
    preference = jnp.ones(objectives) if config.preference is None else jnp.asarray(config.preference, jnp.float32)
    return welfare_class(config.welfare_name)(config.alpha, preference)


def mu_of(log_m: Array, config: FairConfig) -> Array:
    return traced_welfare(config, len(log_m)).preference * jnp.exp(log_m)


def stalling_warnings(store: Store, config: WelfareConfig) -> tuple[str, ...]:
    """Where episodes end before the discount does, the weights average well below 1, and stalling raises them."""
    ends = float(store.statistics.terminal_share)
    if config.terminal_correction or ends == 1 or config.gamma * ends <= 1 - config.gamma:
        return ()
    return (
        f"Episodes really end after about {1 / ends:.0f} steps, sooner than --gamma {config.gamma:g} fades. The "
        "objective then pays a policy for stalling, the more so at a large --beta. --terminal_correction removes that.",
    )


def default_beta(store: Store, config: WelfareConfig) -> float:
    """A fifth of the spread of one step's weighted rewards, and at least 0.1. Far below it, the weights chase luck.

    Rewards at an episode's end are left out: they are what the whole episode is for, and rarely paid.
    """
    mu = np.array(config.preference or 1) * np.exp(np.minimum(marginal_utility(store, config), 80))
    return float(f"{max(0.1, 0.2 * np.linalg.norm(mu * np.asarray(store.statistics.ongoing_deviation))):.2g}")
