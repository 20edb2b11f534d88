"""D4MORL's robot models, made from the files that Gymnasium ships (docs/environments.md)."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from fairdice.base.errors import require

mujoco = require("mujoco", "A D4MORL environment", "mujoco")

_ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
_FIRST_LEG_JOINT = 3  # after the planar root's two slides and one hinge


def build_model(file: str, legacy: bool) -> Any:
    """The model of D4MORL's task. With `legacy`, it behaves as under MuJoCo 2.1.0, which made the datasets."""
    with _quiet():
        model = _specification(file).compile()
        if legacy:
            _use_cylinder_inertia(model, _specification(file))
            model.geom_margin[model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE] = 0  # margins now add up
    if file == "hopper.xml":
        model.dof_damping[_FIRST_LEG_JOINT:] = 40
        model.jnt_limited[_FIRST_LEG_JOINT:] = False
        model.actuator_gear[2, 0] = 300
        model.actuator_ctrlrange[:] = [[-2, 2], [-2, 2], [-4, 4]]
    elif file == "walker2d.xml":
        model.dof_damping[_FIRST_LEG_JOINT:] = 3
    elif file != "half_cheetah.xml":
        model.actuator_gear[:, 0] = {"swimmer.xml": 300, "ant.xml": 100}[file]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*settotalmass.*")
        yield


def _specification(file: str) -> Any:
    specification = mujoco.MjSpec.from_file(str(_ASSETS / file))
    if file == "walker2d.xml":
        for geom in specification.geoms:
            geom.density = 1500
    return specification


def _use_cylinder_inertia(model: Any, twin: Any) -> None:
    """MuJoCo 2.1.0 gave a capsule the inertia of a cylinder that is longer by its radius."""
    twin.compile()
    for geom in twin.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE:
            radius, half_length, _ = model.geom_size[geom.id]
            geom.type = mujoco.mjtGeom.mjGEOM_CYLINDER
            geom.fromto = np.full(6, np.nan)
            geom.size = [radius, half_length + radius / 2, 0]
            geom.pos = model.geom_pos[geom.id]
            geom.quat = model.geom_quat[geom.id]
            geom.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    cylinders = twin.compile()
    for name in ("body_mass", "body_inertia", "body_ipos", "body_iquat"):
        getattr(model, name)[:] = getattr(cylinders, name)
