"""Text as people's tools write it, and as spreadsheets read it."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairdice.base.files import atomic

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[+-]?([\d.,]+([eE][+-]?\d+)?|inf)\s*")


def decode(raw: bytes) -> tuple[str, str]:
    """Text and the name of its encoding: by byte-order mark, else UTF-16, UTF-8 or Windows-1252."""
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return raw.decode(encoding), encoding
    head = raw[:200]
    for nulls, encoding in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if nulls and nulls.count(0) > 0.8 * len(nulls):
            return raw.decode(encoding), encoding
    try:
        return raw.decode("utf-8"), "utf-8"
    except UnicodeDecodeError:
        return raw.decode("cp1252"), "cp1252"


def inert(cell: object) -> object:
    """A cell that a spreadsheet will not run: text that starts like a formula gets a leading apostrophe."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, header))
        writer.writerows(map(inert, row) for row in rows)
