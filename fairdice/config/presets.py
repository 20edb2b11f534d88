"""Reading settings from YAML: a user's file, a preset, or a run's stored config."""

import contextlib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from fairdice.base.errors import InputError, listing
from fairdice.base.files import check_version
from fairdice.base.text import decode
from fairdice.config.compat import CONFIG_VERSION, upgraded
from fairdice.config.fields import canonical_keys


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and leaves YAML 1.1's guesses (010 is 8, 1:30 is 90, `no` is false) to each setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, object]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def exact(self, node: yaml.ScalarNode) -> float | bool | str:
        """A number or boolean where writing it again gives the same text, else that text."""
        for convert in (int, float):
            with contextlib.suppress(ValueError):
                number = convert(node.value)
                if repr(number) == node.value.replace(".0e", "e"):
                    return number
        text: str = node.value
        return {"true": True, "false": False}.get(text.lower(), text)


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
    return upgraded(values, version)


def to_yaml(values: Mapping[str, object]) -> str:
    return yaml.safe_dump({"format_version": CONFIG_VERSION, **values}, sort_keys=False, allow_unicode=True)
