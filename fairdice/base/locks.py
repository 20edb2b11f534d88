"""Keeping a second process out of a folder. The system ends a lock with its process, so a kill leaves none behind."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fairdice.base.errors import InputError
from fairdice.base.files import check_writable

_LOCK = ".fairdice.lock"


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be the only one to write into `folder`. If it is made for this and stays empty, it is removed again."""
    path = folder / _LOCK
    check_writable(path)
    made = [parent for parent in path.absolute().parents if not parent.exists()]
    with _locked(path):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                path.unlink()
                for parent in made:
                    parent.rmdir()


def _locked(path: Path) -> BinaryIO:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
        if not _try_lock(file):
            file.close()
            raise InputError(f"Another process is training in {path.parent}. Wait for it, or choose another --out.")
        # Its last holder may have removed the file between our opening and our locking it.
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()


def _try_lock(file: BinaryIO) -> bool:
    """False only if another holds it. Some cluster file systems have no locks, and training must go on there."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
