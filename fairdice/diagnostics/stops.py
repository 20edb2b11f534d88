"""Last steps of another kind than the rest: real ends that a log does not mark, and outcomes at a time limit."""

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.diagnostics.unsettled import UNSETTLED
from fairdice.maths.arrays import distinct_rows, recur
from fairdice.models.inputs import action_numbers

UNMARKED_ENDS = (
    "Episodes stop with no end marked, and their last steps clearly differ from the others. If they really end there, "
    "pass --terminal_column or --episode_end terminal. If the log only stopped following them, pass --episode_end "
    f"timeout. {UNSETTLED}"
)
UNEVEN_CUTS = (
    "Some episodes stop early with no end marked, and their last steps clearly differ from the others. Since other "
    "ends are marked, these count as cut-offs, which no policy changes. If they are real ends, mark them too."
)
_MARKED_LOSSES = (
    "Some episodes stop early with an empty outcome, and are marked as real ends. So whatever led there counts as "
    "costing their later steps. If those people were lost to follow-up, leave their ends unmarked."
)
UNHERALDED = (
    "The last step pays far from what the others do, and no entry of the state tells it from them. A learned model "
    "would pay that outcome at other steps too. Add the step's number to the state."
)
_CLEAR = 4.0  # standard errors
_FAR = 4.0  # times the variance
_MOST_ROWS = 100_000
_MOST_ENTRIES = 100  # of a state
_MOST_CELLS = 10**7


def stop_warnings(dataset: Dataset) -> list[str]:
    short = dataset.lengths < dataset.lengths.max()
    early = short & ~(dataset.terminated | dataset.lost | dataset.goes_on)
    if unmarked_ends(dataset).any() or _stops_for_a_reason(dataset, early):
        return [UNEVEN_CUTS if _marks_ends(dataset) else UNMARKED_ENDS]
    unseen = short & np.isnan(dataset.rewards[dataset.last_rows]).any(axis=1)
    return [_MARKED_LOSSES] if dataset.terminated.all() and _stops_for_a_reason(dataset, unseen) else []


def _marks_ends(dataset: Dataset) -> bool:
    """Whether any comes before the longest episodes' last step, which may be a time limit."""
    return bool(dataset.terminated[dataset.lengths < dataset.lengths.max()].any())


def mere_cut_offs(dataset: Dataset) -> np.ndarray:
    """(E,) those that the log stopped following. Where it marks real ends, any other stop is one."""
    return ~dataset.terminated if _marks_ends(dataset) else dataset.goes_on


def unmarked_ends(dataset: Dataset) -> np.ndarray:
    """(E,) those that stop with no next state, if their last steps are of another kind than the rest."""
    stopped = ~dataset.complete[dataset.last_rows] & ~dataset.goes_on
    if dataset.terminated.any() or dataset.task.censored or not stopped.any():
        return np.zeros(dataset.episodes, bool)
    longest = dataset.lengths == dataset.lengths.max()
    early = stopped & ~longest
    last = dataset.last_rows[stopped & longest]
    some = len(last) > 0 and dataset.lengths.max() > 1
    final = some and (_pays_for_all(dataset, last) or _on_the_clock(dataset, last))
    return (early & _stops_for_a_reason(dataset, early)) | (stopped & longest & final)


def final_outcome(dataset: Dataset) -> bool:
    """Whether the longest episodes have one, such as a harvest or a sale."""
    longest = dataset.lengths.max()
    return bool(longest > 1) and _pays_for_all(dataset, dataset.last_rows[dataset.lengths == longest])


def unheralded_outcome(dataset: Dataset) -> bool:
    """Whether there is a `final_outcome`, and no entry of the state parts its step from the others."""
    if not final_outcome(dataset):
        return False
    last = dataset.times == dataset.lengths.max() - 1
    final = dataset.observations[last]
    others = dataset.observations[~last]
    return not ((final.min(axis=0) > others.max(axis=0)) | (final.max(axis=0) < others.min(axis=0))).any()


def _pays_for_all(dataset: Dataset, last: np.ndarray) -> bool:
    """Whether a reward in those rows of the last step lies far from what the step before pays, as a final outcome does.

    That step's real ends count too, since nobody who went on had died in it.
    """
    earlier = dataset.rewards[last - 1].astype(float)
    ends = dataset.rewards[dataset.terminals & (dataset.times == dataset.times[last[0]] - 1)]
    before = np.vstack([earlier, ends])
    usual, final = ((own - before.mean(axis=0)) ** 2 for own in (before, dataset.rewards[last]))
    excess = final - _FAR * usual.mean(axis=0)
    error = np.hypot(np.linalg.norm(excess, axis=0) / len(final), _FAR * usual.std(axis=0) / np.sqrt(len(usual)))
    return bool((excess.mean(axis=0) > _CLEAR * error + 1e-12).any())


def _on_the_clock(dataset: Dataset, last: np.ndarray) -> bool:
    """Whether states recur, but no step leaves those of these rows. A visit's number is then part of the state."""
    if dataset.observations.size > _MOST_CELLS:
        return False
    state = distinct_rows(np.nan_to_num(dataset.observations.reshape(len(dataset), -1)))
    return recur(state[last], last) and not np.isin(state[last], state[dataset.complete]).any()


def _stops_for_a_reason(dataset: Dataset, early: np.ndarray) -> bool:
    """Whether the (E,) `early` stops go with the step's reward, action or state, as no cut-off by chance does.

    Each step is compared with others of the same number that the episode went on from.
    """
    if not early.any():
        return False
    stops = np.zeros(len(dataset))
    stops[dataset.last_rows[early]] = 1
    others = dataset.last_rows[~early & (dataset.lengths < dataset.lengths.max())]
    rows = np.setdiff1d(np.arange(min(len(dataset), _MOST_ROWS)), others)
    times = dataset.times[rows]

    def within_steps(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(times, values) / np.maximum(np.bincount(times), 1))[times]

    surprise = within_steps(stops[rows])
    states = np.nan_to_num(dataset.observations[rows].reshape(len(times), -1)[:, :_MOST_ENTRIES])
    columns = np.hstack([np.nan_to_num(dataset.rewards[rows]), action_numbers(dataset, rows), states]).T
    products = (surprise * within_steps(own.astype(float)) for own in columns)
    return any(abs(own.sum()) > _CLEAR * np.linalg.norm(own) + 1e-6 for own in products)
