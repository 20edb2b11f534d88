"""Reading a column of cells as numbers, labels or flags, without guessing where a cell is ambiguous."""

import collections
import contextlib
import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairdice.base.errors import InputError, listing, shortened
from fairdice.data.labels import (
    LONGEST_LABEL,
    MISSING,
    MISSING_WORDS,
    Label,
    distinct_values,
    find_labels,
    tidy_label,
    why_not_found,
)
from fairdice.data.task import Levels, Notation
from fairdice.readers.tables.cells import Cells, is_blank, is_text

_PROOF_ROWS = 2000
_CODES = 5  # so many different numbers for each text may be codes too
_CELLS_AT_ONCE = 10**6
_TRUTH = {"true": 1, "false": 0}
_FLAGS = {"1": 1, "t": 1, "y": 1, "yes": 1, "0": 0, "f": 0, "n": 0, "no": 0, **_TRUTH}
_GROUPERS = "[ '’\xa0\u202f]"  # noqa: RUF001
# Numbers dressed up with a currency, a percent sign or brackets.
_DRESSED = r"^[-+(]?[$€£¥]?\s?[-+]?\d[\d.,\s]*\s?[%$€£¥]?[-)]?$"


def _number_pattern(mark: str, other: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+|[1-9]\d{{0,2}}({_GROUPERS}\d{{3}})+)"
    return rf"^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


_PATTERNS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}


def _matches(column: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.match_substring_regex(column, pattern), False))


def _tidy(column: pa.Array) -> pa.Array:
    """Trimmed lower-case text, with the words for a missing value as nulls."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(column)), "\u2212", "-")
    return pc.if_else(pc.is_in(text, pa.array(MISSING_WORDS, text.type)), None, text)


def _days(column: pa.Array) -> np.ndarray:
    """Durations in days, and times in days since 1970."""
    if not pa.types.is_duration(column.type):
        column = column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
    ticks = np.timedelta64(1, "D") / np.timedelta64(1, column.type.unit)
    return _floats(column.cast(pa.int64())) / ticks


def _plain_numbers(column: pa.Array, decimal: str) -> np.ndarray:
    """The fast way, for a column of nothing but bare numbers and empty cells. Raises for any other."""
    if pa.types.is_temporal(column.type):
        return _days(column)
    if is_text(column):
        if decimal == "comma":
            if pc.any(pc.match_substring(column, ".")).as_py():
                raise pa.ArrowInvalid("grouped digits")
            column = pc.replace_substring(column, ",", ".")
        column = pc.if_else(pc.equal(column, ""), None, column)
    _floats(column[:_PROOF_ROWS])  # a failing cast does not stop at the first bad cell
    return _floats(column)


class Values:
    """The cells of one table as typed columns. `numeric` names the columns whose cells reveal the decimal mark.

    For a policy, `known` has its values for each column of labels, and `earlier` is how its own table was written.
    """

    def __init__(
        self,
        cells: Cells,
        numeric: Sequence[str],
        decimal: str | None,
        known: Mapping[str, Sequence[Label]] | None = None,
        earlier: Notation | None = None,
    ) -> None:
        self.cells = cells
        self.warnings = list[str]()
        self.known = known or {}
        self.earlier = earlier or Notation()
        self.date_format: str | None = None
        """What the times turned out to be written in."""
        texts = {name for name, labels in self.known.items() if any(isinstance(label, str) for label in labels)}
        self._numeric = [name for name in numeric if is_text(cells[name]) and name not in texts]
        self._decimal = decimal
        self._parsed: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def refuse(self, name: str, row: int, complaint: str) -> InputError:
        cell = self.cells[name][int(row)].as_py()
        shown = "is empty" if cell in (None, "") else f"holds {shortened(repr(cell))}"
        return InputError(f"{self.cells.source}: column {name!r} {shown} in {self.cells.where(row)}. {complaint}")

    @property
    def decimal(self) -> str:
        return self.shown_decimal or "point"

    @functools.cached_property
    def shown_decimal(self) -> str | None:
        """The file's decimal mark: from cells that can be read in only one way, else that of a like table before."""
        if self._decimal:
            return self._decimal
        delimiter = self.cells.reading.get("delimiter")
        earlier = self.earlier.decimal if delimiter in (None, self.earlier.delimiter) else None
        if delimiter != repr(";") and earlier != "comma" and not self._holds(",") and not self._may_group_by_points():
            return "point" if self._holds(".") else None
        # The first rows usually settle it. A later cell with the other mark is then refused as not a number.
        return self._proven_mark(_PROOF_ROWS, False) or self._proven_mark(len(self.cells), not earlier) or earlier

    def _holds(self, mark: str) -> bool:
        return any(pc.any(pc.match_substring(self.cells[name], mark)).as_py() for name in self._numeric)

    def _may_group_by_points(self) -> bool:
        """Whether a column has both 944 and 1.164."""
        firsts = (self.cells[name][:_PROOF_ROWS] for name in self._numeric[:_PROOF_ROWS])
        return any(_matches(own, r"^[1-9]\d?\.\d{3}$").any() and _matches(own, r"^\d{3}$").any() for own in firsts)

    def _proven_mark(self, rows: int, last_chance: bool) -> str | None:
        proof: dict[str, tuple[str, int]] = {}
        rows = min(rows, len(self.cells))
        # Many short columns are matched at once, since each call compiles its pattern.
        together = max(1, _CELLS_AT_ONCE // max(rows, 1))
        for first in range(0, len(self._numeric), together):
            names = self._numeric[first : first + together]
            text = _tidy(pa.concat_arrays([self.cells[name][:rows].cast(pa.large_string()) for name in names]))
            point = _matches(text, _PATTERNS["point"])
            comma = _matches(text, _PATTERNS["comma"])
            found = {"point": point & ~comma, "comma": comma & ~point, "either": point & comma & _matches(text, "[.,]")}
            places = {kind: divmod(int(cells.argmax()), rows) for kind, cells in found.items() if cells.any()}
            proof = {kind: (names[column], row) for kind, (column, row) in places.items()} | proof
        if "point" in proof and "comma" in proof:
            name, row = proof["point"]
            other = f"column {name!r} has {self.cells[name][row].as_py()!r} in {self.cells.where(row)}"
            raise self.refuse(
                *proof["comma"], f"That is a decimal comma, but {other}. Use one decimal mark throughout."
            )
        if last_chance and [*proof] == ["either"]:
            raise self.refuse(
                *proof["either"], "Its mark could separate decimals or thousands: pass --decimal point or comma."
            )
        return next((mark for mark in _PATTERNS if mark in proof), None)

    def _parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's number, NaN if it has none, and which cells hold other text."""
        if name not in self._parsed:
            self._parsed[name] = self._parse_column(name)
        return self._parsed[name]

    def _parse_column(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        column = self.cells[name]
        with contextlib.suppress(pa.ArrowException):
            return _plain_numbers(column, self.decimal), np.zeros(len(column), bool)
        if not is_text(column):
            raise self.refuse(
                name, int((~is_blank(column)).argmax()), f"A column of {column.type} cannot be used here."
            )
        encoded = column.dictionary_encode(null_encoding="encode")
        text = _tidy(encoded.dictionary)
        rows = np.asarray(encoded.indices)
        for word, number in _TRUTH.items():
            text = pc.if_else(pc.equal(text, word), pa.scalar(str(number), text.type), text)
        numeric = _matches(text, _PATTERNS[self.decimal])
        bare = pc.replace_substring_regex(text, f"{_GROUPERS}|^\\+|[{'.' if self.decimal == 'comma' else ','}]", "")
        numbers = _floats(pc.if_else(numeric, pc.replace_substring(bare, ",", "."), None))
        return numbers[rows], (~numeric & ~is_blank(text))[rows]

    def holds_text(self, name: str, remedy: str) -> bool:
        """Whether a column is categories. Mostly numbers with some text is refused, as a likely typing error."""
        numbers, other = self._parse(name)
        if not other.any():
            return False
        dressed = other & _matches(pc.utf8_trim_whitespace(self.cells[name]), _DRESSED)
        if np.isfinite(numbers).sum() + dressed.sum() >= (other & ~dressed).sum():
            raise self.refuse(
                name, int(other.argmax()), f"That is not a plain number. Fix or empty the cell, or {remedy}."
            )
        if len(np.unique(numbers[np.isfinite(numbers)])) > _CODES * len(pc.unique(self.cells[name].filter(other))):
            self.warnings.append(
                f"Column {name!r} is read as categories, one for each of its numbers, since most cells hold text such "
                f"as {self.cells[name][int(other.argmax())].as_py()!r}. Empty those if that means missing."
            )
        return True

    def is_numeric(self, name: str) -> bool:
        return not self._parse(name)[1].any()

    def numbers(self, name: str) -> np.ndarray:
        numbers, other = self._parse(name)
        if other.any():
            raise self.refuse(name, int(other.argmax()), "That is not a plain number. Fix or empty the cell.")
        return numbers

    def absent(self, name: str) -> np.ndarray:
        """Cells that are empty or hold a word for a missing value."""
        if not is_text(self.cells[name]):
            return is_blank(self.cells[name])
        numbers, other = self._parse(name)
        return np.isnan(numbers) & ~other

    def texts(self, name: str, longest: int = LONGEST_LABEL) -> tuple[list[str], np.ndarray]:
        """The distinct trimmed texts, and each cell's position among them, -1 if it is empty. "7.0" is "7"."""
        column = self.cells[name]
        if (
            pa.types.is_floating(column.type)
            and (whole := np.nan_to_num(_floats(column))).max() < 2**63
            and not (whole % 1).any()
        ):
            column = pc.if_else(is_blank(column), None, pa.array(whole.astype(np.int64)))
        try:
            encoded = pc.cast(column, pa.large_string()).dictionary_encode()
        except pa.ArrowException:
            raise self.refuse(name, 0, f"A column of {column.type} cannot be used here.") from None
        if (long := np.asarray(pc.utf8_length(encoded.dictionary)) > longest).any():
            row = pc.index(encoded.indices, int(long.argmax())).as_py()
            raise self.refuse(name, row, f"The limit for such a label is {longest:,} characters. Use a short code.")
        # An apostrophe before a formula sign is how spreadsheets, and fairdice, keep text from being run.
        tidy = pc.replace_substring_regex(pc.utf8_trim_whitespace(encoded.dictionary), r"^'([=+\-@])", r"\1")
        tidy = pc.replace_substring_regex(tidy, r"^(-?\d+)[.,]0{1,2}$", r"\1")
        merged = pc.if_else(pc.equal(tidy, ""), None, tidy).dictionary_encode()
        codes = np.asarray(pc.fill_null(merged.indices.take(encoded.indices), -1))
        return merged.dictionary.to_pylist(), codes

    def respelled(self, name: str, decimals: bool = False) -> list[str]:
        """Different digits that spell one number, as 07 and 7 do, and as very long codes do once rounded.

        Where the column is known to hold codes, `decimals` count too: 250.1 and 250.10 are two diagnoses.
        """
        column = self.cells[name]
        if not (is_text(column) or pa.types.is_integer(column.type)):
            return []
        distinct = pc.unique(pc.utf8_trim_whitespace(pc.unique(column).cast(pa.large_string())))
        dotted = decimals and self.decimal != "comma"
        digits = distinct.filter(_matches(distinct, r"^\d+(\.\d*[1-9]\d*)?$" if dotted else r"^\d+$"))
        _, number, counts = np.unique(_floats(digits), return_inverse=True, return_counts=True)
        return digits.filter(number == counts.argmax()).to_pylist() if counts.max(initial=0) > 1 else []

    def levels(self, name: str, rows: np.ndarray | None = None) -> tuple[Levels, np.ndarray]:
        """The policy's labels, else the sorted ones that `rows` show; and each row's position, -1 if it is empty."""
        rows = np.arange(len(self.cells)) if rows is None else rows
        if name in self.known:
            return Levels(name, tuple(self.known[name])), self._known_positions(name, rows)
        alike = self.respelled(name, decimals=True) if self.is_numeric(name) else []
        if self.is_numeric(name) and not alike:
            numbers = self.numbers(name)[rows]
            distinct = np.unique(numbers[~np.isnan(numbers)])
            codes = np.where(np.isnan(numbers), -1, np.searchsorted(distinct, numbers))
            return Levels(name, tuple(map(tidy_label, distinct.tolist()))), codes.astype(np.int32)
        texts, codes = self.texts(name)
        if alike:
            codes = np.where(self.absent(name), -1, codes)
            if "." in alike[0]:
                self.warnings.append(f"Column {name!r} has {listing(alike)}, which are read as different values.")
        shown = sorted((code for code in np.unique(codes[rows]) if code >= 0), key=texts.__getitem__)
        labels = [texts[code] for code in shown]
        positions = np.full(len(texts) + 1, -1, np.int32)
        positions[shown] = np.arange(len(shown))
        self._question(name, labels)
        return Levels(name, tuple(labels)), positions[codes[rows]]

    def _known_positions(self, name: str, rows: np.ndarray) -> np.ndarray:
        labels = self.known[name]
        column = self.cells[name]
        cells: Sequence[object]
        if is_text(column) and any(isinstance(label, str) for label in labels):
            cells, codes = self.texts(name)
        elif is_text(column) or pa.types.is_temporal(column.type):
            numbers, other = self._parse(name)
            cells, codes = distinct_values(np.where(other, np.inf, numbers))
        else:
            cells, codes = distinct_values(np.array(column.to_pylist(), object))
        found = np.append(find_labels(cells, labels), np.int32(MISSING))[codes[rows]]
        if (strange := found < MISSING).any():
            raise self.refuse(name, rows[strange.argmax()], why_not_found(found[strange.argmax()], labels))
        return found

    def _question(self, name: str, labels: list[str]) -> None:
        spellings = collections.defaultdict(list)
        for label in labels:
            spellings[re.sub(r"\s+", " ", label.casefold())].append(repr(label))
        for alike in (found for found in spellings.values() if len(found) > 1):
            self.warnings.append(f"Column {name!r} has {listing(alike)}, which are read as different values.")
        for label in (label for label in labels if label.lower() in MISSING_WORDS[:-1]):
            self.warnings.append(
                f"Column {name!r} has {label!r}, read as a value of its own. Empty it if it means missing."
            )

    def flags(self, name: str | None) -> np.ndarray:
        """True and false in their usual spellings. An empty cell, like an absent column, is false."""
        if name is None:
            return np.zeros(len(self.cells), bool)
        texts, codes = self.texts(name)
        meanings = np.array(
            [*(0 if text.lower() in MISSING_WORDS else _FLAGS.get(text.lower(), -1) for text in texts), 0]
        )[codes]
        if (meanings < 0).any():
            raise self.refuse(name, int((meanings < 0).argmax()), "It must be true or false (1 or 0, yes or no).")
        return meanings == 1


def _floats(column: pa.Array) -> np.ndarray:
    return np.asarray(pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False))
