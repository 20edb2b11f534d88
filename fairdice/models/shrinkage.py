"""How far the means of cells really differ within their states. Rows have (N,) states and cells, and (N, K) targets."""

import numpy as np

from fairdice.maths.arrays import sums_by

_PRIOR_ROWS = np.geomspace(1e-3, 1e3, 19)


def _others(index: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the sum and the (N, 1) count of the other rows with its index."""
    return sums_by(index, values, index.max() + 1)[index] - values, np.bincount(index)[index, None] - 1


def prior_rows(state: np.ndarray, cell: np.ndarray, targets: np.ndarray) -> float:
    """How many rows of its state's mean, added to the other rows of its cell, best predict each row."""
    state_sums, state_counts = _others(state, targets)
    cell_sums, cell_counts = _others(cell, targets)
    usual = state_sums / np.maximum(state_counts, 1)
    return min(
        _PRIOR_ROWS, key=lambda rows: np.square(targets - (cell_sums + rows * usual) / (cell_counts + rows)).sum()
    )


def cell_effect_z(state: np.ndarray, cell: np.ndarray, targets: np.ndarray, draws: int = 100) -> float:
    """A permutation test: how far the cells' sums spread beyond what they do with each state's rows shuffled."""
    visits = np.bincount(state)[:, None]
    deviations = targets - (sums_by(state, targets, len(visits)) / visits)[state]
    spread = np.sqrt(sums_by(state, deviations**2, len(visits)) / visits)
    deviations /= (spread + 1e-6 * np.abs(targets).max(axis=0) + 1e-300)[state]
    rng = np.random.default_rng(0)
    state = state.astype(np.min_scalar_type(state.max()))  # small numbers are sorted by radix
    order = np.argsort(state, kind="stable")
    cells = cell[order]

    def between(rows: np.ndarray) -> float:
        return float(np.square(sums_by(cells, deviations[rows], cell.max() + 1)).sum())

    shuffles = (rng.permutation(len(state)) for _ in range(draws))
    chance = [between(rows[np.argsort(state[rows], kind="stable")]) for rows in shuffles]
    return float((between(order) - np.mean(chance)) / (np.std(chance) + 1e-6))
