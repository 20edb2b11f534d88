"""Choosing and fitting the recursion of `model.py`, which takes every column as a number."""

from typing import NotRequired, TypedDict

import numpy as np

from fairdice.base.errors import listing
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.model import Conditional, Counterfactuals, Fold, action_inputs, missing_entries
from fairdice.counterfactual.people import People
from fairdice.counterfactual.scales import Scales
from fairdice.data.timeline import Timeline
from fairdice.maths.arrays import one_hot
from fairdice.models.features import Regressor, linear
from fairdice.models.fitting import Rows, make_features, rank_models
from fairdice.models.least_squares import LeastSquares, predictions

_MOST_DISCRETE_VALUES = 12
_NOISELESS = 1e-4  # of an output's variance
_MOST_PRECISION = 10


class Choices(TypedDict):
    """The models that preprocessing chose: a summary's `counterfactual`."""

    noise: str
    reason: str
    state_model: str
    reward_model: str
    levels: dict[str, int]
    """How many individuals each has."""
    columns: NotRequired[dict[str, str]]
    """The noise model of each state column."""


class Design:
    """One `Conditional`: its rows, and the choices made for it."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        person: np.ndarray,
        level: np.ndarray,
        codes: np.ndarray,
        model: str,
        seed: int,
    ) -> None:
        heads = 1 if codes.shape[1] else len(codes)
        self._rows = rows = Rows(np.hstack([codes[level], x]), level % heads, heads, y, person)
        self._codes = codes
        self._seed = seed
        self._scale_inputs = np.hstack([one_hot(level, len(codes)), x])
        self._sparse = model in ("auto", "neural")
        ranked = rank_models(rows, seed, sparse=True) if model == "auto" else {model: make_features(model, rows, seed)}
        self.model, self._features = next(iter(ranked.items()))
        self._values = self._features(rows.x)
        self._scales: Scales | None = None
        self._sizes = np.ones(y.shape[1], int)

    @property
    def scaled(self) -> np.ndarray:
        """(outputs,) whether the size of the noise varies."""
        return self._sizes > 1

    def allow_scales(self, outputs: np.ndarray, forced: np.ndarray) -> None:
        rows = self._rows
        self._scales = Scales(self._scale_inputs, len(self._codes))
        squares = self._solve(self._values, np.ones(len(rows.y)))[1]
        outputs = outputs & (squares.mean(axis=0) > _NOISELESS * rows.y.var(axis=0))
        for force in (False, True):
            if (chosen := outputs & (forced == force)).any():
                self._sizes[chosen] = self._scales.choose(squares[:, chosen], rows.person, self._seed, force)

    def _solve(
        self, values: np.ndarray, weight: np.ndarray, outputs: list[int] | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights and squared errors. A polynomial that the user named is plain least squares."""
        rows = self._rows
        y = self._rows.y[:, outputs]
        fit = LeastSquares(values, rows.head, rows.heads, weight, ridge=0)
        weights = fit.sparse(y) if self._sparse else fit(y)
        return weights, (y - predictions(values, weights, rows.head)) ** 2

    def fit(self, person_weight: np.ndarray) -> Conditional:
        weight = person_weight[self._rows.person]
        features = self._features
        values = self._values
        if self.model == "neural" and not weight.all():  # hidden units must not have seen those left out
            features = make_features("neural", self._rows.select(weight > 0), self._seed)
            values = features(self._rows.x)
        weights, squares = self._solve(values, weight)
        scales = self._scales.fit(squares, self._sizes, weight) if self._scales else None
        if scales is not None and self._scales:
            precision = np.exp(-scales(self._scale_inputs))  # quiet rows say more about the mean
            for output in np.flatnonzero(self.scaled).tolist():
                own = weight * np.minimum(precision[:, output] / np.median(precision[:, output]), _MOST_PRECISION)
                weights[:, :, [output]], squares[:, [output]] = self._solve(values, own, [output])
            scales = self._scales.fit(squares, self._sizes, weight)
        return Conditional(self._codes, Regressor(features, weights), scales)


def _step_inputs(people: People) -> np.ndarray:
    dataset = people.dataset
    line = people.timeline
    return np.hstack([action_inputs(dataset.actions, len(dataset.task.actions.labels)), line.states[line.steps]])


def _codes(people: People, settings: CounterfactualSettings) -> np.ndarray:
    return people.codes[:, :0] if settings.cf_mode == "sensitive" else people.codes


def reward_design(people: People, settings: CounterfactualSettings, seed: int) -> Design:
    """Rewards have additive noise: a learner needs only their mean."""
    person = people.dataset.episode_of
    y = np.asarray(people.dataset.rewards, float)
    return Design(
        _step_inputs(people), y, person, people.level[person], _codes(people, settings), settings.cf_model, seed
    )


class Dynamics:
    """What a log without missing values says of first states, transitions and rewards at each level."""

    def __init__(self, people: People, settings: CounterfactualSettings, seed: int) -> None:
        self._people = people
        self._given = settings.counterfactual
        dataset = people.dataset
        line = people.timeline
        count = len(people.shares)
        person = line.episode[line.steps]
        states = line.states
        x = _step_inputs(people)

        def design(x: np.ndarray, y: np.ndarray, person: np.ndarray, codes: np.ndarray, model: str) -> Design:
            level = people.level[person]
            y = imputed(np.hstack([one_hot(level, count), x]), y, missing_entries(y, dataset.task.flagged), seed)
            return Design(x, y, person, level, codes, model, seed)

        everyone = np.arange(dataset.episodes)
        nothing = np.zeros((len(everyone), 0))
        self._first = design(nothing, states[line.starts[:-1]], everyone, np.zeros((count, 0)), "linear")
        # Where every episode is one decision, nothing shows a state moving, so it is taken to stay.
        moves = line.continued if line.continued.any() else ~line.continued
        following = states[(line.steps + line.continued)[moves]]
        self._state = design(x[moves], following, person[moves], _codes(people, settings), settings.cf_model)
        self._reward = reward_design(people, settings, seed)
        self._discrete = _discrete_entries(line)
        if settings.counterfactual != "additive":
            forced = np.full(states.shape[1], settings.counterfactual == "location-scale")
            self._state.allow_scales(~self._discrete, forced)
            self._first.allow_scales(~self._discrete, forced | self._state.scaled)

    def fit(self, *weightings: np.ndarray) -> Counterfactuals:
        """A fold for each (E,) weighting of the individuals."""
        folds = [
            Fold(*(part.fit(weight) for part in (self._first, self._state, self._reward))) for weight in weightings
        ]
        people = self._people
        task = people.dataset.task
        attributes = people.attributes if len(people.attribute_entries) else None
        return Counterfactuals(tuple(folds), people.shares, len(task.actions.labels), task.flagged, attributes)

    def describe(self) -> Choices:
        names = self._people.dataset.task.feature_names()
        scaled = listing(names[i] for i in np.flatnonzero(self._state.scaled | self._first.scaled))
        if self._given != "auto":
            reason = "it was asked for"
        elif scaled:
            reason = (
                f"held-out individuals show that the noise in {scaled} varies in size with the level, state or action"
            )
        else:
            reason = "on held-out individuals, a size of noise that varies predicts no better than a constant one"
        return {
            "noise": "location-scale" if scaled else "additive",
            "reason": reason,
            "state_model": self._state.model,
            "reward_model": self._reward.model,
            "levels": self._people.counts,
        }

    def warnings(self) -> list[str]:
        sources = self._people.dataset.task.feature_sources()
        entries = np.setdiff1d(np.flatnonzero(self._discrete), self._people.attribute_entries)
        if not (names := dict.fromkeys(sources[entry] for entry in entries)):
            return []
        return [
            f"Discrete state columns ({listing(names, 30)}) are carried as numbers. Only their mean is corrected, so "
            "where the sensitive attribute affects them the policy is not fair. --counterfactual auto with "
            "--cf_by_column True gives each a model of its own."
        ]


def imputed(x: np.ndarray, y: np.ndarray, unseen: np.ndarray, seed: int) -> np.ndarray:
    """Targets to fit, where a carried value would teach that nothing moves: a linear guess plus another row's error."""
    y = y.copy()
    rng = np.random.default_rng([seed, 6])
    for entry in np.flatnonzero(unseen.any(axis=0) & ~unseen.all(axis=0)):
        gaps = unseen[:, entry]
        terms = linear(x)(x)
        guess = terms @ LeastSquares(terms, np.zeros(len(x)), 1, ~gaps)(y[:, [entry]])[0, :, 0]
        y[gaps, entry] = guess[gaps] + rng.choice((y[:, entry] - guess)[~gaps], gaps.sum())
    return y


def _discrete_entries(line: Timeline) -> np.ndarray:
    counts = np.array([len(np.unique(column)) for column in line.states.T])
    return (counts > 1) & (counts <= min(_MOST_DISCRETE_VALUES, len(line.states) / 2))
