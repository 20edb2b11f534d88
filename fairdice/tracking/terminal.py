"""Progress on standard error: bars in a terminal, and occasional lines in a log file."""

import datetime
import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from fairdice.training.folder import Run
from fairdice.training.observer import Observer

_SECONDS_BETWEEN_LINES = 10


class Terminal(Observer):
    def __init__(self, points: int = 0) -> None:
        """`points` is the number of runs that a sweep has left."""
        console = Console(stderr=True)
        self._live = console.is_terminal
        self._points = points
        self._ended = 0
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            "left",
        )
        self._bars = Progress(*columns, console=console, transient=True, disable=not self._live, redirect_stdout=False)
        self._sweep = self._bars.add_task(f"{points} points", total=points, visible=points > 0)
        self._bar = self._bars.add_task("", total=1, visible=False)
        self._stage = ""
        self._since = (0.0, 0.0)
        self._printed = 0.0
        if self._live:
            self._bars.start()

    def progress(self, stage: str, share: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage = stage
            self._since = (now, share)
            self._printed = now
            self._bars.reset(self._bar, description=stage, visible=True)
            self._say(f"{stage}...", quiet=self._points > 0)
        self._bars.update(self._bar, completed=share)
        began, first_share = self._since
        if now - self._printed > _SECONDS_BETWEEN_LINES and first_share < share < 1:
            left = datetime.timedelta(seconds=round((now - began) * (1 - share) / (share - first_share)))
            self._say(f"{stage}: {share:.0%}, {left} left")
            self._printed = now

    def end(self, run: Run, error: Exception | None) -> None:
        self._ended = self._ended + 1
        self._stage = ""
        self._bars.advance(self._sweep)
        self._say(
            f"[{self._ended}/{self._points}] {run.path.name}: {'failed' if error else 'ok'}", quiet=not self._points
        )

    def _say(self, line: str, quiet: bool = False) -> None:
        if not (self._live or quiet):
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._live:
            self._bars.stop()
