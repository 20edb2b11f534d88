"""What a tracker shows of a finished run besides its numbers. The reports, which lie above this layer, draw it."""

from collections.abc import Callable
from typing import NamedTuple

from fairdice.training.folder import Run


class Exhibits(NamedTuple):
    conclusion: str
    pictures: dict[str, bytes]
    """PNG files by name."""
    tables: dict[str, list[dict[str, object]]]
    """Rows by the table's name."""


Exhibitor = Callable[[Run], Exhibits]
PICTURES = ("candidates", "gains", "tree", "tradeoff")
TABLES = ("candidates", "gains", "references", "rules")
