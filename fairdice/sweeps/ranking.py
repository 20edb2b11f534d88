"""Ranking settings by their mean score over seeds. A simulator's scores and offline ones are never mixed."""

import collections
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairdice.config.data import ReadSettings
from fairdice.config.fields import fields_of
from fairdice.config.run import INCIDENTAL
from fairdice.maths.intervals import mean_interval
from fairdice.sweeps.folder import Sweep
from fairdice.sweeps.grid import varied
from fairdice.training.folder import Run

# Scores are comparable only between runs that agree on these.
_PROBLEM = ("dataset", "episodes", "action_noise", "policies", "objectives", *fields_of(ReadSettings))
SCORE_NAMES = {
    "nsw": "mean per-episode NSW",
    "nsw_of_mean": "NSW of mean returns",
    "value": "discounted value",
    "offline_score": "offline score",
}


@dataclass(frozen=True)
class Entry:
    """One finished or failed run."""

    run: Run
    settings: dict[str, Any]
    row: dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """The runs that differ only in their seed."""

    label: str
    values: dict[str, Any]
    entries: list[Entry]

    @property
    def finished(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.row["status"] == "ok"]

    def scores(self, name: str) -> np.ndarray:
        return np.array([entry.row[name] for entry in self.entries if entry.row[name] is not None], float)

    def estimate(self, name: str) -> tuple[float, float, float]:
        """The mean over seeds and its 95% interval. NaN where there are too few scores."""
        scores = self.scores(name)
        low, high = mean_interval(scores)
        return float(scores.mean()) if len(scores) else np.nan, float(low), float(high)


def sweep_entries(sweep: Sweep) -> list[Entry]:
    return [Entry(Run(sweep.path / row["run"]), dict(settings), row) for row, settings in sweep.results()]


def _grouped(entries: Sequence[Entry], names: Sequence[str]) -> list[list[Entry]]:
    groups = collections.defaultdict(list)
    for entry in entries:
        groups[json.dumps([entry.settings.get(name) for name in names])].append(entry)
    return list(groups.values())


def _label(settings: dict[str, Any], names: Sequence[str]) -> str:
    short = {"gradient_penalty_coeff": "lambda"}
    if settings["learner"] == "cf-fqi" and settings.get("counterfactual") == "auto":  # its name says so
        names = [name for name in names if name != "counterfactual"]
    return " ".join(f"{short.get(name, name)}={settings[name]}" for name in names if settings.get(name) is not None)


def problems(entries: Sequence[Entry]) -> dict[str, list[Setting]]:
    """For each dataset, by a short name, its settings."""
    # Runs on the same data are one problem, wherever each found it.
    places: dict[str, Any] = {}
    for entry in entries:
        if entry.run.started and entry.settings["dataset"]:
            entry.settings["dataset"] = places.setdefault(
                entry.run.record["data_fingerprint"], entry.settings["dataset"]
            )
    differing = [name for name in varied([entry.settings for entry in entries]) if name in _PROBLEM]
    found: dict[str, list[Setting]] = {}
    for group in _grouped(entries, differing):
        first = group[0].settings
        source = Path(first["dataset"]).stem if first["dataset"] else str(first["env_name"]).removeprefix("fairdice/")
        detail = _label(first, [name for name in differing if name not in ("dataset", "env_name")])
        title = f"{source} {detail}".strip()
        # Learners have defaults of their own, which their names imply.
        within = {name for runs in _grouped(group, ["learner"]) for name in varied([run.settings for run in runs])}
        shown = [
            name
            for name in varied([entry.settings for entry in group])
            if name not in ("seed", *INCIDENTAL, *_PROBLEM) and name in (*within, "counterfactual")
        ]
        found[f"{title} ({first['dataset']})" if title in found else title] = [
            Setting(f"{runs[0].settings['learner']} {_label(runs[0].settings, shown)}".strip(), runs[0].settings, runs)
            for runs in _grouped(group, ["learner", *shown])
        ]
    return found


def main_score(settings: Sequence[Setting]) -> str:
    """In a simulator, a single outcome's value, or per-episode NSW if every episode has one. Else offline."""
    rows = [entry.row for setting in settings for entry in setting.finished if entry.row["mean_return"] is not None]
    if rows and all(row["value"] is not None and len(row["mean_return"]) == 1 for row in rows):
        return "value"
    if not rows and any(len(setting.scores("offline_score")) for setting in settings):
        return "offline_score"
    return "nsw_of_mean" if any(row["nsw"] is None and row["nsw_of_mean"] is not None for row in rows) else "nsw"


def rank(settings: Sequence[Setting], score: str) -> list[Setting]:
    """Best first. A setting with a failed or unscored seed comes after the others, however well its other seeds did."""

    def badness(setting: Setting) -> tuple[bool, float]:
        scores = setting.scores(score)
        return len(scores) < len(setting.entries), -scores.mean() if len(scores) else np.inf

    return sorted(settings, key=badness)
