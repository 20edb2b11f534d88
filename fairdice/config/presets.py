"""Reading settings from YAML: a user's file, a preset, or a run's stored config."""

import contextlib
import itertools
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from fairdice.base.errors import InputError, listing
from fairdice.base.files import check_version
from fairdice.config.compat import CONFIG_VERSION, upgraded
from fairdice.config.fields import canonical_keys

_MOST_REPEATED = 200_000  # characters that aliases may add to a file


def _written_out(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """The characters that `node` would take with every alias written out."""
    if node not in sizes:
        if isinstance(node, yaml.ScalarNode):
            sizes[node] = 1 + len(node.value)
        else:
            children = itertools.chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes[node] = 1 + sum(_written_out(child, sizes) for child in children)
    return sizes[node]


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and leaves YAML 1.1's guesses (010 is 8, 1:30 is 90, `no` is false) to each setting."""

    def construct_document(self, node: yaml.Node) -> object:
        if _written_out(node, {}) > node.end_mark.index + _MOST_REPEATED:
            raise InputError(
                f"{self.name} is too large once its aliases are written out. They may add {_MOST_REPEATED:,} "
                "characters."
            )
        return super().construct_document(node)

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
        with path.open("rb") as file:
            values = _Loader(file).get_single_data()
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or has an alias inside its own anchor.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as that. ({error})") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold settings, one `name: value` on each line.")
    version = values.pop("format_version", CONFIG_VERSION)
    values = canonical_keys(values)
    check_version(path, version, CONFIG_VERSION)
    return upgraded(values, version)


def to_yaml(values: Mapping[str, object]) -> str:
    return yaml.safe_dump({"format_version": CONFIG_VERSION, **values}, sort_keys=False, allow_unicode=True)
