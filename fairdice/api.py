"""The Python interface. Keywords are the command line's flags."""

import copy
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairdice.base.errors import InputError, require
from fairdice.config.commands import EVALUATE_SETTINGS, CollectSettings, EvaluateSettings, ExplainSettings
from fairdice.config.data import ReadSettings, TaskSettings
from fairdice.config.evidence import JudgingSettings, Terms
from fairdice.config.fields import Flags, build, canonical_keys, fields_of, pick, refuse_unknown
from fairdice.config.goal import GoalSettings
from fairdice.config.run import resolve
from fairdice.data.dataset import Dataset
from fairdice.evaluation.results import Evaluation
from fairdice.training import inputs
from fairdice.training.folder import Run

if TYPE_CHECKING:
    import pandas as pd

    from fairdice.actors.policy import Policy
    from fairdice.explaining.explanation import Explanation
    from fairdice.ope.rescoring import Source
    from fairdice.training.observer import Observer

PathLike = str | os.PathLike[str]
_EVALUATE_ALIASES = {
    name: f"eval_{name}" for name in ("episodes", "seed", "gamma", "alpha", "criterion", "welfare", "gini_weights")
}


def load_dataset(path: "PathLike | pd.DataFrame", **settings: object) -> Dataset:
    """Read a log from a file in any supported format, or from a DataFrame."""
    if hasattr(path, "columns"):
        return Dataset.from_frame(path, **settings)
    return inputs.load(os.fspath(path), build(ReadSettings, settings))


def train(dataset: Dataset | PathLike | None = None, *, progress: bool = False, **settings: object) -> Run:
    """Train, save and, given an environment, evaluate. The same call resumes an unfinished run in `out`.

    A `Dataset` is copied into the run's folder, so that the run can be repeated. A path is only recorded.
    """
    from fairdice.reports.exhibits import exhibits
    from fairdice.tracking.observers import watching
    from fairdice.training.single import train_one

    if hasattr(dataset, "columns"):
        raise InputError("Read a DataFrame first, with fairdice.Dataset.from_frame(frame, ...).")
    given = dataset if isinstance(dataset, Dataset) else None
    config = resolve(settings if given is not None or dataset is None else {**settings, "dataset": dataset})
    with watching(progress, config.run.wandb, exhibitor=exhibits) as observer:
        return train_one(config, observer, given)


def evaluate(
    policy: "Policy | Run | PathLike | None" = None, *, progress: bool = False, **settings: object
) -> Evaluation:
    """Score a policy from the log `dataset`, in `env_name`, or else in its data's own environment.

    With no policy, score the rule whose choices stand in the table's `policy_column`.
    """
    from fairdice.tracking.observers import watching

    flags: dict[str, Any] = {
        _EVALUATE_ALIASES.get(name, name): value for name, value in canonical_keys(settings).items()
    }
    refuse_unknown(flags, [name for cls in EVALUATE_SETTINGS for name in fields_of(cls)] + list(_EVALUATE_ALIASES))
    log = flags.pop("dataset", None)
    chosen = pick(EvaluateSettings, flags)
    if (policy is None) == (chosen.policy_column is None) or (policy is None and log is None):
        raise InputError("Name a run to score, or else a rule, with --dataset and --policy_column. Not both.")
    with watching(progress) as observer:
        if policy is not None:
            return _evaluate_policy(_policy(policy), log, flags, observer)
        from fairdice.ope.rescoring import score_rule
        from fairdice.welfare.catalogue import import_welfares

        import_welfares(flags)
        observer.stage("Scoring the log")
        flags = {"eval_preference": chosen.preference, **flags}
        evidence = score_rule(str(chosen.policy_column), log, flags, chosen.eval_seed or 0)
        return {"evaluation": None, "offline": evidence.to_json()}


def _evaluate_policy(policy: "Policy", log: "Source | None", settings: Flags, observer: "Observer") -> Evaluation:
    from fairdice.evaluation.simulation import simulate
    from fairdice.transforms.goal import measured_from
    from fairdice.welfare.catalogue import import_welfares

    chosen = pick(EvaluateSettings, settings)
    where = pick(TaskSettings, settings)
    judging = {name: value for name, value in vars(pick(JudgingSettings, settings)).items() if name in settings}
    policy = copy.copy(policy.preferring(chosen.preference))
    policy.config = policy.config | judging
    import_welfares(judging)
    if chosen.reference:
        policy.task = measured_from(policy.task, GoalSettings(reference=chosen.reference))
        policy.config["reference"] = chosen.reference
    Terms.of(judging).check(policy.task.counted_names)
    seed = policy.config.get("eval_seed", 0) if chosen.eval_seed is None else chosen.eval_seed
    unread = {name for name in settings if not name.startswith("eval_")} - {*vars(chosen), *vars(where)}
    if log is None and unread:
        logging.getLogger("fairdice").warning(f"--{min(unread)} is for scoring a log, and no --dataset is given.")
    scores: Evaluation = {"evaluation": None, "offline": None}
    if log is None or where.env_name:
        world = inputs.open_world(where, policy.task)
        episodes = chosen.eval_episodes or policy.config.get("eval_episodes") or world.evaluation_episodes
        scores["evaluation"] = simulate(policy, world, episodes, seed, observer.stage("Evaluating"))
    if log is not None:
        from fairdice.ope.rescoring import score_log

        observer.stage("Scoring the log")
        scores["offline"] = score_log(policy, log, settings, seed).to_json()
    return scores


def explain(policy: "Policy | Run | PathLike", dataset: "Source", **settings: object) -> "Explanation":
    """A policy with flat states as a few rules, in the names and units of the log `dataset`."""
    from fairdice.explaining.explanation import explain_policy
    from fairdice.ope.rescoring import read_for

    flags = canonical_keys(settings)
    refuse_unknown(flags, [*fields_of(ExplainSettings), *fields_of(ReadSettings)])
    chosen = pick(ExplainSettings, flags)
    policy = _policy(policy)
    return explain_policy(policy, read_for(policy, dataset, flags), chosen.max_rules, chosen.seed)


def export(policy: "Policy | Run | PathLike", out: PathLike) -> dict[str, str]:
    """Write a policy as an ONNX model, and return what each of its inputs and outputs means."""
    require("onnx", "Exporting", "export")
    from fairdice.exporting.model import write_onnx

    return write_onnx(_policy(policy), Path(out).expanduser())


def collect(
    env_name: str | None = None,
    *,
    policy: "Policy | Run | PathLike | None" = None,
    progress: bool = False,
    **settings: object,
) -> Dataset:
    """Make a dataset with the behaviour that `quality` names, or with a policy."""
    from fairdice.evaluation import behaviours, collecting
    from fairdice.tracking.observers import watching

    chosen = build(CollectSettings, {"env_name": env_name, **settings})
    if policy is None:
        world = inputs.open_world(chosen)
        behaviour = behaviours.named_behaviour(world, chosen, chosen.episodes, chosen.seed, chosen.policies)
    elif chosen.quality:
        raise InputError("--quality and --policy each choose the behaviour. Give one.")
    else:
        policy = _policy(policy)
        world = inputs.open_world(chosen, policy.task)
        behaviour = behaviours.policy_behaviour(world, policy, chosen.seed)
    behaviour = behaviours.with_noise(behaviour, world, chosen.action_noise, chosen.seed)
    with watching(progress) as observer:
        return collecting.collect(world, behaviour, chosen.episodes, chosen.seed, observer.stage("Collecting"))


def _policy(source: "Policy | Run | PathLike") -> "Policy":
    from fairdice.actors.policy import Policy, load_policy

    if isinstance(source, Policy):
        return source
    return source.policy if isinstance(source, Run) else load_policy(os.fspath(source))
