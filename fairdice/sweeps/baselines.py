"""A world's own agents, scored as policies are. Their folder can stand beside runs in a report."""

import json
from pathlib import Path

from fairdice.base.errors import InputError
from fairdice.base.files import Stored, check_version, read_json, write_json
from fairdice.config.commands import BaselineSettings
from fairdice.config.data import TaskSettings
from fairdice.training.inputs import open_world
from fairdice.training.observer import Observer

FILE_NAME = "baselines.json"
VERSION = 1


def score_agents(settings: BaselineSettings, observer: Observer) -> Stored:
    from fairdice.evaluation.behaviours import named_behaviour
    from fairdice.evaluation.simulation import score_behaviour

    world = open_world(TaskSettings(settings.env_name, settings.env_kwargs))
    episodes = settings.eval_episodes or world.evaluation_episodes
    seed = settings.eval_seed
    names = settings.quality or world.agents() or ["random"]
    behaviours = {name: named_behaviour(world, TaskSettings(quality=name), episodes, seed, None) for name in names}
    return {
        "format_version": VERSION,
        "env_name": world.task.env_name,
        "env_kwargs": json.loads(world.task.env_kwargs),
        "eval_seed": seed,
        "objectives": world.task.objectives,
        "agents": {
            name: score_behaviour(behaviour, world, world.task, episodes, seed, observer.stage(name))
            for name, behaviour in behaviours.items()
        },
    }


def read_baselines(folder: Path) -> Stored | None:
    if not (folder / FILE_NAME).is_file():
        return None
    stored = read_json(folder / FILE_NAME)
    check_version(folder / FILE_NAME, stored.get("format_version"), VERSION)
    return stored


def check_folder(folder: Path, settings: BaselineSettings) -> None:
    """Earlier scores are replaced only by those of the same world."""
    earlier = read_baselines(folder)
    task = open_world(TaskSettings(settings.env_name, settings.env_kwargs)).task
    if earlier and (earlier["env_name"], earlier["env_kwargs"]) != (task.env_name, json.loads(task.env_kwargs)):
        raise InputError(f"{folder} holds the baselines of another world. Choose another --out.")


def save_baselines(folder: Path, scores: Stored) -> None:
    """Agents that were scored there before are kept."""
    earlier = (read_baselines(folder) or {}).get("agents", {})
    write_json(folder / FILE_NAME, {**scores, "agents": earlier | scores["agents"]})
