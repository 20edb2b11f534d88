"""What training tells the outside. The terminal and Weights & Biases listen through this."""

from collections.abc import Callable, Mapping

from fairdice.config.run import Config
from fairdice.training.folder import Run


class Observer:
    """Hears everything and does nothing. Subclasses override what they need."""

    def progress(self, stage: str, share: float) -> None:
        """`share` of a stage, such as "Training", is done."""

    def part(self, name: str, share: float) -> None:
        """`share` of a loop within the stage is done. Loops may lie within one another."""

    def stage(self, name: str) -> Callable[[float], None]:
        """Start a stage, and return what reports its progress."""
        self.progress(name, 0)
        return lambda share: self.progress(name, share)

    def begin(self, run: Run, config: Config) -> None:
        """`run` starts or resumes."""

    def metrics(self, run: Run, line: Mapping[str, object]) -> None:
        """A line was added to the run's metrics."""

    def end(self, run: Run, error: Exception | None) -> None:
        """`run` has finished, or failed with `error`."""
