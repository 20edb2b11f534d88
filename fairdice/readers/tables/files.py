"""From a table's file to its cells."""

import gzip
import zlib
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from fairdice.base.errors import InputError
from fairdice.base.machine import memory_bytes
from fairdice.base.text import decode
from fairdice.config.data import ReadSettings
from fairdice.readers.formats.npz import most_unpacked
from fairdice.readers.tables.cells import Cells, check_size, parquet_cells, without_blank_rows
from fairdice.readers.tables.delimited import line_number, text_cells

_GROWTH = 6  # memory for each byte of a table, while it is read
_CHUNK = 2**24
_FORMATS = "CSV, TSV, Parquet, .npz, HDF5, Minari or a D4MORL pickle"


def table_room(settings: ReadSettings) -> float:
    return max(memory_bytes() / _GROWTH, (settings.memory_gb or 0) * 1e9)


def read_cells(path: Path, settings: ReadSettings, wanted: Collection[str] = ()) -> Cells:
    """`wanted` names the columns that a policy reads. An empty row is dropped, unless it can be a missing value."""
    with path.open("rb") as file:
        start = file.read(4)
    try:
        if start == b"PAR1":
            cells = parquet_cells(path, table_room(settings))
            return cells if wanted and len(cells) else without_blank_rows(cells)
        check_size(path, path.stat().st_size, table_room(settings))
        raw = _unpacked(path, settings) if start.startswith(b"\x1f\x8b") else path.read_bytes()
    except (pa.ArrowException, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut off or damaged ({error}).") from error
    text, encoding = _text(raw, path, settings.encoding)
    del raw
    cells = text_cells(text, str(path), settings, wanted)
    cells.reading["encoding"] = encoding
    return without_blank_rows(cells, only_last=len(cells.names) == 1)


def _unpacked(path: Path, settings: ReadSettings) -> bytes:
    room = min(table_room(settings), most_unpacked(path, settings.memory_gb))
    chunks: list[bytes] = []
    with gzip.open(path) as file:
        while chunk := file.read(_CHUNK):
            chunks.append(chunk)
            check_size(path, file.tell(), room)
    return b"".join(chunks)


def _text(raw: bytes, path: Path, encoding: str | None) -> tuple[str, str]:
    try:
        text, used = decode(raw, encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        if b"\0" in raw[:200] and error.encoding == "utf-8":
            raise _not_text(path) from error
        raise InputError(
            f"{path} is not {encoding or error.encoding.upper()} text: see the byte "
            f"0x{error.object[error.start]:02X} in line {line_number(before.decode('latin-1'), len(before))}. Name its "
            "encoding, such as --encoding cp1252 (Western European Windows) or cp1250 (Central European), or save it "
            "as UTF-8."
        ) from error
    if (first := text.find("\0")) < 0:
        return text, used
    if first < 2 or min(text[:first][:8]) < "\t":
        raise _not_text(path)
    raise InputError(
        f"{path} has a NUL character in line {line_number(text, first)}, which no table holds. The file may have been "
        "damaged while it was written. Export it again, or repair that line."
    )


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path} starts with NUL or other control characters, so it is not in a format that fairdice reads: "
        f"{_FORMATS}. If it is UTF-16 text with no byte-order mark, pass --encoding utf-16-le."
    )
