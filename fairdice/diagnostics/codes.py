"""Numbers that act as categories, with too few people at each value to adjust for."""

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.maths.arrays import one_hot
from fairdice.models.codes import find_codes
from fairdice.models.fitting import Rows
from fairdice.models.wording import entries_of

_MOST_ROWS = 100_000
_FEW_PEOPLE = 5
_THIN_SHARE = 0.1  # of the rows


def code_warnings(dataset: Dataset) -> list[str]:
    """For a table, unless known propensities or clusters deal with it."""
    task = dataset.task
    if not task.columns or dataset.propensities is not None or dataset.clusters is not None:
        return []
    numbers = {place: entry.column for place, entry in enumerate(entries_of(task)) if entry.level is None}
    rows = np.flatnonzero(~np.isnan(dataset.rewards[:_MOST_ROWS]).any(axis=1))
    x = np.nan_to_num(dataset.observations[rows][:, list(numbers)].astype(np.float64))
    person = dataset.episode_of[rows]

    def thin_shares(y: np.ndarray) -> dict[int, float]:
        codes = find_codes(Rows(x, np.zeros(len(x), int), 1, y.astype(np.float64), person))
        shares = {code.entry: float(np.mean(code.people < _FEW_PEOPLE)) for code in codes}
        return {entry: share for entry, share in shares.items() if share > _THIN_SHARE}

    actions = one_hot(dataset.actions[rows], task.actions.size) if task.actions.discrete else dataset.actions[rows]
    of_outcomes = thin_shares(dataset.rewards[rows])
    return [
        f"{list(numbers.values())[entry]!r} acts as a code, as a doctor's number or a date does: rows with the same "
        f"value have like actions and outcomes. {share:.0%} of the rows have a value that fewer than {_FEW_PEOPLE} "
        "people have, which is too few to adjust for. That can pass for an effect of the actions."
        for entry, share in (thin_shares(actions) if of_outcomes else {}).items()
        if entry in of_outcomes
    ]
