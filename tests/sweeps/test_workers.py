"""A sweep of the default learner, shared among processes."""

import shutil
import sys
import time

import numpy as np
import pytest
from helpers import bandit, read_rows

from fairdice import Run
from fairdice.config.run import resolve
from fairdice.sweeps import workers
from fairdice.training.runs import Point

SWEEP = "sweep --dataset log.npz --preference 1,1 3,1 1,3 --out sweep"


@pytest.fixture
def owners(monkeypatch):
    """Whether this process got each point. After its first, it leaves the worker time to take the next."""
    np.savez("log.npz", **bandit())
    claim, mine = workers._Crew.claim, []

    def patient(crew, point):
        while len(mine) == 1 and point.run.path not in crew._owners and crew._relays[0].is_alive():
            time.sleep(0.05)
        mine.append(claim(crew, point))
        return mine[-1]

    monkeypatch.setattr(workers._Crew, "claim", patient)
    monkeypatch.setattr(workers, "core_count", lambda: 2)
    return mine


def assert_each_is_its_own_optimum(printed):
    """Weighted Nash welfare gives each objective its share of the weight."""
    rows = read_rows("sweep/results.csv")
    assert [row["status"] for row in rows] == ["ok"] * 3 and printed.count(": ok") == 3
    for run in (Run(path.parent) for path in Run("sweep").path.glob("*/summary.json")):
        weights = np.array(run.config["preference"])
        assert run.policy.probabilities([[1]])[0] == pytest.approx(weights / weights.sum(), abs=0.02)


def test_a_worker_trains_some_points_and_each_is_reported_once(cli, owners):
    assert_each_is_its_own_optimum(cli(SWEEP).err)
    assert owners[:2] == [True, False]


def test_the_point_of_a_worker_that_dies_is_trained_here(cli, owners, monkeypatch):
    claim = workers._Crew.claim

    def deadly(crew, point):
        mine = claim(crew, point)
        if not mine:
            crew._processes[0].kill()
        return mine

    monkeypatch.setattr(workers._Crew, "claim", deadly)
    assert_each_is_its_own_optimum(cli(SWEEP).err)
    assert False in owners


def test_a_worker_that_cannot_start_costs_nothing(cli, owners, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    assert_each_is_its_own_optimum(cli(SWEEP).err)
    assert all(owners)


@pytest.mark.parametrize(
    ("flags", "most", "memory", "expected"),
    [({}, None, 64e9, 3), ({}, 2, 64e9, 2), ({}, None, 3e9, 1), ({"beta": 0.1}, None, 64e9, 1)],
)
def test_how_many_processes_share_a_sweep(monkeypatch, flags, most, memory, expected):
    monkeypatch.setattr(workers, "core_count", lambda: 8)
    monkeypatch.setattr(workers, "memory_bytes", lambda: memory)
    points = [Point(Run(name), resolve({"device": "cpu", **flags})) for name in "abc"]
    assert workers.process_count(points, most) == expected
