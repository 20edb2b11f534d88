"""Where D4MORL's datasets and behaviour policies are published, and turning the latter into plain arrays."""

import html
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.base.files import PARTIAL_SUFFIX
from fairdice.config.data import ReadSettings
from fairdice.data.d4morl import official_file
from fairdice.readers.fetching.download import download, read_page
from fairdice.readers.fetching.torch_files import read_state_dict
from fairdice.readers.formats.npz import write_npz
from fairdice.readers.formats.pickles import PickleSource
from fairdice.readers.formats.unpickling import Record, SafeUnpickler

DRIVE_FOLDER = "1wfd6BwAu-hNLC9uvsI1WPEOmPpLQVT9k"
DRIVE_LISTING = "https://drive.google.com/embeddedfolderview?id={}"
DRIVE_FILE = "https://drive.usercontent.google.com/download?id={}&export=download&confirm=t"
# The authors later moved the folder out of their repository, so the commit is pinned.
POLICIES = "https://raw.githubusercontent.com/baitingzbt/PEDA/fbb8bab70116d63f1999dde3df6665d938d1d30c/data_generation/Precomputed_Results"
_LINK = re.compile(r'<a\b[^>]*href="[^"]*/(?:file/d|folders)/([-\w]+)[^"]*"[^>]*>(.*?)</a>', re.DOTALL)
_LAYERS = {"1": "base.actor.0", "2": "base.actor.2", "3": "dist.fc_mean"}
_CONNECTIONS = 8

Progress = Callable[[float], None]


def _drive_entries(folder: str) -> dict[str, str]:
    page = read_page(DRIVE_LISTING.format(folder))
    return {html.unescape(re.sub(r"<[^>]*>", "", text)).strip(): id for id, text in _LINK.findall(page)}


def _drive_url(relative: str) -> str:
    *folders, name = relative.split("/")
    entries = _drive_entries(DRIVE_FOLDER)
    for folder in ("data", *folders):
        if folder in entries:
            entries = _drive_entries(entries[folder])
    if name not in entries:
        raise InputError(
            f"The authors' Google Drive folder does not list {name}; not every combination is hosted. It lists: "
            f"{listing(entries, 12) or 'nothing'}. `fairdice fetch --policies`, then `fairdice collect`, "
            "regenerates any."
        )
    return DRIVE_FILE.format(entries[name])


def fetch_dataset(robot: str, quality: str, spread: str, folder: Path, mirror: str | None, progress: Progress) -> Path:
    relative = official_file(robot, quality, spread)
    path = folder / relative

    def check(partial: Path) -> None:
        with partial.open("rb") as file:
            PickleSource(file, path, ReadSettings())

    if not path.exists():
        download(f"{mirror.rstrip('/')}/{relative}" if mirror else _drive_url(relative), path, check, progress)
    return path


def fetch_policies(robot: str, folder: Path, mirror: str | None, progress: Progress) -> Path:
    path = folder / "pgmorl" / f"{robot}.npz"
    if path.exists():
        return path
    base = f"{(mirror or POLICIES).rstrip('/')}/{robot.removeprefix('MO-')}/final"
    originals = path.with_name(f".{robot}{PARTIAL_SUFFIX}")
    download(f"{base}/objs.txt", originals / "objs.txt", _read_returns)
    returns = _read_returns(originals / "objs.txt")

    def get(index: int) -> dict[str, np.ndarray]:
        weights = originals / f"EP_policy_{index}.pt"
        statistics = originals / f"EP_env_params_{index}.pkl"
        download(f"{base}/{weights.name}", weights, read_weights)
        download(f"{base}/{statistics.name}", statistics, read_statistics)
        return read_weights(weights) | read_statistics(statistics)

    policies = []
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        for policy in pool.map(get, range(len(returns))):
            policies.append(policy)
            progress(len(policies) / len(returns))
    arrays = {key: np.stack([policy[key] for policy in policies]).astype(np.float32) for key in policies[0]}
    write_npz(path, {**arrays, "objectives": returns, "source_index": np.arange(len(returns))})
    shutil.rmtree(originals)
    return path


def _read_returns(path: Path) -> np.ndarray:
    try:
        returns = np.array([[float(value) for value in line.split(",")] for line in path.read_text().split()])
    except ValueError as error:
        raise InputError(f"{path.name} is not a table of returns ({error}).") from error
    if not returns.size:
        raise InputError(f"{path.name} lists no policies.")
    return returns


def read_weights(path: Path) -> dict[str, np.ndarray]:
    state = read_state_dict(path)
    try:
        return {
            f"{key}{layer}": state[f"{name}.{part}"]
            for layer, name in _LAYERS.items()
            for key, part in (("w", "weight"), ("b", "bias"))
        }
    except KeyError as error:
        raise InputError(f"{path.name} is not a PGMORL policy: it lacks {error}.") from error


def read_statistics(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        stored = SafeUnpickler(
            file, path.name, {("baselines.common.running_mean_std", "RunningMeanStd"): Record}
        ).load()
        try:
            return {"obs_mean": stored["ob_rms"].mean.read(file), "obs_var": stored["ob_rms"].var.read(file)}
        except (KeyError, AttributeError, TypeError) as error:
            raise InputError(f"{path.name} holds no observation statistics ({error!r}).") from error
