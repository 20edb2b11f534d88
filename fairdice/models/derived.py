"""Further inputs for a model of a table, which the rows themselves suggest: their indices and their codes."""

from typing import NamedTuple

import numpy as np

from fairdice.models.codes import Encoding, find_codes
from fairdice.models.fitting import Rows
from fairdice.models.indices import Indices, Pursuit


class Derived(NamedTuple):
    own: np.ndarray
    """(n, P) those of the rows that they were learned from."""
    parts: list[Indices | Encoding]

    def joined(self, x: np.ndarray) -> np.ndarray:
        """Other rows' (n, D) inputs, and then theirs. Those are rounded, so that equal rows stay equal."""
        return np.hstack([x, *(part(x).astype(np.float32) for part in self.parts)])


class Deriving:
    def __init__(self, rows: Rows, seed: int) -> None:
        self._x = rows.x
        self._seed = seed
        self._pursuit = Pursuit(rows, seed)
        self._codes = find_codes(rows)

    def among(self, chosen: np.ndarray) -> Derived:
        """Learned from the rows that an (N,) mask marks. The others had a say only in which there are."""
        indices = [self._pursuit.among(chosen)] if self._pursuit.found else []
        own = [part(self._x[chosen]) for part in indices] + [code.left_out(chosen, self._seed) for code in self._codes]
        parts: list[Indices | Encoding] = [*indices, *(code.encoding(chosen) for code in self._codes)]
        return Derived(np.hstack([np.empty((chosen.sum(), 0)), *own], dtype=np.float32), parts)
