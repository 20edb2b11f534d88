"""What the report's figures share: their style, their panels and their legend."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE: dict[Any, object] = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "fairdice",
}
MOST_LINES = 8


def panels(count: int, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    rows = -(-count // 3)
    columns = min(count, 3)
    figure = Figure(figsize=(2.6 + 2.9 * max(columns, 1.6), height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def with_legend(figure: Figure) -> Figure:
    handles = {
        label: handle for axis in figure.axes for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    if handles:
        figure.legend(
            handles.values(),
            [label if len(label) < 60 else label[:57] + "..." for label in handles],
            loc="outside right upper",
        )
    return figure


def rendered(figure: Figure, kind: str) -> bytes:
    """In memory, since Matplotlib hides a full disk behind an error of its own."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format=kind, dpi=150)
    figure.set_layout_engine(None)  # a second format keeps this layout, which takes most of the time
    return drawn.getvalue()
