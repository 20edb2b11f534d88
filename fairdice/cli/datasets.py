"""The commands that read and make datasets."""

import json
import logging
from pathlib import Path

from fairdice import api
from fairdice.base.errors import InputError, listing
from fairdice.base.files import check_writable, plain
from fairdice.cli.outputs import output_path
from fairdice.config.commands import CollectSettings, ConvertSettings, FetchSettings, Output, OwnLearner, Printing
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.config.data import ReadSettings
from fairdice.config.fields import Flags, pick
from fairdice.config.registry import learner_class, learner_name
from fairdice.data.d4morl import ROBOTS, robot_name
from fairdice.data.dataset import Dataset
from fairdice.diagnostics.checkup import describe
from fairdice.readers.loading import kind_of
from fairdice.reports.console import print_inspection, print_preprocessing
from fairdice.tracking.observers import watching
from fairdice.training.inputs import load
from fairdice.training.process import configure_process
from fairdice.transforms.allowed import join_allowed, split_allowed
from fairdice.transforms.missing import fill_missing

log = logging.getLogger("fairdice")


def _is_native(path: Path) -> bool:
    try:
        return kind_of(path) == "native"
    except InputError:
        return False


def _report_written(dataset: Dataset, path: Path, *warnings: str) -> None:
    for warning in (*dataset.warnings, *warnings):
        log.warning(warning)
    provenance = f" ({dataset.task.provenance})" if dataset.task.provenance else ""
    print(f"Wrote {dataset.episodes:,} episodes and {len(dataset):,} steps to {path}{provenance}.")


def inspect(arguments: list[str], flags: Flags) -> None:
    found = plain(describe(load(arguments[0], pick(ReadSettings, flags))))
    if pick(Printing, flags).json:
        print(json.dumps(found, indent=2))
    else:
        print_inspection(found)


def _made_fair(dataset: Dataset, settings: CounterfactualSettings, seed: int) -> Dataset:
    configure_process()
    from fairdice.counterfactual.preprocessing import preprocess

    plain, allowed = split_allowed(dataset)
    fair, how = preprocess(fill_missing(plain)[0], settings, seed, drawn=True)
    print_preprocessing(how.about)
    return fair if allowed is None else join_allowed(fair, dataset.task.allowed_columns, allowed)


def convert(arguments: list[str], flags: Flags) -> None:
    output = pick(Output, flags)
    minari = pick(ConvertSettings, flags).format == "minari"
    if minari and output.out and Path(output.out).exists():
        raise InputError(f"{output.out} already exists, and a Minari dataset needs a new folder. Choose another --out.")
    path = output_path(output, _is_native, arguments[0])
    reading = pick(ReadSettings, flags)
    fairness = pick(CounterfactualSettings, flags)
    dataset = load(arguments[0], reading)
    if fairness.max_unfairness is not None:
        raise InputError("--max_unfairness limits a trained policy, so it belongs to `train` and `compare`.")
    if fairness.counterfactual and dataset.task.censored:
        raise InputError("A censored outcome has no counterfactual to write. Pass --counterfactual to `train` instead.")
    if fairness.counterfactual:
        dataset = _made_fair(dataset, fairness, reading.data_seed)
    if minari:
        from fairdice.readers.formats.minari import write_minari

        _report_written(dataset, path, *write_minari(dataset, path))
    else:
        dataset.save(path)
        _report_written(dataset, path)


def collect(arguments: list[str], flags: Flags) -> None:
    settings = pick(CollectSettings, flags)
    path = output_path(pick(Output, flags), _is_native)
    if learner := pick(OwnLearner, flags).learner:
        learner_class(learner_name(learner))
    dataset = api.collect(**vars(settings), progress=True)
    dataset.save(path)
    _report_written(dataset, path)


def fetch(arguments: list[str], flags: Flags) -> None:
    from fairdice.readers.fetching.sources import fetch_dataset, fetch_policies

    settings = pick(FetchSettings, flags)
    robot = robot_name(settings.env_name)
    folder = Path(settings.data_dir).expanduser()
    if robot is None:
        raise InputError(
            f"--env_name must be one of {listing(ROBOTS)}, not {settings.env_name}. `fairdice collect` makes other "
            "data."
        )
    check_writable(folder / robot)
    with watching(True) as observer:
        if settings.policies:
            path = fetch_policies(robot, folder, settings.url, observer.stage("Downloading"))
        else:
            path = fetch_dataset(
                robot, settings.quality, settings.preference_dist, folder, settings.url, observer.stage("Downloading")
            )
    print(f"{path} is ready.")
