"""Reading settings from YAML: a user's file, a preset, or a run's stored config."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from fairdice.base.errors import InputError, listing
from fairdice.base.files import check_version
from fairdice.base.text import decode
from fairdice.config.fields import canonical_keys

CONFIG_VERSION = 4
_EVERY_LEARNER = "*"
_ADDED: dict[int, dict[str, dict[str, Any]]] = {
    2: {"fairdice-auto": {"value_cut": 1.0, "caution": 0.0, "guard_slow": False}},
    3: {"fairdice-auto": {"ensemble": 1, "doubt": 0.0, "kinship": 0.0}},
    4: {
        _EVERY_LEARNER: {
            "estimator": "direct",
            **dict.fromkeys(("cross_fit", "propensity_column", "cluster_column")),
            **dict.fromkeys(("eval_gamma", "eval_preference", "eval_alpha", "eval_criterion")),
        }
    },
}
"""By version and learner, new settings with the values under which an earlier config keeps its meaning."""


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and leaves YAML 1.1's guesses (010 is 8, 1:30 is 90, `no` is false) to each setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def exact(self, node: yaml.ScalarNode) -> Any:
        """A number or boolean where writing it again gives the same text, else that text."""
        for convert in (int, float):
            with contextlib.suppress(ValueError):
                number = convert(node.value)
                if repr(number) == node.value.replace(".0e", "e"):
                    return number
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


for _tag in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.exact)


def preset_folder() -> Path:
    """`configs/` in a checkout; an installed package carries a copy."""
    package = Path(__file__).parent.parent
    return package / "presets" if (package / "presets").is_dir() else package.parent / "configs"


def find_config(name: str | Path) -> Path:
    given = Path(name).expanduser()
    for path in (given, given / "config.yaml", preset_folder() / f"{name}.yaml"):
        if path.is_file():
            return path
    presets = listing(sorted(path.stem for path in preset_folder().glob("*.yaml")), 20)
    raise InputError(f"{name} is neither a file nor a preset. The presets are {presets}.")


def read_yaml(name: str | Path) -> dict[str, Any]:
    path = find_config(name)
    try:
        loader = _Loader(decode(path.read_bytes())[0])
        loader.name = str(path)
        values = loader.get_single_data()
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold settings, one `name: value` on each line.")
    version = values.pop("format_version", CONFIG_VERSION)
    values = canonical_keys(values)
    check_version(path, version, CONFIG_VERSION)
    for later in range(version + 1, CONFIG_VERSION + 1) if "learner" in values else ():
        values = _ADDED[later].get(_EVERY_LEARNER, {}) | _ADDED[later].get(str(values["learner"]), {}) | values
    return values


def earlier_spellings(learner: str, values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`values` as each earlier version would have said them, for as long as one could."""
    for version in range(CONFIG_VERSION, 1, -1):
        common = {name: value for name, value in _ADDED[version].get(_EVERY_LEARNER, {}).items() if name in values}
        added = common | _ADDED[version].get(learner, {})
        if any(values.get(name) != value for name, value in added.items()):
            return
        yield (values := {name: value for name, value in values.items() if name not in added})


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump({"format_version": CONFIG_VERSION, **values}, sort_keys=False, allow_unicode=True)
