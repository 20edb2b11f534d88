"""The native dataset format: a `Dataset`'s arrays and a JSON description in an uncompressed .npz."""

import json
from pathlib import Path

import numpy as np

from fairdice.base.errors import InputError
from fairdice.base.files import check_version
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.readers.formats.npz import Npz, write_npz

VERSION = 2
DESCRIPTION = "fairdice"
_ROW_FIELDS = ("observations", "actions", "rewards", "successors")
_FIELDS = {name: name for name in (*_ROW_FIELDS, "extra_observations", "episode_starts", "episode_ids")}
_FIELDS |= {name: name for name in ("propensities", "calendar")}
_FIELDS |= {name: f"episode_{name}" for name in ("terminated", "preferences", "groups", "clusters", "outlived")}


def write_native(dataset: Dataset, path: str | Path) -> None:
    about = {
        "format_version": VERSION,
        "task": dataset.task.to_json(),
        "reading": dataset.reading,
        "warnings": dataset.warnings,
    }
    arrays = {key: array for name, key in _FIELDS.items() if (array := getattr(dataset, name)) is not None}
    # The two flags are redundant. They let other tools read the file as flat arrays.
    flags = {"terminals": dataset.terminals, "timeouts": dataset.timeouts}
    write_npz(Path(path), {DESCRIPTION: np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays, **flags})


def open_native(file: Npz) -> Dataset:
    """Map the file without reading its rows."""
    try:
        about = json.loads(file[DESCRIPTION].tobytes())
        check_version(file.path, about["format_version"], VERSION)
        dataset = Dataset(
            task=Task.from_json(about["task"]),
            reading=about["reading"],
            warnings=tuple(about["warnings"]),
            **{name: file[key] for name, key in _FIELDS.items() if key in file},  # type: ignore[arg-type]
        )
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(f"{file.path} is a damaged fairdice dataset ({error!r}).") from error
    rows = {name: len(getattr(dataset, name)) for name in _ROW_FIELDS}
    if {*rows.values()} != {dataset.episode_starts[-1]} or len(dataset.lengths) != dataset.episodes:
        raise InputError(
            f"{file.path} is damaged: its episodes cover {dataset.episode_starts[-1]} rows, but it has {rows}."
        )
    return dataset
