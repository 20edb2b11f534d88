"""Evidence from a log, and its form in a summary's `offline`. docs/evidence.md explains each figure."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairdice.base.files import Stored, plain
from fairdice.config.evidence import Terms
from fairdice.data.task import Task

CANNOT_TELL = "cannot tell"


class Estimated(NamedTuple):
    """A figure, or one for each objective or action, with its 95% interval. Not finite where there is none."""

    value: np.ndarray | float
    low: np.ndarray | float
    high: np.ndarray | float


@dataclass
class GroupEvidence:
    """About one policy or reference, for one group of people."""

    name: str
    cannot_tell: str | None
    """Why the log cannot answer."""
    effective_episodes: float
    figures: dict[str, Estimated] = field(default_factory=dict)
    """Always `mean_return` and its `gain` over the log, and each measure."""
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def verdict(self) -> list[str]:
        """For each objective."""
        _, low, high = np.array(self.figures["gain"])
        cases = [np.isnan(low) | np.isnan(high), low > 0, high < 0]
        return np.select(cases, [CANNOT_TELL, "better", "worse"], "unclear").tolist()

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "cannot_tell": self.cannot_tell,
            "effective_episodes": self.effective_episodes,
            **self.counts,
            **_flattened(self.figures),
            "verdict": self.verdict,
        }


@dataclass
class Evidence:
    groups: list[GroupEvidence]
    """About the policy. The first group is everyone."""
    references: dict[str, list[GroupEvidence]]
    """The same about the logged practice and the constant rules."""
    figures: dict[str, Estimated]
    """Those that are only given for everyone."""
    task: Task
    terms: Terms
    estimator: str
    value_model: str
    score_name: str
    """What the figure `score` is."""
    cross_fit: int | None
    clusters: int | None
    longest: int
    ended: bool
    """Whether every episode really ends."""
    unsupported_share: float
    details: dict[str, float]
    """The estimator's own."""
    warnings: list[str]
    cf_noise: str | None = None
    cf_columns: dict[str, str] | None = None

    def to_json(self) -> Stored:
        everyone = self.groups[0].to_json() | _flattened(self.groups[0].figures | self.figures)
        del everyone["name"]
        named = ("estimator", "value_model", "cross_fit", "clusters", "longest", "ended", "score_name")
        references = {
            name: groups[0].to_json() | {"name": name, "groups": [group.to_json() for group in groups]}
            for name, groups in self.references.items()
        }
        return plain(
            {
                **dict.fromkeys(("cf_metric", "logged_cf_metric")),
                **everyone,
                **{name: getattr(self, name) for name in named},
                "gamma": self.terms.gamma,
                "terms": self.terms._asdict(),
                "unsupported_share": self.unsupported_share,
                **self.details,
                "cf_noise": self.cf_noise,
                "cf_columns": self.cf_columns,
                "actions": self.task.actions.labels,
                "objectives": self.task.objectives,
                "minimised": self.task.minimised,
                "groups": [group.to_json() for group in self.groups],
                "references": references,
                "warnings": self.warnings,
            }
        )


def _flattened(figures: dict[str, Estimated]) -> dict[str, object]:
    """Each value under its name, and each interval under that name in `intervals`."""
    intervals = {name: np.stack([figure.low, figure.high], axis=-1) for name, figure in figures.items()}
    return {name: figure.value for name, figure in figures.items()} | {"intervals": intervals}
