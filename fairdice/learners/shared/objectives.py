"""Whether a log suits the welfare objective, and what to do if not."""

import numpy as np

from fairdice.base.errors import InputError, TrainingError, listing
from fairdice.config.learners import FairConfig, WelfareConfig
from fairdice.data.store import Store
from fairdice.maths.social import Welfare

_ADVICE = (
    "Alpha-fair welfare needs positive returns: use --u_nonlinearity piecewise or --alpha 0, shift the rewards with "
    "--normalize_reward True, or leave the objective out with --objectives."
)


def _names(store: Store, config: FairConfig, chosen: np.ndarray) -> str:
    """Those of the chosen objectives whose return must be positive."""
    chosen = chosen & (np.array(config.preference or 1) > 0) & config.needs_positive_returns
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
    if config.needs_positive_returns:
        return -config.alpha * np.log(np.where(mean > 0, mean, np.maximum(deviation / 10, 1e-9)))
    return config.alpha * np.log(np.where(mean >= 1, 1 / np.maximum(mean, 1), 2 - np.minimum(mean, 1)))


def welfare_of(config: FairConfig, sizes: np.ndarray) -> Welfare:
    """The welfare that `config` asks for, of returns whose usual (K,) sizes are given."""
    preference = np.broadcast_to(np.array(config.preference or 1.0), len(sizes))
    return Welfare(config.alpha, config.u_nonlinearity, preference, np.where(sizes > 0, sizes, 1) / 100)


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
