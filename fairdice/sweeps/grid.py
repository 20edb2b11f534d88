"""From a sweep's YAML and flags to the configs of its points."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairdice.base.errors import InputError
from fairdice.config.commands import SlurmSettings, SweepSettings
from fairdice.config.fields import Field, Flags, build, canonical_keys, fields_of, pick, refuse_unknown
from fairdice.config.presets import read_yaml
from fairdice.config.registry import learner_name
from fairdice.config.run import Config, known_fields, resolve

Grid = dict[str, list[object]]
_OWN = (*fields_of(SweepSettings), *fields_of(SlurmSettings))


@dataclass(frozen=True)
class Plan:
    settings: SweepSettings
    slurm: SlurmSettings
    configs: list[Config]


def plan_sweep(source: str | None, flags: Mapping[str, Sequence[object]]) -> Plan:
    """Each grid of the YAML extends its top level, and flags override both. Equal points count once."""
    stored = read_yaml(source) if source else {}
    if {"parameters", "method"} <= stored.keys():
        raise InputError(f"{source} is a Weights & Biases sweep. Start it with `wandb sweep`.")
    grids = stored.pop("grids", [{}])
    slurm = stored.pop("slurm", {})
    if not (
        isinstance(grids, list) and grids and all(isinstance(grid, dict) for grid in grids) and isinstance(slurm, dict)
    ):
        raise InputError(f"{source}: `grids` must be a list of groups of settings, and `slurm` one group of settings.")
    build(SlurmSettings, slurm)
    own = canonical_keys(slurm) | {name: stored.pop(name) for name in _OWN if name in stored}
    swept = {name: list(values) for name, values in flags.items() if name not in _OWN}
    for name in flags.keys() & {*_OWN}:
        if len(flags[name]) > 1:
            raise InputError(f"--{name} takes one value, not {len(flags[name])}.")
        own[name] = flags[name][0]
    configs: dict[str, Config] = {}
    for grid in grids:
        for config in _expand({**stored, **canonical_keys(grid)}, swept):
            configs.setdefault(json.dumps(config.identity(), sort_keys=True), config)
    return Plan(pick(SweepSettings, own), pick(SlurmSettings, own), _judged_alike(list(configs.values())))


def _judged_alike(configs: list[Config]) -> list[Config]:
    """A baseline that lacks a setting, as cloning lacks gamma, is judged by the value that the others were given."""
    for name in ("gamma", "preference", "alpha", "criterion", "welfare", "gini_weights"):
        values = {getattr(config.learner, name) for config in configs if name in config.given}
        if len(values) == 1 and not any(f"eval_{name}" in config.given for config in configs):
            lent = {f"eval_{name}": values.pop()}
            configs = [config.replace(**lent) if name in config.ignored else config for config in configs]
    return configs


def _expand(written: Flags, flags: Grid) -> list[Config]:
    learners = flags.get("learner") or written.get("learner") or "fairdice"
    fields: dict[str, Field] = {}
    for learner in learners if isinstance(learners, list) else [learners]:
        fields |= known_fields(learner_name(str(learner)))
    written = canonical_keys(written, fields)
    flags = canonical_keys(flags, fields)
    if "config" not in (names := {**written, **flags}):  # a config may name a learner with settings of its own
        refuse_unknown(names, [*fields, *_OWN, "config", "grids", "slurm"])
    if misplaced := written.keys() & {*_OWN}:
        raise InputError(f"{min(misplaced)} belongs to the whole sweep, not to one of its grids.")
    grid = {
        name: _values(name, value, name in fields and fields[name].is_list) for name, value in written.items()
    } | flags
    configs = []
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        own = known_fields(learner_name(str(point["learner"]))) if "learner" in point else fields
        configs.append(resolve({name: value for name, value in point.items() if name in own or name not in fields}))
    return configs


def _values(name: str, value: object, is_list: bool) -> list[object]:
    """A YAML list is the values to sweep, except that `preference: [1, 2]` is one value. Nest lists to sweep those."""
    if not isinstance(value, list):
        return [value]
    if not value:
        raise InputError(f"The sweep lists no values for {name}.")
    nested = any(isinstance(item, list) or item is None or "," in str(item) for item in value)
    return [value] if is_list and not nested else value


def varied(settings: Sequence[Flags]) -> list[str]:
    """The settings that take more than one value among the points that have them."""
    names = dict.fromkeys(name for point in settings for name in point)
    return [name for name in names if len({repr(point[name]) for point in settings if name in point}) > 1]
