"""Telling a table's two layouts apart, by the rows that hold a state and nothing else."""

import numpy as np

from fairdice.data.task import Columns
from fairdice.readers.tables.values import Values


def blank_rows(values: Values, columns: Columns) -> np.ndarray:
    """Rows with neither an action nor a reward. "none" counts as an action, where the column is text."""
    blank = np.ones(len(values.cells), bool)
    for name in (*columns.rewards, *columns.actions):
        blank &= values.absent(name)
    for name in columns.actions:
        known = values.known.get(name)
        if any(isinstance(label, str) for label in known) if known else not values.is_numeric(name):
            texts, codes = values.texts(name)
            blank &= ~np.isin(codes, [code for code, text in enumerate(texts) if text.lower() == "none"])
    return blank


def find_layout(blank: np.ndarray, starts: np.ndarray, earlier: str | None) -> str:
    """From `blank` in the episodes' order. PyCFRL's layout has that row first; the other has it last, or not at all."""
    long = np.diff(starts) > 1
    first = blank[starts[:-1][long]].sum()
    last = blank[starts[1:][long] - 1].sum()
    if earlier and first == last > 0:
        return earlier
    return "pycfrl" if first > max(last, long.sum() / 2) else "row"
