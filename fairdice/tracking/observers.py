"""Putting together the observers that the user asked for."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from fairdice.base.progress import listening
from fairdice.config.run import Config
from fairdice.tracking.exhibits import Exhibitor
from fairdice.training.folder import Run
from fairdice.training.observer import Observer


class Several(Observer):
    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers = observers

    def progress(self, stage: str, share: float) -> None:
        for observer in self._observers:
            observer.progress(stage, share)

    def part(self, name: str, share: float) -> None:
        for observer in self._observers:
            observer.part(name, share)

    def begin(self, run: Run, config: Config) -> None:
        for observer in self._observers:
            observer.begin(run, config)

    def metrics(self, run: Run, line: Mapping[str, object]) -> None:
        for observer in self._observers:
            observer.metrics(run, line)

    def end(self, run: Run, error: Exception | None) -> None:
        for observer in self._observers:
            observer.end(run, error)


@contextlib.contextmanager
def watching(
    progress: bool, wandb: bool = False, group: str | None = None, points: int = 0, exhibitor: Exhibitor | None = None
) -> Iterator[Observer]:
    """An observer that imports only what it is asked to use. `group` and `points` describe a sweep."""
    with contextlib.ExitStack() as stack:
        observers: list[Observer] = []
        if progress:
            from fairdice.tracking.terminal import Terminal

            observers.append(stack.enter_context(contextlib.closing(Terminal(points))))
        if wandb:
            from fairdice.tracking.weights_and_biases import WeightsAndBiases

            observers.append(stack.enter_context(contextlib.closing(WeightsAndBiases(group, exhibitor))))
        several = Several(observers)
        with listening(several.part):
            yield several
