"""Declaring a setting, and turning what users type into its value."""

import dataclasses
import functools
import json
import math
import numbers
import os
import types
import typing
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from fairdice.base.errors import InputError, listing, nearest

ALIASES = {"lambda": "gradient_penalty_coeff", "lambda_": "gradient_penalty_coeff", "minimize": "minimise"}
_TRUE = ("true", "t", "yes", "y", "on", "1")
_FALSE = ("false", "f", "no", "n", "off", "0")

Settings = TypeVar("Settings")
Value = TypeVar("Value")
Flags = Mapping[str, Any]
"""Settings by name, as a user or a file gave them."""


@dataclasses.dataclass(frozen=True)
class Rules:
    """What a setting means, which values it takes, and how the compiled update sees it."""

    help: str = ""
    choices: Collection[str] = ()
    """It may be a registry, which can grow."""
    or_import: bool = False
    """Beside the `choices`, it takes package.module:name."""
    least: float | None = None
    above: float | None = None
    most: float | None = None
    below: float | None = None
    traced: bool = False
    """The update receives it as an array, so runs that differ in it share one compilation."""
    off_at_zero: bool = False
    """A traced setting whose zero stays a Python number, so that the update can leave out its term."""
    none_is_a_name: bool = False
    """The text "none" is a value, and does not unset it."""
    verbatim: bool = False
    """Text is taken as it is: white space does not unset it, and commas do not split it."""
    stored_as: str | None = None
    """Its name in stored configs, results and sweep digests, if that is an older one. Both are flags."""


def setting(default: object, help: str, **rules: Any) -> Any:
    """A dataclass field that is also a flag. `rules` are the fields of `Rules`."""
    return dataclasses.field(default=default, metadata={"rules": Rules(help, **rules)})


def redefault(config: type, name: str, default: object) -> Any:
    """The setting `name` of a base class, with another default."""
    (field,) = (own for own in dataclasses.fields(config) if own.name == name)
    return dataclasses.field(default=default, metadata=field.metadata)


def is_off(value: object) -> bool:
    """Whether an `off_at_zero` setting is off. Safe inside a traced function."""
    return isinstance(value, int | float) and value == 0


@dataclasses.dataclass(frozen=True)
class Field:
    """One setting of a config dataclass."""

    name: str
    """As stored."""
    attribute: str
    kind: type
    """int, float, bool, str or dict; for a list, its items' type."""
    is_list: bool
    optional: bool
    default: object
    rules: Rules

    def parse(self, value: object) -> object:
        """The typed and checked form of a value from a flag, YAML or Python."""
        if hasattr(value, "tolist"):
            value = value.tolist()
        unset: tuple[str, ...] = ("none", "null", "") if self.kind is str else ("none", "null", "", "auto")
        unset = unset[self.rules.none_is_a_name :]
        if self.rules.verbatim and isinstance(value, str) and value.isspace():
            return value
        if self.optional and (value is None or (isinstance(value, str) and value.strip().lower() in unset)):
            return None
        if not self.is_list:
            return self._scalar(value)
        if isinstance(value, Mapping) and self.kind is str:
            value = [f"{name}={self._scalar(item)}" for name, item in value.items()]
        if isinstance(value, str) and not self.rules.verbatim:
            text = value.strip()
            bracketed = text[:1] + text[-1:] == "[]"
            value = [
                item.strip(" '\"") if bracketed else item.strip()
                for item in text[bracketed : len(text) - bracketed].split(",")
            ]
        return tuple(self._scalar(item) for item in (value if isinstance(value, list | tuple) else [value]))

    def _scalar(self, value: object) -> object:
        if self.kind is bool:
            word = str(value).strip().lower()
            if word not in _TRUE + _FALSE:
                raise self._refusal(value, "True or False")
            return word in _TRUE
        if self.kind is dict:
            return self._object(value)
        if self.kind is str:
            if not isinstance(value, str | os.PathLike | numbers.Real):
                raise self._refusal(value, "one piece of text")
            return self._choice(str(value)) if self.rules.choices else str(value)
        return self._number(value)

    def _object(self, value: object) -> dict[str, object]:
        try:
            parsed = json.loads(value if isinstance(value, str) else json.dumps(value))
        except (TypeError, ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise self._refusal(value, 'a JSON object, such as {"horizon": 100}')
        return parsed

    def _choice(self, text: str) -> str:
        if self.rules.or_import and ":" in text:
            return text
        match = {canonical(choice).lower(): choice for choice in self.rules.choices}.get(canonical(text).lower())
        if match is None:
            raise self._refusal(
                text, f"one of {listing(self.rules.choices)}" + ", or module:name" * self.rules.or_import
            )
        return match

    def _number(self, value: Any) -> float:
        wanted = "a whole number" if self.kind is int else "a number"
        try:
            number = float(value)
        except (TypeError, ValueError):
            several = isinstance(value, list | tuple)
            raise self._refusal(
                value, f"{wanted} (several values need `fairdice sweep`)" if several else wanted
            ) from None
        if isinstance(value, bool) or not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            raise self._refusal(value, wanted)
        rules = self.rules
        for bound, words, holds in (
            (rules.least, "at least", number.__ge__),
            (rules.above, "above", number.__gt__),
            (rules.most, "at most", number.__le__),
            (rules.below, "below", number.__lt__),
        ):
            if bound is not None and not holds(bound):
                raise self._refusal(value, f"{words} {bound}")
        return self.kind(number)

    def _refusal(self, value: object, wanted: str) -> InputError:
        return InputError(f"--{self.attribute} must be {wanted}, not {value!r}.")


def fields_of(cls: type) -> dict[str, Field]:
    """The settings that a config dataclass declares, by name."""
    return _fields_of(cls)


@functools.cache
def _fields_of(cls: type) -> dict[str, Field]:
    hints = typing.get_type_hints(cls)
    found = {}
    for field in dataclasses.fields(cls):
        hint = hints[field.name]
        options = typing.get_args(hint) if typing.get_origin(hint) in (types.UnionType, typing.Union) else (hint,)
        hint = next(option for option in options if option is not type(None))
        is_list = typing.get_origin(hint) is tuple
        kind = typing.get_args(hint)[0] if is_list else typing.get_origin(hint) or hint
        rules = field.metadata.get("rules", Rules())
        optional = type(None) in options or field.default is None
        name = rules.stored_as or field.name
        found[name] = Field(name, field.name, kind, is_list, optional, field.default, rules)
    return found


def values_of(settings: object) -> dict[str, object]:
    """A config dataclass's values, by their stored names."""
    return {name: getattr(settings, field.attribute) for name, field in fields_of(type(settings)).items()}


def canonical(name: object) -> str:
    """The one spelling of a setting's name."""
    name = str(name).strip().replace("-", "_")
    return ALIASES.get(name, name)


def canonical_keys(values: Mapping[str, Value], fields: Mapping[str, Field] | None = None) -> dict[str, Value]:
    """`values` under the one spelling of each name. Those of `fields` get their stored names."""
    stored = {field.attribute: name for name, field in (fields or {}).items()} | {name: name for name in fields or ()}
    renamed: dict[str, Value] = {}
    for spelled, value in values.items():
        name = stored.get(canonical(spelled), canonical(spelled))
        if name in renamed:
            raise InputError(f"The setting {name} is given twice, the second time as {spelled}. Keep one.")
        renamed[name] = value
    return renamed


def refuse_unknown(names: Iterable[str], known: Iterable[str], where: str = "") -> None:
    valid = list(known)
    valid += [alias for alias, name in ALIASES.items() if name in valid and not alias.endswith("_")]
    for name in names:
        if name not in valid:
            raise InputError(f"Unknown setting --{name}{where}. {nearest(name, valid, '--')}")


def pick(cls: type[Settings], values: Flags) -> Settings:
    """`cls` from those of `values` that it declares."""
    return cls(**{own.attribute: own.parse(values[name]) for name, own in fields_of(cls).items() if name in values})


def build(cls: type[Settings], values: Flags) -> Settings:
    """`cls` from `values`, all of which it must declare."""
    values = canonical_keys(values)
    refuse_unknown(values, fields_of(cls))
    return pick(cls, values)
