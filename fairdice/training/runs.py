"""Training runs that share one dataset. A single run is a sweep of one."""

import collections
import itertools
import logging
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import jax

from fairdice.base.errors import InputError, listing
from fairdice.config.evidence import Terms
from fairdice.config.fields import values_of
from fairdice.config.registry import learner_class
from fairdice.config.replication import script_warnings
from fairdice.config.run import Config
from fairdice.config.welfare import ALPHA_FAIR
from fairdice.data.checks import check_action_count
from fairdice.data.dataset import Dataset
from fairdice.diagnostics.checkup import NO_NASH_WELFARE
from fairdice.evaluation.scores import unit_warnings
from fairdice.maths.arrays import full_precision
from fairdice.training import engine, folder
from fairdice.training.checkpoint import Checkpoint, checkpoint_step, load_checkpoint, save_checkpoint
from fairdice.training.devices import data_budget, find_devices, runs_per_device
from fairdice.training.finishing import finish_group, plan_evaluation
from fairdice.training.folder import Run
from fairdice.training.inputs import obtain
from fairdice.training.loop import Member, train_group
from fairdice.training.observer import Observer
from fairdice.training.preparation import Prepared, prepare
from fairdice.welfare.catalogue import import_welfares

log = logging.getLogger("fairdice")


@dataclass
class Point:
    """A run to train, with a located and reconciled config. Training fills in the rest."""

    run: Run
    config: Config
    error: Exception | None = None
    changed: Sequence[str] = ()
    """Which of its data and code have changed since it started."""
    warnings: tuple[str, ...] = ()


def train_points(
    points: Sequence[Point],
    observer: Observer,
    given: Dataset | None = None,
    group_size: int | None = None,
    claim: Callable[[Point], bool] | None = None,
) -> None:
    """Finish `points`, which must share their `data_key`. A point's own failure goes into its `error`.

    With `claim`, they are trained one at a time, and only those that it grants.
    """
    devices = find_devices(points[0].config.run.device)
    for point in points:
        import_welfares(point.config.flat())
    with jax.default_device(devices[0]), full_precision():
        config = points[0].config
        dataset = obtain(config, data_budget(devices[0]), observer.stage("Getting data"), given).replace(table=None)
        observer.stage("Preparing the data")
        prepared = prepare(dataset, config)
        del dataset  # a large log need not stay on the host
        families = collections.defaultdict(list)
        for point in points:
            try:
                if _admit(point, prepared):
                    families[_compilation_key(point)].append(point)
            except InputError as error:
                point.error = error
                observer.end(point.run, error)
        for warning in dict.fromkeys(
            warning for family in families.values() for point in family for warning in point.warnings
        ):
            log.warning(warning)
        admitted = itertools.chain(*families.values())
        for family in ([point] for point in admitted if claim(point)) if claim else families.values():
            if prepared.folds is not None:
                _train_folds(family, prepared, devices, observer, group_size)
            if family := [point for point in family if point.error is None]:
                _train_family(family, prepared, devices, observer, given, group_size)


class _FoldProgress(Observer):
    """A fold's run is no run of the user's, so only its progress is told."""

    def __init__(self, observer: Observer, stage: str) -> None:
        self._observer = observer
        self._stage = stage

    def progress(self, stage: str, share: float) -> None:
        self._observer.progress(self._stage, share)


def _train_folds(
    points: Sequence[Point], prepared: Prepared, devices: list[jax.Device], observer: Observer, most: int | None
) -> None:
    """Train each point without each fold, in folders of its own that an interrupted run resumes."""
    assert prepared.log is not None
    for point in (point for point in points if not point.run.started):
        folder.begin(point.run, point.config, prepared.fingerprints[0], [])
    count = points[0].config.evidence.cross_fit or 0
    for number in range(count):
        owners = [point for point in points if point.error is None and not point.run.fold(number).finished]
        folds = [
            Point(point.run.fold(number), point.config.replace(eval_episodes=0, front_points=0)) for point in owners
        ]
        try:
            without = prepare(prepared.log, points[0].config, number) if folds else prepared
        except InputError as error:
            for fold in folds:
                fold.error = error
        families = collections.defaultdict(list)
        for fold in (fold for fold in folds if fold.error is None):
            families[_compilation_key(fold)].append(fold)
        for family in families.values():
            _train_family(
                family, without, devices, _FoldProgress(observer, f"Fold {number + 1} of {count}"), None, most
            )
        for point, fold in zip(owners, folds, strict=True):
            if fold.error is not None:
                point.error = type(fold.error)(f"Without fold {number + 1} of --cross_fit: {fold.error}")
                observer.end(point.run, point.error)


def _admit(point: Point, prepared: Prepared) -> bool:
    """Check a point before any long work. False if it is finished already."""
    run = point.run
    terms = Terms.of(point.config.flat())
    logarithmic = terms.welfare == ALPHA_FAIR and terms.alpha and not terms.reference
    trained_for = getattr(point.config.learner, "welfare_name", ALPHA_FAIR)
    nash = point.config.learner.minds_negative_returns and logarithmic and trained_for == ALPHA_FAIR
    notes = [note for note in prepared.warnings if nash or not note.endswith(NO_NASH_WELFARE)]
    if run.started:
        point.changed = folder.changes(run, prepared.fingerprints)
        if run.finished:
            return False
        if "data" in point.changed:
            raise InputError(f"{run.path} was started on different data. Choose another --out, or delete that folder.")
        if "code" in point.changed:
            notes.append(
                "The code has changed since this run started, so its result may differ from an unbroken run's."
            )
    notes += point.config.unused_warnings()
    notes += script_warnings(point.config, prepared.task.reward_scale is not None)
    if switched_by := listing(f"--{name}" for name in point.config.switched_by):
        log.warning(
            f"Because of {switched_by}, this run uses FairDICE's published objective, and not the default learner. "
            "Pass --beta auto for that, or a number to confirm this."
        )
    point.config.learner.check_objectives(prepared.task.counted_names)
    terms.check(prepared.task.counted_names)
    notes += unit_warnings(prepared.returns.mean(axis=0), prepared.lengths.mean(), prepared.task, terms)
    if prepared.log is not None:
        from fairdice.ope.estimator import check_scorable, find_estimator

        check_action_count(prepared.task.actions)
        find_estimator(point.config.evidence.estimator, prepared.log)
        if prepared.folds is not None:
            check_scorable(prepared.task)
    if complete := getattr(learner_class(point.config.run.learner)(), "complete", None):
        own = values_of(point.config.learner)
        filled = complete(prepared.store, point.config.learner.solved())
        point.config = point.config.replace(**{name: value for name, value in filled.items() if own[name] is None})
    point.config, unevaluated = plan_evaluation(point.config, prepared.task)
    point.warnings = (*notes, *unevaluated)
    return True


def _compilation_key(point: Point) -> Hashable:
    """Equal for points that can advance together."""
    config = point.config
    solved = point.config.learner.solved()
    static, traced = solved.split()
    shapes = repr(jax.tree.map(lambda value: value.shape, engine.traced_arrays(solved))) if traced else ""
    return (
        config.run.learner,
        static,
        shapes,
        config.run.log_interval,
        checkpoint_step(point.run.path / folder.CHECKPOINT),
    )


def _train_family(
    points: Sequence[Point],
    prepared: Prepared,
    devices: list[jax.Device],
    observer: Observer,
    given: Dataset | None,
    most: int | None,
) -> None:
    """Train in groups of one size, so that they share one compilation."""
    engine.make_room_to_compile()
    learner = learner_class(points[0].config.run.learner)
    waiting = collections.deque(points)
    devices = devices[: min(len(points), most or len(points))]
    mesh = engine.make_mesh(devices)
    size = 1 if len(points) == 1 else 0
    store = engine.replicate(prepared.store, mesh)
    while waiting:
        group: list[tuple[Point, Member]] = []
        while waiting and len(group) < (size or 1):
            point = waiting.popleft()
            observer.stage("Planning")
            try:
                group.append((point, _start(learner, point, prepared, given)))
            except InputError as error:
                point.error = error
                observer.end(point.run, error)
                continue
            observer.begin(point.run, point.config)
            size = size or _group_size(learner, group[0][1], prepared, devices, len(points), most)
        if members := [member for _, member in group]:
            train_group(learner, members, size, store, mesh, observer)
            finish_group(learner, members, prepared, devices[0].platform, observer)
            for point, member in group:
                point.error = member.error


def _group_size(
    learner: type, member: Member, prepared: Prepared, devices: list[jax.Device], count: int, most: int | None
) -> int:
    """A multiple of the number of devices that fits their memory and splits `count` runs evenly."""
    if most:
        per_device = max(1, most // len(devices))
    elif member.config.learner.total_train_steps:
        per_device = runs_per_device(
            devices[0],
            engine.bytes_per_run(learner, member.config.learner.solved(), member.latest.state, prepared.store),
        )
    else:
        per_device = 1
    groups = -(-count // (per_device * len(devices)))
    return -(-count // (groups * len(devices))) * len(devices)


def _start(learner: type, point: Point, prepared: Prepared, given: Dataset | None) -> Member:
    """The point's first or stored state. Its folder is made only once the learner has accepted the data."""
    run = point.run
    config = point.config
    began = time.monotonic()
    state = learner().prepare(prepared.store, config.learner.solved(), engine.run_keys(config.run.seed)[0])
    latest = Checkpoint(state, 0, time.monotonic() - began)
    if not run.started:
        folder.begin(run, config, prepared.fingerprints[0], prepared.held_out)
    if given is not None and not (run.path / folder.DATASET).exists():
        given.save(run.path / folder.DATASET)
    if (run.path / folder.CHECKPOINT).is_file():
        latest = load_checkpoint(run.path / folder.CHECKPOINT, latest.state)
        log.info(f"Resuming {run.path} from update {latest.step:,}.")
    else:
        save_checkpoint(run.path / folder.CHECKPOINT, latest)
    (run.path / folder.FAILURE).unlink(missing_ok=True)
    folder.rewind_metrics(run, latest.step)
    return Member(run, config, latest, point.warnings)
