"""Observations that come in parts, as dictionaries and tuples, and the one way in which those are joined."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fairdice.base.errors import InputError, listing
from fairdice.data.labels import as_numbers

Path = tuple[str | int, ...]


def entry(container: object, key: object) -> object:
    """Of a dictionary, a tuple, a DataFrame or anything else that takes an index."""
    return container[key]  # type: ignore[index]


@dataclass(frozen=True)
class Part:
    """Numbers stay as they are, a choice is one-hot, and a text is its characters' code points, then zeros."""

    path: Path
    """The keys and positions that lead to it."""
    shape: tuple[int, ...]
    """Once encoded."""
    kind: str = "numbers"
    start: int = 0
    """A choice's first value."""

    @property
    def name(self) -> str:
        return "observations" + "".join(f"[{key!r}]" for key in self.path)

    def take(self, whole: object) -> object:
        """From one observation, or from a batch."""
        try:
            for key in self.path:
                whole = entry(whole, key)
        except (KeyError, IndexError, TypeError):
            raise InputError(f"{self.name} is needed, and is not there.") from None
        return whole

    def encode(self, batch: object) -> np.ndarray:
        """(n, entries)."""
        if self.kind == "text":
            return self._code_points(batch)
        array = as_numbers(batch, self.name)
        shape = () if self.kind == "choice" else self.shape
        size = int(np.prod(shape))
        if not array.ndim or not (array.shape[1:] == shape or size == 1 == np.prod(array.shape[1:])):
            raise InputError(f"{self.name} must have shape ({listing(('n', *shape))}), not {array.shape}.")
        array = array.reshape(len(array), size)
        if self.kind == "numbers":
            return array
        chosen = array == self.start + np.arange(self.shape[0])[None]
        if not (known := chosen.any(axis=1)).all():
            last = self.start + self.shape[0] - 1
            raise InputError(f"{self.name} is {array[known.argmin(), 0]}, and must be from {self.start} to {last}.")
        return chosen.astype(np.float32)

    def _code_points(self, batch: object) -> np.ndarray:
        longest = self.shape[0]
        texts = np.asarray(batch, object)
        if texts.ndim != 1 or not all(isinstance(text, str) and len(text) <= longest for text in texts):
            raise InputError(f"{self.name} must be a list of texts, each of at most {longest} characters.")
        return np.array(texts, f"U{longest}").view(np.uint32).reshape(len(texts), longest)


def join_parts(parts: Sequence[Part], given: object) -> np.ndarray:
    """(n, D) from a list of observations, or from one dictionary or tuple that holds a batch of each part."""
    if isinstance(given, list) or (isinstance(given, np.ndarray) and given.ndim and given.dtype.names is None):
        encoded = [part.encode([part.take(one) for one in given]) for part in parts]
    else:
        encoded = [part.encode(part.take(given)) for part in parts]
    if len({len(own) for own in encoded}) > 1:
        rows = listing(f"{part.name} has {len(own)}" for part, own in zip(parts, encoded, strict=True))
        raise InputError(f"Every part of the observations needs the same number of rows, but {rows}.")
    return np.concatenate(encoded, axis=1, dtype=np.result_type(np.float32, *encoded))


def parts_of(batch: ArrayLike | Mapping[str, ArrayLike], path: Path = ()) -> Iterator[Part]:
    """Of a nested dictionary of arrays, in the order that a Gymnasium space with its keys would have."""
    if isinstance(batch, Mapping):
        for key in sorted(batch):
            yield from parts_of(batch[key], (*path, key))
    else:
        yield Part(path, np.shape(batch)[1:] or (1,))
