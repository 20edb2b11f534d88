"""Checks on raw arrays that every reader shares. Each error names the field and the row."""

from collections.abc import Callable

import numpy as np

from fairdice.base.errors import InputError
from fairdice.data.dataset import Dataset, Described, blocks
from fairdice.data.task import MOST_MODELLED_ACTIONS, ActionSpace

LARGEST = 1e15
"""Training squares values in float32, which overflows near 1e19."""
REMEDIES = {
    "observations": "Pass --missing carry to fill each with the person's last value or else the mean, and flag it",
    "rewards": "Pass --missing_reward zero to count them as 0, or censored if those people were lost to follow-up",
}

Locator = Callable[[int], str]
"""Turns a position in an array into words that a user can find in the source."""


def check_numeric(array: Described, what: str) -> None:
    if array.dtype.kind not in "fiub":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}.")


def check_values(array: np.ndarray, what: str, locate: Locator, remedy: str | None = "Remove or fix them") -> None:
    """Refuse infinite and huge values, and missing ones unless `remedy` is None."""
    check_numeric(array, what)
    for block in blocks(array):
        part = array[block]
        if not part.size or (float(part.min()) >= -LARGEST and float(part.max()) <= LARGEST):
            continue
        part = part.reshape(len(part), -1).astype(np.float64)
        huge = np.abs(part) > LARGEST
        wrong = huge if remedy is None else huge | np.isnan(part)
        if not wrong.any():
            continue
        row, column = np.argwhere(wrong)[0]
        place = locate(block.start + int(row)) + (f", entry {column}" if part.shape[1] > 1 else "")
        if huge[row, column]:
            raise InputError(
                f"{what} is {part[row, column]:g} in {place}. Values must be finite and within {LARGEST:g} of zero: "
                "fix or rescale it."
            )
        count = sum(int(np.isnan(array[other]).sum()) for other in blocks(array))
        raise InputError(f"{what} has {count:,} missing (empty or NaN) value(s), the first in {place}. {remedy}.")


def check_action_count(actions: ActionSpace) -> None:
    """For whatever models the outcome of each action."""
    if actions.discrete and actions.size > MOST_MODELLED_ACTIONS:
        raise InputError(
            f"The log has {actions.size:,} different actions. The default learner, trees and scores from a log model "
            f"each one's outcome, and their limit is {MOST_MODELLED_ACTIONS}. Group the actions, pass --action_type "
            "continuous if they are amounts, or give --beta a number and leave out --holdout and --cross_fit."
        )


def check_dataset(dataset: Dataset, source: str, locate: Locator, zero_rewards: bool = False) -> Dataset:
    """`dataset` with sound values. With `zero_rewards`, its missing rewards become 0."""

    def locate_extra(position: int) -> str:
        return locate(int(np.argmax(dataset.successors == len(dataset) + position)))

    states = None if dataset.task.carry_missing else REMEDIES["observations"]
    check_values(dataset.observations, f"{source}: observations", locate, states)
    check_values(dataset.extra_observations, f"{source}: next_observations", locate_extra, states)
    check_values(dataset.actions, f"{source}: actions", locate)
    may_be_missing = zero_rewards or dataset.task.censored
    check_values(dataset.rewards, f"{source}: rewards", locate, None if may_be_missing else REMEDIES["rewards"])
    if dataset.task.censored and (unseen := np.isnan(dataset.rewards).all(axis=0)).any():
        raise InputError(f"{source}: the outcome {dataset.task.objectives[unseen.argmax()]!r} is missing in every row.")
    if zero_rewards and (count := int(np.isnan(dataset.rewards).sum())):
        return dataset.replace(rewards=np.nan_to_num(dataset.rewards)).warn(zeroed_rewards(count))
    return dataset


def zeroed_rewards(count: int) -> str:
    return f"{count:,} missing reward(s) were counted as 0."


def per_episode(values: np.ndarray, starts: np.ndarray, what: str, locate: Locator) -> np.ndarray:
    """The one value that each episode's rows share."""
    firsts = values[starts[:-1]]
    differs = (values != np.repeat(firsts, np.diff(starts), axis=0)).reshape(len(values), -1).any(axis=1)
    if differs.any():
        raise InputError(
            f"{what} changes within an episode, in {locate(int(differs.argmax()))}. It must stay the same."
        )
    return firsts


def as_flags(values: np.ndarray, what: str, locate: Locator) -> np.ndarray:
    check_numeric(values, what)
    if values.size != len(values):
        raise InputError(f"{what} must have one flag for each row, not shape {values.shape}.")
    values = values.reshape(-1)
    wrong = (values != 0) & (values != 1)
    if wrong.any():
        raise InputError(f"{what} must be true or false, but is {values[wrong][0]} in {locate(int(wrong.argmax()))}.")
    return values.astype(bool)
