"""Text as people's tools write it, and as spreadsheets read it."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairdice.base.errors import InputError
from fairdice.base.files import atomic

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[+-]?([\d.,]+([eE][+-]?\d+)?|inf)\s*")


def decode(raw: bytes, encoding: str | None) -> tuple[str, str]:
    """Text and the name of its encoding, which is never guessed: UTF-8, unless a byte-order mark says UTF-16."""
    if encoding is None:
        import webencodings

        text, used = webencodings.decode(raw, "utf-8", "strict")
        return text, used.name
    try:
        return raw.decode(encoding).removeprefix("\ufeff"), encoding
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a text encoding. Usual ones are utf-8 and cp1252.") from None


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
