"""Finding the table in a text: its delimiter and its header."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fairdice.base.errors import InputError
from fairdice.config.data import ReadSettings
from fairdice.readers.tables.cells import Cells, check_width, is_blank

LONGEST_ROW = 10**7
_DELIMITERS = ("\t", ";", "|", ",")  # ties go to the earlier: decimal commas can make a comma look like one
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_SAMPLE_ROWS = 200
_SAMPLE_SIZE = 10**6
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_TWO_NUMBERS = re.compile(r"^\d+ +\S")  # the end of one number and the next cell, between two decimal commas


def text_cells(text: str, source: str, settings: ReadSettings, wanted: Collection[str] = ()) -> Cells:
    """`wanted` names columns that the header must have, which settles where it is."""
    text = text.rstrip("\x1a")
    _check_lines(text, source)
    with _long_cells():
        try:
            return _cells(text, source, settings, {name.lower() for name in wanted})
        except csv.Error as error:
            raise _too_long(source, "a row") from error


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(LONGEST_ROW)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _too_long(source: str, where: str) -> InputError:
    return InputError(
        f"{source}: {where} is longer than the limit of {LONGEST_ROW:,} characters. Shorten its long cell, or close "
        "the quote that makes it run on."
    )


def _check_lines(text: str, source: str) -> None:
    start = 0
    while start + LONGEST_ROW < len(text):
        end = max(text.rfind(mark, start, start + LONGEST_ROW + 1) for mark in "\r\n")
        if end < 0:
            raise _too_long(source, f"line {line_number(text, start)}")
        start = end + 1


def line_number(text: str, position: int) -> int:
    return 1 + max(text.count(mark, 0, position) for mark in "\r\n")


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _head(text: str, least_rows: int) -> str:
    """Whole lines from the start: enough to show the table's shape, however wide it is."""
    end = 0
    for count, line in enumerate(_LINE.finditer(text), 1):
        end = line.end()
        if count >= least_rows + 8 and (end > _SAMPLE_SIZE or count > 50 * _SAMPLE_ROWS):
            break
    return text[:end]


def _sample(head: str, delimiter: str, skipped: int = 0) -> list[list[str]]:
    rows = csv.reader(_lines(head), delimiter=delimiter, skipinitialspace=True)
    return list(itertools.islice(rows, skipped, skipped + _SAMPLE_ROWS))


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


def _spaces_separate(by_spaces: list[list[str]], rows: list[list[str]]) -> bool:
    """Whether spaces do better than the delimiter that gave `rows`, which may be a decimal comma."""
    even = _usual_width(by_spaces)[0]
    others = _usual_width(rows)[0]
    if not _is_table(rows) or even > 2 * others:
        return True
    return even > others and any(_TWO_NUMBERS.search(cell) for cell in rows[_find_header(rows)])


def _spaces_to_tabs(text: str, header: int) -> str:
    """Any run of spaces separates cells, as in R's `write.table`. That leaves the column of row numbers unnamed."""
    rows = list(csv.reader((line.strip() for line in _lines(text)), delimiter=" ", skipinitialspace=True))
    body = [row for row in rows[header + 1 :] if row]
    numbered = len({row[0] for row in body if row[0].isdigit()}) == len(body)
    if body and numbered and all(len(row) == len(rows[header]) + 1 for row in body):
        rows[header].insert(0, "")
    written = io.StringIO()
    csv.writer(written, delimiter="\t").writerows(rows)
    return written.getvalue()


def _given_delimiter(given: str) -> str:
    mark = _NAMED_DELIMITERS.get(given.lower(), given)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        raise InputError(f"--delimiter must be one ASCII character, or tab or space, not {given!r}.")
    return mark


def _locate(head: str, source: str, settings: ReadSettings, wanted: set[str]) -> tuple[str, int]:
    """The delimiter, and the number of rows above the header."""
    marks = [_given_delimiter(settings.delimiter)] if settings.delimiter else [*_DELIMITERS, " "]
    skipped = (settings.header_row or 1) - 1
    samples = {mark: _sample(head, mark, skipped) for mark in marks}
    naming = [
        (sum(len(other) == len(row) for other in rows[index:]) * (len(row) > 1), -index, -marks.index(mark))
        for mark, rows in samples.items()
        for index, row in enumerate(rows[: 1 if settings.header_row else None])
        if wanted and wanted <= {cell.strip().lower() for cell in row}
    ]
    if naming:
        _, index, position = max(naming)
        return marks[-position], skipped - index
    mark = max(marks[: len(_DELIMITERS)], key=lambda own: _usual_width(samples[own])[0])
    if len(marks) > 1 and _spaces_separate(samples[" "], samples[mark]):
        mark = " "
    if not _is_table(samples[mark]):
        below = f" from --header_row {settings.header_row} on" if skipped else ""
        tried = repr(mark) if settings.delimiter else "commas, semicolons, tabs or spaces"
        raise InputError(
            f"{source} is empty{below}, or is not a table: no {tried} separate its columns. --delimiter names another "
            "mark."
        )
    return mark, skipped if settings.header_row else _find_header(samples[mark])


def _cells(text: str, source: str, settings: ReadSettings, wanted: set[str]) -> Cells:
    shown, header = _locate(_head(text, settings.header_row or 1), source, settings, wanted)
    delimiter = "\t" if shown == " " else shown
    text = _spaces_to_tabs(text, header) if shown == " " else text
    head = _head(text, header + 1)
    rows = _sample(head, delimiter, header)
    # Between spaces no cell can be empty, so one too many has shifted the others.
    width = max(len(rows[0]), 0 if shown == " " else _usual_width(rows)[1])
    check_width(source, width)
    lines = io.StringIO(head, newline="")
    collections.deque(itertools.islice(csv.reader(lines, delimiter=delimiter), header + 1), 0)
    body = pa.py_buffer(text.encode())[len(head[: lines.tell()].encode()) :]
    columns, numbers = _parse(body, source, delimiter, width, header + 1, shown)
    names = [name.strip() for name in rows[0]]
    if width == len(names) + 1 and _has_row_names(columns, source):
        names.insert(0, "")
    names += [""] * (width - len(names))
    reading = {"format": "table", "header": f"row {header + 1}"} | ({"delimiter": repr(shown)} if width > 1 else {})
    return Cells(source, names, columns, numbers, reading)


def _has_row_names(columns: list[pa.Array], source: str) -> bool:
    """For a header that is one name short. R's `write.table` gives none to its row names, which all differ."""
    used = ~is_blank(columns[0])
    filled = ~is_blank(columns[-1])[used]
    if not filled.any() or len(columns[0].filter(used).unique()) < used.sum():
        return False
    if not filled.all():
        raise InputError(
            f"{source}: the header has one name fewer than the rows have cells, so the first or the last column has "
            "none. Add that name, or write the table from R with row.names=FALSE."
        )
    return True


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
        if "straddl" in str(error):
            raise _too_long(source, "a row") from error
        if not uneven:
            raise InputError(f"{source} cannot be read as a table ({error}).") from error
        row = uneven[-1]
        raise InputError(
            f"{source}: row {rows_above + row.number} has {row.actual_columns} cells where the header has {width}: "
            f"{row.text[:80].replace(delimiter, shown)!r}. The file may be cut off, or a cell may hold an unquoted "
            f"{shown!r}. --delimiter and --header_row say how to read it."
        ) from error
    numbers = np.setdiff1d(
        np.arange(1, len(table) + len(uneven) + 1), [row.number for row in uneven], assume_unique=True
    )
    return [column.combine_chunks() for column in table.columns], rows_above + numbers
