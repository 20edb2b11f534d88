"""Progress on standard error: bars in a terminal, and occasional lines in a log file."""

import datetime
import sys
import threading
import time
from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from fairdice.training.folder import Run
from fairdice.training.observer import Observer

_SECONDS_BETWEEN_LINES = 10
_SECONDS_TO_FIRST_LINE = 2
_SECONDS_BETWEEN_LOOKS = 0.25
_TIMED_SECONDS = 1.0  # before any estimate


class Pace:
    """Of one piece of work. Its first step is not timed, since that often compiles the others."""

    def __init__(self, name: str, share: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.name = name
        self.share = share
        self.began = clock()
        self._clock = clock
        self._moves: list[tuple[float, float]] = []
        """The time and the share, after the first step and after the latest."""

    def reach(self, share: float) -> None:
        if share > self.share:
            self._moves[1:] = [(self._clock(), share)]
        self.share = share

    def __str__(self) -> str:
        now = self._clock()
        so_far = f"{_duration(now - self.began)} so far"
        if not self._moves:
            return so_far
        (first_time, first_share), (last_time, last_share) = self._moves[0], self._moves[-1]
        if last_time - first_time < _TIMED_SECONDS or last_share <= first_share:
            return f"{self.share:.0%}, {so_far}"
        left = (now - first_time) * (1 - last_share) / (last_share - first_share)
        return f"{self.share:.0%}, {_duration(left)} left"


def _duration(seconds: float) -> datetime.timedelta:
    return datetime.timedelta(seconds=round(seconds))


class Terminal(Observer):
    def __init__(self, points: int = 0) -> None:
        """`points` is the number of runs that a sweep has left."""
        console = Console(stderr=True)
        self._live = console.is_terminal
        self._points = points
        self._ended = 0
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[pace]}")
        self._bars = Progress(*columns, console=console, transient=True, disable=not self._live, redirect_stdout=False)
        self._whole = Pace(f"{points} points", 0)
        self._sweep = self._bars.add_task(self._whole.name, total=1, visible=points > 0, pace="")
        self._bar = self._bars.add_task("", total=1, visible=False, pace="")
        self._stage: Pace | None = None
        self._part: Pace | None = None
        self._due = 0.0
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        if self._live:
            self._bars.start()

    def progress(self, stage: str, share: float) -> None:
        if self._stage is None or self._stage.name != stage:
            self._stage = Pace(stage, share)
            self._part = None
            self._due = self._stage.began + (_SECONDS_BETWEEN_LINES if self._points else _SECONDS_TO_FIRST_LINE)
            self._say(f"{stage}...", quiet=self._points > 0)
        self._stage.reach(share)

    def part(self, name: str, share: float) -> None:
        """Only the outermost loop is shown."""
        if self._part is None:
            self._part = Pace(name, share)
            self._part.began = (self._stage or self._whole).began
        if self._part.name == name:
            self._part.reach(share)
            self._part = self._part if share < 1 else None

    def _watch(self) -> None:
        """On a thread of its own, so that work which reports nothing still shows that it goes on."""
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            stage = self._stage
            part = self._part
            self._bars.update(self._sweep, completed=self._whole.share, pace=str(self._whole))
            if stage is None:
                continue
            pace = stage if stage.share or part is None else part
            name = stage.name if pace is stage else f"{stage.name} ({pace.name})"
            self._bars.update(self._bar, description=name, completed=pace.share, pace=str(pace), visible=True)
            if time.monotonic() > self._due:
                self._due = time.monotonic() + _SECONDS_BETWEEN_LINES
                self._say(f"{name}: {pace}")

    def end(self, run: Run, error: Exception | None) -> None:
        self._ended += 1
        self._stage = None
        self._whole.reach(self._ended / max(self._points, 1))
        self._say(
            f"[{self._ended}/{self._points}] {run.path.name}: {'failed' if error else 'ok'}", quiet=not self._points
        )

    def _say(self, line: str, quiet: bool = False) -> None:
        if not (self._live or quiet):
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        if self._live:
            self._bars.stop()
