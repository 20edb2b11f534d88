"""Ranking settings by their mean score over seeds. A simulator's scores and offline ones are never mixed."""

import collections
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairdice.base.files import Stored
from fairdice.config.data import ReadSettings
from fairdice.config.evidence import Terms
from fairdice.config.fields import Flags, fields_of
from fairdice.config.run import INCIDENTAL
from fairdice.maths.intervals import interval
from fairdice.sweeps.folder import Sweep
from fairdice.sweeps.grid import varied
from fairdice.training.folder import Run

_SCALES = ("relative", "reference")
# Scores are comparable only between runs that agree on these.
_PROBLEM = ("dataset", "episodes", "action_noise", "policies", "objectives", *_SCALES, *fields_of(ReadSettings))
_SCORE_NAMES = {
    "nsw": "mean per-episode NSW",
    "nsw_of_mean": "NSW of mean returns",
    "group_nsw": "NSW of the groups' mean returns",
    "total_return": "summed return",
}


@dataclass(frozen=True)
class Entry:
    """One finished or failed run."""

    run: Run
    settings: dict[str, Any]
    row: Stored


@dataclass(frozen=True)
class Setting:
    """The runs that differ only in their seed."""

    label: str
    values: Flags
    entries: list[Entry]

    @property
    def finished(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.row["status"] == "ok"]

    @property
    def misses(self) -> bool:
        return any(entry.row["missed_constraints"] for entry in self.entries)

    def scores(self, name: str) -> np.ndarray:
        return np.array([entry.row[name] for entry in self.entries if entry.row[name] is not None], float)

    @property
    def terms(self) -> Terms:
        return Terms.of(self.values)

    def estimate(self, name: str) -> tuple[float, float, float]:
        """The mean over seeds and its 95% interval. NaN where there are too few scores.

        Seeds share their held-out episodes, so an offline score's own interval does not shrink with more of them.
        """
        scores = self.scores(name)
        if not len(scores):
            return np.nan, np.nan, np.nan
        reach = interval(scores) - scores.mean()
        if name.startswith("offline_"):
            rows = [entry.row for entry in self.entries if entry.row[name] is not None]
            ends = np.array([[row[f"{name}_low"], row[f"{name}_high"]] for row in rows], float).mean(axis=0)
            reach = np.hypot(np.nan_to_num(reach), ends - scores.mean()) * [-1, 1]
        low, high = scores.mean() + reach
        return float(scores.mean()), float(low), float(high)

    def score_name(self, name: str) -> str:
        """What that column of its results means."""
        own = name.removeprefix("offline_")
        if own == "score":
            named = (
                entry.run.summary["offline"].get("score_name", "score")
                for entry in self.finished
                if entry.row[name] is not None
            )
            meaning = next(named, "score")
        elif own == "value":
            meaning = f"value discounted by {self.terms.gamma:g} a step"
        else:
            meaning = self.terms.describe_welfare() if own == "welfare" else _SCORE_NAMES[own]
        return meaning if own == name else f"offline {meaning}"


def sweep_entries(sweep: Sweep) -> list[Entry]:
    return [Entry(Run(sweep.path / str(row["run"])), dict(settings), row) for row, settings in sweep.results()]


def _grouped(entries: Sequence[Entry], names: Sequence[str]) -> list[list[Entry]]:
    groups = collections.defaultdict(list)
    for entry in entries:
        groups[json.dumps([entry.settings.get(name) for name in names])].append(entry)
    return list(groups.values())


def _versions(entries: list[Entry]) -> dict[str, list[Entry]]:
    """By what a label adds, since a file may have changed between runs. One that never started goes with the last."""
    found = collections.defaultdict(list)
    for entry in entries:
        if entry.run.started and entry.settings["dataset"]:
            found[f" (data {entry.run.record['data_fingerprint'][:6]})"].append(entry)
    if len(found) < 2:
        return {"": entries}
    found[[*found][-1]] += [entry for entry in entries if not entry.run.started]
    return found


def _one_for_each_seed(entries: list[Entry]) -> list[Entry]:
    """A point runs twice if a later grid spells out its defaults. That is no further evidence."""
    failed_first = sorted(entries, key=lambda entry: entry.row["status"] == "ok")
    kept = {entry.settings.get("seed"): entry for entry in failed_first}
    return [entry for entry in entries if kept[entry.settings.get("seed")] is entry]


def _label(settings: Flags, names: Sequence[str]) -> str:
    short = {"gradient_penalty_coeff": "lambda"}
    if settings["learner"] == "cf-fqi" and settings.get("counterfactual") == "auto":  # its name says so
        names = [name for name in names if name != "counterfactual"]
    return " ".join(f"{short.get(name, name)}={settings[name]}" for name in names if settings.get(name) is not None)


def problems(entries: Sequence[Entry]) -> dict[str, list[Setting]]:
    """For each dataset, by a short name, its settings."""
    # Runs on the same data are one problem, wherever each found it.
    places: dict[str, str] = {}
    for entry in entries:
        if entry.run.started and entry.settings["dataset"]:
            entry.settings["dataset"] = places.setdefault(
                entry.run.record["data_fingerprint"], entry.settings["dataset"]
            )
    differing = [name for name in varied([entry.settings for entry in entries]) if name in _PROBLEM]
    found: dict[str, list[Setting]] = {}
    for version, group in (own for runs in _grouped(entries, differing) for own in _versions(runs).items()):
        first = group[0].settings
        source = Path(first["dataset"]).stem if first["dataset"] else str(first["env_name"]).removeprefix("fairdice/")
        detail = _label(first, [name for name in differing if name not in ("dataset", "env_name")])
        title = f"{source} {detail}".strip() + version
        # Learners have defaults of their own, which their names imply.
        within = {name for runs in _grouped(group, ["learner"]) for name in varied([run.settings for run in runs])}
        shown = [
            name
            for name in varied([entry.settings for entry in group])
            if name not in ("seed", *INCIDENTAL, *_PROBLEM) and name in (*within, "counterfactual")
        ]
        found[f"{title} ({first['dataset']})" if title in found else title] = [
            Setting(f"{runs[0].settings['learner']} {_label(runs[0].settings, shown)}".strip(), runs[0].settings, runs)
            for runs in map(_one_for_each_seed, _grouped(group, ["learner", *shown]))
        ]
    return found


def _asked_for(settings: Sequence[Setting], nash_is_defined: bool) -> bool:
    """Whether all are judged by one welfare that is not the plain NSW. Earlier releases' summaries hold none.

    Nash welfare is not that where it measures a harm or a loss from a reference.
    """
    finished = [setting for setting in settings if setting.finished]
    stored = all("terms" in entry.run.summary for setting in finished for entry in setting.finished)
    alike = stored and len({setting.terms.of_welfare for setting in finished}) == 1
    return alike and not (finished[0].terms.is_nash and nash_is_defined)


def _same_groups(settings: Sequence[Setting]) -> bool:
    return len({setting.terms.fair_across for setting in settings}) == 1


def main_score(settings: Sequence[Setting]) -> str:
    """In a simulator, the welfare that all were trained for or, if they differ, Nash welfare. Else offline."""
    finished = [setting for setting in settings if setting.finished]
    rows = [entry.row for setting in finished for entry in setting.finished if entry.row["mean_return"] is not None]
    if not rows:
        return (
            offline_score(settings)
            if any(entry.run.summary["offline"] for s in finished for entry in s.finished)
            else "nsw"
        )
    if all(len(row["mean_return"]) == 1 for row in rows) and not any(s.terms.fair_across for s in finished):
        alike = len({setting.terms.of_value for setting in finished}) == 1
        return "value" if alike and all(row["value"] is not None for row in rows) else "total_return"
    defined = any(row["nsw_of_mean"] is not None for row in rows)
    if _asked_for(settings, defined) and any(row["welfare"] is not None for row in rows):
        return "welfare"
    if _same_groups(finished) and any(row["group_nsw"] is not None for row in rows):
        return "group_nsw"
    each = all(setting.terms.criterion == "episode" for setting in finished)
    return (
        "nsw" if each and all(row["nsw"] is not None or row["nsw_of_mean"] is None for row in rows) else "nsw_of_mean"
    )


def offline_score(settings: Sequence[Setting]) -> str:
    """The same from the log. A weighted return compares only under equal weights."""
    finished = [setting for setting in settings if len(setting.scores("offline_score"))]
    rows = [entry.row for setting in finished for entry in setting.finished if entry.row["offline_score"] is not None]
    weighted = any("NSW" not in setting.score_name("offline_score") for setting in finished)
    several = any(len(entry.run.summary["objectives"]) > 1 for setting in finished for entry in setting.finished)
    if _asked_for(finished, not (weighted and several)) and any(row["offline_welfare"] is not None for row in rows):
        return "offline_welfare"
    if _same_groups(finished) and any(row["offline_group_nsw"] is not None for row in rows):
        return "offline_group_nsw"
    if weighted and len({setting.terms.preference for setting in finished}) > 1:
        return "offline_total_return"
    return "offline_score"


def score_name(settings: Sequence[Setting], name: str) -> str:
    return next((setting for setting in settings if len(setting.scores(name))), settings[0]).score_name(name)


def rank(settings: Sequence[Setting], score: str) -> list[Setting]:
    """Best first. A setting with a seed that failed, is unscored or misses a constraint comes after the others."""

    def badness(setting: Setting) -> tuple[bool, bool, float]:
        scores = setting.scores(score)
        return len(scores) < len(setting.entries), setting.misses, -scores.mean() if len(scores) else np.inf

    return sorted(settings, key=badness)
