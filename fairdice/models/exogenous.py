"""Entries of the state that no action moves, even through others, such as the weather (Dietterich et al., 2018).

A model that may let actions move them learns a little of that from the log's luck. A planner then steers the weather,
and models of resamples agree with it, since they share that luck.
"""

import numpy as np

from fairdice.maths.f_tests import adds_nothing
from fairdice.models.features import Features

_FALSE_ALARMS = 0.01


def terms_of(entries: np.ndarray, features: Features) -> np.ndarray:
    """(F,) the products that hold only those of the (D,) `entries`. Any inputs after them are actions."""
    return np.all(np.isin(features.terms, np.append(0, 1 + np.flatnonzero(entries))), axis=1)


def exogenous_entries(features: Features, inputs: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """(D,) the largest set whose (n, D) `changes` go with no other input, by F tests on quadratic `features`.

    The `inputs` are the states, and then the actions. Slopes have a test of their own, which needs fewer rows.
    """
    terms = features(inputs)
    slopes = features.terms[:, 0] == 0
    found = np.ones(changes.shape[1], bool)
    while found.any():
        own = terms_of(found, features)
        chances = [adds_nothing(terms[:, own], terms[:, ~own & tried], changes[:, found]) for tried in (slopes, True)]
        if (unmoved := np.min(chances, axis=0) >= _FALSE_ALARMS / len(found)).all():
            break
        found[found] = unmoved
    return found
