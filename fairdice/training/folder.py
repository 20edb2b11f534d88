"""A run's folder: what it holds, and whether it belongs to a given run. Imports no JAX."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import re
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fairdice.base.errors import InputError, listing
from fairdice.base.files import Stored, check_version, check_writable, plain, read_json, write_json, write_text
from fairdice.base.version import __version__
from fairdice.config.compat import flags_before_auto
from fairdice.config.fields import Flags, fields_of
from fairdice.config.presets import read_yaml, to_yaml
from fairdice.config.registry import BUILT_IN, learner_class
from fairdice.config.run import INCIDENTAL, Config, resolve

if TYPE_CHECKING:
    from fairdice.actors.policy import Policy

VERSION = 1
RECORD = "run.json"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
FAILURE = "failure.json"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
DATASET = "dataset.npz"
SWEEP = "sweep.json"
FOLDS = "cross_fit"
FRONT = "front"
OWN_NAMES = (CONFIG, METRICS, SUMMARY, POLICY, CHECKPOINT, DATASET, SWEEP, FOLDS, FRONT)
# Of these, only the data that they give counts.
_BY_FINGERPRINT = ("dataset", "policies", "encoding", "delimiter", "header_row")
_FROM_DATA = ("eval_episodes", "env_name")  # unless given; so are the learner's settings that have no default
_ONLY_PRESENTS = ("base", "config", "tracking", "sweeps", "reports", "cli")
"""The folders whose code cannot change a result. The settings are stored with the run."""


@functools.cache
def code_fingerprint(learner: str, *welfares: str | None) -> str:
    """A hash of the source that decides a run's result."""
    package = Path(__file__).parent.parent
    files = [
        path for path in sorted(package.glob("*/**/*.py")) if path.relative_to(package).parts[0] not in _ONLY_PRESENTS
    ]
    if learner not in BUILT_IN:
        with contextlib.suppress(TypeError, OSError):
            files.append(Path(inspect.getfile(learner_class(learner))))
    modules = (sys.modules.get(name.partition(":")[0]) for name in welfares if name and ":" in name)
    files += [Path(path) for module in modules if (path := getattr(module, "__file__", None))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files if path.is_file())).hexdigest()


def _code_of(settings: Flags) -> str:
    return code_fingerprint(settings["learner"], settings.get("welfare"), settings.get("eval_welfare"))


def fresh_path(parent: str | Path, *words: object) -> Path:
    """A path under `parent` that no other run will pick."""
    name = "-".join(re.sub(r"[^\w.]+", "-", str(word)).strip("-")[:40] for word in words if word)
    return Path(parent).expanduser() / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{uuid.uuid4().hex[:8]}"


class Run:
    """A run on disk."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        """Its folder."""

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @functools.cached_property
    def policy(self) -> "Policy":
        """Read from the folder on first use."""
        from fairdice.actors.policy import load_policy

        return load_policy(self.path)

    @property
    def config(self) -> Flags:
        """Every setting, by the name of its flag."""
        return read_yaml(self.path / CONFIG)

    @property
    def summary(self) -> Stored:
        """The keys of `Summary`. A run of an earlier release may lack some."""
        return read_json(self.path / SUMMARY)

    @property
    def metrics(self) -> list[Stored]:
        """The logged lines. One that a kill cut short is left out."""
        path = self.path / METRICS
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.is_file() else []

    @property
    def record(self) -> Stored:
        record = read_json(self.path / RECORD)
        check_version(self.path, record.get("format_version"), VERSION)
        return record

    def fold(self, number: int) -> "Run":
        """Under `--cross_fit`, the run without that fold. It is removed once this one has its scores."""
        return Run(self.path / FOLDS / str(number))

    @property
    def started(self) -> bool:
        return (self.path / RECORD).is_file() and (self.path / CONFIG).is_file()

    @property
    def finished(self) -> bool:
        """Whether it has its policy and its summary."""
        return (self.path / SUMMARY).is_file() and (self.path / POLICY).is_file()

    @property
    def failure(self) -> str | None:
        """Why training gave no policy, if it did not."""
        return read_json(self.path / FAILURE)["error"] if (self.path / FAILURE).is_file() else None

    @property
    def diverged(self) -> bool:
        """Whether it failed in training, so that the same settings would fail again."""
        return self.failure is not None and not read_json(self.path / FAILURE).get("refused")


def reconcile(run: Run, config: Config) -> Config:
    """The config to train `run` with. A folder that holds a different run is refused.

    A setting that the user gave neither then nor now keeps its stored value, so a new default changes nothing.
    """
    check_writable(run.path / CONFIG)
    if not run.started:
        ours = () if (run.path / RECORD).is_file() else OWN_NAMES
        if clashes := [name for name in ours if (run.path / name).exists()]:
            raise InputError(
                f"{run.path} already holds {listing(clashes)}, and is not this run's folder. Choose another --out."
            )
        return config
    given = {*run.record["given"], *config.given}
    stored = run.config
    named = {name: value for name, value in config.flat().items() if name in given or name in INCIDENTAL}
    if earlier := flags_before_auto(stored, config.run.learner, named):
        own = {name: value for name, value in named.items() if name in config.given or name in INCIDENTAL}
        numeric = resolve({**own, "out": config.run.out, **earlier})
        config = dataclasses.replace(numeric, data=config.data, given=config.given)
    differences = [("learner", stored["learner"], config.run.learner)]
    if stored["learner"] == config.run.learner:
        stored = resolve(stored).flat()
        config = config.replace(**{name: stored[name] for name in stored.keys() - given - INCIDENTAL})
        now = config.identity()
        open_ended = [name for name, field in fields_of(type(config.learner)).items() if field.default is None]
        unset = (name for name in (*_FROM_DATA, *open_ended) if now[name] is None)
        later = {name for name in unset if name not in run.record["given"]}
        differences = [(name, stored[name], now[name]) for name in now if name not in (*later, *_BY_FINGERPRINT)]
    if changed := [f"{name} is {then} there and {now} here" for name, then, now in differences if then != now]:
        raise InputError(
            f"{run.path} holds a different run: {listing(changed)}. Choose another --out, or delete that folder."
        )
    return config


def changes(run: Run, data_fingerprints: Sequence[str]) -> list[str]:
    """Which of "data" and "code" are no longer what the run started with."""
    now = {"data": data_fingerprints, "code": [_code_of(run.config)]}
    record = run.record
    return [name for name, fingerprints in now.items() if record[f"{name}_fingerprint"] not in fingerprints]


def begin(run: Run, config: Config, data_fingerprint: str, held_out: Sequence[object]) -> None:
    """Make the folder this run's. The config is written last, because it marks the run as started."""
    record = {
        "format_version": VERSION,
        "fairdice": __version__,
        "id": uuid.uuid4().hex[:12],
        "given": sorted(config.given),
        "data_fingerprint": data_fingerprint,
        "code_fingerprint": _code_of(config.flat()),
        "holdout_episodes": held_out,
    }
    write_json(run.path / RECORD, record)
    write_text(run.path / CONFIG, to_yaml(config.flat()))


def rewind_metrics(run: Run, step: int) -> None:
    """Keep the lines up to `step`, from where training goes on."""
    write_text(run.path / METRICS, "".join(json.dumps(line) + "\n" for line in run.metrics if line["step"] <= step))


def append_metrics(run: Run, line: Mapping[str, object]) -> None:
    with (run.path / METRICS).open("a") as file:
        file.write(json.dumps(plain(line)) + "\n")
