"""A decision tree in the log's own names and units."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from fairdice.data.task import ActionSpace, Label, Levels, Task
from fairdice.models.decision_trees import Binned, Split, count_leaves

_SURE = 0.995
_MOST_LOTS = 4


class Entry(NamedTuple):
    """One entry of a flat state."""

    column: str
    level: Label | None = None
    """If it marks one value of a category."""
    levels: tuple[Label, ...] = ()
    filling: float = np.nan
    """The value that stands for a missing one, if any does."""
    gap: str = "missing"
    """What that is called."""


class Rule(TypedDict):
    text: str
    when: list[str]
    action: Label | list[float]
    """The likeliest one."""
    probabilities: dict[str, float] | None
    share: float
    """Of the rows."""


class Node(TypedDict):
    """A question, or else a leaf with the position of its rule."""

    question: NotRequired[str]
    yes: NotRequired["Node"]
    no: NotRequired["Node"]
    rule: NotRequired[int]


class Readable(TypedDict):
    rules: list[Rule]
    tree: Node


def category_entries(column: Levels) -> list[Entry]:
    return [Entry(column.name, value, column.values) for value in column.values]


def entries_of(task: Task) -> list[Entry]:
    """Without the flags of allowed actions."""
    if not task.columns:
        return [Entry(name) for name in task.feature_names()]
    categories = {column.name: category_entries(column) for column in task.columns.categories}
    for name in task.columns.states[len(task.columns.states) - len(task.flagged) :]:
        column = name.removeprefix("whether ").removesuffix(" is missing")
        categories[name] = [Entry(column, "missing", ("missing", "known"))]
    return [entry for name in task.columns.states for entry in categories.get(name, [Entry(name)])]


def _number(value: float) -> str:
    return np.format_float_positional(value, trim="-") if 1e-5 < abs(value) < 1e15 else f"{value:g}"


def _condition(entry: Entry, low: float, high: float) -> str:
    """For values above `low`, and at most `high`."""
    missing = f" (or is {entry.gap})" if low < entry.filling <= high else ""
    if entry.level is not None:
        if not (low < 0 or high >= 1):
            return f"{entry.column} is {entry.gap}"
        others = [level for level in entry.levels if level != entry.level]
        negated = str(others[0]) if len(others) == 1 else f"not {entry.level}"
        return f"{entry.column} is {negated if low < 0 else entry.level}{missing}"
    if low == -np.inf:
        return f"{entry.column} <= {_number(high)}{missing}"
    if high == np.inf:
        return f"{entry.column} > {_number(low)}{missing}"
    return f"{_number(low)} < {entry.column} <= {_number(high)}{missing}"


def _paths(
    tree: Split | None, binned: Binned, ranges: dict[int, tuple[float, float]]
) -> Iterator[dict[int, tuple[float, float]]]:
    """For each leaf, the range of each entry that leads to it."""
    if tree is None:
        yield ranges
        return
    low, high = ranges.get(tree.column, (-np.inf, np.inf))
    threshold = binned.thresholds[tree.column][tree.cut]
    yield from _paths(tree.low, binned, ranges | {tree.column: (low, threshold)})
    yield from _paths(tree.high, binned, ranges | {tree.column: (threshold, high)})


def _bars(filling: float, low: float, high: float) -> bool:
    return filling <= low or filling > high


def _conditions(ranges: dict[int, tuple[float, float]], entries: Sequence[Entry]) -> list[str]:
    """Once a category's value is known, what it is not goes without saying."""
    present = {entries[at].column for at, (low, high) in ranges.items() if _bars(entries[at].filling, low, high)}
    entries = [own._replace(filling=np.nan) if own.column in present else own for own in entries]
    known = {entries[at].column for at, (_, high) in ranges.items() if entries[at].levels[2:] and high == np.inf}
    said = (at for at, (_, high) in ranges.items() if high == np.inf or entries[at].column not in known)
    return list(dict.fromkeys(_condition(entries[at], *ranges[at]) for at in said))


def decision_text(action: Label | list[float], probabilities: dict[str, float] | None) -> str:
    if probabilities is None:
        return ", ".join(f"{value:zg}" for value in np.atleast_1d(action))
    likely = sorted(((chance, label) for label, chance in probabilities.items() if chance > 1 - _SURE), reverse=True)
    if len(likely) == 1:
        return action if isinstance(action, str) else f"action {action}"
    lots = ", ".join(f"{label} ({chance:.0%})" for chance, label in likely[:_MOST_LOTS])
    return f"by lot: {lots}" + ", ..." * (len(likely) > _MOST_LOTS)


def _node(tree: Split | None, binned: Binned, entries: Sequence[Entry], first: int) -> Node:
    if tree is None:
        return Node(rule=first)
    return Node(
        question=_condition(entries[tree.column], binned.thresholds[tree.column][tree.cut], np.inf),
        yes=_node(tree.high, binned, entries, first + count_leaves(tree.low)),
        no=_node(tree.low, binned, entries, first),
    )


def in_words(
    tree: Split | None,
    binned: Binned,
    entries: Sequence[Entry],
    space: ActionSpace,
    values: np.ndarray,
    shares: np.ndarray,
) -> Readable:
    """Each leaf has a row of `values`, which are probabilities or a continuous action, and one of the `shares`."""
    entries = [
        entry._replace(level=1, levels=(0, 1)) if binary and entry.level is None else entry
        for entry, binary in zip(entries, binned.binary, strict=False)
    ]
    rules = []
    for ranges, value, share in zip(_paths(tree, binned, {}), values, shares, strict=True):
        when = _conditions(ranges, entries)
        action = space.labels[value.argmax()] if space.discrete else value.tolist()
        chances = {str(label): float(own) for label, own in zip(space.labels, value, strict=False) if own} or None
        text = f"{'If ' + ' and '.join(when) if when else 'Always'}: {decision_text(action, chances)}"
        rules.append(Rule(text=text, when=when, action=action, probabilities=chances, share=float(share)))
    return Readable(rules=rules, tree=_node(tree, binned, entries, 0))
