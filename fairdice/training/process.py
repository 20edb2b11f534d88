"""Settings for a process that fairdice owns: a command or a Slurm job. The library never changes these for a caller."""

import _thread
import atexit
import contextlib
import ctypes
import gc
import glob
import logging
import os
import platform
import re
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from fairdice.base.machine import core_count

log = logging.getLogger("fairdice")

_ROOM_FOR_CACHE = 200e6
_MALLOC_OPTIONS = {-1: 128 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_BROKEN_ENTRY = r"Error (?:reading|writing) persistent compilation cache entry for '([^']+)'"


class _Messages(logging.Handler):
    """Prints each message once, however many runs of a sweep give it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() in self._said:
            return
        self._said.add(record.getMessage())
        # sys.stderr is looked up each time, because a progress bar replaces it.
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def show_messages() -> None:
    log.handlers = [*(handler for handler in log.handlers if not isinstance(handler, _Messages)), _Messages()]
    log.setLevel(logging.INFO)


def collect_seldom() -> None:
    """Importing and tracing make over a million objects that live on. A short command need not visit them at all."""
    gc.set_threshold(2_000_000)
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)


def reuse_memory() -> None:
    """glibc hands each freed array of over 128 kB back to the kernel, which must then clear its pages for the next.

    That can take as long as NumPy's arithmetic on them. See mallopt(3).
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def keep_interrupts() -> None:
    """Python drops a Ctrl-C that lands in a finaliser or in JAX's garbage-collection hook. Raise it again after."""

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            sys.__unraisablehook__(unraisable)

    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = hook


@contextlib.contextmanager
def hang_ups_interrupt() -> Iterator[None]:
    """A closed terminal or a `kill` acts as Ctrl-C does, so that clean-up runs. Under nohup it stays ignored."""
    endings = [getattr(signal, name) for name in ("SIGHUP", "SIGTERM") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    unhandled = [ending for ending in endings if is_main and signal.getsignal(ending) == signal.SIG_DFL]

    def interrupt(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # both the shell and the terminal send a hang-up
        raise KeyboardInterrupt

    for ending in unhandled:
        signal.signal(ending, interrupt)
    try:
        yield
    finally:
        for ending in unhandled:
            signal.signal(ending, signal.SIG_DFL)


class _CacheHealer:
    """JAX writes its cache's entries in place, and never replaces one. It only warns of a broken one, by its program.

    This stands in for `warnings.showwarning`, and removes that program's entries, so that they are written anew.
    """

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._show = warnings.showwarning

    def __call__(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if not (broken := re.match(_BROKEN_ENTRY, str(message))):
            self._show(message, category, filename, lineno, file, line)
            return
        with contextlib.suppress(OSError):
            for entry in self._cache.glob(f"{glob.escape(broken[1])}-*-cache"):
                entry.unlink(missing_ok=True)


def configure_process(device: str | None = None, all_cores: bool = False) -> None:
    """Turn on the compilation cache. With `all_cores`, each CPU core becomes a device that trains runs of its own."""
    # JAX would take three quarters of a GPU at once, and leave nothing for a second worker.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    collect_seldom()
    reuse_memory()
    import jax

    show_messages()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairdice" / "jax"
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
        if os.access(cache, os.W_OK) and shutil.disk_usage(cache).free > _ROOM_FOR_CACHE:
            jax.config.update("jax_compilation_cache_dir", str(cache))
    folder = jax.config.values["jax_compilation_cache_dir"]
    if folder and "://" not in folder and not isinstance(warnings.showwarning, _CacheHealer):
        warnings.filterwarnings("always", _BROKEN_ENTRY)
        warnings.showwarning = _CacheHealer(Path(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")  # so that no GPU memory is reserved
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "host_platform_device_count" in os.environ.get(
        "XLA_FLAGS", ""
    )
    if all_cores and not chosen:
        with contextlib.suppress(RuntimeError):  # JAX has started already, when a command is called from Python
            jax.config.update("jax_num_cpu_devices", core_count())
