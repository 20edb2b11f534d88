"""What in a log misleads reweighting's or selection's own estimate of its gain, so that the run claims none."""

import dataclasses
import math
from typing import cast

from fairdice.base.errors import listing
from fairdice.data.store import Store
from fairdice.diagnostics.confounders import STEP, confounders
from fairdice.diagnostics.gauges import NOISY_GAUGE, noisy_gauges
from fairdice.diagnostics.stand_ins import STAND_IN, stand_ins
from fairdice.diagnostics.tallies import TALLY, tallies
from fairdice.learners.protocol import Result

_MOST_CELLS = 10**8  # that are copied to the host


def _reason(store: Store) -> str | None:
    if len(store.observation_shape) > 1 or store.observations.size > _MOST_CELLS:
        return None
    data = store.to_dataset()
    if noisy_gauges(data):
        return NOISY_GAUGE
    if tallies(data):
        return TALLY
    if stand_ins(data):
        return STAND_IN
    recorded = any(own is not None for own in (data.groups, data.clusters, data.propensities, data.calendar))
    if recorded and (names := [name for name in confounders(data) if name != STEP]):
        return f"The actions and the outcomes both go with {listing(names)}, which this log's route cannot adjust for."
    return None


def with_doubts(result: Result, store: Store) -> Result:
    if not (reason := _reason(store.plain)):
        return result
    about = cast(dict[str, object], result.summary["auto"]) | {"improves": False, "cannot_tell": reason}
    about |= dict.fromkeys(("gain", "standard_error"), math.nan)
    warning = f"Training cannot tell the policy's gain, and it may do worse than the log. {reason}"
    return dataclasses.replace(result, summary={**result.summary, "auto": about}, warnings=(warning, *result.warnings))
