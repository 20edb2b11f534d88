"""Reading `--allowed_action_columns`: a true-or-false column for each action."""

import re
from collections.abc import Sequence

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.data.dataset import Dataset
from fairdice.data.task import ActionSpace
from fairdice.readers.tables.values import Values
from fairdice.transforms.allowed import join_allowed


def _words(text: object) -> str:
    return " " + " ".join(re.findall(r"[^\W\d_]+|\d+", str(text).lower())) + " "


def in_action_order(names: Sequence[str], actions: ActionSpace) -> tuple[tuple[str, ...], bool]:
    """The columns in the order of the actions, and whether their names showed that order."""
    if len(names) != len(actions.labels):
        raise InputError(
            f"--allowed_action_columns needs one column for each discrete action. It names {len(names)} "
            f"({listing(names)}), and the log's actions are {actions}."
        )
    # The longest action that a name holds counts: `may_high_dose` is for "high dose", not for "dose".
    by_length = sorted(actions.labels, key=lambda label: -len(str(label)))
    meant = {next((label for label in by_length if _words(label) in _words(name)), None): name for name in names}
    if meant.keys() == {*actions.labels}:
        return tuple(meant[label] for label in actions.labels), True
    if any(isinstance(label, str) for label in actions.labels):
        raise InputError(
            f"Cannot tell which of {listing(names)} is for which of the actions {listing(actions.labels)}. Put each "
            f"action into its column's name, as in allowed_{actions.labels[0]}."
        )
    return tuple(names), False


def read_flags(values: Values, names: Sequence[str]) -> np.ndarray:
    """(rows, A). An empty cell does not allow its action."""
    return np.stack([values.flags(name) for name in names], axis=1)


def add_allowed(
    dataset: Dataset, values: Values, names: Sequence[str], rows: np.ndarray, final_rows: np.ndarray | None
) -> Dataset:
    """`rows` are the table's for each step, and `final_rows` for each extra observation, if those have rows."""
    labels = dataset.task.actions.labels
    names, by_name = in_action_order(names, dataset.task.actions)
    flags = read_flags(values, names)
    own = flags[rows]
    if (nothing := ~own.any(axis=1)).any():
        raise values.refuse(
            names[0], rows[nothing.argmax()], f"One of {listing(names)} must be true at every decision."
        )
    pairs = listing((f"{name} for {label}" for name, label in zip(names, labels, strict=True)), 64)
    dataset = dataset.replace(reading={**dataset.reading, "allowed columns": pairs})
    if not by_name:
        dataset = dataset.warn(f"--allowed_action_columns were matched to the actions in their order: {pairs}.")
    if (broken := ~own[np.arange(len(own)), dataset.actions]).any():
        dataset = dataset.warn(
            f"{broken.sum():,} logged action(s) were not allowed, first in {values.cells.where(rows[broken.argmax()])}."
        )
    finals = np.zeros((len(dataset.extra_observations), len(names)), bool) if final_rows is None else flags[final_rows]
    return join_allowed(dataset, names, np.concatenate([own, finals]))
