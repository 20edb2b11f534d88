"""What callers hand a policy, in whatever container, as arrays in the policy's own order."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from fairdice.base.errors import InputError, listing
from fairdice.data.checks import check_values
from fairdice.data.labels import as_numbers
from fairdice.data.parts import entry, join_parts
from fairdice.data.task import Task

if TYPE_CHECKING:
    import pandas as pd

Observations = ArrayLike | Mapping[str, object] | Sequence[Mapping[str, object]]


def _names(given: object) -> list[object] | None:
    """Of the columns of a DataFrame, a dictionary, a record array or a list of dictionaries."""
    if isinstance(given, list) and given and isinstance(given[0], Mapping):
        return list(given[0])
    if isinstance(given, Mapping):
        return list(given)
    if hasattr(given, "columns"):
        return list(given.columns)
    return list(given.dtype.names) if isinstance(given, np.ndarray) and given.dtype.names else None


def by_name(given: object, names: Sequence[str], what: str) -> np.ndarray:
    """(n, C). Columns that bear `names` are taken by those, and others by position."""
    own = {str(name).strip().lower(): name for name in _names(given) or ()}
    wanted = [own[name.lower()] for name in names if name.lower() in own]
    if wanted and len(wanted) < len(names):
        raise InputError(f"{what} needs the columns {listing(names)}, and has {listing(own.values())}.")
    if wanted and isinstance(given, list):
        given = [[row.get(name) for name in wanted] for row in given]
    elif wanted:
        given = np.column_stack([np.asarray(entry(given, name), object) for name in wanted])
    array = np.atleast_1d(given if isinstance(given, np.ndarray) else np.asarray(given, object))
    if np.ma.is_masked(array):
        array = np.where(np.ma.getmaskarray(array), np.array(None), array)
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def _is_joined(given: object, task: Task) -> bool:
    """Whether observations with parts were flattened already, into rows of plain numbers."""
    if isinstance(given, list) and given and isinstance(given[0], list | np.ndarray):
        return (len(given[0]),) == task.observation_shape and all(map(np.isscalar, given[0]))
    return tuple(getattr(given, "shape", ()))[1:] == task.observation_shape


def _is_series(given: object) -> TypeGuard["pd.Series"]:
    return hasattr(given, "to_frame")


def _series_as_table(series: "pd.Series", first_column: str) -> object:
    """A Series is one row if its index names the columns, and otherwise the only column."""
    is_row = first_column.lower() in {str(name).lower() for name in series.index}
    return [series.to_dict()] if is_row else series.to_frame(first_column)


def read_observations(observations: object, task: Task) -> np.ndarray:
    """Raw observations as a checked (n, ...) array. A table's columns, and a dictionary's parts, are found by name."""
    if task.columns and _is_series(observations):
        observations = _series_as_table(observations, task.columns.states[0])
    if task.columns and _names(observations) is not None:
        from fairdice.readers.tables.replay import frame_states

        return frame_states(observations, task)
    if task.parts and not _is_joined(observations, task):
        observations = join_parts(task.parts, observations)
    elif not hasattr(observations, "columns") and _names(observations) is not None:
        raise InputError(f"This policy was trained on plain arrays, so it takes those: {task}.")
    array = as_numbers(observations, "observations")
    if task.observation_shape == (1,) and array.ndim == 1:
        array = array[:, None]
    if array.shape[1:] != task.observation_shape or array.dtype.kind in "US":
        wanted = f"({listing(('n', *task.observation_shape))})"
        found = "text" if array.dtype.kind in "US" else array.shape
        features = f" Pass a DataFrame, or the entries {listing(task.feature_names(), 30)}." if task.columns else ""
        raise InputError(f"The policy takes observations of shape {wanted}, not {found}.{features}")
    remedy = None if task.carry_missing else "Fill them in, or train with --missing carry"
    check_values(array, "observations", "row {}".format, remedy)
    return array
