"""The exact learner against a convex solver, and the finite worlds that it is meant for."""

import runpy

import numpy as np
import pytest
from exact import convex_solution
from helpers import ROOT, bandit, walk
from tasks import episodes

import fairdice
from fairdice.envs.catalogue import make_world


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("alpha", "beta", "divergence", "more"),
    [
        (1, 0.01, "soft_chi", {}),
        (0, 0.01, "chi", {"preference": (1, 2, 0)}),
        (0.5, 1, "kl", {}),
        (2, 10, "chi", {"terminal_correction": True}),
        (1, 0.1, "chi", {"preference": (3, 1, 1), "gamma": 0.5}),
        (1, 0.01, "chi", {"u_nonlinearity": "piecewise"}),
    ],
)
def test_it_matches_a_convex_solver_on_a_task_with_random_moves(alpha, beta, divergence, more):
    data = fairdice.collect("MO-RandomMOMDP", env_kwargs={"seed": 1}, episodes=100)
    settings = {"alpha": alpha, "beta": beta, "divergence": divergence, "gamma": 0.95, **more}
    run = fairdice.train(data, learner="fairdice-tabular", eval_episodes=0, **settings)
    occupancy, k = convex_solution(data, **settings)
    np.testing.assert_allclose(run.summary["k"], k, atol=1e-5)
    visits, ours = occupancy.sum(axis=1, keepdims=True), run.policy.probabilities(np.eye(50))
    assert np.abs(ours * visits - occupancy).sum() / 2 / visits.sum() < 1e-4


def test_it_gives_no_credit_for_luck():
    """A safe 0.5 against 3 in a tenth of cases, else 0.05."""
    log = bandit(((0.5,), (0.05,)), (500, 500))
    log["rewards"][-50:] = 3
    policy = fairdice.train(fairdice.Dataset.from_arrays(**log), learner="fairdice-tabular", beta=0.01, gamma=0).policy
    assert policy.probabilities([[1]])[0, 0] > 0.99


def test_an_unreachable_positive_return_and_endless_states_are_refused():
    data = fairdice.Dataset.from_arrays(**bandit(((1, -3), (-3, 1))))
    with pytest.raises(fairdice.TrainingError, match=r"No policy with a positive return.*piecewise"):
        fairdice.train(data, learner="fairdice-tabular")
    even = fairdice.train(data, learner="fairdice-tabular", u_nonlinearity="piecewise", beta=1e-3, gamma=0).policy
    assert even.probabilities([[1]])[0] == pytest.approx([0.5, 0.5], abs=1e-3)
    arrays = walk([50] * 4)
    with pytest.raises(fairdice.InputError, match="200 different ones"):
        fairdice.train(
            fairdice.Dataset.from_arrays(**arrays | {"actions": np.arange(200) % 2}), learner="fairdice-tabular"
        )


def test_the_published_claims_hold_on_random_momdps():
    found, _ = runpy.run_path(str(ROOT / "scripts" / "benchmark_tabular.py"))["study"](12, 0)
    jain, total, nsw, apart = ({name: rows[:, column].mean() for name, rows in found.items()} for column in range(4))
    utilitarian, between, nash = ((alpha, 0.01, False) for alpha in (0, 0.5, 1))
    assert (
        jain[utilitarian] + 0.05 < min(jain[between], jain[nash]) and total[utilitarian] > total[between] > total[nash]
    )
    assert apart[nash] > apart[1, 1, False] > apart[1, 10, False] and apart[1, 1000, True] < apart[1, 1000, False] / 2
    assert nsw[nash] > nsw["cloning"]


def test_four_rooms_has_its_walls_and_its_biased_data():
    world = make_world("MO-FourRooms")
    assert np.isfinite(world.laid_out(np.zeros(169))).sum() == 104
    assert world.transitions[2 * 13 + 5, 3, [2 * 13 + 5, 13 + 5]] == pytest.approx([0.925, 0.025])
    assert world.transitions[3 * 13 + 5, 3, 3 * 13 + 6] == pytest.approx(0.925)
    assert world.evaluate(np.full((169, 4), 0.25))[0][2] == pytest.approx(0.0008, abs=0.0001)
    data = fairdice.collect("MO-FourRooms", quality="biased", episodes=1000)
    assert data.rewards.sum(axis=0).tolist() == [800, 100, 100] and data.terminated.all()
    moves = data.observations.argmax(axis=1), data.actions, data.next_observations(np.arange(len(data))).argmax(axis=1)
    assert (world.transitions[moves] > 0).all()
    scores = fairdice.train(data, learner="fairdice-tabular").summary["evaluation"]
    assert scores["exact"]["mean_return"] == pytest.approx([0.30, 0.35, 0.36], abs=0.02)
    assert scores["mean_return"] == pytest.approx(scores["exact"]["mean_return"], abs=0.04)


@pytest.mark.parametrize("corrected", [False, True])
def test_the_piecewise_kink_is_at_one_a_step_where_episodes_end_or_the_run_warns(corrected):
    """Both returns are past it at the optimum, which is that of log(6 p - 1) + log(3 - 4 p): p = 11 / 24."""
    data = fairdice.Dataset.from_arrays(**bandit([(5, -1), (-1, 3)]))
    settings = {"welfare": "piecewise", "beta": 0.01, "terminal_correction": corrected}
    run = fairdice.train(data, learner="fairdice-tabular", **settings)
    assert (abs(run.policy.probabilities([[1.0]])[0, 0] - 11 / 24) < 0.005) == corrected
    assert any("where it bends less" in warning for warning in run.summary["warnings"]) != corrected


@pytest.mark.parametrize(("gamma", "warned"), [(0.95, True), (0.9999, False)])
def test_a_floor_that_the_discount_bends_is_said_to_be(gamma, warned):
    """Only the first of 20 steps pays: (1, 0) or (0, 1)."""
    actions = np.random.default_rng(0).integers(2, size=(200, 20))
    time = np.tile(np.arange(20.0)[:, None], (200, 1, 1))
    data = episodes(time, actions, np.eye(2)[actions] * (time == 0))
    settings = {"gamma": gamma, "terminal_correction": True, "beta": 0.01, "floor": f"{data.task.objectives[1]}=0.8"}
    run = fairdice.train(data, learner="fairdice-tabular", **settings)
    assert any("on discounted returns" in warning for warning in run.summary["warnings"]) == warned
    assert (run.policy.probabilities([[0.0]])[0, 1] < 0.79) == warned
