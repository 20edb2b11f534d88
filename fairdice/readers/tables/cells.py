"""A table's cells by column, from a DataFrame or a Parquet file. Those of a text file stay text."""

import collections
import functools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairdice.base.errors import InputError
from fairdice.data.labels import tidy_label

MOST_COLUMNS = 50_000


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

    @functools.cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = collections.defaultdict(list)
        for position, name in enumerate(self.names):
            positions[name.lower()].append(position)
        return positions

    def spellings(self, name: str) -> list[str]:
        """The columns of that name or, if there is none, of that name in another letter case."""
        alike = [self.names[position] for position in self._positions.get(name.lower(), ())]
        return [own for own in alike if own == name] or alike

    def __getitem__(self, name: str) -> pa.Array:
        found = [position for position in self._positions[name.lower()] if self.names[position] == name]
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {name!r}. Rename all but one.")
        return self.columns[found[0]]

    def where(self, row: int) -> str:
        return f"row {self.numbers[row]}"


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_blank(column: pa.Array) -> np.ndarray:
    if is_text(column):
        return np.asarray(pc.fill_null(pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)), True))
    return np.asarray(pc.is_null(column, nan_is_null=True))


def check_width(source: str, width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Save it as arrays.")


def check_size(source: object, size: float, room: float) -> None:
    if size > room:
        raise InputError(
            f"{source} holds more than {room / 1e9:.3g} GB of cells, which is all that memory has room for, since a "
            "table is read whole. Leave out rows or columns, or raise --memory_gb."
        )


def parquet_cells(path: Path, room: float) -> Cells:
    import pyarrow.parquet  # a text file need not wait for it

    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        check_width(str(path), about.num_columns)
        check_size(path, 4 * about.num_rows * about.num_columns, room)
        return frame_cells(file.read().to_pandas(types_mapper=_nullable_integers), str(path), "Parquet")


def _nullable_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
    """With a gap among them they would become floats, which round long ids together."""
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None


def frame_cells(frame: pd.DataFrame, source: str = "The DataFrame", kind: str = "DataFrame") -> Cells:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {type(frame).__module__}.{type(frame).__name__}.")
    check_width(source, frame.shape[1])
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_arrow(series) for _, series in frame.items()]
    names = [str(name).strip() for name in frame.columns]
    return Cells(source, names, columns, np.arange(len(frame)), {"format": kind})


def _arrow(series: pd.Series) -> pa.Array:
    """Numbers, truth values, times or text, whichever of pandas' types holds them."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype):
        positions = series.cat.codes.to_numpy()
        return _arrow(pd.Series(series.cat.categories)).take(pa.array(positions, mask=positions < 0))
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text mixed
        return _as_text(series)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    kind = column.type
    if pa.types.is_null(kind) or pa.types.is_decimal(kind) or pa.types.is_float16(kind):
        return column.cast(pa.float64())
    # One row of a mixed column must read as it did among the others, which is as text.
    is_mixed = series.dtype == object and pa.types.is_integer(kind)
    is_plain = is_text(column) or (pa.types.is_primitive(kind) and not pa.types.is_time(kind))
    return column if (is_plain and not is_mixed) or pa.types.is_nested(kind) else _as_text(series)


def _as_text(series: pd.Series) -> pa.Array:
    cells = series.astype(object).where(series.notna(), None)
    return pa.array([None if cell is None else _spelled(cell) for cell in cells], pa.large_string())


def _spelled(cell: object) -> str:
    return str(tidy_label(cell)) if isinstance(cell, bytes) else str(cell)


def without_blank_rows(cells: Cells, only_last: bool = False) -> Cells:
    blank = np.ones(len(cells), bool)
    for column in cells.columns:
        if blank.any():
            blank &= is_blank(column)
    if only_last:
        blank = np.logical_and.accumulate(blank[::-1])[::-1]
    if blank.all():
        raise InputError(f"{cells.source} is empty: it has no rows.")
    if blank.any():
        cells.columns = [column.filter(~blank) for column in cells.columns]
        cells.numbers = cells.numbers[~blank]
    return cells
