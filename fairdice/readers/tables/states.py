"""A table's state columns as observations: numbers as they are, categories one-hot."""

from collections.abc import Sequence

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.base.machine import memory_bytes
from fairdice.data.checks import REMEDIES, check_values
from fairdice.data.task import Columns, Levels
from fairdice.readers.tables.values import Values

_MOST_CATEGORIES = 256


def find_categories(
    values: Values, states: Sequence[str], following: Sequence[str], forced: Sequence[str]
) -> tuple[Levels, ...]:
    """The state columns that hold categories, with every value that they or their `next_` twins show."""
    found = []
    categories = {*forced}
    for position, name in enumerate(states):
        if name in categories or values.holds_text(name, "list the column in --category_columns"):
            labels = dict.fromkeys(
                label for twin in (name, *following[position : position + 1]) for label in values.levels(twin)[0].values
            )
            if not 0 < len(labels) <= _MOST_CATEGORIES:
                raise InputError(
                    f"{values.cells.source}: column {name!r} has {len(labels):,} different values "
                    f"({listing(labels, 3)}), "
                    f"and a category may have 1 to {_MOST_CATEGORIES}. Make it numbers, or leave it out of "
                    "--state_columns."
                )
            found.append(Levels(name, tuple(labels)))
        elif (alike := values.respelled(name)) and len({*map(int, alike)}) == 1:
            values.warnings.append(
                f"Column {name!r} has {listing(alike)}, which are read as one number. If they are codes, list it in "
                "--category_columns."
            )
    return tuple(found)


def encode_states(values: Values, columns: Columns, names: Sequence[str], may_be_missing: bool) -> np.ndarray:
    """(rows, features) in the table's order. `names` are the table's columns that stand for `columns.states`."""
    known = {levels.name: levels for levels in columns.categories}
    width = len(columns.features())
    if 8 * width * len(values.cells) > memory_bytes() / 3:
        raise InputError(
            f"{values.cells.source}: its {len(values.cells):,} rows have {width:,} entries each once categories are "
            "one-hot, which is too much for memory. Leave out the columns with many categories."
        )
    parts = []
    for state, name in zip(columns.states, names, strict=True):
        part = _one_hot(values, name, known[state]) if state in known else values.numbers(name)[:, None]
        remedy = None if may_be_missing else REMEDIES["observations"]
        check_values(part[:, 0], f"{values.cells.source}: column {name!r}", values.cells.where, remedy)
        parts.append(part)
    return np.concatenate(parts, axis=1)


def _one_hot(values: Values, name: str, known: Levels) -> np.ndarray:
    own, codes = values.levels(name)
    positions = {label: position for position, label in enumerate(known.values)}
    codes = np.array([*(positions[label] for label in own.values), -1])[codes]
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(known.values))[None])
