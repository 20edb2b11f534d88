"""How one column's value follows from its causes and a person's noise: a mechanism of a structural causal model.

`abduct` draws the noise from its posterior, and `generate` turns it into a valid value under other causes (Pearl,
2009). Those two run on NumPy. A deployed policy uses `evidence` and `expect`, which draw nothing and need only plain
array operations.
"""

from typing import NamedTuple, TypeVar

import jax
import numpy as np

from fairdice.counterfactual.ranks import Ranks
from fairdice.maths.arrays import Array, namespace, one_hot
from fairdice.models.features import Features
from fairdice.networks.saved import Saved, static

COUPLINGS = 4
"""Of unordered categories: Gumbel-max (Oberst and Sontag, 2019), then a shared rank in three orders."""
SPREAD_LIMITS = np.array([6.0, 2.0, 1.2, 5.0])
"""On the size of a number's log scale, skew, log tail weight and centre."""
_LEAST_CHANCE = 1e-3  # shared by the cells, so that no logged value is impossible
_MOST_ENUMERATED = 8
_MARGIN = 1e-6
_MOST_EXPONENT = 30.0

Model = TypeVar("Model", bound=Saved)


def arcsinh(x: Array) -> Array:
    xp = namespace(x)
    size = xp.log(xp.abs(x) + xp.sqrt(1 + x * x))
    return xp.where(x < 0, -size, size)


def _exp(x: Array) -> Array:
    return namespace(x).exp(namespace(x).clip(x, -_MOST_EXPONENT, _MOST_EXPONENT))


def _sinh(x: Array) -> Array:
    rising = _exp(x)
    return (rising - 1 / rising) / 2


class Predictor(Saved):
    """Linear in its features, with several draws of the weights. Rows come in equal blocks, one for each draw."""

    kind = "drawn-predictor"
    features: Features
    weights: Array
    """(draws, F, outputs)."""

    def __call__(self, x: Array) -> Array:
        draws, width, outputs = self.weights.shape
        return (self.features(x).reshape(draws, -1, width) @ self.weights).reshape(-1, outputs)


def drawn(model: Model, draws: np.ndarray) -> Model:
    """With only these of its draws."""

    def chosen(part: Array) -> Array:
        if isinstance(part, Ranks):
            return part.replace(quantiles=part.quantiles[draws])
        return part.replace(weights=part.weights[draws]) if isinstance(part, Predictor) else part

    return jax.tree.map(chosen, model, is_leaf=lambda part: isinstance(part, Predictor | Ranks))


class Warp(Saved):
    """An increasing map of a skewed or bounded number onto a scale where its causes add up."""

    kind = "warp"
    name: str = static(default="identity")
    low: float = static(default=0.0)
    size: float = static(default=1.0)
    """The distance to the upper bound for `logit`, and otherwise the unit."""

    def __call__(self, y: Array) -> Array:
        xp = namespace(y)
        share = (y - self.low) / self.size
        if self.name == "identity":
            return share
        share = xp.maximum(share, _MARGIN)
        if self.name == "square root":
            return xp.sqrt(share)
        return xp.log(share) if self.name == "log" else xp.log(share / xp.maximum(1 - share, _MARGIN))

    def inverse(self, t: Array) -> Array:
        if self.name == "square root":
            t = namespace(t).maximum(t, 0) ** 2
        elif self.name != "identity":
            t = _exp(t) if self.name == "log" else 1 / (1 + _exp(-t))
        return self.low + self.size * t


class Shape(NamedTuple):
    """Of the sinh-arcsinh family (Jones and Pewsey, 2009), set so that an error is about its noise near the median.

        noise = tail arcsinh(error cosh(lean) / tail + sinh(lean) + centre) - skew,  where lean = skew / tail

    Skew and tail weight then move neither the location nor the scale, so a fit can tell them all apart.
    """

    scale: Array
    skew: Array
    tail: Array
    centre: Array

    @classmethod
    def of(cls, spread: Array) -> "Shape":
        """From (n, 4) predictions, each as (n, 1)."""
        xp = namespace(spread)
        log_scale, skew, log_tail, centre = (
            xp.clip(spread[:, part : part + 1], -limit, limit) for part, limit in enumerate(SPREAD_LIMITS.tolist())
        )
        return cls(xp.exp(log_scale), skew, xp.exp(log_tail), centre)

    def line(self) -> tuple[Array, Array]:
        """The slope and the intercept inside the arcsinh, for an error in units of the scale."""
        rising = _exp(self.skew / self.tail)
        return (rising + 1 / rising) / (2 * self.tail), (rising - 1 / rising) / 2 + self.centre


class Number(Saved):
    """Conditional quantiles (Plečko and Meinshausen, 2020): warp(y) is a location, plus an error of some `Shape`.

    The noise is the same at every level, so each person keeps their rank.
    """

    kind = "number-mechanism"
    location: Predictor
    spread: Predictor
    """The log scale, the skew, the log tail weight and the centre."""
    warp: Warp
    unit: float = static()
    """Of the scale."""
    bounds: tuple[float, float] = static()
    whole: bool = static()
    ranks: Ranks | None = None

    def as_input(self, y: Array) -> Array:
        return self.warp(y)

    def evidence(self, x: Array, y: Array) -> Array:
        shape = Shape.of(self.spread(x))
        slope, intercept = shape.line()
        error = (self.warp(y) - self.location(x)) / (self.unit * shape.scale)
        noise = shape.tail * arcsinh(slope * error + intercept) - shape.skew
        return self.ranks.to_shared(x, noise) if self.ranks else noise

    def expect(self, x: Array, evidence: Array, kept: Array) -> Array:
        return self._with_noise(x, arcsinh(kept * _sinh(evidence)))

    def _with_noise(self, x: Array, noise: Array) -> Array:
        noise = self.ranks.from_shared(x, noise) if self.ranks else noise
        shape = Shape.of(self.spread(x))
        slope, intercept = shape.line()
        error = (_sinh((noise + shape.skew) / shape.tail) - intercept) / slope
        return self.warp.inverse(self.location(x) + self.unit * shape.scale * error)

    def abduct(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator, coupling: np.ndarray) -> np.ndarray:
        return self.evidence(x, y + rng.uniform(-0.5, 0.5, y.shape) if self.whole else y)

    def generate(self, x: np.ndarray, noise: np.ndarray) -> np.ndarray:
        y = np.clip(self._with_noise(x, noise), *self.bounds)
        return np.round(y) if self.whole else y


class Category(Saved):
    """A column whose value only shows an interval for a person's rank, or which has no order at all."""

    kind = "category-mechanism"
    logits: Predictor
    """Of each cell or, if `cumulative`, of lying at or below each cell but the last (McCullagh, 1980)."""
    values: Array
    """(K, width) of the cells."""
    borders: Array
    """(K - 1,) between the cells of a column of width 1."""
    cumulative: bool = static()
    ordered: bool = static()
    earlier: tuple[int, ...] = static()
    """Where the column's own last value stands among the inputs."""

    def as_input(self, y: Array) -> Array:
        return y

    def chances(self, x: Array) -> Array:
        """(n, K)."""
        xp = namespace(x)
        logits = self.logits(x)
        if self.cumulative:
            odds = xp.maximum(_steps(1 / (1 + _exp(-logits))), 0)
        else:
            odds = xp.exp(logits - logits.max(axis=1, keepdims=True))
        return (1 - _LEAST_CHANCE) * odds / odds.sum(axis=1, keepdims=True) + _LEAST_CHANCE / odds.shape[1]

    def cell(self, y: Array) -> Array:
        """(n, K) one-hot. A category that was never fitted counts as the first."""
        if self.values.shape[1] == 1:
            return _steps(1.0 * (y <= self.borders[None]))
        member = 1.0 * (y @ self.values.T > 0.5)
        return member + (1 - member.sum(axis=1, keepdims=True)) * (np.arange(len(self.values)) == 0)[None]

    def evidence(self, x: Array, y: Array) -> Array:
        return namespace(x).concatenate([self.cell(y), self.chances(x)], axis=1)

    def expect(self, x: Array, evidence: Array, kept: Array) -> Array:
        """The mean value under causes `x`, moved from the prior's toward the posterior's by the share `kept`."""
        mean = 0.0
        for weight, valid in self._valid_causes(x):
            prior = self.chances(valid)
            mean = mean + weight * (prior + kept * (self._posterior(prior, evidence) - prior))
        return mean @ self.values

    def _valid_causes(self, x: Array) -> list[tuple[Array, Array]]:
        """The last value in `x` is a mean too. Read as a value, that of a column which seldom changes would drift."""
        xp = namespace(x)
        count, width = self.values.shape
        if not self.earlier or (width > 1 and count > _MOST_ENUMERATED):
            return [(1.0, x)]
        place = one_hot(np.array(self.earlier), x.shape[1])
        last = x @ place.T
        rest = x * (1 - place.sum(axis=0))[None]
        if width > 1:
            shares = last @ self.values.T
            return [(shares[:, cell : cell + 1], rest + self.values[cell : cell + 1] @ place) for cell in range(count)]
        values = self.values.T
        below = xp.where(values <= last, values, values[:, :1]).max(axis=1, keepdims=True)
        above = xp.where(values > last, values, values[:, -1:]).min(axis=1, keepdims=True)
        share = xp.clip((last - below) / xp.where(above > below, above - below, 1), 0, 1)
        return [(1 - share, rest + below @ place), (share, rest + above @ place)]

    def _posterior(self, prior: Array, evidence: Array) -> Array:
        """(n, K) of the cell under other causes. Without an order, it changes as seldom as the chances allow."""
        xp = namespace(prior)
        count = prior.shape[1]
        member = evidence[:, :count]
        chances = evidence[:, count:]
        own = (member * chances).sum(axis=1, keepdims=True)
        if self.ordered:
            below = (member * (chances @ np.triu(np.ones((count, count)), 1))).sum(axis=1, keepdims=True)
            return _steps(xp.clip((prior @ np.triu(np.ones((count, count - 1))) - below) / own, 0, 1))
        stays = xp.minimum((member * prior).sum(axis=1, keepdims=True) / own, 1)
        gained = xp.maximum(prior - chances, 0) + 1e-12
        return stays * member + (1 - stays) * gained / gained.sum(axis=1, keepdims=True)

    def abduct(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator, coupling: np.ndarray) -> np.ndarray:
        """(n, ...) the logged value and a rank; without an order, also the (n,) `coupling` and Gumbel noise."""
        chances = self.chances(x)
        member = self.cell(y)
        ends = self._ends(chances, coupling)
        rank = (member * (ends - chances * rng.random((len(x), 1)))).sum(axis=1, keepdims=True)
        if self.ordered:
            return np.hstack([y, rank])
        # In a race of exponential clocks the winner's time is Exp(1), and the others then have theirs still to run.
        first = rng.exponential(size=(len(x), 1))
        clocks = chances * first + (1 - member) * rng.exponential(size=chances.shape)
        return np.hstack([y, rank, coupling[:, None], clocks])

    def generate(self, x: np.ndarray, noise: np.ndarray) -> np.ndarray:
        chances = self.chances(x)
        width = self.values.shape[1]
        logged = noise[:, :width]
        coupling = np.zeros(len(x)) if self.ordered else noise[:, width + 1]
        ahead = self._ends(chances, coupling) - noise[:, [width]]
        cell = np.where(ahead >= 0, ahead, 2 - ahead).argmin(axis=1)
        if not self.ordered:
            cell = np.where(coupling == 0, (noise[:, width + 2 :] / chances).argmin(axis=1), cell)
        return np.where((cell == self.cell(logged).argmax(axis=1))[:, None], logged, self.values[cell])

    def _ends(self, chances: np.ndarray, coupling: np.ndarray) -> np.ndarray:
        """(n, K) the top of each cell's interval of ranks. Each coupling starts the order at another cell."""
        ends = chances.cumsum(axis=1)
        if self.ordered:
            return ends
        start = (np.maximum(coupling - 1, 0) * chances.shape[1] // (COUPLINGS - 1)).astype(int)[:, None]
        return ends - np.take_along_axis(ends - chances, start, axis=1) + (np.arange(chances.shape[1])[None] < start)


def _steps(cumulative: Array) -> Array:
    """(n, K) chances, from (n, K - 1) of lying at or below each cell."""
    xp = namespace(cumulative)
    ones = xp.ones((len(cumulative), 1))
    return xp.concatenate([cumulative, ones], axis=1) - xp.concatenate([0 * ones, cumulative], axis=1)


Mechanism = Number | Category
