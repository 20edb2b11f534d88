"""Scoring a saved policy on a log, which is read the way its own was."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairdice.actors.policy import Policy
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.config.data import ReadSettings
from fairdice.config.fields import pick
from fairdice.data.checks import check_dataset
from fairdice.data.dataset import Dataset
from fairdice.ope.audit import audit
from fairdice.ope.unseen import unseen_episodes
from fairdice.readers.conforming import conform
from fairdice.readers.loading import from_dataset, from_frame, kind_of, read_dataset

log = logging.getLogger("fairdice")


def inherited_reading(policy: Policy, kind: str, columns: bool) -> dict[str, Any]:
    """The reading flags that carry over from a policy's own log to another. `columns` adds the names of a table's."""
    values: dict[str, Any] = {
        name: policy.config[name] for name in ("missing_reward", "time_gaps", "episode_end") if name in policy.config
    }
    values["missing"] = "carry" if policy.task.carry_missing else "error"
    if columns and kind == "table" and (own := policy.task.columns):
        values |= {
            "episode_column": own.episode,
            "time_column": own.time,
            "state_columns": own.states,
            "action_columns": own.actions,
            "reward_columns": own.rewards,
            "terminal_column": own.terminal,
            "sensitive_columns": own.sensitive or None,
            "allowed_action_columns": own.allowed or None,
            "category_columns": tuple(column.name for column in own.categories) or None,
            "date_format": policy.config.get("date_format"),
            "action_type": "discrete" if policy.task.actions.discrete else "continuous",
        }
    return values


def score_log(policy: Policy, source: Any, flags: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """`source` is a path, a Dataset or a DataFrame. If it holds the policy's training data, the rest is scored."""
    in_memory = isinstance(source, Dataset) or hasattr(source, "columns")
    name = "The dataset" if in_memory else str(source)
    kind = ("native" if isinstance(source, Dataset) else "table") if in_memory else kind_of(Path(source).expanduser())
    reading = pick(ReadSettings, {**inherited_reading(policy, kind, columns=True), **flags})
    if not in_memory:
        dataset = read_dataset(source, reading)
    elif kind == "table":
        dataset = from_frame(source, vars(reading) | dict.fromkeys(("env_name", "env_kwargs", "quality")))
    else:
        dataset = from_dataset(source, reading, None)
    dataset = conform(dataset, policy.task, name)
    check_dataset(dataset, name, "row {}".format)
    scored, warnings = unseen_episodes(dataset, policy.seen)
    if not scored.all():
        log.info(f"Scoring the {scored.sum():,} of {dataset.episodes:,} episodes that the policy was not trained on.")
    default = pick(CounterfactualSettings, policy.config).for_scoring()
    given = {name: value for name, value in flags.items() if value is not None}
    scores = audit(policy, dataset, scored, pick(CounterfactualSettings, vars(default) | given), seed)
    scores["warnings"] = [*warnings, *scores["warnings"]]
    for warning in scores["warnings"]:
        log.warning(warning)
    return scores
