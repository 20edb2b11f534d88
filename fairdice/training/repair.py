"""Clearing away what a kill or a bad disk left in a run's folder, so that training makes it again."""

import logging
from collections.abc import Callable
from pathlib import Path

from fairdice.base.errors import DamagedError
from fairdice.base.files import read_json, remove_partials
from fairdice.base.tensors import verify_tensors
from fairdice.training.folder import CHECKPOINT, FAILURE, FOLDS, FRONT, OWN_NAMES, POLICY, RECORD, SUMMARY, Run

log = logging.getLogger("fairdice")


def repair(run: Run) -> None:
    """Only for a folder that is claimed, and that `reconcile` has accepted as this run's."""
    for name in (*OWN_NAMES, RECORD, FAILURE):
        remove_partials(run.path, name)
    if not run.started:
        return
    remove_partials(run.path / FRONT, "*")
    for fold in (run.path / FOLDS).glob("*"):
        repair(Run(fold))
    _remove_if_damaged(run.path / SUMMARY, read_json)
    for path in (run.path / POLICY, *(run.path / FRONT).glob("*.safetensors")):
        if _remove_if_damaged(path, verify_tensors):
            (run.path / SUMMARY).unlink(missing_ok=True)
    if not run.finished:
        _remove_if_damaged(run.path / CHECKPOINT, verify_tensors)


def _remove_if_damaged(path: Path, check: Callable[[Path], object]) -> bool:
    try:
        if path.is_file():
            check(path)
    except DamagedError:
        log.warning(f"{path} is damaged, so it is made again.")
        path.unlink()
        return True
    return False
