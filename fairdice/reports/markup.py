"""The pieces of a page. Users' text is escaped here."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from fairdice.base.files import write_bytes
from fairdice.reports.canvas import rendered
from fairdice.reports.formatting import Table


def html_figure(figure: Figure | None, stem: Path, name: str, title: str, caption: str) -> Iterator[str]:
    """It is also written as PDF and SVG."""
    if figure is None:
        return
    for kind in ("pdf", "svg"):
        write_bytes(stem.with_name(f"{stem.name}-{name}.{kind}"), drawn := rendered(figure, kind))
    image = f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(drawn).decode()}">'
    yield f"<figure><h3>{escape(title)}</h3><p>{escape(caption)}</p>{image}</figure>"


def html_table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row(table.header, "th") + "".join(row(cells, "td") for cells in table.rows)
    return f'<h3>{escape(table.title)}</h3><div class="scroll"><table>{rows}</table></div>'


def html_list(title: str, lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f"<h3>{escape(title)}</h3><ul>{items}</ul>" if items else ""
