"""The default learner on few, long episodes, where a whole step of improvement can go beyond what the log shows."""

import numpy as np
import pytest
from tasks import episodes

import fairdice
from fairdice.actors.rules import Medoid, Partway
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.learners.auto.compare.contest import _covering
from fairdice.learners.auto.compare.training import applies
from fairdice.ope.results import Estimated


def machines(act, count, seed):
    """(E, T, ...) wear, actions and output, and the last wear. Action 0 runs, and 1 stops for a service."""
    rng, rows = np.random.default_rng(seed), []
    wear = rng.uniform(0, 6, (count, 1))
    for _ in range(120):
        serviced = act(wear, rng)
        rows.append((wear, serviced, 5 * (1 - serviced) * np.exp(-wear[:, 0] / 8) + rng.normal(0, 2, count)))
        wear = np.where(serviced[:, None], 0.3 * wear, wear + rng.exponential(0.4, wear.shape))
    return *(np.stack(part, axis=1) for part in zip(*rows, strict=True)), wear


@pytest.mark.parametrize(("route", "flags"), [("candidates", {"max_unexplained": 0}), ("rollouts", {})])
def test_a_machine_is_run_harder_but_not_into_the_ground(route, flags):
    def often(wear, rng):
        return 1 * (rng.random(len(wear)) < 0.4)

    def output(act):
        return machines(act, 500, 1)[2].sum(axis=1).mean()

    run = fairdice.train(episodes(*machines(often, 60, 0)), **flags)
    acting = run.policy.start(500, seed=0)
    gain = output(lambda wear, _: acting.act(wear)) - output(often)
    best = max(output(lambda wear, _, limit=limit: 1 * (wear[:, 0] > limit)) for limit in range(1, 6)) - output(often)
    assert run.summary["auto"]["route"] == route and gain > 0.5 * best and 0 < run.summary["auto"]["interval"][0] < gain


@pytest.mark.parametrize(
    ("count", "steps", "drifts", "objectives", "compared"),
    [
        (60_000, 5, 0, 1, True),
        (20, 15_000, 0, 1, False),
        (60, 200, 0, 1, True),
        (60, 200, 1, 1, False),
        (60, 200, 0, 101, False),
    ],
    ids=["more rows than are used", "too few episodes in those", "long", "long and slow", "long and many"],
)
def test_which_logs_compare_candidates(count, steps, drifts, objectives, compared):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, steps + 1, 2)) + 300 * drifts * np.linspace(0, 1, steps + 1)[None, :, None]
    rewards = rng.normal(size=(count, steps, objectives))
    data = episodes(x[:, :-1], rng.integers(2, size=(count, steps)), rewards, x[:, -1])
    assert applies(build_store(data), AutoConfig(max_compared_size=500_000)) == compared


def test_a_shorter_step_mixes_a_rule_with_the_log():
    rule = Partway(Medoid(1 - np.eye(2)), np.array(0.25))
    assert rule(np.zeros((1, 1)), np.array([[0.6, 0.4]]), None)[0] == pytest.approx([0.7, 0.3])


def test_the_interval_covers_the_winners_own_and_cannot_tell_stays_so():
    chosen, unknown = Estimated(0.5, -1, 2), Estimated(np.nan, np.nan, np.nan)
    assert _covering(chosen, Estimated(3, 1, 5)) == (0.5, -1, 5) and _covering(chosen, unknown) == chosen
    assert np.isnan(_covering(unknown, chosen)).all()
