"""Changing how a dataset is described: its environment, its action space, and the signs of its rewards."""

import numpy as np

from fairdice.base.errors import InputError
from fairdice.config.data import ReadSettings
from fairdice.data.dataset import Dataset
from fairdice.data.task import ActionSpace, Task, check_same_order, check_same_task, numbered_objectives
from fairdice.readers.assembly import data_bounds, read_actions


def adopt(dataset: Dataset, env: Task) -> Dataset:
    """`dataset` as a log of the environment that `env` describes, with that one's actions and declared scale."""
    own = dataset.task
    space = env.actions
    check_same_task(own, env, "The dataset", "--env_name")
    check_same_order(own, env)
    actions = dataset.actions
    if space != own.actions:
        actions = space.adopt(actions, own.actions, f"For {env.env_name}, the dataset's action field")
    if not space.discrete:
        seen = data_bounds(actions)
        if np.any(np.less(seen.low, space.low)) or np.any(np.greater(seen.high, space.high)):
            actions = np.clip(actions, space.low, space.high).astype(actions.dtype)
            dataset = dataset.warn(f"The log's actions are {seen}. They were clipped to the environment's, {space}.")
        space = ActionSpace(
            low=tuple(np.where(np.isfinite(space.low), space.low, seen.low).tolist()),
            high=tuple(np.where(np.isfinite(space.high), space.high, seen.high).tolist()),
        )
    unnamed = own.objectives == numbered_objectives(len(own.objectives))
    task = own.replace(
        actions=space,
        objectives=env.objectives if unnamed else own.objectives,
        env_name=env.env_name,
        env_kwargs=env.env_kwargs,
        quality=env.quality or own.quality,
        frame_stack=env.frame_stack,
        scored=own.scored or env.scored,
        parts=env.parts or own.parts,
    )
    if env.reward_scale and not own.minimised:
        task = task.replace(reward_offset=env.reward_offset, reward_scale=env.reward_scale)
    return dataset.replace(task=task, actions=actions)


def apply_settings(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Apply the settings that mean the same for every format."""
    if settings.episode_end:
        dataset = dataset.replace(terminated=np.zeros(dataset.episodes, bool))
    if settings.episode_end == "terminal":  # who was lost to follow-up, or outlived the log, did not reach the end
        dataset = dataset.replace(terminated=~(dataset.lost | dataset.goes_on))
    if settings.episode_end == "timeout":
        dataset = dataset.replace(outlived=np.ones(dataset.episodes, bool))
    if settings.missing == "carry":
        dataset = dataset.replace(task=dataset.task.replace(carry_missing=True))
    return _minimise(_set_actions(dataset, settings), settings.minimise or ())


def _set_actions(dataset: Dataset, settings: ReadSettings) -> Dataset:
    space = dataset.task.actions
    actions = dataset.actions
    bounds = {"action_low": settings.action_low, "action_high": settings.action_high}
    kind = settings.action_type or ("continuous" if any(bounds.values()) else None)
    if kind and (kind == "discrete") != space.discrete:
        space, actions = read_actions(space.spell(actions), kind, "The action field")
    for flag, bound in bounds.items():
        if bound and space.discrete:
            raise InputError(f"--{flag} is for continuous actions, but --action_type is discrete.")
        if bound and len(bound) not in (1, space.size):
            raise InputError(f"--{flag} has {len(bound)} entries, but the actions have {space.size}.")
    if any(bounds.values()):
        low = np.broadcast_to(settings.action_low or space.low, space.size)
        high = np.broadcast_to(settings.action_high or space.high, space.size)
        space = ActionSpace(low=tuple(low.tolist()), high=tuple(high.tolist()))
        outside = ((actions < low.astype(actions.dtype)) | (actions > high.astype(actions.dtype))).any(axis=1)
        if outside.any():
            raise InputError(
                f"The action of step {outside.argmax()} is {actions[outside.argmax()].tolist()}, outside the bounds "
                f"{space}. Widen --action_low and --action_high."
            )
    return dataset.replace(task=dataset.task.replace(actions=space), actions=actions)


def _minimise(dataset: Dataset, names: tuple[str, ...]) -> Dataset:
    task = dataset.task
    fresh = tuple(sorted(set(task.find_objectives(names, "minimise")) - set(task.minimised)))
    if not fresh:
        return dataset
    # A declared scale is for the rewards as they were, so it goes.
    flipped = task.replace(minimised=tuple(sorted(task.minimised + fresh)), reward_offset=None, reward_scale=None)
    return dataset.replace(task=flipped, rewards=dataset.rewards * task.replace(minimised=fresh).signs)
