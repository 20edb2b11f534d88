"""Writes docs/api.md from the docstrings of the public names: python scripts/api_reference.py"""

from collections.abc import Iterator
from pathlib import Path

import griffe

from fairdice.base.files import write_text

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """# API reference

`python scripts/api_reference.py` makes this page from the docstrings. `**settings` are
[the command line's flags](reference.md). N counts rows, E episodes, K objectives, A actions and B a batch.
"""
RETURNED = ["actors.acting.Acting", "training.summary.Summary", "evaluation.results.Evaluation"]
RETURNED += [f"evaluation.results.{name}" for name in ("Scores", "WorldMetrics", "Exact", "Front")]
RETURNED += ["training.constraints.Constraint", "explaining.explanation.Explanation"]


def declaration(item: griffe.Object | griffe.Alias) -> str:
    if item.is_function:
        return item.signature(return_type=True)
    return f"{item.name}: {item.annotation}" if item.is_attribute and item.annotation else item.name


def member_rows(owner: griffe.Object | griffe.Alias) -> Iterator[str]:
    """Every field of a record. Of another class, the members that have a docstring."""
    record = not any(member.is_function for member in owner.members.values())
    for name, member in owner.members.items():
        if not name.startswith("_") and (member.docstring or record):
            text = " ".join(member.docstring.value.split()) if member.docstring else ""
            cells = (f"`{declaration(member)}`", text)
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def entry(item: griffe.Object | griffe.Alias) -> Iterator[str]:
    yield f"### {item.name}\n"
    if item.is_function:
        yield f"`{declaration(item)}`\n"
    if item.docstring:
        yield f"{item.docstring.value}\n"
    if item.is_class and (rows := list(member_rows(item))):
        yield "\n".join(["| Member | |", "|---|---|", *rows, ""])


def page() -> str:
    package = griffe.load("fairdice", search_paths=[ROOT])
    sections = {
        "fairdice": [package[name] for name in package.exports if name != "__version__"],
        "What they return": [package[name] for name in RETURNED],
        "fairdice.extend": [package["extend"][name] for name in package["extend"].exports],
    }
    parts = [INTRODUCTION]
    for title, items in sections.items():
        parts += [f"## {title}\n", *(text for item in items for text in entry(item))]
    return "\n".join(parts)


if __name__ == "__main__":
    write_text(PAGE, page())
