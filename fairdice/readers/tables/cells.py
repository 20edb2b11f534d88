"""Finding the table in a file: its encoding, delimiter and header. Cells of a text file stay text here."""

import collections
import contextlib
import csv
import gzip
import io
import itertools
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fairdice.base.errors import InputError
from fairdice.base.text import decode

_DELIMITERS = ("\t", ";", "|", ",")  # ties go to the earlier: decimal commas can make a comma look like one
_SAMPLE_ROWS = 200
_TWO_NUMBERS = re.compile(r"^\d+ +\S")  # the end of one number and the next cell, between two decimal commas


@dataclass
class Cells:
    source: str
    names: list[str]
    """As the header spells them. Some may be empty or repeated."""
    columns: list[pa.Array]
    numbers: np.ndarray
    """Each row's number: as a spreadsheet shows it for text files, else from 0."""
    reading: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, name: str) -> pa.Array:
        if self.names.count(name) > 1:
            raise InputError(f"{self.source} has {self.names.count(name)} columns named {name!r}. Rename all but one.")
        return self.columns[self.names.index(name)]

    def where(self, row: int) -> str:
        return f"row {self.numbers[row]}"


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_blank(column: pa.Array) -> np.ndarray:
    if is_text(column):
        return np.asarray(pc.fill_null(pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)), True))
    return np.asarray(pc.is_null(column, nan_is_null=True))


def read_cells(path: Path) -> Cells:
    raw = path.read_bytes()
    try:
        if raw.startswith(b"PAR1"):
            return frame_cells(pyarrow.parquet.read_table(pa.BufferReader(raw)).to_pandas(), str(path), "Parquet")
        text, encoding = decode(gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw)
    except UnicodeError:
        text = "\0"
    except (pa.ArrowException, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut off or damaged ({error}).") from error
    if "\0" in text:
        raise InputError(
            f"{path} is not in a format that fairdice reads: CSV, TSV, Parquet, .npz, HDF5, Minari or a D4MORL pickle."
        )
    del raw
    return _text_cells(text, str(path), encoding)


def frame_cells(frame: pd.DataFrame, source: str = "The DataFrame", kind: str = "DataFrame") -> Cells:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_arrow(frame.iloc[:, position]) for position in range(frame.shape[1])]
    names = [str(name).strip() for name in frame.columns]
    return _without_blank_rows(Cells(source, names, columns, np.arange(len(frame)), {"format": kind}))


def _arrow(series: pd.Series) -> pa.Array:
    try:
        column = pa.array(series, from_pandas=True)
    except pa.ArrowException:  # numbers and text mixed
        column = pa.array(series.astype("string"), from_pandas=True)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _sample(text: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text[:1_000_000], newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        return list(itertools.islice(rows, _SAMPLE_ROWS))
    except csv.Error:
        return []


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share the commonest width above one, and that width."""
    widths = collections.Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _find_header(rows: list[list[str]]) -> int:
    """The first row that names nearly every column in use. Rows above it are titles."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = int(np.median([count for count in filled if count > 1]))
    return next(
        index
        for index, count in enumerate(filled)
        if count >= max(2, usual - 1) and not rows[index][0].startswith("# ")
    )


def _is_table(rows: list[list[str]]) -> bool:
    return any(sum(bool(cell.strip()) for cell in row) > 1 for row in rows)


def _spaces_separate(text: str, rows: list[list[str]]) -> bool:
    """Whether spaces do better than the delimiter that gave `rows`, which may be a decimal comma."""
    by_spaces = _usual_width(_sample(text, " "))[0]
    by_other = _usual_width(rows)[0]
    if not _is_table(rows) or by_spaces > 2 * by_other:
        return True
    return by_spaces > by_other and any(_TWO_NUMBERS.search(cell) for cell in rows[_find_header(rows)])


def _spaces_to_tabs(text: str) -> str:
    """Any run of spaces separates cells, as in R's `write.table`. That leaves the column of row numbers unnamed."""
    lines = (line.strip() for line in io.StringIO(text, newline=None))
    rows = list(csv.reader(lines, delimiter=" ", skipinitialspace=True))
    if _is_table(rows[:_SAMPLE_ROWS]):
        header = _find_header(rows[:_SAMPLE_ROWS])
        body = [row for row in rows[header + 1 :] if row]
        numbered = len({row[0] for row in body if row[0].isdigit()}) == len(body)
        if numbered and all(len(row) == len(rows[header]) + 1 for row in body):
            rows[header].insert(0, "")
    written = io.StringIO()
    csv.writer(written, delimiter="\t").writerows(rows)
    return written.getvalue()


def _text_cells(text: str, source: str, encoding: str) -> Cells:
    samples = {delimiter: _sample(text, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(samples, key=lambda mark: _usual_width(samples[mark])[0])
    rows = samples[delimiter]
    if spaced := _spaces_separate(text, rows):
        with contextlib.suppress(csv.Error):
            text = _spaces_to_tabs(text)
        delimiter = "\t"
        rows = _sample(text, delimiter)
    if not _is_table(rows):
        raise InputError(
            f"{source} is empty, or is not a table: no commas, semicolons, tabs or spaces separate its columns."
        )
    header = _find_header(rows)
    # Between spaces no cell can be empty, so one too many has shifted the others.
    width = max(len(rows[header]), 0 if spaced else _usual_width(rows[header:])[1])
    names = [name.strip() for name in rows[header]] + [""] * (width - len(rows[header]))
    lines = io.StringIO(text[:1_000_000], newline="")
    collections.deque(itertools.islice(csv.reader(lines, delimiter=delimiter), header + 1), 0)
    body = pa.py_buffer(text.rstrip("\x1a").encode())[len(text[: lines.tell()].encode()) :]
    shown = " " if spaced else delimiter
    columns, numbers = _parse(body, source, delimiter, width, header + 1, shown)
    reading = {"format": "table", "encoding": encoding, "delimiter": repr(shown), "header": f"row {header + 1}"}
    return _without_blank_rows(Cells(source, names, columns, numbers, reading))


def _parse(
    body: pa.Buffer, source: str, delimiter: str, width: int, rows_above: int, shown: str
) -> tuple[list[pa.Array], np.ndarray]:
    if not body.size:
        raise InputError(f"{source} is empty: it has a header and no rows.")
    uneven: list[pyarrow.csv.InvalidRow] = []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "error" if row.text.strip(f" \t\xa0{delimiter}") else "skip"

    keys = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowException as error:
        if not uneven:
            raise InputError(f"{source} cannot be read as a table ({error}).") from error
        row = uneven[-1]
        raise InputError(
            f"{source}: row {rows_above + row.number} has {row.actual_columns} cells where the header has {width}: "
            f"{row.text[:80].replace(delimiter, shown)!r}. The file may be cut off, or a cell may hold an unquoted "
            f"{shown!r}."
        ) from error
    numbers = np.setdiff1d(
        np.arange(1, len(table) + len(uneven) + 1), [row.number for row in uneven], assume_unique=True
    )
    return [column.combine_chunks() for column in table.columns], rows_above + numbers


def _without_blank_rows(cells: Cells) -> Cells:
    blank = np.ones(len(cells), bool)
    for column in cells.columns:
        if blank.any():
            blank &= is_blank(column)
    if blank.all():
        raise InputError(f"{cells.source} is empty: it has no rows.")
    if blank.any():
        cells.columns = [column.filter(~blank) for column in cells.columns]
        cells.numbers = cells.numbers[~blank]
    return cells
