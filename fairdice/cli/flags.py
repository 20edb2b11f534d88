"""Splitting a command line into flags and their values, and the help that describes them.

argparse only formats the help. Its parser cannot take a user's own learner's flags, or a value such as -1,-2.
"""

import argparse
from collections.abc import Mapping, Sequence

from fairdice.base.errors import InputError
from fairdice.config.fields import Field, canonical

_BOOLEAN_WORDS = ("true", "false", "t", "f", "yes", "no", "y", "n", "on", "off", "1", "0", "auto", "none")


def split(words: Sequence[str], fields: Mapping[str, Field], several: bool) -> tuple[list[str], dict[str, list[str]]]:
    """The arguments without a flag, and each flag's values: one each, or with `several` all up to the next flag."""
    arguments: list[str] = []
    flags: dict[str, list[str]] = {}
    name = None
    for word in words:
        if word.startswith("--"):
            spelled, equals, value = word[2:].partition("=")
            name = canonical(spelled)
            flags[name] = [value] if equals else []  # as elsewhere, the last of a repeated flag counts
        elif (
            name is None
            or (flags[name] and not several)
            or (_is_switch(name, fields) and word.lower() not in _BOOLEAN_WORDS)
        ):
            arguments.append(word)  # also DATA in `--json DATA`
        else:
            flags[name].append(word)
    for name, values in flags.items():
        if not values and name in fields and not _is_switch(name, fields):
            raise InputError(f"--{name} needs a value.")
    return arguments, {name: values or ["True"] for name, values in flags.items()}


def _is_switch(name: str, fields: Mapping[str, Field]) -> bool:
    return name in fields and fields[name].kind is bool


def format_help(
    command: str, usage: str, description: str, groups: Mapping[str, Mapping[str, Field]], auto: Mapping[str, Field]
) -> str:
    """`auto` has the default learner's settings, whose defaults are shown where they differ."""
    parser = argparse.ArgumentParser(usage=f"fairdice {command} {usage}", description=description, add_help=False)
    for title, fields in groups.items():
        group = parser.add_argument_group(title)
        for name, field in fields.items():
            own = auto.get(name, field).default
            other = "" if own == field.default else f"; with --beta auto, {'from the log' if own is None else own}"
            default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
            text = field.rules.help + (f" [{default}{other}]" if field.default not in (None, "") else "")
            spellings = dict.fromkeys((f"--{field.attribute}", f"--{name}"))
            group.add_argument(*spellings, help=text.replace("%", "%%"), metavar=_placeholder(field))
    return parser.format_help()


def _placeholder(field: Field) -> str:
    if field.rules.choices:
        return "|".join(field.rules.choices)
    word = {bool: "BOOL", int: "N", float: "X", dict: "JSON"}.get(field.kind, "TEXT")
    return f"{word},..." if field.is_list else word
