"""The commands that train."""

import dataclasses
import logging
from collections.abc import Mapping

from fairdice.base.errors import InputError, TrainingError
from fairdice.config.commands import SlurmSettings, SweepSettings
from fairdice.config.evidence import EvidenceSettings, Terms
from fairdice.config.fields import Flags, pick
from fairdice.config.presets import read_yaml
from fairdice.config.registry import learner_name
from fairdice.config.run import resolve
from fairdice.reports.console import print_comparison, print_plan, print_rankings, print_summary
from fairdice.reports.exhibits import exhibits
from fairdice.sweeps.folder import RESULTS, Sweep
from fairdice.sweeps.grid import Plan, plan_sweep
from fairdice.sweeps.ranking import problems, sweep_entries
from fairdice.tracking.observers import watching
from fairdice.training.folder import fresh_path
from fairdice.training.process import configure_process

log = logging.getLogger("fairdice")

_COMPARED = ("cf-fqi", "fqi-unaware", "fqi-full", "random")
_HELD_OUT = 0.3


def train(arguments: list[str], flags: Flags) -> None:
    config = resolve(flags)
    configure_process(config.run.device)
    from fairdice.training.single import train_one

    with watching(True, config.run.wandb, exhibitor=exhibits) as observer:
        run = train_one(config, observer)
    print_summary(run)
    if "tradeoff" in run.summary:
        from fairdice.reports.tradeoff_figures import write_tradeoff

        if path := write_tradeoff(run):
            print(f"The picture is {path}.")


def sweep(arguments: list[str], flags: Mapping[str, list[str]]) -> None:
    plan = plan_sweep(next(iter(arguments), None), flags)
    if plan.settings.dry_run:
        print_plan(plan.configs)
        return
    folder = _run(plan)
    print_rankings(problems(sweep_entries(folder)))
    print(f"Results are in {folder.path / RESULTS}.")


def compare(arguments: list[str], flags: Flags) -> None:
    """A sweep over the four learners with some individuals held out, and its report."""
    if bool(arguments) == ("dataset" in flags) and (arguments or "env_name" not in flags):
        raise InputError("Name the log once. Usage: fairdice compare DATA --out DIR")
    stored = read_yaml(flags["config"]) if "config" in flags else {}
    values = {**stored, **flags, **({"dataset": arguments[0]} if arguments else {})}
    values = values if pick(EvidenceSettings, values).cross_fit else {"holdout": _HELD_OUT, **values}
    out = values.pop("out", None)
    fairness = values.pop("counterfactual", None)
    limit = {"max_unfairness": values.pop("max_unfairness")} if "max_unfairness" in values else {}
    fair = {"counterfactual": fairness or "auto", "unfairness_curve": flags.get("unfairness_curve", True), **limit}
    learners = dict.fromkeys([*_COMPARED, learner_name(values.pop("learner", _COMPARED[0]))])
    configs = [resolve({**values, "learner": _COMPARED[0], **fair})]
    terms = Terms.of(configs[0].flat())
    for name in list(learners)[1:]:
        own: dict[str, object] = {"learner": name, "counterfactual": None, **dict.fromkeys(limit)}
        if name not in _COMPARED:  # whatever it is trained for, its value means what the others' does
            own |= {**fair, "eval_gamma": terms.gamma, "eval_preference": terms.preference}
        configs.append(resolve(values | own))
    if not (configs[0].run.holdout or configs[0].evidence.cross_fit):
        raise InputError("compare scores individuals that training has not seen, so --holdout must be above 0.")
    configs = [dataclasses.replace(config, ignored=()) for config in configs]
    folder = _run(Plan(SweepSettings(out=out), SlurmSettings(), configs), all_or_none=True)
    from fairdice.reports.page import write_report

    for settings in problems(sweep_entries(folder)).values():
        print_comparison(settings)
    print(f"\nThe report is {write_report([folder.path])}.")


def _run(plan: Plan, all_or_none: bool = False) -> Sweep:
    folder = Sweep(plan.settings.out or fresh_path(plan.configs[0].run.save_path, "sweep"))
    devices = {config.run.device for config in plan.configs}
    configure_process("cpu" if devices == {"cpu"} or plan.settings.executor != "local" else None, all_cores=True)
    from fairdice.sweeps.running import run_sweep

    log.info(f"The sweep's folder is {folder.path}.")
    points = run_sweep(plan, folder, progress=True, exhibitor=exhibits)
    failed = [point for point in points if not point.run.finished]
    if len(failed) == len(points) or (all_or_none and any(not point.run.diverged for point in failed)):
        kind = TrainingError if failed[0].run.diverged else InputError
        raise kind(f"{len(failed)} of {len(points)} points gave no policy. The first: {failed[0].run.failure}")
    if failed:
        log.warning(
            f"{len(failed)} of {len(points)} points failed. The first, {failed[0].run.path.name}: "
            f"{failed[0].run.failure}"
        )
    return folder
