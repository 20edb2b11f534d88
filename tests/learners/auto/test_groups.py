"""Groups that the state shows, and that compete for nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import fairdice

REGIONS = np.array(["north", "south", "east"])


def people(count, rng):
    region = rng.choice(3, count, p=[0.55, 0.3, 0.15])
    return pd.DataFrame({"region": REGIONS[region], "code": region, "age": rng.uniform(18, 85, count)})


def chances_of_paying(table, east_differs):
    """(n, 3) under no contact, a text or a call. A text suits the young, and the east pays least."""
    east = np.asarray(table.region == "east")
    young = np.asarray(table.age < 45) ^ (east & east_differs)
    return special.expit(np.column_stack([0 * young, 1.2 * young, 0.2 + 1.2 * ~young]) - east[:, None])


@pytest.mark.parametrize(("shown_by", "east_differs"), [("region", False), ("region", True), ("code", False)])
def test_max_min_gives_the_better_off_their_own_best_action_too(shown_by, east_differs):
    rng = np.random.default_rng(0)
    table = people(8000, rng).assign(action=rng.integers(3, size=8000))
    table["paid"] = 1 * (rng.random(8000) < chances_of_paying(table, east_differs)[np.arange(8000), table.action])
    columns = {"state_columns": f"{shown_by},age", "reward_columns": "paid", "sensitive_columns": "region"}
    policy = fairdice.train(fairdice.load_dataset(table, **columns), fair_across="region", welfare="maxmin").policy
    new = people(5000, rng)
    chances = chances_of_paying(new, east_differs)
    each = {"own": np.sum(policy.probabilities(new) * chances, axis=1), "best": chances.max(axis=1)}
    gains = pd.DataFrame(each).sub(chances.mean(axis=1), axis=0).groupby(new.region).mean()
    assert (gains.own / gains.best).min() > 0.85
