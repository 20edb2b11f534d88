"""What a finished run's `summary.json` holds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NotRequired, TypedDict

from fairdice.base.files import Stored

if TYPE_CHECKING:
    from fairdice.counterfactual.fitting import Choices
    from fairdice.evaluation.results import Scores
    from fairdice.explaining.explanation import Mimicked
    from fairdice.training.constraints import Constraint
    from fairdice.training.limiting import CurvePoint, Limit


class Summary(TypedDict):
    """A learner may add keys, such as the default learner's `auto`. What does not apply is None."""

    learner: str
    steps: int
    seconds: float
    """Spent on training."""
    device: str
    beta: float | None
    mu: list[float] | None
    """The objective weights, on the rewards as trained on."""
    effective_sample_share: float | None
    """(sum w)^2 / (n sum w^2) of the policy's weights."""
    objectives: Sequence[str]
    counted_objectives: Sequence[str]
    minimised: Sequence[int]
    """The positions of the harms, whose signs are flipped."""
    provenance: str | None
    """How the data was made."""
    warnings: list[str]
    evaluation: "Scores | None"
    """From a simulator."""
    offline: Stored | None
    """From held-out episodes. docs/evidence.md lists its keys."""
    counterfactual: "Choices | None"
    terms: dict[str, object]
    """What `welfare` and `value` mean."""
    data: "Scores"
    """The log's own."""
    weighed: NotRequired[Sequence[str]]
    """What `mu` weighs, where groups or constraints make that other than the counted objectives."""
    constraints: NotRequired[list["Constraint"]]
    unfairness_limit: NotRequired["Limit"]
    unfairness_curve: NotRequired[list["CurvePoint"]]
    rules: NotRequired["Mimicked"]
    """What a policy does, if it is a tree or was scored from the log."""
