"""From what `--env_name` takes to a world."""

import functools
import json
import warnings
from collections.abc import Callable

import gymnasium

from fairdice.base.errors import InputError, MissingPackageError, nearest, require
from fairdice.base.modules import import_named
from fairdice.config.fields import Flags
from fairdice.data.d4morl import robot_name
from fairdice.envs.group_fair import ENV_NAME as GROUP_FAIR
from fairdice.envs.gym_world import GymWorld
from fairdice.envs.world import World, WorldEnv

_FORMER_NAMES = {
    **dict.fromkeys(("MO-GroupPolicy-v1", "MO-GroupPolicy", "GroupPolicy-v1"), GROUP_FAIR),
    "MO-Four-Rooms": "fairdice/MO-FourRooms-v0",
}


def resolve_name(name: str) -> str:
    """The registered id that a name means. `module:Id` imports the module first, as in Gymnasium."""
    module, _, name = name.rpartition(":")
    try:
        if module:
            import_named(module)
    except ImportError as error:
        raise InputError(f"--env_name names the module {module}, which cannot be imported: {error}.") from error
    if robot := robot_name(name):
        return f"fairdice/{robot}"
    found = _FORMER_NAMES.get(name) or _look_up(name)
    if not found:
        require("mo_gymnasium", f"The environment {name}")
        found = _look_up(name) or _look_up(name.lower(), str.lower)
    if not found:
        raise InputError(
            f"Unknown environment {name!r}. "
            f"{nearest(name, (id.removeprefix('fairdice/') for id in gymnasium.registry))} "
            "Name one of your own as --env_name module:Id."
        )
    return found


def _look_up(name: str, spell: Callable[[str], str] = str) -> str | None:
    """An exact id, else the newest version of that name."""
    specs = [
        spec
        for spec in gymnasium.registry.values()
        for id in (spec.id, spec.id.removeprefix("fairdice/"))
        if name in (spell(id), spell(id.removesuffix(f"-v{spec.version}")))
    ]
    return max(specs, key=lambda spec: (spec.id == name, spec.version or 0)).id if specs else None


def _make(name: str, keywords: Flags) -> gymnasium.Env:
    try:
        with warnings.catch_warnings():
            # MO-Hopper-v3 is another task than v2, not a newer one.
            warnings.filterwarnings("ignore", message=".*(is out of date|precision lowered|settotalmass).*")
            return gymnasium.make(name, disable_env_checker=True, **keywords)
    except InputError:
        raise
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise MissingPackageError(f"{name} needs a package that is not installed: {error}") from error
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{name} refused --env_kwargs {json.dumps(keywords)}: {error}") from error


def make_world(name: str, keywords: Flags | None = None) -> World:
    name = resolve_name(name)
    keywords = dict(keywords or {})
    env = _make(name, keywords)
    world: World
    if (
        isinstance(env.unwrapped, WorldEnv)
        and env.spec
        and env.spec.max_episode_steps is None
        and not env.spec.additional_wrappers
    ):
        world = env.unwrapped.world
    else:
        world = GymWorld(name, env, functools.partial(_make, name, keywords))
        if isinstance(env.unwrapped, WorldEnv):
            world.task = env.unwrapped.world.task
    world.task = world.task.replace(env_name=name, env_kwargs=json.dumps(keywords, sort_keys=True))
    return world
