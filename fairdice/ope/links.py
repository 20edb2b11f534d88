"""What follows each logged step: a next state, a real end, or the end of the follow-up."""

from typing import NamedTuple

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline


class Links(NamedTuple):
    """What follows each of the N steps."""

    following: np.ndarray
    """(N,) a state of the timeline. Any will do where `carry` is 0."""
    carry: np.ndarray
    """(N,) how much its value counts: 0 at an end."""
    known: np.ndarray
    """(N,) 0 where the log does not show what followed. Others stand in for the lost, and weigh more than 1."""
    lost: np.ndarray  # (N,)
    followed: np.ndarray
    """(H,) c_t. If the last is above 0, the chain goes on for ever."""
    luck: np.ndarray
    """(N,) the part of `carry` that only says whether the log went on following someone. No action changes it."""

    @property
    def staying(self) -> np.ndarray:
        """(N,) whether the episode itself goes on."""
        return self.carry - self.luck


def _shown_share(times: np.ndarray, goes_on: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """(H,) of the episodes that do not really end at each step, the share whose next state counts."""
    going = np.bincount(times, goes_on)
    return going / np.maximum(going + np.bincount(times, cut), 1)


def within_log(data: Dataset, line: Timeline) -> Links:
    """Episodes are followed as the log follows them, except that nobody is lost.

    A stop may be an end that nobody marked. So unless the episode `outlived` the log, it is part of what follows.
    """
    times = data.times
    last = data.terminals | data.timeouts
    staying = np.ones(len(data)) if data.staying is None else data.staying
    lost = staying == 0
    followed = _shown_share(times, ~last, data.timeouts & ~lost)
    carry = ~last / np.maximum(followed[times], 1e-300)
    known = ((followed[times] > 0) & ~lost) / (staying + lost)
    alive = (known > 0) & ~data.terminals
    cut = alive & data.timeouts & data.goes_on[data.episode_of]
    luck = alive * (~cut / np.maximum(_shown_share(times, alive & ~cut, cut)[times], 1e-300) - 1)
    return Links(line.steps + ~last, carry, known, lost, followed, luck)


def without_end(data: Dataset, line: Timeline) -> Links:
    """Episodes stop only at a real end. If all the longest have one, that is a time limit."""
    times = data.times
    goes_on = line.continued & ~data.terminals
    shown = _shown_share(times, goes_on, ~data.complete)
    followed = np.ones(len(shown))
    longest = data.lengths == len(shown)
    followed[-1] = not (longest.sum() > 1 and data.terminated[longest].all())
    carry = goes_on / np.maximum(shown[times], 1e-300)
    nobody = np.zeros(len(data), bool)
    return Links(line.steps + line.continued, carry, 1.0 * (shown[times] > 0), nobody, followed, 0.0 * nobody)
