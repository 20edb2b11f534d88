"""The description of a task, which travels with its datasets and policies."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairdice.base.errors import InputError, listing, nearest
from fairdice.base.files import Stored
from fairdice.data.labels import Label, as_numbers, encode_labels, label_array
from fairdice.data.labels import tidy_label as tidy_label
from fairdice.data.parts import Part

MOST_ACTIONS = 10_000
MOST_MODELLED_ACTIONS = 500


@dataclass(frozen=True)
class ActionSpace:
    """Discrete actions have `labels`, and are stored as positions among them. Continuous ones have bounds."""

    labels: tuple[Label, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    vectors: tuple[tuple[float, ...], ...] = ()
    """The numbers that each label stands for, where the log spells a discrete action as several."""

    @classmethod
    def of_vectors(cls, rows: Sequence[Sequence[float]]) -> "ActionSpace":
        """The vector (0, 2) gets the label 0|2."""
        vectors = tuple(tuple(int(entry) if entry % 1 == 0 else float(entry) for entry in row) for row in rows)
        return cls(tuple("|".join(map(str, row)) if len(row) > 1 else row[0] for row in vectors), vectors=vectors)

    @property
    def discrete(self) -> bool:
        return bool(self.labels)

    @property
    def size(self) -> int:
        return len(self.labels or self.low)

    @property
    def widths(self) -> set[int]:
        """How many entries an action may be given in."""
        return {1, *map(len, self.vectors[:1])} if self.discrete else {self.size}

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """Stored actions as their labels, or in the task's units."""
        return label_array(self.labels)[stored] if self.discrete else stored

    def spell(self, stored: np.ndarray) -> np.ndarray:
        """Stored actions as the log spells them."""
        return np.array(self.vectors)[stored] if self.vectors else self.decode(stored)

    def respell(self, decoded: np.ndarray) -> np.ndarray:
        """From what `decode` gives to what `spell` does."""
        return self.spell(self.encode(decoded, "The action")) if self.vectors else decoded

    def encode(self, spelled: np.ndarray, what: str) -> np.ndarray:
        """The inverse of `decode`, and of `spell`."""
        if not spelled.ndim or int(np.prod(spelled.shape[1:])) not in self.widths:
            raise InputError(f"{what} has shape {spelled.shape}, but the task's actions are {self}.")
        if self.discrete and spelled.size == len(spelled):
            return encode_labels(spelled.reshape(-1), self.labels, what)
        if spelled.dtype.kind in "US":
            raise InputError(f"{what} holds text, but the task's actions are {self}.")
        numbers = as_numbers(spelled, what).reshape(len(spelled), max(self.widths))
        if not (finite := np.isfinite(numbers).all(axis=1)).all():
            raise InputError(f"{what} is missing, or is not finite, in row {finite.argmin()}.")
        if not self.discrete:
            return numbers.astype(np.result_type(numbers, np.float32), copy=False)
        rows, inverse = np.unique(numbers, axis=0, return_inverse=True)
        names = np.array(ActionSpace.of_vectors(rows.tolist()).labels)
        return encode_labels(names, ActionSpace.of_vectors(self.vectors).labels, what)[inverse]

    def adopt(self, stored: np.ndarray, theirs: "ActionSpace", what: str) -> np.ndarray:
        """Actions that are stored for `theirs`, as this space stores them."""
        return self.encode(theirs.decode(stored) if self.discrete and not self.vectors else theirs.spell(stored), what)

    def __str__(self) -> str:
        if self.discrete:
            return f"{self.size} choices ({listing(self.labels)})"
        ranges = listing(dict.fromkeys(f"{low:g} to {high:g}" for low, high in zip(self.low, self.high, strict=True)))
        return f"{self.size} continuous ({ranges})"


@dataclass(frozen=True)
class Levels:
    """A column of categories."""

    name: str
    values: tuple[Label, ...]


@dataclass(frozen=True)
class Notation:
    """What a table showed of how it is written. It settles what a later table's own cells leave open."""

    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    layout: str | None = None
    first_step: float | None = None
    """The number with which every episode began."""


@dataclass(frozen=True)
class Columns:
    """Which columns of a table a log came from, so that a policy reads new tables the same way."""

    episode: str | None
    time: str | None
    states: tuple[str, ...]
    actions: tuple[str, ...]
    rewards: tuple[str, ...]
    terminal: str | None = None
    timeout: str | None = None
    sensitive: tuple[str, ...] = ()
    categories: tuple[Levels, ...] = ()
    """The state columns that are one-hot encoded."""
    allowed: tuple[str, ...] = ()
    """For each action, the column that says where it is allowed. These end each observation."""
    propensity: str | None = None
    cluster: str | None = None
    notation: Notation = dataclasses.field(default=Notation(), compare=False)

    @property
    def marks_episodes(self) -> bool:
        """If not, each row is a whole episode."""
        return bool(self.episode or self.terminal or self.timeout)

    def entries(self) -> list[tuple[str, str]]:
        """The column and the name of each entry of an observation."""
        levels = {column.name: column.values for column in self.categories}
        return [
            (name, feature)
            for name in (*self.states, *self.allowed)
            for feature in ([f"{name}={value}" for value in levels[name]] if name in levels else [name])
        ]

    def features(self) -> list[str]:
        return [feature for _, feature in self.entries()]


@dataclass(frozen=True)
class Measuring:
    """How a policy's welfare measures returns. Each tuple covers the objectives that count, group after group."""

    across: int | None = None
    """The sensitive column whose groups each have objectives of their own."""
    reference: tuple[float | None, ...] = ()
    """What is taken off each raw return, where the user named it."""
    unit: tuple[float, ...] = ()
    """What each is then divided by. If empty, the task's declared scale serves in place of both."""
    cost_reference: tuple[float, ...] = ()
    """What is taken off after that, for a welfare that needs positive returns."""


@dataclass(frozen=True)
class Task:
    """What a log's numbers mean. Hashable, so that compiled code can treat it as static."""

    observation_shape: tuple[int, ...]
    actions: ActionSpace
    objectives: tuple[str, ...]
    env_name: str | None = None
    env_kwargs: str = "{}"
    """JSON."""
    quality: str | None = None
    preference_dist: str | None = None
    provenance: str | None = None
    reward_offset: tuple[float, ...] | None = None
    """With `reward_scale`, the declared scale for scoring: (reward - offset) / scale at each step."""
    reward_scale: tuple[float, ...] | None = None
    scored: tuple[int, ...] | None = None
    """The objectives that count, where not all do."""
    minimised: tuple[int, ...] = ()
    """Objectives whose sign was flipped on reading."""
    carry_missing: bool = False
    """Observations may hold NaN, to be filled from earlier steps."""
    origin: tuple[float, ...] = ()
    """For a policy: what is taken off each entry of an observation before it is rounded to float32."""
    censored: bool = False
    """Rewards may hold NaN, where a person was lost to follow-up."""
    flagged: tuple[int, ...] = ()
    """Once filled: the entries whose indicators of being missing end the observation."""
    least_preference: tuple[float, ...] | None = None
    """For a preference-conditioned policy: the least weight that its data gives each objective."""
    frame_stack: int = 1
    """How many recent observations a policy needs, unless --frame_stack says otherwise."""
    arms: int = 1
    """After counterfactual preprocessing: the number of levels whose states an observation joins."""
    sensitive: tuple[Levels, ...] = ()
    columns: Columns | None = None
    measuring: Measuring = Measuring()
    parts: tuple[Part, ...] = ()
    """What was joined into an observation, where that came as a dictionary, a tuple or a choice."""

    def replace(self, **changes: Any) -> "Task":
        return dataclasses.replace(self, **changes)

    @property
    def counted(self) -> list[int]:
        """Positions of the objectives that training and welfare use."""
        return list(self.scored or range(len(self.objectives)))

    @property
    def counted_names(self) -> list[str]:
        return [self.objectives[position] for position in self.counted]

    @property
    def compared_groups(self) -> Levels | None:
        return None if self.measuring.across is None or not self.sensitive else self.sensitive[self.measuring.across]

    @property
    def welfare_names(self) -> list[str]:
        """Of the objectives that its welfare compares."""
        if not (groups := self.compared_groups):
            return self.counted_names
        return [f"{name}:{value}" for value in groups.values for name in self.counted_names]

    @property
    def one_decision(self) -> bool:
        """Whether it came from a table in which each person has one row."""
        return self.columns is not None and not self.columns.marks_episodes

    @property
    def allowed_columns(self) -> tuple[str, ...]:
        return self.columns.allowed if self.columns else ()

    def spell_groups(self, groups: np.ndarray) -> np.ndarray:
        """(E, C) positions among the sensitive values, as the log spells them."""
        return np.stack([np.array(c.values, object)[g] for c, g in zip(self.sensitive, groups.T, strict=True)], axis=1)

    def feature_names(self) -> list[str]:
        """Of a flat observation's entries."""
        return self.columns.features() if self.columns else [f"state{i + 1}" for i in range(self.observation_shape[0])]

    def feature_sources(self) -> list[str]:
        """The column that each of those came from."""
        return [column for column, _ in self.columns.entries()] if self.columns else self.feature_names()

    @property
    def signs(self) -> np.ndarray:
        """What multiplies a raw reward to give the stored one. (K,)."""
        return np.where(np.isin(np.arange(len(self.objectives)), self.minimised), -1, 1).astype(np.int8)

    def declared_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Offset and scale for every objective; 0 and 1 where the task declares none."""
        count = len(self.objectives)
        return np.array(self.reward_offset or [0.0] * count), np.array(self.reward_scale or [1.0] * count)

    def find_objectives(self, names: Sequence[str], flag: str) -> tuple[int, ...]:
        """Positions of objectives given by name, in any letter case, or by position."""
        known = {str(position): position for position in range(len(self.objectives))}
        known |= {name.lower(): position for position, name in enumerate(self.objectives)}
        known |= {name: position for position, name in enumerate(self.objectives)}
        positions = []
        for name in names:
            position = known.get(name, known.get(name.lower()))
            if position is None:
                raise InputError(
                    f"--{flag} names {name!r}, but the objectives are {listing(self.objectives)} "
                    f"(or 0 to {len(self.objectives) - 1}). {nearest(name, self.objectives)}"
                )
            if position in positions:
                raise InputError(f"--{flag} names {name!r} twice.")
            positions.append(position)
        return tuple(positions)

    def __str__(self) -> str:
        name = f"{self.env_name}: " if self.env_name else ""
        shapes = f"observations of shape {self.observation_shape}, actions {self.actions}"
        return f"{name}{shapes}, {len(self.objectives)} objectives"

    def to_json(self) -> Stored:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: Stored) -> "Task":
        def tupled(value: object) -> object:
            return tuple(map(tupled, value)) if isinstance(value, list | tuple) else value

        def frozen(values: Stored) -> Stored:
            return {name: tupled(value) for name, value in values.items()}

        def levels(columns: Sequence[Stored]) -> tuple[Levels, ...]:
            return tuple(Levels(**frozen(column)) for column in columns)

        parts = {"actions": ActionSpace(**frozen(stored["actions"])), "sensitive": levels(stored["sensitive"])}
        parts["measuring"] = Measuring(**frozen(stored.get("measuring", {})))
        parts["parts"] = tuple(Part(**frozen(part)) for part in stored.get("parts", ()))
        if table := stored["columns"]:
            nested = {"categories": levels(table["categories"]), "notation": Notation(**table.get("notation", {}))}
            parts["columns"] = Columns(**{**frozen(table), **nested})
        return cls(**{**frozen(stored), **parts})


def matching(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """Which of our columns each of theirs stands for: by name if they have the same names, else by position."""
    by_name = {name.lower(): name for name in ours} | {name: name for name in ours}
    found = [by_name.get(name, by_name.get(name.lower(), "")) for name in theirs]
    return found if {*found} == {*ours} else list(ours)


def numbered_objectives(count: int) -> tuple[str, ...]:
    return tuple(f"reward_{position}" for position in range(count))


def check_same_task(ours: Task, theirs: Task, our_name: str, their_name: str) -> None:
    """Refuse two tasks that are named differently or whose shapes disagree."""
    renamed = ours.env_name and theirs.env_name and ours.env_name != theirs.env_name
    if ours.parts and theirs.parts and [own.path for own in ours.parts] != [own.path for own in theirs.parts]:
        raise InputError(
            f"{our_name} has {listing(part.name for part in ours.parts)}, but {their_name} has "
            f"{listing(part.name for part in theirs.parts)}."
        )
    if (
        renamed
        or ours.observation_shape != theirs.observation_shape
        or not ours.actions.widths & theirs.actions.widths
        or len(ours.objectives) != len(theirs.objectives)
    ):
        raise InputError(f"{our_name} is for one task ({ours}), but {their_name} is another ({theirs}).")


def check_same_order(ours: Task, world: Task) -> None:
    """An environment's entries are matched by position. Refuse columns that are named after them in another order."""
    entries = [str(part.path[-1]) for part in world.parts if part.path and isinstance(part.path[-1], str)]
    for flag, names, theirs in (
        ("reward_columns", ours.objectives, world.objectives),
        ("state_columns", ours.columns.states if ours.columns else (), entries),
    ):
        alike = ([own for own in names if f"_{own}".lower().endswith(f"_{name}".lower())] for name in theirs)
        wanted = [found[0] for found in alike if len(found) == 1]
        if wanted != sorted(wanted, key=names.index):
            raise InputError(
                f"{world.env_name} gives {listing(theirs)} in that order, but the log has {listing(names)}. Train with "
                f"--{flag} in the environment's order."
            )
