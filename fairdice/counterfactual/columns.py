"""The kind of each state column, as far as its values show it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairdice.counterfactual.model import missing_entries
from fairdice.data.task import Task
from fairdice.maths.arrays import distinct_rows
from fairdice.maths.solving import solved

NUMBER = "number"
YES_OR_NO = "yes-or-no"
ORDINAL = "ordinal"
UNORDERED = "unordered"
COUNT = "count"
TIED = "number with ties"

_MOST_GRADES = 12
_TIED_SHARE = 0.1  # of the rows, at one value
_HEAPED_SHARE = 0.25  # of a level's rows
_FEWEST_TIES = 30
_MOST_CELLS = 40
_ROWS_PER_PART = 10
_FAR = 0.002  # of the rows, at either end of a column
_EXACT = 1e-4  # of a total's variance


class Column(NamedTuple):
    name: str
    entries: tuple[int, ...]
    """Its places in a state. A one-hot category has several."""
    kind: str


def attribute_entries(states: np.ndarray, groups: np.ndarray, flagged: tuple[int, ...]) -> np.ndarray:
    """The entries of (R, d) states that only repeat their (R, C) sensitive values, under whatever name."""
    group = distinct_rows(groups)
    seen = ~missing_entries(states, flagged)
    found = []
    for entry in range(states.shape[1] - len(flagged)):
        values = states[seen[:, entry], entry]
        own = group[seen[:, entry]]
        example = np.zeros(group.max() + 1)
        example[own] = values
        if (values == example[own]).all() and len(np.unique(values)) > 1:
            found.append(entry)
    return np.array(found, int)


def find_columns(task: Task, states: np.ndarray, attributes: np.ndarray, level: np.ndarray) -> list[Column]:
    """The columns of filled (R, d) `states` that vary within a level. Each state has its (R,) `level`."""
    seen = ~missing_entries(states, task.flagged)
    found = []
    for name, entries in _blocks(task, states, seen):
        values = states[seen[:, entries[0]]][:, entries]
        if not np.isin(entries, attributes).all() and len(values) and np.ptp(values, axis=0).any():
            kind = kind_of(values)
            heaped = kind == NUMBER and _heaped(values[:, 0], level[seen[:, entries[0]]])
            found.append(Column(name, entries, TIED if heaped else kind))
    return found


def _heaped(values: np.ndarray, level: np.ndarray) -> bool:
    """Whether one value is common within some level, however small a part of the log that is."""
    commonest = [np.unique(values[level == own], return_counts=True)[1].max() for own in np.unique(level)]
    return bool((commonest > np.maximum(_HEAPED_SHARE * np.unique(level, return_counts=True)[1], _FEWEST_TIES)).any())


def find_totals(states: np.ndarray, columns: list[Column]) -> tuple[list[Column], np.ndarray | None]:
    """The columns that are weighted sums of others in (n, d) `states`, up to rounding, and their `Causes.sums`.

    A total has no noise of its own. Of the columns in one such identity, it is the last that subtracts the fewest.
    """
    parts = [column for column in columns if len(column.entries) == 1]
    low, high = np.quantile(states, [_FAR, 1 - _FAR], axis=0) if len(states) else (0, 0)
    far = (states < low) | (states > high)  # one huge value in two columns would pass for an identity
    usual = states[~far.any(axis=1)].astype(np.float64)
    if len(usual) <= _ROWS_PER_PART * len(parts):
        return [], None
    parts = [column for column in parts if np.ptp(usual[:, column.entries[0]])]
    centred = usual - usual.mean(axis=0)
    totals = []
    while len(parts) > 1:
        x = centred[:, [column.entries[0] for column in parts]]
        precision = np.linalg.inv(np.corrcoef(x.T) + _EXACT / 1000 * np.eye(len(parts)))
        if not len(fixed := np.flatnonzero(np.diag(precision) > 1 / _EXACT)):
            break
        subtracted = (precision / np.diag(precision)[:, None] > np.sqrt(_EXACT)).sum(axis=1)
        totals.append(parts.pop(min(reversed(fixed), key=subtracted.__getitem__)))
    if not totals:
        return [], None
    of_parts, of_totals = ([column.entries[0] for column in own] for own in (parts, totals))
    sums = np.zeros((states.shape[1],) * 2)
    sums[np.ix_(of_parts, of_totals)] = solved(centred[:, of_parts], centred[:, of_totals]).weights
    return totals, sums


def kind_of(values: np.ndarray) -> str:
    """Of a column's (n, width) values. One that often repeats hides a person's rank, whatever it measures."""
    if values.shape[1] > 1:
        return YES_OR_NO if values.shape[1] == 2 else UNORDERED
    distinct, counts = np.unique(values, return_counts=True)
    few = len(distinct) <= min(_MOST_GRADES, len(values) / 2)
    if not few and counts.max() <= max(_TIED_SHARE * len(values), 2):
        return NUMBER
    if len(distinct) == 2:
        return YES_OR_NO
    counted = distinct[0] >= 0 and (distinct % 1 == 0).all()
    thins_out = len(distinct) > _MOST_GRADES / 2 and counts[-1] < 0.01 * len(values)
    if counted and (thins_out or not few):
        return COUNT
    return ORDINAL if few else TIED


def cells_of(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, width) values, (K, width) a logged value for each cell and (K - 1,) the borders between ordered cells.

    A cell is one value or, where there are many, a narrow band of their quantiles.
    """
    if values.shape[1] > 1:
        return np.eye(values.shape[1])[values.any(axis=0)], np.zeros(0)
    ranked = np.sort(values[:, 0])
    distinct = np.unique(ranked)
    borders = (distinct[1:] + distinct[:-1]) / 2
    if len(distinct) > _MOST_CELLS:
        marks = np.searchsorted(distinct, ranked[np.arange(1, _MOST_CELLS) * len(ranked) // _MOST_CELLS])
        places, repeats = np.unique(marks, return_counts=True)
        after = np.union1d(places, places[repeats > 1] - 1)  # a value that fills a band stands alone
        borders = borders[after[(after >= 0) & (after < len(borders))]]
    return np.array([[cell[len(cell) // 2]] for cell in np.split(ranked, np.searchsorted(ranked, borders))]), borders


def _blocks(task: Task, states: np.ndarray, seen: np.ndarray) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Neighbouring flags of which exactly one is always set are one category, in a table and in arrays alike."""
    names = task.feature_sources()
    width = states.shape[1] - len(task.flagged)
    flags = (np.isin(states, (0, 1)) | ~seen).all(axis=0)
    start = 0
    while start < width:
        stop = start + 1
        rows = seen[:, start]
        total = states[rows, start].copy()
        while stop < width and flags[start] and flags[stop] and (total + states[rows, stop] <= 1).all():
            if (total == 1).all() and names[stop] != names[start]:
                break
            total += states[rows, stop]
            stop += 1
        stop = stop if (total == 1).all() else start + 1
        name = names[start] if names[start] == names[stop - 1] else f"{names[start]} to {names[stop - 1]}"
        yield name, tuple(range(start, stop))
        start = stop
