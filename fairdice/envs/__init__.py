"""Environments with vector rewards. Importing this package registers their Gymnasium ids, under `fairdice/`."""

import gymnasium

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

for _id, (_entry_point, _keywords) in _ENTRY_POINTS.items():
    # Gymnasium's passive checker warns about every vector reward.
    gymnasium.register(f"fairdice/{_id}", f"fairdice.envs.{_entry_point}", kwargs=_keywords, disable_env_checker=True)
