"""From a dataset to what a learner trains on, and back from its actor to a policy on raw inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairdice.actors.actor import Actor
from fairdice.actors.policy import Policy
from fairdice.actors.wrappers import CarryMissing, for_raw_inputs
from fairdice.config.run import Config
from fairdice.data.checks import check_dataset
from fairdice.data.checkup import all_warnings
from fairdice.data.dataset import Dataset
from fairdice.data.missing import fill_missing
from fairdice.data.store import Store, build_store
from fairdice.data.task import Task
from fairdice.evaluation.scores import score_dataset

_RUN_SETTINGS = (
    "dataset",
    "episodes",
    "policies",
    "objectives",
    "normalize_reward",
    "frame_stack",
    "holdout",
    "device",
)


def data_key(config: Config) -> str:
    """Equal for runs that can share one `Prepared`."""
    return repr((config.data, [getattr(config.run, name) for name in _RUN_SETTINGS]))


@dataclass(frozen=True)
class Prepared:
    store: Store
    task: Task
    """Of the raw data, as the policy will meet it."""
    fingerprint: str
    held_out: list[Any]
    """The ids of the episodes that training does not see."""
    behaviour: dict[str, Any]
    """The scores of the log itself."""
    warnings: tuple[str, ...]
    flagged: tuple[int, ...]
    """Observation entries that have an indicator of being missing."""

    def policy(self, actor: Actor, config: Config) -> Policy:
        actor = for_raw_inputs(actor, self.store)
        return Policy(CarryMissing(actor, self.flagged) if self.task.carry_missing else actor, self.task, config.flat())


def prepare(dataset: Dataset, config: Config) -> Prepared:
    run = config.run
    # A native file is opened without reading its rows, so this is where a damaged one shows.
    check_dataset(dataset, run.dataset or "The dataset", "row {}".format)
    if run.objectives:
        dataset = dataset.replace(
            task=dataset.task.replace(scored=dataset.task.find_objectives(run.objectives, "objectives"))
        )
    training, held_out = dataset, np.zeros(0)
    if run.holdout:
        training, held = dataset.split(run.holdout, config.data.data_seed)
        held_out = held.episode_ids
    filled, flagged = fill_missing(training)
    return Prepared(
        store=build_store(filled, run.normalize_reward, run.frame_stack),
        task=dataset.task,
        fingerprint=dataset.fingerprint(),
        held_out=held_out.tolist(),
        behaviour=score_dataset(dataset),
        warnings=all_warnings(training),
        flagged=flagged,
    )
