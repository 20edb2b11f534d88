"""The values of categories and discrete actions, and finding a value among the known ones."""

import collections
import math
import numbers
from collections.abc import Sequence

import numpy as np

from fairdice.base.errors import InputError, listing

Label = str | int | float
LONGEST_LABEL = 1000
MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "none")
MISSING = -1
UNKNOWN = -2
AMBIGUOUS = -3
_SHORT_LABEL = 32
_BOOLEAN = bool | np.bool_
_TRUTH = {"true": 1, "false": 0}


def tidy_label(value: Label | bytes) -> Label:
    """A label as users write it: 1.0 and True become 1."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            raise InputError(f"The label {listing([value])} is not UTF-8. Save such labels as text.") from None
    return int(value) if not isinstance(value, str) and float(value).is_integer() else value


def is_missing(value: object) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    same = value == value
    return value is None or same is False or same is np.False_ or (same is value and not isinstance(value, _BOOLEAN))


def label_array(labels: Sequence[Label]) -> np.ndarray:
    """NumPy pads every text to the longest one, so long ones are held by reference."""
    return np.array(labels, object if any(len(str(label)) > _SHORT_LABEL for label in labels) else None)


def distinct_values(values: np.ndarray) -> tuple[list[object], np.ndarray]:
    """The different values of a (n,) array, and each one's position among them."""
    if values.dtype != object:
        distinct, inverse = np.unique(values, return_inverse=True)
        return distinct.tolist(), inverse
    positions: dict[object, int] = {}
    try:
        found = [positions.setdefault(None if is_missing(value) else value, len(positions)) for value in values]
    except (TypeError, ValueError):
        raise InputError(f"Expected one number or text in each row, not {listing(values[:1])}.") from None
    return list(positions), np.array(found, np.intp)


def _number(value: object) -> float | None:
    """Whole numbers exactly, and others as closely as float32 holds them."""
    if isinstance(value, str):
        if value.lower() in _TRUTH:
            return _TRUTH[value.lower()]
        try:
            value = int(value) if value.isdecimal() else float(value)
        except ValueError:
            return None
    if not isinstance(value, numbers.Number | np.bool_):
        return None
    number = float(value)  # type: ignore[arg-type]
    if not math.isfinite(number):
        return None
    if isinstance(value, numbers.Integral):
        return int(value)
    return int(number) if number.is_integer() else float(np.float32(number))


def find_labels(values: Sequence[object], labels: Sequence[Label]) -> np.ndarray:
    """Each value's position among `labels`, or `MISSING`, `UNKNOWN` or `AMBIGUOUS`. No value affects another.

    Text is compared as text, so 07 is not 7. A number has lost its spelling, so it stands for the one label of that
    value. Labels that are numbers take any spelling.
    """
    spelled = {str(label): position for position, label in enumerate(labels)}
    valued = collections.defaultdict(list)
    for position, label in enumerate(labels):
        valued[_number(label)].append(position)
    valued.pop(None, None)

    def find(value: object) -> int:
        if is_missing(value):
            return MISSING
        value = tidy_label(value) if isinstance(value, bytes) else value
        if not isinstance(value, str) and _number(value) is None:
            value = str(value)
        alike = valued.get(_number(value), [])
        if isinstance(value, str):
            if (position := spelled.get(value, spelled.get(value.strip()))) is not None:
                return position
            if value.strip().lower() in MISSING_WORDS:
                return MISSING
            alike = [position for position in alike if not isinstance(labels[position], str)]
        if len(alike) > 1:
            alike = [position for position in alike if labels[position] == value] or alike
        return AMBIGUOUS if len(alike) > 1 else next(iter(alike), UNKNOWN)

    return np.array([find(value) for value in values], np.int32)


def why_not_found(code: int, labels: Sequence[Label]) -> str:
    if code == AMBIGUOUS:
        return f"As a number, that could be more than one of {listing(labels, 20)}. Pass it as text."
    return f"The policy knows only {listing(labels, 20)}."


def encode_labels(values: np.ndarray, labels: Sequence[Label], what: str) -> np.ndarray:
    """The position of each value among `labels`."""
    distinct, inverse = distinct_values(values)
    found = find_labels(distinct, labels)
    if unknown := [value for value, code in zip(distinct, found, strict=True) if code == UNKNOWN]:
        shown = listing(tidy_label(value) if isinstance(value, float) else value for value in unknown)
        raise InputError(f"{what} holds {shown}, but the known values are {listing(labels, 20)}.")
    codes = found[inverse]
    if (codes < 0).any():
        row = int((codes < 0).argmax())
        if codes[row] == MISSING:
            raise InputError(f"{what} is missing in row {row}. Give one of {listing(labels, 20)}.")
        raise InputError(f"{what} holds {values[row]} in row {row}. {why_not_found(AMBIGUOUS, labels)}")
    return codes


def as_numbers(values: object, what: str) -> np.ndarray:
    """`values` as an array of numbers, in which whatever marks a missing one is NaN."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = np.where(values.mask, np.nan if values.dtype.kind in "fiub" else None, values.data)  # type: ignore[arg-type]
    try:
        array = np.asarray(values)
        if array.dtype == object:
            cells = [np.nan if is_missing(cell) else float(cell) for cell in array.flat]
            array = np.reshape(cells, array.shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold real numbers, in rows of equal length ({error}).") from error
    return array
