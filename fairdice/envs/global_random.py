"""Some of MO-Gymnasium's tasks draw from NumPy's global generator, and ignore the seed of `reset`."""

import contextlib
import threading
from collections.abc import Iterator, Sequence

import numpy as np

_LOCK = threading.RLock()  # the runs of a sweep are evaluated side by side


class GlobalRandom:
    """A seeded state of that generator, lent to it for a while. The caller's own state is put back."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._state = np.random.RandomState([seed % 2**32 for seed in seeds]).get_state()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        with _LOCK:
            callers = np.random.get_state()  # noqa: NPY002
            np.random.set_state(self._state)  # noqa: NPY002
            try:
                yield
            finally:
                self._state = np.random.get_state()  # noqa: NPY002
                np.random.set_state(callers)  # noqa: NPY002
