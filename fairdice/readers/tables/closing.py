"""The episodes that were still going on when a table was extracted: administrative censoring.

People who entered late have few rows, whatever was done for them. If the practice changed over time, what they got
would otherwise seem to have ended their episodes.
"""

import numpy as np

from fairdice.readers.tables.ordering import Order

_LONG_GAP = 0.9  # a quantile
_CLEAR = 4.0  # standard errors


def open_at_the_end(order: Order) -> np.ndarray:
    """(E,) those whose next row would have come after the table's last time, and which are shorter than others.

    None are, unless people enter at different times, and clearly more stop there than just before.
    """
    lengths = np.diff(order.starts)
    nobody = np.zeros(len(lengths), bool)
    if order.time is None or lengths.max() == 1:
        return nobody
    time = order.time[order.rows]
    if not np.ptp(time[order.starts[:-1]]):
        return nobody
    gap = np.quantile(np.delete(np.diff(time), order.starts[1:-1] - 1), _LONG_GAP)
    tick = np.diff(np.unique(time)).min()
    gaps_left = (time.max() + tick / 2 - time[order.starts[1:] - 1]) // gap
    last, before = ((gaps_left == count) & (lengths < lengths.max()) for count in (0, 1))
    return last if last.sum() - before.sum() > _CLEAR * np.sqrt(last.sum() + before.sum()) else nobody
