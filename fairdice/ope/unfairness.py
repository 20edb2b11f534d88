"""Unfairness from a log: the audit's CF metric, held to what the groups' rates of each action show with no model."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.learning import StructuralDesign
from fairdice.counterfactual.people import People
from fairdice.maths.arrays import one_hot
from fairdice.ope.audit import Audit
from fairdice.ope.log import Log, Part
from fairdice.ope.rates import rate_gap
from fairdice.ope.results import Estimated
from fairdice.transforms.allowed import split_allowed

_REFUTING = 0.999


class Unfairness(NamedTuple):
    figures: dict[str, Estimated]
    noise: str | None
    """The model of noise that they assume."""
    columns: dict[str, str] | None
    """And that of each column."""
    warnings: list[str]


@functools.lru_cache(1)  # the runs of a sweep meet the same twins
def audit_of(log: Log, settings: CounterfactualSettings) -> Audit:
    """It chooses its models on other folds than a policy's preprocessing does."""
    design = StructuralDesign(People(log.data, settings), settings, log.seed + 1)
    return Audit(design, split_allowed(log.raw)[1], log.origin, log.seed)


def unfairness_scores(
    policies: Sequence[Policy], advice: np.ndarray | None, whole: Part, settings: CounterfactualSettings
) -> Unfairness:
    """`advice` is (N, A) at the scored steps, and None for continuous actions. A rule has no policy to audit."""
    if advice is None:
        warnings = ["The CF metric was not estimated: it needs discrete actions."] if policies else []
        return Unfairness({}, None, None, warnings)
    data = whole.data
    assert data.groups is not None
    chances = {"": advice, "logged_": one_hot(data.actions, data.task.actions.size)}
    group = np.unique(data.groups, axis=0, return_inverse=True)[1]
    figures = {f"{whose}rate_gap": rate_gap(whole.sums(own), data.units, group) for whose, own in chances.items()}
    if not policies:
        return Unfairness(figures, None, None, [])
    try:
        audit = audit_of(whole.log, settings)
        metrics = {"": audit.of_policies(policies), "logged_": audit.of_practice}
    except InputError as error:
        return Unfairness(figures, None, None, [f"The CF metric was not estimated. {error}"])
    people = audit.design.people
    warnings = people.warnings()
    for whose, metric in metrics.items():
        firsts = chances[whose][data.episode_starts[:-1]]
        floor, certain = (
            np.array(rate_gap(firsts, data.units, people.level[whole.episodes], level)) * data.episodes / len(data)
            for level in (0.95, _REFUTING)
        )
        figures[f"{whose}cf_floor"] = Estimated(*floor)
        figures[f"{whose}cf_metric"] = Estimated(*np.fmax(np.array(metric), floor[[1, 1, 0]]))
        if certain[1] > metric.high:
            figures[f"{whose}cf_metric"] = Estimated(floor[0], floor[1], 1.0)
            warnings.append(
                f"The groups' rates of each action show that the {'logged practice' if whose else 'policy'} has a CF "
                f"metric of at least {floor[1]:.1%}, where the model of the log gives {metric.value:.1%}. So that "
                "model is wrong, and only this least value is known."
            )
    if (gap := audit.unmatched(policies[0])) > (metric := figures["cf_metric"]).high:
        figures["cf_metric"] = Estimated(gap, metric.low, 1.0)
        warnings.append(
            f"Under the policy, the groups' rates of an action differ by about {gap:.1%} at the same steps, where the "
            f"model of the log gives a CF metric of {metric.value:.1%}. So that model misses something, such as how "
            "the columns go together in each group, or who drops out. The policy may be far less fair."
        )
    about = audit.description
    return Unfairness(figures, about.noise, about.columns, warnings)
