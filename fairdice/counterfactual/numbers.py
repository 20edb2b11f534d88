"""Fitting a `Number`: its warp, and its location, scale and shape together (Rigby and Stasinopoulos, 2005)."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairdice.counterfactual.likelihood import Block, Family, Fit, Slopes, first_order, maximise, pruned, second_order
from fairdice.counterfactual.mechanisms import SPREAD_LIMITS, Number, Predictor, Shape, Warp, drawn
from fairdice.counterfactual.ranks import Ranks, fit_ranks, telling_inputs
from fairdice.models.features import Features
from fairdice.models.least_squares import LeastSquares

NOISELESS = 1e-4  # of a column's variance
_MOST_SPREAD_TERMS = 50
_MOST_TRIAL_TERMS = 50
_TRIAL_ROWS = 3000
_ROWS_PER_TERM = 20
_CLEAR_GAIN = 5.0  # in log likelihood
_DOUBT = 2.0
_SPREAD_DOUBT = 4.0
_PLAINNESS = {"identity": 2, "logit": -1}  # of a warp, in clear gains
_FAMILIES = ("additive", "location-scale", "auto")


def _sinh_arcsinh(t: np.ndarray) -> Family:
    """Of (N,) targets, in the location and the four parts of `Number.spread`."""

    def parts(predictors: np.ndarray) -> tuple[np.ndarray, ...]:
        shape = Shape.of(predictors[:, 1:])
        scale, skew, tail, slope, intercept = (part[:, 0] for part in (*shape[:3], *shape.line()))
        stretched = slope * (t - predictors[:, 0]) / scale
        inside = stretched + intercept
        angle = tail * np.arcsinh(inside)
        return scale, skew, tail, slope, stretched, inside, angle, np.sinh(np.clip(angle - skew, -30, 30))

    def log_likelihood(predictors: np.ndarray) -> np.ndarray:
        scale, _, tail, slope, _, inside, _, normal = parts(predictors)
        return np.log(tail * slope / scale) + (np.log((1 + normal**2) / (1 + inside**2)) - normal**2) / 2

    def slopes(predictors: np.ndarray) -> Slopes:
        scale, skew, tail, slope, stretched, inside, angle, normal = parts(predictors)
        lean = skew / tail
        by_angle = -(normal * normal * normal) / np.sqrt(1 + normal**2)
        by_inside = by_angle * tail / np.sqrt(1 + inside**2) - inside / (1 + inside**2)
        by_lean = by_inside * slope * tail + (by_inside * stretched + 1) * np.tanh(lean)
        by_tail = by_angle * angle - by_inside * stretched - by_lean * lean
        scores = np.stack(
            [-by_inside * slope, -by_inside * stretched - 1, by_lean / tail - by_angle, by_tail, by_inside]
        )
        # Every row's noise has one law, so they share one information, in units of their own scale.
        shared = scores @ scores.T / len(t)
        units = [1 / scale, *[np.ones(len(t))] * 4]
        scores[0] *= units[0]
        return Slopes(scores.T, lambda a, b: shared[a, b] * units[a] * units[b])

    return Family(log_likelihood, slopes)


class NumberDesign:
    """One number's rows. The first `codes` inputs stand for the level, and the first `leading` add the action."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        warp: Warp,
        features: Features,
        codes: int,
        leading: int,
        noise: str,
        settings: Sequence[range] = (),
    ) -> None:
        """`settings` are the inputs of the action and of the step, if those take few values."""
        self._settings = settings
        self._x = x
        self._y = y
        self._warp = warp
        self._features = features
        self._codes = codes
        self._noise = noise
        self._spread = second_order(x, leading, min(_MOST_SPREAD_TERMS, len(x) // _ROWS_PER_TERM))
        terms = features(x)
        t = warp(y)
        self._start = LeastSquares(terms, np.zeros(len(x)), 1, ridge=0).sparse(t[:, None])[0, :, 0]
        self._errors = t - terms @ self._start
        self.noiseless = bool(self._errors.var() <= NOISELESS * t.var() or not np.ptp(t))
        self._unit = float(t.std() or 1.0) if self.noiseless else float(self._errors.std())
        self._centre = float(t.mean())
        self._t = (t - self._centre) / self._unit

    def _maximise(self, noise: str, weight: np.ndarray, reweightings: np.ndarray | None = None) -> Fit:
        sparing = reweightings is None
        spread = self._spread(self._x)
        terms = self._features(self._x)
        constant = np.arange(spread.shape[1]) == 0
        of_level = self._of_level(self._spread)
        shaped = noise == "auto"
        # The terms of the log scale, the skew, the log tail weight and the centre.
        used = np.stack([constant | (noise != "additive"), of_level & shaped, of_level & shaped, constant & shaped])
        size = terms.shape[1] + used.size
        places = np.arange(terms.shape[1], size).reshape(used.shape)
        blocks = [Block(terms, np.arange(terms.shape[1]))]
        blocks += [Block(spread[:, own], place[own]) for own, place in zip(used, places, strict=True)]
        # The centre can stand in for the level's effect on the location, so that is not doubted beside it.
        trusted = self._of_level(self._features) & shaped if sparing else first_order(self._features)
        trusted[0] = True
        doubt = np.append(np.where(trusted, 0, _DOUBT), np.full(used.size, _SPREAD_DOUBT))
        doubt[places[:3, of_level]] = _DOUBT if sparing else 0
        doubt[places[:3, 0]] = 0
        start = np.zeros(size)
        start[: terms.shape[1]] = self._start / self._unit
        start[0] -= self._centre / self._unit
        return maximise(_sinh_arcsinh(self._t), blocks, start, doubt, weight, reweightings)

    def _of_level(self, features: Features) -> np.ndarray:
        """(F,) true for the constant, and for the level's own terms."""
        found = first_order(features)
        found[: len(features.terms)] &= features.terms.max(axis=1) <= self._codes
        return found

    def _evidence(self, fit: Fit, weight: np.ndarray) -> float:
        """The log likelihood of the warped values, less 2 for each weight."""
        return float(weight @ (fit.log_likelihood - np.log(self._unit)) - 2 * np.count_nonzero(fit.weights))

    def evidence(self) -> float:
        weight = np.ones(len(self._t))
        return self._evidence(self._maximise(self._noise, weight), weight)

    def _simplest(self, weight: np.ndarray) -> Fit:
        """Each more general family of noise must be clearly likelier."""
        fits = [self._maximise(noise, weight) for noise in (_FAMILIES if self._noise == "auto" else [self._noise])]
        return fits[np.argmax([self._evidence(fit, weight) - _CLEAR_GAIN * rank for rank, fit in enumerate(fits)])]

    def fit(self, weight: np.ndarray, reweightings: np.ndarray | None, values: np.ndarray) -> Number:
        """`values` are all that the column takes. A fit with `reweightings` never rules out a direct effect."""
        count = 1 if reweightings is None else len(reweightings)
        width = len(self._start)
        location = np.tile(self._start, (count, 1))
        spread = np.zeros((count, len(self._spread.terms), len(SPREAD_LIMITS)))
        if not self.noiseless:
            fit = self._simplest(weight) if reweightings is None else self._maximise(self._noise, weight, reweightings)
            draws = fit.draws
            location = draws[:, :width] * self._unit
            location[:, 0] += self._centre
            spread = draws[:, width:].reshape(count, len(SPREAD_LIMITS), -1).swapaxes(1, 2)
        number = Number(
            location=Predictor(*pruned(self._features, location[:, :, None])),
            spread=Predictor(*pruned(self._spread, spread)),
            warp=self._warp,
            unit=self._unit,
            bounds=(float(values.min()), float(values.max())),
            whole=bool((values % 1 == 0).all()),
        )
        if self.noiseless or self._noise != "auto":
            return number
        return number.replace(ranks=self._ranks(number, weight[None] if reweightings is None else reweightings))

    def _ranks(self, number: Number, weights: np.ndarray) -> Ranks | None:
        """For each of its draws, with (draws, N) `weights`. Values are spread over their rounding, so that none tie."""
        rounding = np.diff(np.unique(self._y)).min()
        y = self._y + rounding * np.random.default_rng(0).uniform(-0.5, 0.5, len(self._y))

        def noise(draw: int) -> np.ndarray:
            return drawn(number, np.array([draw])).evidence(self._x, y[:, None])[:, 0]

        used = weights[0] > 0
        if not (inputs := telling_inputs(self._x[used], noise(0)[used], self._codes, self._settings)):
            return None
        return fit_ranks(self._x, inputs, np.array([noise(draw) for draw in range(len(weights))]), weights)


def describe(number: Number) -> str:
    """The name of its noise model."""
    if number.ranks:
        return "empirical quantiles"
    varies = number.spread.weights[0, 1:].any(axis=0)
    if number.warp.name != "identity":
        return f"quantiles on a {number.warp.name} scale"
    if number.spread.weights[0, :, 1].any() or varies[2]:
        return "quantiles"
    return "location-scale" if varies[0] else "additive"


def _warps(values: np.ndarray) -> Iterator[Warp]:
    """Those that suit a column with these values. 0 and the next power of ten are the bounds that tables have."""
    yield Warp()
    if values.min() < 0:
        return
    gap = 0.0 if values.min() > 0 else float(values[values > 0].min())
    yield from (Warp(name, -gap, float(values.mean())) for name in ("log", "square root"))
    top = 10.0 ** float(np.ceil(np.log10(values.max())))
    yield Warp("logit", -gap, top + gap + (values.max() == top) * float(top - values[values < top].max()))


def choose_warp(
    x: np.ndarray, y: np.ndarray, earlier: int | None, values: np.ndarray, codes: int, leading: int, seed: int
) -> Warp:
    """The one under which small models find (N,) `y` clearly likeliest. Input `earlier` is the column's last value."""
    warps = list(_warps(values))
    if len(warps) == 1:
        return warps[0]
    rows = np.random.default_rng([seed, 7]).permutation(len(y))[:_TRIAL_ROWS]
    y = y[rows]
    nudge = 1e-6 * (y + np.median(values[values > 0]) * 1e-3)
    scores = []
    for warp in warps:
        own = x[rows] if earlier is None else np.column_stack([x[rows], warp(x[rows, earlier])])
        features = second_order(own, leading, min(_MOST_TRIAL_TERMS, len(y) // _ROWS_PER_TERM))
        design = NumberDesign(own, y, warp, features, codes, leading, "auto")
        if design.noiseless:
            return warp
        stretch = np.log(np.maximum(warp(y + nudge) - warp(y), 1e-300) / nudge).sum()
        scores.append(design.evidence() + stretch + _CLEAR_GAIN * _PLAINNESS.get(warp.name, 0))
    return warps[int(np.argmax(scores))]
