"""The dataset-by-learner table, with the rule that chose each cell's setting, as CSV and LaTeX."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fairdice.base.errors import InputError
from fairdice.base.files import plain, write_text
from fairdice.base.text import write_csv
from fairdice.reports.formatting import Table, number, with_interval
from fairdice.sweeps.ranking import Setting, main_score, offline_score, rank, score_name

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"} | {"[": "{[}", "]": "{]}"}


class Cell(NamedTuple):
    dataset: str
    learner: str
    setting: Setting
    score: str
    score_name: str
    rule: str


def choose(problems: Mapping[str, Sequence[Setting]], select: str) -> list[Cell]:
    """For each dataset and learner one setting, picked by the simulator's score or by the offline one."""
    cells = []
    for dataset, settings in problems.items():
        score = main_score(settings)
        by = score if select == "simulator" else offline_score(settings)
        for learner in dict.fromkeys(setting.values["learner"] for setting in settings):
            options = rank([setting for setting in settings if setting.values["learner"] == learner], by)
            if len(options) == 1:
                rule = "the only setting"
            elif len(options[0].scores(by)):
                rule = f"best of {len(options)} " + (
                    "in the simulator, on the episodes that it is scored on"
                    if not by.startswith("offline_")
                    else "by offline score"
                )
            elif select == "offline" and not any(e.row["offline_cannot_tell"] for s in options for e in s.finished):
                raise InputError(
                    f"--select offline needs offline scores, and the {learner} runs on {dataset} have none."
                )
            else:
                rule = f"the first of {len(options)}, none of which has a score"
            cells.append(Cell(dataset, learner, options[0], score, score_name(settings, score), rule))
    return cells


def comparison_table(cells: Sequence[Cell]) -> Table:
    rows = [
        (
            c.dataset,
            c.setting.label,
            c.score_name,
            with_interval(*c.setting.estimate(c.score)),
            str(len(c.setting.scores(c.score))),
            c.rule,
        )
        for c in cells
    ]
    return Table(
        "Each learner's chosen setting",
        ("Dataset", "Setting", "Score", "Mean [95% interval]", "Seeds", "Chosen as"),
        rows,
    )


def write_tables(cells: Sequence[Cell], folder: Path) -> None:
    header = ("dataset", "learner", "score", "mean", "low", "high", "seeds", "setting", "rule")
    rows = [
        (
            c.dataset,
            c.learner,
            c.score,
            *c.setting.estimate(c.score),
            len(c.setting.scores(c.score)),
            c.setting.label,
            c.rule,
        )
        for c in cells
    ]
    write_csv(folder / "table.csv", header, plain(rows))
    write_text(folder / "table.tex", _latex(cells))


def _escape(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _latex(cells: Sequence[Cell]) -> str:
    learners = list(dict.fromkeys(c.learner for c in cells))
    rules = list(dict.fromkeys(c.rule for c in cells))

    def entry(cell: Cell) -> str:
        mean, low, high = cell.setting.estimate(cell.score)
        spread = f" $\\pm$ {number((high - low) / 2, 2)}" if math.isfinite(low) else ""
        return f"{number(mean)}{spread}$^{{{rules.index(cell.rule) + 1}}}$"

    lines = [r"\begin{table}", r"\centering", f"\\begin{{tabular}}{{ll{'r' * len(learners)}}}", r"\hline"]
    lines += [" & ".join(["Dataset", "Score", *map(_escape, learners)]) + r" \\", r"\hline"]
    for dataset, score in dict.fromkeys((c.dataset, c.score_name) for c in cells):
        own = {c.learner: entry(c) for c in cells if c.dataset == dataset}
        lines.append(
            " & ".join([_escape(dataset), _escape(score), *(own.get(learner, "--") for learner in learners)]) + r" \\"
        )
    notes = " ".join(f"$^{{{position + 1}}}${_escape(rule)}." for position, rule in enumerate(rules))
    lines += [
        r"\hline",
        r"\end{tabular}",
        f"\\caption{{Means with 95\\% intervals over seeds and, if offline, episodes. Each setting is: {notes}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
