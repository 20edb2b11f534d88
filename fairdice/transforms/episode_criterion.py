"""`--criterion episode`: the expected scalarised return (Roijers et al., 2013), as a problem with one reward.

The return so far R joins the state. With a forecast F of what the behaviour policy would still earn, a step's reward is
its change of W(c + R + F). F is 0 at the end, so an episode's rewards sum to W(c + its return) less a constant,
whatever F is. That is potential-based shaping (Ng et al., 1999): a step is paid at once for what it brings about later.
"""

from collections.abc import Callable

import jax
import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.store import EpisodeCriterion, Store
from fairdice.maths.arrays import Array, namespace
from fairdice.maths.sums import returns_so_far, sums_to_go
from fairdice.models.directions import components, main_directions
from fairdice.models.features import Features, Layers, linear, network_outputs
from fairdice.models.fitting import HELD_SHARE, fold_positions, one_standard_error
from fairdice.models.neural import train_network
from fairdice.networks.saved import Saved
from fairdice.transforms.accrued import AccruedReturns, accrued_features
from fairdice.welfare.alpha_fair import TANGENT_BELOW
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import Welfare

_MOST_DIRECTIONS = 12
_LEAST_SHARE = 1e-4
_FITTED_ROWS = 500_000
_MEASURED_ROWS = 20_000
_CLEARLY = 2.0  # standard errors


class ReturnForecast(Saved):
    """Features of an episode's returns so far, and of the final returns that follow from them."""

    kind = "outlook"
    standing: AccruedReturns
    layers: Layers
    """From those features, or the `clock`'s, to the returns still to come."""
    shift: Array  # (K,)
    basis: Array  # (K, P)
    clock: Features | None = None
    """Of the step, where the returns so far say nothing more."""

    def to_go(self, so_far: Array, time: Array) -> Array:
        """F."""
        x = self.standing(so_far, time) if self.clock is None else self.clock.standardise(time[:, None])
        return network_outputs(self.layers, x)

    def final(self, so_far: Array, time: Array) -> Array:
        """c + R + F."""
        return self.standing.head_start[None] + (so_far + self.to_go(so_far, time))

    def after(self, so_far: Array, time: Array) -> Callable[[Array, float], Array]:
        """From the reward of the step at `time` to `final`. F moves by the share `carried` of what that foretells."""
        usual = self.to_go(so_far + self.standing.usual[None], time + 1)

        def final(reward: Array, carried: float) -> Array:
            own = self.to_go(so_far + reward, time + 1)
            return self.standing.head_start[None] + (so_far + reward + own - (1 - carried) * (own - usual))

        return final

    def terms(self, expected: Array) -> Array:
        return namespace(expected).arcsinh(1 + expected / self.standing.head_start[None])

    def __call__(self, so_far: Array, time: Array) -> Array:
        """(n, C) from (n, K) returns after (n,) steps."""
        ahead = (self.terms(so_far + self.to_go(so_far, time)) - self.shift[None]) @ self.basis
        return namespace(so_far).concatenate([self.standing(so_far, time), ahead], axis=1)


def _fit_forecast(rewards: np.ndarray, starts: np.ndarray, checked: bool) -> ReturnForecast:
    """A good policy has returns so far that the log never had. There, a needless dependence on them runs wild."""
    accrued, x = accrued_features(rewards, starts)
    rows = np.random.default_rng(0).permutation(len(x))[:_FITTED_ROWS]
    episode = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[rows]
    time = 1.0 * (rows - starts[episode])
    to_go = sums_to_go(rewards, starts)[rows]
    y, back = components(to_go, _MOST_DIRECTIONS)
    held = fold_positions(episode, 0) < HELD_SHARE
    y[:, -1] = 0
    forecasts = []
    errors = []
    for clock in (linear(time[:, None]), None) if checked and held.any() else (None,):
        inputs = x[rows] if clock is None else clock.standardise(time[:, None])
        *hidden, (weights, bias) = layers = train_network(inputs, 0 * rows, y, held, 0)
        last = weights @ back, bias @ back + back[-1]
        forecasts.append(ReturnForecast(accrued, (*hidden, last), None, None, clock))
        errors.append(np.square(network_outputs(layers, inputs[held]) - y[held]).sum(axis=1))
    forecast = forecasts[one_standard_error(np.array(errors), episode[held], _CLEARLY) if len(errors) > 1 else 0]
    measured = slice(_MEASURED_ROWS)
    so_far = np.add.reduceat(rewards, starts[:-1], dtype=np.float64)[episode[measured]] - to_go[measured]
    expected = so_far + forecast.to_go(so_far, time[measured])
    shift, basis = main_directions(forecast.terms(expected), _MOST_DIRECTIONS, _LEAST_SHARE)
    return jax.tree.map(_single, forecast.replace(shift=shift, basis=basis))


def _single(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.dtype.kind == "f" else array


def episode_criterion(
    rewards: np.ndarray, starts: np.ndarray, welfare: Welfare, apart: bool = False, checked: bool = True
) -> EpisodeCriterion:
    """From (N, K) rewards on the learner's scale. With `apart`, each objective's utility has a gain of its own."""
    forecast = _fit_forecast(rewards, starts, checked)
    contexts = []
    gains = []
    head_start = np.asarray(forecast.standing.head_start, float)
    reference = tuple(np.broadcast_to(welfare.reference, len(head_start)))
    sizes = tuple(head_start / TANGENT_BELOW)
    welfare = welfare.replace(preference=tuple(welfare.preference), sizes=sizes, reference=reference)

    def worth(returns: np.ndarray) -> np.ndarray:
        if not apart:
            return welfare.value(returns)[:, None]
        if not isinstance(welfare, Separable):
            raise InputError("--across_welfare compares utilities, so it needs --welfare alpha, or else --fair_across.")
        return welfare.terms(welfare.measured(returns))

    for rows, so_far, time in returns_so_far(rewards, starts):
        before = worth(forecast.final(so_far, time))
        final = worth(head_start + so_far + rewards[rows])
        gains.append(np.where(np.isin(rows + 1, starts)[:, None], final, np.roll(before, -1, axis=0)) - before)
        contexts.append(forecast(so_far, time).astype(np.float32))
    with np.errstate(over="ignore"):
        gain = np.concatenate(gains).astype(np.float32)
    first = worth(forecast.final(np.zeros((1, len(head_start))), np.zeros(1)))[0]
    return EpisodeCriterion(np.vstack(contexts), gain, forecast, welfare, tuple(first.tolist()))


def for_episode_criterion(store: Store, welfare: Welfare, apart: bool, checked: bool) -> Store:
    within = episode_criterion(store.scaled_rewards(), np.asarray(store.episode_starts), welfare, apart, checked)
    if not np.isfinite(within.gain).all():
        raise InputError("The episodes' welfare is beyond float32. Lower --alpha, or rescale the rewards.")
    return store.judged_by(within)
