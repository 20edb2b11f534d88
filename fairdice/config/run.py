"""A run's complete settings: the defaults, then `--config`, then flags."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

from fairdice.base.errors import InputError
from fairdice.base.files import plain
from fairdice.config.auto import AutoConfig
from fairdice.config.compat import FormerSettings, refuse_evaluation
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.config.data import MAX_SEED, ReadSettings
from fairdice.config.evidence import EvidenceSettings
from fairdice.config.fields import Field, Flags, canonical_keys, fields_of, pick, refuse_unknown, setting, values_of
from fairdice.config.goal import GoalSettings
from fairdice.config.learners import FairDiceConfig, LearnerConfig
from fairdice.config.presets import read_yaml
from fairdice.config.registry import AUTO, BUILT_IN, config_class, learner_name

# Settings that cannot change a result, so a run may resume with other values.
INCIDENTAL = frozenset(
    {"out", "save_path", "data_dir", "device", "memory_gb", "tag", "wandb", "wandb_project", "wandb_entity"}
    | {"unfairness_curve"}
)
_PARTS = ("run", "learner", "goal", "fairness", "evidence", "data")


@dataclass(frozen=True)
class RunSettings:
    """Settings of a run that belong neither to the learner nor to reading its log."""

    learner: str = setting("fairdice", f"{', '.join(BUILT_IN)}, or package.module:Name")
    dataset: str | None = setting(None, "the log to learn from; without one, it is found or collected")
    out: str | None = setting(None, "the run's folder; the same command resumes it")
    seed: int = setting(0, "seeds the networks and the batches", least=0, most=MAX_SEED)
    objectives: tuple[str, ...] | None = setting(None, "the rewards that count, by name or by position from 0")
    normalize_reward: bool | None = setting(
        None, "True: per-step min-max; False: raw; auto: the scale that the task declares, else raw"
    )
    frame_stack: int | None = setting(
        None, "how many recent observations the policy sees (2 on Minecart, else 1)", least=1
    )
    holdout: float = setting(0.0, "the share of episodes kept out of training, and scored offline", least=0, below=1)
    episodes: int = setting(200, "episodes to collect when there is no dataset", least=1)
    action_noise: float = setting(0.0, "the share of those episodes' actions drawn uniformly", least=0, most=1)
    policies: str | None = setting(None, "a folder of D4MORL behaviour policies to collect with")
    data_dir: str | None = setting(None, "where to look for D4MORL's files (datasets/, then data/)")
    eval_episodes: int | None = setting(None, "episodes to evaluate on; 0 for none (100 in most environments)", least=0)
    eval_seed: int = setting(0, "evaluation episode k uses this seed plus k", least=0, most=MAX_SEED)
    log_interval: int = setting(1000, "updates between metric lines and checkpoints", least=1)
    device: str | None = setting(None, "fail unless this device is present", choices=("cpu", "gpu", "tpu"))
    save_path: str = setting("runs", "where a run without --out gets its folder")
    tag: str = setting("", "a label for the run")
    wandb: bool = setting(False, "also log to Weights & Biases")
    wandb_project: str | None = setting(None, "the W&B project (WANDB_PROJECT, else fairdice, unless given)")
    wandb_entity: str | None = setting(None, "the W&B user or team")


@dataclass(frozen=True)
class Config:
    """Every setting of one run."""

    run: RunSettings
    data: ReadSettings
    fairness: CounterfactualSettings
    evidence: EvidenceSettings
    learner: LearnerConfig
    goal: GoalSettings
    given: frozenset[str] = frozenset()
    """The names that the user set, by flag or file."""
    ignored: tuple[str, ...] = ()
    """Flags that the user gave and that belong to other learners, or to FairDICE's scripts."""
    switched_by: tuple[str, ...] = ()
    """Flags that picked the published objective, where the default learner would have run."""

    def flat(self) -> dict[str, Any]:
        """All settings under their flag names. `out` is left out, so that a repeat gets a folder of its own."""
        values = {name: value for part in _PARTS for name, value in values_of(getattr(self, part)).items()}
        del values["out"]
        return plain(values)

    def unused_warnings(self) -> list[str]:
        former = fields_of(FormerSettings)
        others = ", ".join(f"--{name}" for name in self.ignored if name not in former)
        found = [f"--{name} has no effect. {former[name].rules.help}" for name in self.ignored if name in former]
        asked = ", ".join(f"--{name}" for name, value in vars(self.goal).items() if value)
        if asked and not self.learner.pursues_goal:
            found.append(f"The learner {self.run.learner} is judged by {asked}, but does not train for that.")
        return found + [f"The learner {self.run.learner} has no use for {others}."] * bool(others)

    def identity(self) -> dict[str, Any]:
        """The settings that decide the result."""
        return {name: value for name, value in self.flat().items() if name not in INCIDENTAL}

    def replace(self, **values: object) -> "Config":
        """This config with some settings changed. They do not count as given by the user."""
        merged = {**self.flat(), "out": self.run.out, **values}
        parts = {name: pick(type(getattr(self, name)), merged) for name in _PARTS}
        return dataclasses.replace(self, **parts)


def wandb_project(given: str | None) -> str:
    return given or os.environ.get("WANDB_PROJECT") or "fairdice"


def known_fields(learner: str = "fairdice") -> dict[str, Field]:
    """Every setting that a run accepts. Other learners' are among them, so one preset or grid serves several."""
    classes: list[type] = [
        FormerSettings,
        RunSettings,
        ReadSettings,
        GoalSettings,
        CounterfactualSettings,
        EvidenceSettings,
    ]
    classes += [*(cls for _, cls in BUILT_IN.values()), config_class(learner)]
    return {name: field for cls in classes for name, field in fields_of(cls).items()}


def resolve(flags: Flags) -> Config:
    """The config that train flags describe. The flag `config` names a file or preset that the others override."""
    flags = canonical_keys(flags)
    source = flags.pop("config", None)
    stored = read_yaml(source) if source is not None else {}
    asked = learner_name(str({**stored, **flags}.get("learner", RunSettings.learner)))
    known = known_fields(asked)
    flags = canonical_keys(flags, known)
    stored = canonical_keys(stored, known)
    values: Flags = {**stored, **flags}
    given = frozenset({*values, "learner"})
    values = _settle_beta(asked, values, flags)
    if (learner := values["learner"]) == AUTO:
        given |= {AUTO: {"beta"}, "optidice": {"alpha"}}.get(asked, set())  # what its name said
    known = known_fields(learner)
    spellings = [*known, *(field.attribute for field in known.values())]
    refuse_unknown(flags, [*spellings, "config"])
    refuse_unknown(stored, spellings, f" in {source}")
    for name, value in values.items():
        try:
            (fields_of(AutoConfig) if name == "beta" and value == "auto" else known)[name].parse(value)
        except InputError as error:
            raise InputError(str(error) if name in flags else f"{source}: {error}") from None
    run = pick(RunSettings, values)
    data = pick(ReadSettings, values)
    learner_config = pick(config_class(learner), values)
    learner_config.check()
    fairness = _fairness(learner, pick(CounterfactualSettings, values))
    evidence = pick(EvidenceSettings, values)
    if evidence.cross_fit and run.holdout:
        raise InputError("--cross_fit scores every episode, and --holdout only some. Give one of them.")
    goal = _goal(pick(GoalSettings, values), run, learner_config, bool(fairness.counterfactual))
    used = {name for part in (run, data, fairness, evidence, learner_config, goal) for name in values_of(part)}
    refuse_evaluation({name: value for name, value in values.items() if name not in used})
    switched = (asked, learner) == ("fairdice", "fairdice") and values.get("beta") is None
    switched_by = tuple(name for name in values if name in _published_flags()) if switched else ()
    ignored = tuple(name for name in flags if name not in used)
    return Config(run, data, fairness, evidence, learner_config, goal, given & used, ignored, switched_by)


def _goal(goal: GoalSettings, run: RunSettings, learner: LearnerConfig, counterfactual: bool) -> GoalSettings:
    goal.check()
    if goal.measures and run.normalize_reward:
        raise InputError("--reference and --relative measure raw returns, so leave --normalize_reward out.")
    if goal.measures and learner.episode_welfare():
        raise InputError("--reference and --relative measure mean returns, so they do not go with --criterion episode.")
    if goal.fair_across and counterfactual and learner.episode_welfare():
        raise InputError("--fair_across with --counterfactual compares mean returns, so leave --criterion episode out.")
    return goal


def _published_flags() -> set[str]:
    return fields_of(FairDiceConfig).keys() - fields_of(AutoConfig).keys()


def _settle_beta(learner: str, values: Flags, flags: Flags) -> Flags:
    """`values` with the learner that `--beta` picks. Without it, a flag of the published objective picks that one."""
    beta = str(values.get("beta")).strip().lower()
    if beta == "auto":
        values = {**values, "beta": beta, **({"alpha": 0.0} if learner == "optidice" else {})}
        learner = AUTO if learner in ("fairdice", "optidice") else learner
    elif learner == AUTO and "beta" in flags and flags["beta"] is not None:
        learner = "fairdice"
    elif beta in ("none", "null", "") and (
        learner == AUTO or (learner == "fairdice" and not values.keys() & _published_flags())
    ):
        values = {**values, "beta": "auto"}
        learner = AUTO
    return {**values, "learner": learner}


def _fairness(learner: str, given: CounterfactualSettings) -> CounterfactualSettings:
    limited = given.max_unfairness is not None
    if limited and not (given.cf_by_column and given.counterfactual in (None, "auto") and learner != "fqi-full"):
        raise InputError(
            "--max_unfairness needs --counterfactual auto and --cf_by_column True, before any learner but fqi-full."
        )
    if learner == "fqi-full" and given.counterfactual:
        raise InputError(
            "fqi-full decides by the sensitive attribute, which --counterfactual hides. Use --learner cf-fqi, or "
            "leave --counterfactual out."
        )
    implied = "auto" if learner == "cf-fqi" or limited else None
    return dataclasses.replace(given, counterfactual=given.counterfactual or implied)
