"""The settings of the commands other than `train`."""

from dataclasses import dataclass

from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.config.data import MAX_SEED, ReadSettings, TaskSettings
from fairdice.config.evidence import JudgingSettings
from fairdice.config.fields import setting


@dataclass(frozen=True)
class Output:
    out: str | None = setting(None, "the file to write; an earlier output of the same kind is replaced")
    overwrite: bool = setting(False, "replace --out whatever it holds")


@dataclass(frozen=True)
class Printing:
    json: bool = setting(False, "print JSON")


@dataclass(frozen=True)
class OwnLearner:
    learner: str | None = setting(None, "package.module:Name, for a policy whose actor is defined there")


@dataclass(frozen=True)
class CollectSettings(TaskSettings):
    episodes: int = setting(200, "how many episodes", least=1)
    seed: int = setting(0, "seeds the environment and the behaviour", least=0, most=MAX_SEED)
    action_noise: float = setting(0.0, "the share of actions drawn uniformly", least=0, most=1)
    policies: str | None = setting(None, "the folder of D4MORL's behaviour policies (datasets/pgmorl unless given)")
    policy: str | None = setting(None, "collect with this run's policy")


@dataclass(frozen=True)
class EvaluateSettings:
    eval_episodes: int | None = setting(
        None, "how many episodes (as in the run unless given; also --episodes)", least=1
    )
    eval_seed: int | None = setting(
        None, "episode k uses this seed plus k (as in the run unless given; also --seed)", least=0, most=MAX_SEED
    )
    dataset: str | None = setting(None, "a log to score from, without a simulator")
    policy_column: str | None = setting(None, "with no run: score the rule whose choice stands in this column")
    reference: tuple[str, ...] | None = setting(
        None, "NAME=VALUE: the return from which welfare and hypervolume measure"
    )
    preference: tuple[float, ...] | None = setting(None, "for a preference-conditioned policy", least=0)


@dataclass(frozen=True)
class BaselineSettings:
    env_name: str | None = setting(None, "the environment")
    env_kwargs: dict[str, object] | None = setting(None, "the environment's keywords, as a JSON object")
    quality: tuple[str, ...] | None = setting(
        None, "its agents, such as greedy:epsilon=0,uniform (all unless given)", none_is_a_name=True
    )
    eval_episodes: int | None = setting(None, "how many episodes (as for a run unless given)", least=1)
    eval_seed: int = setting(0, "episode k uses this seed plus k", least=0, most=MAX_SEED)
    out: str | None = setting(None, "a folder for their scores and a report; give it to `fairdice report` beside runs")


EVALUATE_SETTINGS = (EvaluateSettings, JudgingSettings, CounterfactualSettings, ReadSettings)


@dataclass(frozen=True)
class ConvertSettings:
    format: str = setting("native", "what to write", choices=("native", "minari"))


@dataclass(frozen=True)
class ActSettings:
    dataset: str | None = setting(None, "the log whose rows need decisions")
    seed: int | None = setting(
        None, "repeats sampled actions, which are drawn afresh unless given", least=0, most=MAX_SEED
    )
    greedy: bool = setting(False, "give the likeliest discrete action, in place of a sampled one")
    preference: tuple[float, ...] | None = setting(None, "for a preference-conditioned policy", least=0)


@dataclass(frozen=True)
class ExplainSettings:
    dataset: str | None = setting(None, "the log on whose people the policy is explained")
    max_rules: int = setting(8, "the most rules", least=1, most=64)
    seed: int = setting(0, "chooses the rows that are held out", least=0, most=MAX_SEED)


@dataclass(frozen=True)
class FetchSettings:
    env_name: str | None = setting(None, "a D4MORL task")
    quality: str = setting("expert", "which dataset", choices=("expert", "amateur"))
    preference_dist: str = setting("uniform", "which dataset", choices=("uniform", "wide", "narrow"))
    policies: bool = setting(False, "get the behaviour policies, in place of a dataset")
    data_dir: str = setting("datasets", "where the files go")
    url: str | None = setting(None, "a mirror to use, laid out as datasets/README.md says")


@dataclass(frozen=True)
class SweepSettings:
    out: str | None = setting(None, "the sweep's folder; the same command resumes it")
    dry_run: bool = setting(False, "list the points and stop")
    executor: str = setting(
        "local",
        "local: this machine; slurm: a job array; submitit-local: those jobs, here",
        choices=("local", "slurm", "submitit-local"),
    )
    group_size: int | None = setting(None, "the most runs to train at once (as memory allows unless given)", least=1)
    retry_failed: bool = setting(False, "train points that diverged again")


@dataclass(frozen=True)
class SlurmSettings:
    partition: str | None = setting(None, "Slurm: the partition")
    account: str | None = setting(None, "Slurm: the account")
    qos: str | None = setting(None, "Slurm: the quality of service")
    constraint: str | None = setting(None, "Slurm: the features that a node must have")
    gres: str | None = setting(None, "Slurm: generic resources, such as gpu:a100:1, in place of --gpus")
    setup: tuple[str, ...] | None = setting(None, "Slurm: shell lines that each job runs first", verbatim=True)
    sbatch: dict[str, object] | None = setting(None, 'Slurm: further options of sbatch, such as {"wckey": "lab"}')
    gpus: int = setting(0, "Slurm: GPUs for each job", least=0)
    cpus: int = setting(1, "Slurm: cores for each job", least=1)
    mem_gb: int | None = setting(None, "Slurm: memory for each job", least=1)
    time: str = setting("60", "Slurm: each job's time limit, in minutes or as [D-]HH:MM:SS; it is then requeued")
    points_per_job: int = setting(8, "Slurm: the most points in one job", least=1)
    parallel_jobs: int = setting(256, "Slurm: the most jobs running at once", least=1)
    max_requeues: int = setting(20, "Slurm: how often a job may time out", least=0)


@dataclass(frozen=True)
class ReportSettings:
    select: str = setting("simulator", "the score that picks each learner's setting", choices=("simulator", "offline"))


@dataclass(frozen=True)
class DashboardSettings:
    wandb_entity: str | None = setting(None, "the W&B user or team")
    wandb_project: str | None = setting(None, "the W&B project (WANDB_PROJECT, else fairdice, unless given)")
    dry_run: bool = setting(False, "list the panels, without contacting W&B")
