"""Choosing a `Structural` model for a log, and fitting it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual import numbers
from fairdice.counterfactual.categories import CategoryDesign
from fairdice.counterfactual.columns import NUMBER, UNORDERED, Column, find_columns, find_totals, kind_of
from fairdice.counterfactual.fitting import imputed
from fairdice.counterfactual.mechanisms import Category, Mechanism, Warp
from fairdice.counterfactual.model import action_inputs, missing_entries
from fairdice.counterfactual.numbers import NumberDesign, choose_warp
from fairdice.counterfactual.people import People
from fairdice.counterfactual.structural import Causes, Past, Stage, Structural
from fairdice.counterfactual.timing import NextStates, Timing, find_timing
from fairdice.maths.solving import residuals
from fairdice.models.features import Features, linear
from fairdice.models.fitting import Rows, make_features, rank_models

_MOST_VALUES = 300_000  # rows times columns
_FEWEST_ROWS = 10_000
_EXACT = 1e-10  # of a column's variance


class _Rows(NamedTuple):
    """Of one stage."""

    x: np.ndarray
    y: np.ndarray
    seen: np.ndarray
    """Like `y`."""
    person: np.ndarray
    codes: int
    """How many of the inputs stand for the level."""
    leading: int
    """And for the level or the action."""
    settings: tuple[range, ...] = ()
    """Those of a discrete action, and of the step."""


class Description(NamedTuple):
    noise: str
    """additive, location-scale or per-column."""
    columns: dict[str, str]
    """The noise model of each."""


class _Part(NamedTuple):
    column: Column
    design: NumberDesign | CategoryDesign
    person: np.ndarray


class StructuralDesign:
    """What a log without missing values says of each column's mechanisms."""

    def __init__(self, people: People, settings: CounterfactualSettings, seed: int) -> None:
        self.people = people
        self._settings = settings
        self._seed = seed
        dataset = people.dataset
        line = people.timeline
        self._seen = ~missing_entries(line.states, dataset.task.flagged)
        varying = find_columns(dataset.task, line.states, people.attribute_entries, people.level[line.episode])
        self._totals, sums = find_totals(line.states[self._seen.all(axis=1)], varying)
        self.columns = [column for column in varying if column not in self._totals]
        """Those that vary within a level, and are no sum of others."""
        inputs = np.setdiff1d(np.arange(line.states.shape[1]), people.attribute_entries)
        choices = len(dataset.task.actions.labels)
        self.causes = Causes(
            people.codes, people.attributes, (), (), tuple(inputs.tolist()), choices, dataset.task.flagged, sums=sums
        )
        self._steps = self.affordable(np.flatnonzero(line.continued))
        at = line.steps[line.continued]
        changes = (line.states[at] != line.states[at + 1]).any(axis=0)
        moving = [column for column in self.columns if changes[list(column.entries)].any()]
        self._warps = {column.entries: self._warp(column, column in moving) for column in self.columns}
        warped = {entries[0]: warp for entries, warp in self._warps.items() if warp.name != "identity"}
        self.causes = self.causes.replace(warps=tuple(warped.values()), warped=tuple(warped))
        self.causes = self.causes.replace(timing=self._timing(moving))
        self._first = self._parts(self._first_rows(), self.columns, "linear", later=False)[0]
        rows = self._later_rows()
        moving = [column._replace(kind=NUMBER) if _exact(rows, column) else column for column in moving]
        self._following, self.model = self._parts(rows, moving, settings.cf_model, later=True)
        self._unordered = {
            part.column.entries
            for part in self._first
            if isinstance(part.design, CategoryDesign) and not part.design.in_order
        } | {column.entries for column in self.columns if column.kind == UNORDERED}

    @property
    def has_ties(self) -> bool:
        """Whether some column hides a person's rank."""
        return any(column.kind != NUMBER for column in self.columns)

    @property
    def has_unordered(self) -> bool:
        return bool(self._unordered)

    def affordable(self, rows: np.ndarray) -> np.ndarray:
        """As many of `rows` as a fit has time for."""
        most = max(_MOST_VALUES // max(len(self.columns), 3), _FEWEST_ROWS)
        return np.sort(np.random.default_rng([self._seed, 8]).permutation(rows)[:most])

    def _first_rows(self) -> _Rows:
        line = self.people.timeline
        person = self.affordable(np.arange(len(line.starts) - 1))
        x = self.causes.first(self.people.level[person])
        at = line.starts[person]
        return _Rows(x, line.states[at], self._seen[at], person, x.shape[1], x.shape[1])

    def _step_rows(self, steps: np.ndarray, y: np.ndarray, seen: np.ndarray) -> _Rows:
        line = self.people.timeline
        at = line.steps[steps]
        person = line.episode[at]
        dataset = self.people.dataset
        past = Past(line.states[at], dataset.actions[steps], dataset.times[steps])
        codes = self.causes.codes.shape[1]
        leading = codes + action_inputs(past.action, self.causes.choices).shape[1]
        x = self.causes.later(self.people.level[person], past)
        timed = leading + len(self.causes.inputs) + len(self.causes.warped)
        action = range(codes, leading if self.causes.choices else codes)
        step = range(timed, timed + self.causes.timing.spline.shape[1] if self.causes.timing else timed)
        return _Rows(x, y, seen, person, codes, leading, (action, step))

    def _later_rows(self) -> _Rows:
        line = self.people.timeline
        following = line.steps[self._steps] + 1
        return self._step_rows(self._steps, line.states[following], self._seen[following])

    def _timing(self, moving: Sequence[Column]) -> Timing | None:
        if not moving:
            return None
        people = self.people
        rows = self._later_rows()
        y = np.hstack([self._warp_of(column)(rows.y[:, list(column.entries)]) for column in moving])
        seen = rows.seen[:, [entry for column in moving for entry in column.entries]]
        following = NextStates(y, seen, np.array([column.kind == NUMBER for column in moving for _ in column.entries]))
        time = people.dataset.times[self._steps]
        return find_timing(rows.x, rows.leading, following, people.codes, people.level[rows.person], time)

    def _values(self, column: Column) -> np.ndarray:
        return self.people.timeline.states[self._seen[:, column.entries[0]], column.entries[0]]

    def _earlier(self, rows: _Rows, column: Column) -> tuple[int, ...]:
        """Where its last value stands among the inputs. Empty if some of it is the sensitive attribute."""
        inputs = self.causes.inputs
        if not set(column.entries) <= set(inputs):
            return ()
        return tuple(rows.leading + inputs.index(entry) for entry in column.entries)

    def _warp(self, column: Column, moves: bool) -> Warp:
        rows = self._later_rows() if moves else self._first_rows()
        seen = rows.seen[:, column.entries[0]]
        if column.kind != NUMBER or self._settings.counterfactual != "auto" or not seen.any():
            return Warp()
        earlier = self._earlier(rows, column)[0] if moves else None
        y = rows.y[seen, column.entries[0]]
        return choose_warp(rows.x[seen], y, earlier, self._values(column), rows.codes, rows.leading, self._seed)

    def _features(self, rows: _Rows, columns: Sequence[Column], model: str) -> tuple[str, Features]:
        """Those of the location of every number."""
        entries = [column.entries[0] for column in columns]
        y = imputed(rows.x, rows.y[:, entries], ~rows.seen[:, entries], self._seed)
        y = np.column_stack([self._warp_of(column)(own) for column, own in zip(columns, y.T, strict=True)])
        problem = Rows(rows.x, np.zeros(len(y), int), 1, y, rows.person)
        if model == "auto":
            model, features = next(iter(rank_models(problem, self._seed, sparse=True).items()))
        else:
            features = make_features(model, problem, self._seed)
        if self._settings.cf_mode == "sensitive" and rows.codes < rows.x.shape[1]:
            shared = features.terms[((features.terms == 0) | (features.terms > rows.codes)).all(axis=1)]
            terms = [np.insert(shared, 0, code, axis=1) for code in range(rows.codes + 1)]
            features = features.replace(terms=np.vstack(terms))
        return model, features

    def _warp_of(self, column: Column) -> Warp:
        return self._warps.get(column.entries, Warp()) if column in self.columns else Warp()

    def _parts(self, rows: _Rows, columns: Sequence[Column], model: str, later: bool) -> tuple[list[_Part], str]:
        """Numbers first, and the name of the model of their location."""
        columns = [column for column in columns if rows.seen[:, column.entries[0]].any()]
        smooth = [column for column in columns if column.kind == NUMBER]
        model, features = self._features(rows, smooth, model) if smooth else ("logistic" if columns else "none", None)
        parts = []
        chain = rows.x
        design: NumberDesign | CategoryDesign
        for column in (*smooth, *(column for column in columns if column.kind != NUMBER)):
            seen = rows.seen[:, column.entries[0]]
            y = rows.y[:, list(column.entries)]
            if features is not None and column.kind == NUMBER:
                warp = self._warp_of(column)
                noise = self._settings.counterfactual or "auto"
                design = NumberDesign(
                    rows.x[seen], y[seen, 0], warp, features, rows.codes, rows.leading, noise, rows.settings
                )
                y = warp(y)
            else:
                earlier = self._earlier(rows, column) if later else ()
                design = CategoryDesign(chain[seen], y[seen], rows.person[seen], rows.leading, self._seed, earlier)
            parts.append(_Part(column, design, rows.person[seen]))
            chain = np.hstack([chain, y])
        return parts, model

    def _stage(self, parts: Sequence[_Part], weight: np.ndarray | None, draws: np.ndarray | None) -> Stage:
        mechanisms: list[Mechanism] = []
        for column, design, person in parts:
            own = np.ones(len(person)) if weight is None else 1.0 * weight[person]
            reweightings = None if draws is None else draws[:, person]
            if isinstance(design, NumberDesign):
                mechanisms.append(design.fit(own, reweightings, self._range(column)))
            else:
                mechanisms.append(design.fit(own, reweightings, self._in_order(column)))
        return Stage(tuple(mechanisms), tuple(part.column.entries for part in parts))

    def _is_state(self, column: Column) -> bool:
        return any(column[:2] == own[:2] for own in self.columns)

    def _range(self, column: Column) -> np.ndarray:
        return self._values(column) if self._is_state(column) else self.people.dataset.rewards[:, column.entries[0]]

    def _in_order(self, column: Column) -> bool:
        return not (self._is_state(column) and column.entries in self._unordered)

    def fit(self, weight: np.ndarray | None = None, draws: np.ndarray | None = None) -> Structural:
        """To an (E,) weighting of the individuals, or with a draw of the weights for each of (B, E) reweightings."""
        return Structural(self.causes, *(self._stage(parts, weight, draws) for parts in (self._first, self._following)))

    def fit_rewards(self, draws: np.ndarray) -> Stage:
        dataset = self.people.dataset
        steps = self.affordable(np.arange(len(dataset)))
        y = dataset.rewards[steps].astype(float)
        columns = [Column(f"reward {name}", (i,), kind_of(y[:, [i]])) for i, name in enumerate(dataset.task.objectives)]
        rows = self._step_rows(steps, y, np.ones(y.shape, bool))
        return self._stage(self._parts(rows, columns, "auto", later=False)[0], None, draws)

    def describe(self, model: Structural) -> Description:
        """Where first and later states differ, it names the more general."""
        names = self.people.dataset.task.feature_sources()
        found = {names[entry]: "the sensitive attribute" for entry in self.people.attribute_entries}
        found |= {column.name: "a sum of others" for column in self._totals}
        for column in self.columns:
            own = [
                mechanism
                for stage in (model.first, model.following)
                for mechanism, entries in zip(stage.mechanisms, stage.entries, strict=True)
                if entries == column.entries
            ]
            if column.kind != NUMBER:
                found[column.name] = UNORDERED if column.entries in self._unordered else column.kind
            elif named := [numbers.describe(mechanism) for mechanism in own if not isinstance(mechanism, Category)]:
                found[column.name] = max(named, key=lambda name: ("quantiles" in name, name != "additive"))
        kinds = sorted({found[column.name] for column in self.columns if column.name in found} - {"additive"})
        noise = "additive" if not kinds else "location-scale" if kinds == ["location-scale"] else "per-column"
        return Description(noise, found)


def _exact(rows: _Rows, column: Column) -> bool:
    """Whether it is a linear function of its causes, as a count of the steps or a copy of the last action is."""
    if len(column.entries) > 1:
        return False
    terms = linear(rows.x)(rows.x)
    y = rows.y[:, column.entries[0]]
    return bool(np.var(residuals(terms, y)) <= _EXACT * y.var())
