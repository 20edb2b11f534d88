"""Environments with vector rewards. Importing this package registers their Gymnasium ids, under `fairdice/`."""

import pkgutil

import gymnasium

from fairdice.base.errors import InputError
from fairdice.data.d4morl import ROBOTS

_ENTRY_POINTS: dict[str, tuple[str, dict[str, str]]] = {
    "MO-GroupFair-v0": ("group_fair:GroupFairEnv", {}),
    "MO-Minecart-RGB-v0": ("minecart:MinecartEnv", {}),
    **{f"MO-{name}-v0": ("finite:FiniteEnv", {"name": name}) for name in ("FourRooms", "RandomMOMDP")},
    **{name: ("d4morl:D4morlEnv", {"name": name}) for name in ROBOTS},
    **{f"D4RL-{name}-v0": ("d4rl:D4rlEnv", {"name": name}) for name in ("Hopper", "Walker2d", "HalfCheetah", "Ant")},
    **{
        f"Counterfactual{name}-v0": ("population:PopulationEnv", {"name": f"fairdice.envs.{module}:{name}"})
        for module, names in (("population", ("Univariate", "Clinic")), ("mixed", ("Mixed", "Services")))
        for name in names
    },
    **{
        f"{name}-v0": (f"longterm.{name.lower()}:{name}Env", {})
        for name in ("Lending", "Attention", "College", "Disease")
    },
}


def create(task: str, render_mode: str | None = None, **keywords: object) -> gymnasium.Env:
    """What `gymnasium.make` calls. Training libraries pass `render_mode=None` to every environment."""
    if render_mode is not None:
        raise InputError(f"{task} draws no pictures, so its render_mode must be None, not {render_mode!r}.")
    env: gymnasium.Env = pkgutil.resolve_name(f"fairdice.envs.{_ENTRY_POINTS[task][0]}")(**keywords)
    return env


for _id, (_, _keywords) in _ENTRY_POINTS.items():
    # Gymnasium's passive checker warns about every vector reward.
    gymnasium.register(
        f"fairdice/{_id}", "fairdice.envs:create", kwargs={"task": _id, **_keywords}, disable_env_checker=True
    )
