"""The doubly robust estimate for one continuous decision, with the weights of `doses.py`."""

import functools

import numpy as np

from fairdice.config.evidence import DOSE_BANDWIDTH, DOSE_QUANTILES, Terms
from fairdice.models.stacking import CrossFit
from fairdice.ope.doses import DoseLog, Scored
from fairdice.ope.estimator import Estimate, Target, replayed
from fairdice.ope.log import Log, Part


def _inputs(given: DoseLog, doses: np.ndarray) -> np.ndarray:
    none = [given.without(doses)] if given.without(given.doses).any() else []
    return np.column_stack([given.rows.x, given.usual_doses, doses - given.usual_doses, *none])


@functools.lru_cache(1)  # the runs of a sweep are scored by the same models
def _models(log: Log) -> tuple[DoseLog, CrossFit]:
    """The second gives what a dose adds to the usual rewards."""
    given = DoseLog(log, DOSE_QUANTILES, DOSE_BANDWIDTH)
    rows = given.rows._replace(x=_inputs(given, given.doses), y=given.rewards_left)
    return given, CrossFit(rows, log.seed, given.seen)


class Kernel:
    discrete = False

    def fit(self, target: Target, part: Part, terms: Terms) -> Estimate:
        log = part.log
        rows = part.rows
        given, response = _models(log)
        wanted = given.doses.copy()
        if target.policy:
            wanted[rows] = given.scaled(replayed(target.policy, part).actions[part.line.steps])
        elif log.choices is not None:
            wanted = given.scaled(log.choices)
        expected = given.usual_rewards + response.at(x=_inputs(given, wanted))
        errors = given.rewards_left - response.fitted
        weights = given.weights(wanted[rows], rows)
        return Scored(expected[rows], errors[rows], given.missed_rewards[rows], weights).estimate(part, terms)
