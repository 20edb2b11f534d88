"""The table of commands: what each is for, and which settings it takes."""

import sys
from dataclasses import dataclass

from fairdice.config import commands as own
from fairdice.config.auto import AutoConfig, ComparisonSettings, ReweightingSettings, SelectionSettings
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.config.data import ReadSettings
from fairdice.config.evidence import EvidenceSettings, JudgingSettings
from fairdice.config.fields import Field, fields_of, setting
from fairdice.config.goal import GoalSettings
from fairdice.config.learners import (
    CloningConfig,
    CqlConfig,
    FairConfig,
    FairDiceConfig,
    FqiConfig,
    IqlConfig,
    ModtConfig,
    ReferencedConfig,
    TreeConfig,
)
from fairdice.config.run import RunSettings

_SHORT_HELP = 20  # flags
_COMMON = {
    *("config", "learner", "dataset", "out", "seed", "objectives", "holdout", "eval_episodes", "wandb"),
    *("alpha", "beta", "gamma", "preference", "criterion", "total_train_steps", "cross_fit", "counterfactual"),
    *("env_name", "episode_column", "time_column", "state_columns", "action_columns", "reward_columns"),
    *("terminal_column", "sensitive_columns", "propensity_column", "cluster_column", "missing", "missing_reward"),
    *("minimise", "dry_run", "executor", "welfare", "fair_across", "floor", "budget", "front_points", "max_depth"),
}


@dataclass(frozen=True)
class _Preset:
    config: str | None = setting(None, "a YAML file, a run's folder, or a preset such as `published`")


@dataclass(frozen=True)
class Command:
    module: str
    usage: str
    description: str
    arguments: tuple[int, int]
    """The least and the most arguments without a flag."""
    groups: dict[str, tuple[type, ...]]

    def common_fields(self) -> dict[str, dict[str, Field]]:
        """What plain `--help` shows: a short list whole, and of a long one the usual flags."""
        groups = self.grouped_fields()
        if sum(map(len, groups.values())) <= _SHORT_HELP:
            return groups
        kept = (
            {name: field for name, field in fields.items() if title == "options" or name in _COMMON}
            for title, fields in groups.items()
        )
        return {title: fields for title, fields in zip(groups, kept, strict=True) if fields}

    def grouped_fields(self) -> dict[str, dict[str, Field]]:
        seen: dict[str, Field] = {}
        grouped = {}
        for title, classes in self.groups.items():
            grouped[title] = {
                name: field for cls in classes for name, field in fields_of(cls).items() if name not in seen
            }
            seen |= grouped[title]
        return grouped


_READING: dict[str, tuple[type, ...]] = {"reading the data": (ReadSettings,)}
_FAIRNESS: dict[str, tuple[type, ...]] = {"counterfactual fairness": (CounterfactualSettings,)}
_EVIDENCE: dict[str, tuple[type, ...]] = {"evidence": (EvidenceSettings,)}
_TRAINING: dict[str, tuple[type, ...]] = {
    "the run": (_Preset, RunSettings),
    "the learner": (FairConfig, CloningConfig),
    "groups, floors and budgets": (GoalSettings,),
    "the published objective, which a number for --beta picks": (FairDiceConfig,),
    "--beta auto, the default": (ReferencedConfig, ComparisonSettings),
    "--beta auto: reweighting": (ReweightingSettings,),
    "--beta auto: selection among behaviour modes, for continuous control": (SelectionSettings,),
    "fair IQL and fair CQL": (CqlConfig, IqlConfig),
    "fronts, and preference-conditioned baselines": (ModtConfig,),
    "--beta auto: its other settings": (AutoConfig,),
    "--learner tree": (TreeConfig,),
    "fitted Q iteration": (FqiConfig,),
    **_EVIDENCE,
    **_FAIRNESS,
    **_READING,
}
COMMANDS = {
    "train": Command(
        "training",
        "[--dataset DATA] [--env_name E] [--learner L] [--out RUN]",
        "Train a policy, save it, and evaluate it if there is an environment. With no flags, run MO-GroupFair.",
        (0, 0),
        _TRAINING,
    ),
    "evaluate": Command(
        "policies",
        "RUN [--env_name E] [--dataset DATA] [--json], or --dataset DATA --policy_column COL",
        "Score a saved policy in a simulator, or from a log alone. A rule of your own needs no run.",
        (0, 1),
        {"options": (own.EvaluateSettings, JudgingSettings, own.OwnLearner, own.Printing), **_FAIRNESS, **_READING},
    ),
    "act": Command(
        "policies",
        "RUN --dataset DATA --out FILE.csv",
        "Write a log again with the policy's choice beside each row.",
        (1, 1),
        {"options": (own.ActSettings, own.Output, own.OwnLearner), **_READING},
    ),
    "explain": Command(
        "explaining",
        "RUN --dataset DATA [--json]",
        "Show a policy as a few rules, with how well they agree with it and what following them would cost.",
        (1, 1),
        {"options": (own.ExplainSettings, own.OwnLearner, own.Printing), **_READING},
    ),
    "export": Command(
        "explaining",
        "RUN --out FILE.onnx",
        "Write a policy as an ONNX model, to serve it without JAX.",
        (1, 1),
        {"options": (own.Output, own.OwnLearner)},
    ),
    "inspect": Command(
        "datasets",
        "DATA [--json]",
        "Show what a log holds, how it was read, and what will hurt training.",
        (1, 1),
        {"options": (own.Printing,), **_READING},
    ),
    "convert": Command(
        "datasets",
        "DATA --out FILE",
        "Rewrite any readable log in the native format, or for Minari.",
        (1, 1),
        {"options": (own.Output, own.ConvertSettings), **_FAIRNESS, **_READING},
    ),
    "collect": Command(
        "datasets",
        "--env_name E [--quality Q] [--episodes N] --out FILE",
        "Make a dataset in a simulator.",
        (0, 0),
        {"options": (own.CollectSettings, own.Output, own.OwnLearner)},
    ),
    "fetch": Command(
        "datasets",
        "--env_name E [--policies]",
        "Download a D4MORL dataset, or the policies that made it.",
        (0, 0),
        {"options": (own.FetchSettings,)},
    ),
    "sweep": Command(
        "training",
        "[SWEEP.yaml] [--beta 0.1 1 --seed 0 1 2 ...] --out DIR",
        "Train a grid. Any train flag may take several values.",
        (0, 1),
        {"the sweep": (own.SweepSettings, own.SlurmSettings), **_TRAINING},
    ),
    "compare": Command(
        "training",
        "DATA --out DIR",
        "Compare counterfactually fair FQI, its baselines and the logged practice on a log. Writes a report.",
        (0, 1),
        {"the runs": (_Preset, RunSettings), "the learners": (FqiConfig,), **_EVIDENCE, **_FAIRNESS, **_READING},
    ),
    "baselines": Command(
        "results",
        "--env_name E [--quality A,B] [--out DIR]",
        "Score an environment's own agents.",
        (0, 0),
        {"options": (_Preset, own.BaselineSettings, own.Printing)},
    ),
    "report": Command(
        "results",
        "DIR [DIR ...]",
        "Write report.html, figures and tables for runs or sweeps, into the first folder.",
        (1, sys.maxsize),
        {"options": (own.ReportSettings,)},
    ),
    "dashboard": Command(
        "results",
        "--wandb_entity NAME",
        "Create a ready Weights & Biases workspace.",
        (0, 0),
        {"options": (own.DashboardSettings,)},
    ),
}
