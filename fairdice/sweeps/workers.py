"""A process for each further core, for learners whose planning and scoring would keep only one busy.

All take their next point from one list, so a short sweep is over before a worker is ready, and has lost nothing. A
point that a worker leaves unfinished is trained here, where any error is reported as usual.
"""

import contextlib
import importlib
import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from threadpoolctl import threadpool_limits

from fairdice.base.errors import TrainingError
from fairdice.base.machine import core_count, memory_bytes
from fairdice.tracking.exhibits import Exhibitor
from fairdice.tracking.observers import watching
from fairdice.training.devices import find_devices
from fairdice.training.observer import Observer
from fairdice.training.process import configure_process
from fairdice.training.runs import Point, train_points

log = logging.getLogger("fairdice")

_WORKER_BYTES = 2e9
_COPIES_OF_DATA = 10


class Tracking(NamedTuple):
    """What a worker needs to log its runs to Weights & Biases."""

    group: str
    exhibitor: Exhibitor | None


def process_count(points: Sequence[Point], most: int | None) -> int:
    """How many should share these points, counting this one."""
    left = [point for point in points if not point.run.finished]
    run = points[0].config.run
    if not all(point.config.learner.plans_on_host for point in left) or find_devices(run.device)[0].platform != "cpu":
        return 1
    size = Path(run.dataset).stat().st_size if run.dataset and Path(run.dataset).is_file() else 0
    affordable = int(memory_bytes() // (_WORKER_BYTES + _COPIES_OF_DATA * size))
    return max(1, min(core_count(), len(left), most or len(left), affordable))


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


class _Crew:
    def __init__(self, points: Sequence[Point], workers: int, tracking: Tracking, observer: Observer) -> None:
        self._points = points
        self._data_is_sound = threading.Event()
        self._tracking = tracking
        self._observer = observer
        self._owners: dict[Path, object] = {}
        self._processes: list[subprocess.Popen[bytes]] = []
        self._relays: list[threading.Thread] = []
        self._released: queue.SimpleQueue[Point] = queue.SimpleQueue()
        self._heard = 0
        self.unfinished: list[Point] = []
        for _ in range(workers):
            self._start()

    def claim(self, point: Point) -> bool:
        """For this process. The workers are told their points at its first claim, once the data has proved sound."""
        while not self._released.empty():
            self._hear()
        mine = self._owners.setdefault(point.run.path, self) is self
        self._data_is_sound.set()
        return mine

    def _start(self) -> None:
        env = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | env,
            start_new_session=True,  # Ctrl-C is for this process, which then stops them
        )
        self._processes.append(process)
        self._relays.append(threading.Thread(target=self._relay, args=[process], daemon=True))
        self._relays[-1].start()

    def _relay(self, process: "subprocess.Popen[bytes]") -> None:
        """Answer one worker's claims, and pass on its warnings. A claim also says that its last point is over."""
        assert process.stdin and process.stdout
        held: list[Point] = []
        self._data_is_sound.wait()
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            points = [Point(point.run, point.config) for point in self._points if not point.run.finished]
            _send(process.stdin, (points, self._tracking))
            while True:
                message = pickle.load(process.stdout)
                if isinstance(message, str):
                    log.warning(message)
                    continue
                if held:
                    self._released.put(held.pop())
                if self._owners.setdefault(message, process) is process:
                    held += [point for point in self._points if point.run.path == message]
                process.stdin.write(b"1" if held else b"0")
                process.stdin.flush()
        if held:
            self._released.put(held.pop())

    def _hear(self) -> None:
        point = self._released.get()
        self._heard += 1
        if point.run.finished or point.run.diverged:
            point.error = None if point.run.finished else TrainingError(point.run.failure)
            self._observer.end(point.run, point.error)
        else:
            self.unfinished.append(point)

    def wait(self) -> None:
        self._observer.stage("Waiting for the other cores")
        while self._heard < sum(owner is not self for owner in list(self._owners.values())):
            self._hear()

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        self._data_is_sound.set()
        for process, relay in zip(self._processes, self._relays, strict=True):
            relay.join()
            with contextlib.suppress(OSError), process:
                pass


def train_shared(points: Sequence[Point], processes: int, tracking: Tracking, observer: Observer) -> None:
    """As `train_points` does."""
    with contextlib.closing(_Crew(points, processes - 1, tracking, observer)) as crew, threadpool_limits(1):
        train_points(points, observer, claim=crew.claim)
        crew.wait()
    if crew.unfinished:
        train_points(crew.unfinished, observer)


def _work() -> None:
    """A worker's whole life. It talks through its standard streams, and ends when they do."""
    requests = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    configure_process("cpu")
    importlib.import_module("fairdice.ope.evidence")  # while it waits, since that takes longest
    try:
        points, tracking = pickle.load(sys.stdin.buffer)
    except EOFError:  # the sweep was killed
        return
    answers: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def listen() -> None:
        while answer := os.read(sys.stdin.fileno(), 1):
            answers.put(answer == b"1")
        os._exit(1)  # the sweep was killed, and its folder is no longer locked

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            _send(requests, record.getMessage())

    def claim(point: Point) -> bool:
        _send(requests, point.run.path)
        return answers.get()

    threading.Thread(target=listen, daemon=True).start()
    log.handlers = [Forward(logging.WARNING)]
    wandb = any(point.config.run.wandb for point in points)
    with contextlib.suppress(Exception), watching(False, wandb, tracking.group, 0, tracking.exhibitor) as observer:
        train_points(points, observer, claim=claim)


if __name__ == "__main__":
    _work()
