"""The one way in for every log: recognise it by content, filter it, and check that it fits."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairdice.base.errors import InputError
from fairdice.base.machine import memory_bytes
from fairdice.config.data import ReadSettings
from fairdice.config.fields import Flags, build, fields_of, refuse_unknown
from fairdice.data import d4morl
from fairdice.data.dataset import Dataset
from fairdice.data.labels import as_numbers
from fairdice.data.task import Task
from fairdice.readers.adapting import apply_settings
from fairdice.readers.filters import Source, check_fits, choose_episodes
from fairdice.readers.formats.flat import KEYS, LABELLED, OBSERVATIONS, FlatSource
from fairdice.readers.formats.layouts import ALIASES, BOUNDARIES
from fairdice.readers.formats.native import DESCRIPTION, open_native
from fairdice.readers.formats.npz import Npz
from fairdice.readers.formats.pickles import PickleSource

if TYPE_CHECKING:
    import pandas as pd

# Training holds the log as read (often float64) and a float32 copy, so the copy may take this share of memory.
HOST_SHARE = 0.25
_QUICKLY_VERIFIED = 2**26  # a larger file opens unread, and is compared with its checksums before training
_TABLE_SETTINGS = (
    *(name for name in fields_of(ReadSettings) if name.endswith(("_column", "_columns"))),
    *("layout", "decimal", "date_format", "encoding", "delimiter", "header_row"),
)
_APPLIES_TO = dict.fromkeys(_TABLE_SETTINGS, ("table",)) | {
    "horizon": ("npz", "hdf5", "pickle"),
    "d4rl_objectives": ("hdf5",),
}


def missing_file(path: object) -> InputError:
    """The error for a dataset that is not there, with how to get the public ones."""
    named = d4morl.FILE_NAME.search(str(path))
    flags = (
        "--env_name {} --quality {} --preference_dist {}".format(*named.groups())
        if named
        else "--env_name MO-Hopper-v2"
    )
    return InputError(
        f"There is no dataset at {path}. `fairdice fetch {flags}` downloads D4MORL's into datasets/, "
        "`fairdice collect` makes one, and datasets/README.md says how to get D4RL and Minari data."
    )


def kind_of(path: Path) -> str:
    """native, npz, hdf5, pickle, minari or table."""
    if not path.is_file() or path.name in ("main_data.hdf5", "metadata.json"):
        from fairdice.readers.formats.minari import find_minari

        if find_minari(path):
            return "minari"
        if path.is_dir():
            raise InputError(f"{path} is a folder, and not a Minari dataset. Name a file in it.")
        if not path.exists():
            raise missing_file(path)
    with path.open("rb") as file:
        head = file.read(8)
    if not head:
        raise InputError(f"{path} is empty.")
    if head.startswith(b"PK\x03\x04") or head.startswith(b"PK\x05\x06"):
        members = Npz(path)
        if "[Content_Types].xml" in members or "mimetype" in members:
            raise InputError(f"{path} is a spreadsheet workbook. Export the sheet as CSV.")
        return "native" if DESCRIPTION in members else "npz"
    if head.startswith(b"\x89HDF"):
        return "hdf5"
    if head.startswith(b"\x93NUMPY"):
        raise InputError(f"{path} holds a single array. A log needs several: save them with numpy.savez.")
    return "pickle" if head.startswith((b"\x80", b"(lp", b"(dp", b"cos\n", b"cposix\n", b"c__builtin__\n")) else "table"


@contextlib.contextmanager
def _opened(path: Path, kind: str, settings: ReadSettings, task: Task | None, thorough: bool) -> Iterator[Source]:
    if kind in ("native", "npz"):
        file = Npz(path)
        file.check_size(file if kind == "native" else (*KEYS, *ALIASES, *BOUNDARIES), settings.memory_gb)
        yield open_native(file) if kind == "native" else FlatSource(file, str(path), "flat arrays (.npz)", settings)
        if thorough or path.stat().st_size <= _QUICKLY_VERIFIED:
            file.verify()
    elif kind == "pickle":
        with path.open("rb") as pickled:
            yield PickleSource(pickled, path, settings)
    elif kind == "table":
        from fairdice.readers.tables.files import read_cells
        from fairdice.readers.tables.steps import read_table

        yield read_table(read_cells(path, settings), settings, task)
    else:
        import h5py

        from fairdice.readers.formats.hdf5 import open_hdf5
        from fairdice.readers.formats.minari import MinariSource, find_minari

        try:
            if kind == "minari":
                yield MinariSource(find_minari(path) or path, settings)
            else:
                with h5py.File(path, "r") as container:
                    yield open_hdf5(container, path, settings)
        except (OSError, KeyError) as error:
            raise InputError(f"{path} is cut off or damaged ({error}). Copy or download it again.") from error


def _refuse_foreign_settings(settings: ReadSettings, kind: str, name: str) -> None:
    for flag, kinds in _APPLIES_TO.items():
        if getattr(settings, flag) is not None and kind not in kinds:
            raise InputError(
                f"--{flag} is for {' or '.join(kinds)} files, but {name} is of the kind {kind}. Leave it out."
            )


def narrow(source: Source, settings: ReadSettings, name: str, budget: float | None = None) -> Dataset:
    """The episodes of `source` that the filters keep, with the other settings applied."""
    episodes = choose_episodes(source, settings)
    if settings.memory_gb:
        budget = settings.memory_gb * 1e9
    elif not (isinstance(source, Dataset) and budget is None):  # a mapped file takes no memory until training
        budget = min(budget or np.inf, HOST_SHARE * memory_bytes())
    if budget:
        check_fits(source, episodes, budget, name)
    return apply_settings(source.select(episodes), settings)


def read_dataset(
    path: str | Path, settings: ReadSettings, budget: float | None = None, task: Task | None = None
) -> Dataset:
    """Read any log. `budget` is the room on the device that will train on it, in bytes.

    A table is read in the terms of `task`, if it is for a policy.
    """
    path = Path(path).expanduser()
    kind = kind_of(path)
    _refuse_foreign_settings(settings, kind, str(path))
    with _opened(path, kind, settings, task, thorough=budget is not None) as source:
        dataset = narrow(source, settings, str(path), budget)
    if kind == "native":
        before = dataset.reading.get("format", "collected")
        dataset = dataset.replace(
            reading={
                **dataset.reading,
                "format": "native",
                "converted from": dataset.reading.get("converted from", before),
            }
        )
    return dataset


def _without_environment(values: Flags) -> ReadSettings:
    settings = build(ReadSettings, values)
    if settings.env_name or settings.env_kwargs or settings.quality:
        raise InputError("Give env_name, env_kwargs and quality to fairdice.train, not to the dataset.")
    return settings


def from_dataset(dataset: Dataset, settings: ReadSettings, budget: float | None) -> Dataset:
    """What `read_dataset` would give for a saved copy of `dataset`."""
    _refuse_foreign_settings(settings, "native", "a Dataset")
    return narrow(dataset, settings, "The dataset", budget)


def _array(key: str, given: object) -> object:
    if isinstance(given, Mapping) and key in OBSERVATIONS:
        return given
    if isinstance(given, list | tuple) and given and key in OBSERVATIONS and isinstance(given[0], Mapping):
        return {name: _array(key, [row.get(name) for row in given]) for name in given[0]}
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(
            f"{key} has rows of unequal length. If it has an array for each episode, join those with "
            f"numpy.concatenate, and flag each episode's last row ({error})."
        ) from error
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        array = np.where(np.ma.getmaskarray(given), np.array(None), array)
    return array if key in (*LABELLED, "episode_ids") else as_numbers(array, key)


def from_arrays(keywords: Flags) -> Dataset:
    keys = (*KEYS, *BOUNDARIES, *ALIASES)
    refuse_unknown(keywords.keys() - ALIASES.keys(), [*KEYS, *BOUNDARIES, *fields_of(ReadSettings), "minimize"])
    settings = _without_environment({key: value for key, value in keywords.items() if key not in keys})
    _refuse_foreign_settings(settings, "npz", "this log")
    arrays = {key: _array(ALIASES.get(key, key), keywords[key]) for key in keys if keywords.get(key) is not None}
    return narrow(FlatSource(arrays, "The log", "flat arrays", settings), settings, "The log")


def from_frame(frame: "pd.DataFrame", keywords: Flags, task: Task | None = None) -> Dataset:
    from fairdice.readers.tables.cells import frame_cells, without_blank_rows
    from fairdice.readers.tables.steps import read_table

    settings = _without_environment(keywords)
    _refuse_foreign_settings(settings, "table", "a DataFrame")
    return narrow(read_table(without_blank_rows(frame_cells(frame)), settings, task), settings, "The DataFrame")
