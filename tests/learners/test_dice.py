"""Learners against exact solutions, and against each fault of FairDICE's released code."""

import json

import cvxpy as cp
import jax
import numpy as np
import pytest
from exact import convex_solution
from helpers import TINY, bandit, shared, walk

import fairdice
from fairdice import Dataset, InputError, TrainingError
from fairdice.config.auto import AutoConfig
from fairdice.config.learners import CloningConfig, FairDiceConfig
from fairdice.data.store import build_store
from fairdice.learners.auto import Auto
from fairdice.learners.cloning import Cloning
from fairdice.learners.dice import Dice, _nu
from fairdice.training import engine

TABULAR = {"hidden_dim": 32, "total_train_steps": 5000, "normalize_reward": False}
BANDIT = {**TINY, "total_train_steps": 3000, "policy_lr": 1e-2, "nu_lr": 1e-2, "gamma": 0}


def first_action(arrays=None, **settings):
    run = fairdice.train(Dataset.from_arrays(**(arrays or bandit())), **{**BANDIT, **settings})
    return run.policy.probabilities([[1.0]])[0, 0], run.summary


def distance(run, policy, visits):
    """Visit-weighted total variation."""
    return np.average(np.abs(run.policy.probabilities(np.eye(len(policy))) - policy).sum(axis=1) / 2, weights=visits)


def random_walks(ending):
    """12 one-hot states, 3 actions and 3 objectives, with deterministic moves. If `ending`, two are terminal."""
    rng, rows = np.random.default_rng(0), []
    moves, rewards = rng.integers(12, size=(12, 3)), rng.dirichlet(np.full(3, 0.5), (12, 3)) * [1, 0.5, 0.25]
    moves[:, 0], habit = (np.arange(12) + 1) % 12, rng.dirichlet(np.full(3, 8), 12)
    for _ in range(300):
        state = 0
        for step in range(20):
            action = rng.choice(3, p=habit[state])
            terminal = ending and (state, action) in ((5, 1), (9, 2))
            rows.append((state, action, moves[state, action], terminal, step == 19 and not terminal))
            state = moves[state, action]
            if terminal:
                break
    s, a, following, terminals, timeouts = map(np.array, zip(*rows, strict=True))
    return Dataset.from_arrays(
        observations=np.eye(12)[s],
        actions=a,
        rewards=rewards[s, a],
        next_observations=np.eye(12)[following],
        terminals=terminals,
        timeouts=timeouts,
    )


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("ending", [False, True])
@pytest.mark.parametrize(
    ("alpha", "beta", "divergence"),
    [
        (1, 1, "soft_chi"),
        (1, 0.3, "soft_chi"),
        (0, 0.1, "soft_chi"),
        (0.5, 0.3, "soft_chi"),
        (2, 3, "soft_chi"),
        (1, 1, "chi"),
        (1, 1, "kl"),
    ],
)
def test_the_exact_solution_is_reached(ending, alpha, beta, divergence):
    data, problem = random_walks(ending), {"alpha": alpha, "beta": beta, "divergence": divergence, "gamma": 0.9}
    occupancy, k = convex_solution(data, **problem)
    run = fairdice.train(data, **problem, **TABULAR)
    assert distance(run, occupancy / occupancy.sum(axis=1, keepdims=True), occupancy.sum(axis=1)) < 0.02
    np.testing.assert_allclose(run.summary["mu"], k**-alpha, rtol=0.1)
    assert not run.summary["warnings"]


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("case", range(14))
def test_that_exact_solution_is_the_reference_datas(case):
    exact = json.loads(shared("tabular/solutions.json").read_text())[case]
    problem = {name: exact[name] for name in ("alpha", "beta", "gamma", "divergence")}
    occupancy, k = convex_solution(fairdice.load_dataset(shared(f"tabular/{exact['log']}")), **problem)
    np.testing.assert_allclose(occupancy, np.array(exact["policy"]) * np.array(exact["visits"])[:, None], atol=1e-3)
    np.testing.assert_allclose(k, exact["k"], atol=1e-4)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_wrong_broadcast_gives_the_datas_own_policy():
    data = random_walks(ending=False)
    counts, (occupancy, _) = (
        data.observations.T @ np.eye(3)[data.actions],
        convex_solution(data, 1, 0.03, "soft_chi", 0.9),
    )
    run = fairdice.train(data, beta=0.03, gamma=0.9, loss_kind="wrong-broadcast", **TABULAR)
    assert distance(run, counts / counts.sum(axis=1, keepdims=True), counts.sum(axis=1)) < 0.02
    assert distance(run, occupancy / occupancy.sum(axis=1, keepdims=True), occupancy.sum(axis=1)) > 4 * 0.02


def chain(seed):
    """Random walks on five states with deterministic moves. State 4's first action ends the episode, and pays most."""
    rng, rows = np.random.default_rng(seed), []
    rewards = rng.uniform(0, 1, (5, 2, 2)) * [1, 0.2]
    rewards[4, 0] = [0, 3]
    for _ in range(60):
        state = 0
        for step in range(12):
            action = rng.integers(2)
            following, terminal = (state + 1 + action) % 5, (state, action) == (4, 0)
            rows.append((state, action, following, terminal, step == 11 and not terminal))
            state = following
            if terminal:
                break
    s, a, following, terminals, timeouts = map(np.array, zip(*rows, strict=True))
    return {
        "observations": np.eye(5)[s],
        "actions": a,
        "rewards": rewards[s, a],
        "next_observations": np.eye(5)[following],
        "terminals": terminals,
        "timeouts": timeouts,
    }


@pytest.mark.parametrize(
    "settings",
    [{}, {"terminal_correction": True}, {"preference": (3, 1)}, {"precondition": False, "nu_lr": 3e-3}],
    ids=str,
)
def test_the_primal_solved_by_cvxpy_is_reached_on_a_log_with_terminals(settings):
    log, gamma, beta = chain(0), 0.8, 0.5
    count, preference = len(log["actions"]), np.array(settings.get("preference", (1, 1)))
    w = cp.Variable(count, nonneg=True)
    k = log["rewards"].T @ w / count
    outflow = (log["observations"] - gamma * ~log["terminals"][:, None] * log["next_observations"]).T @ w / count
    start = 1 - gamma + gamma * log["terminals"].mean() * settings.get("terminal_correction", False)
    cp.Problem(
        cp.Maximize(preference @ cp.log(k) - beta * cp.sum_squares(w - 1) / 2 / count),
        [outflow == start * np.eye(5)[0]],
    ).solve()
    occupancy = log["observations"].T @ (w.value[:, None] * np.eye(2)[log["actions"]])
    run = fairdice.train(Dataset.from_arrays(**log), beta=beta, gamma=gamma, divergence="chi", **TABULAR, **settings)
    assert distance(run, occupancy / occupancy.sum(axis=1, keepdims=True), occupancy.sum(axis=1)) < 0.02
    np.testing.assert_allclose(run.summary["mu"], preference / k.value, rtol=0.05)


# Action 0 pays (3, 0) and action 1 pays (0, 1). Maximising u(3p) + u(1 - p) gives p = 1 / (1 + 3^(1 - 1 / alpha)).
@pytest.mark.parametrize(("alpha", "expected"), [(0, 1), (0.5, 0.75), (1, 0.5), (2, 0.366), (4, 0.305)])
def test_alpha_moves_from_the_sum_towards_max_min_with_rewards_paid_only_at_the_end(alpha, expected):
    found, summary = first_action(alpha=alpha, beta=0.02)
    assert found == pytest.approx(expected, abs=0.03)
    # mu is k^-alpha, so an error in k shows alpha times as large in log mu.
    log_mu = -alpha * np.log([3 * expected, max(1 - expected, 1e-9)])
    assert np.log(summary["mu"]) == pytest.approx(log_mu, abs=0.15 * max(alpha, 1))


def test_a_beta_far_below_the_rewards_scale_still_reaches_the_optimum():
    assert first_action(alpha=2, beta=1e-3)[0] == pytest.approx(0.366, abs=0.03)


def test_a_large_beta_and_cloning_give_the_datas_policy():
    assert first_action(beta=1000)[0] == pytest.approx(0.75, abs=0.02)
    assert first_action(learner="bc")[0] == pytest.approx(0.75, abs=0.02)


def test_optidice_follows_its_fixed_preference():
    found, summary = first_action(learner="optidice", preference="1,4", beta=0.02)
    assert found < 0.02 and summary["mu"] == [1, 4]
    with pytest.raises(InputError, match="3 entries, but the data has 2 objectives"):
        first_action(learner="optidice", preference="1,2,3")


def test_nash_welfare_ignores_the_rewards_units():
    assert first_action(bandit([(3e6, 0), (0, 1e-5)]), beta=0.02)[0] == pytest.approx(0.5, abs=0.03)


def test_the_piecewise_utility_balances_negative_returns_that_the_logarithm_refuses():
    costs = bandit([(-4, 0), (0, -1)])
    # The quadratic branch maximises -(4p + 2)^2 - (3 - p)^2, which falls in p from p = 0.
    assert first_action(costs, u_nonlinearity="piecewise", beta=0.02)[0] < 0.03
    assert first_action(bandit([(-2, 0), (0, -2)]), u_nonlinearity="piecewise", beta=0.02)[0] == pytest.approx(
        0.5, abs=0.03
    )
    with pytest.raises(InputError, match=r"never paid a positive reward.*piecewise"):
        first_action(costs)
    with pytest.raises(TrainingError, match=r"No policy with a positive return|diverged"):
        first_action(bandit([(1, -5), (-5, 1)]))


def test_collapsed_weights_give_a_warning():
    _, summary = first_action(bandit([(1, 1), (9, 9)], (995, 5)), alpha=0, beta=0.01)
    assert summary["effective_sample_share"] == pytest.approx(0.005, rel=0.3)
    assert "collapsed" in " ".join(summary["warnings"])


@pytest.mark.parametrize("squash", [False, True])
def test_continuous_actions_on_their_own_scale_with_a_constant_column(squash):
    x = np.random.default_rng(0).uniform(-1, 1, 1000)
    actions = np.stack([np.clip(50 + 60 * x, 0, 100), np.full(1000, 7.5)], axis=1)
    log = Dataset.from_arrays(
        observations=np.stack([x, np.full(1000, 1e6)], axis=1),
        actions=actions,
        rewards=np.ones(1000),
        terminals=np.ones(1000),
    )
    run = fairdice.train(
        log, **{**BANDIT, "hidden_dim": 32, "num_layers": 2, "policy_lr": 3e-3}, tanh_squash_distribution=squash
    )
    np.testing.assert_allclose(
        run.policy.act([[-1, 1e6], [0, 1e6], [0.5, -3]]), [[0, 7.5], [50, 7.5], [80, 7.5]], atol=4
    )
    assert all(line["policy/loss"] is not None for line in run.metrics)


def test_the_gradient_penalty_flattens_a_steep_critic():
    x = np.random.default_rng(0).normal(size=(400, 1))
    arrays = {
        "observations": x,
        "next_observations": x,
        "actions": np.arange(400) % 2,
        "rewards": 20 * x + 100,
        "terminals": np.ones(400),
    }
    store, mesh, slopes = build_store(Dataset.from_arrays(**arrays)), engine.make_mesh(jax.devices()[:1]), []
    for coefficient in (1e-9, 100.0):
        config = FairDiceConfig(
            alpha=0.0,
            beta=0.1,
            gamma=0.0,
            gradient_penalty_coeff=coefficient,
            hidden_dim=16,
            nu_lr=1e-2,
            total_train_steps=500,
        )
        states, *rest = engine.stack(
            [engine.Runs(Dice().prepare(store, config, jax.random.key(0)), engine.traced_arrays(config), np.uint32(0))],
            mesh,
        )
        for step in range(0, 500, engine.CHUNK):
            states = engine.advance(Dice, config.split()[0], mesh, engine.Runs(states, *rest), store, step, 500)[0]
        state = engine.unstack(states, 0)
        slopes.append(np.ptp(_nu(state.nu.params, state.nu_scale, np.array([[-1.0], [1.0]]), config)) / 2)
    assert slopes[0] == pytest.approx(20, rel=0.15) and slopes[1] < 6


def test_images_with_a_frame_stack_reveal_motion():
    rng = np.random.default_rng(0)
    rightwards = np.repeat(rng.integers(2, size=100), 4)
    column = np.repeat(rng.integers(8, size=100), 4) + np.tile(np.arange(4), 100) * (2 * rightwards - 1)
    frames = np.zeros((400, 8, 8, 1), np.uint8)
    frames[np.arange(400), :, column % 8] = 255
    log = Dataset.from_arrays(observations=frames, actions=rightwards, rewards=np.ones(400), horizon=4)
    policy = fairdice.train(log, learner="bc", frame_stack=2, **{**TINY, "policy_lr": 1e-2}).policy
    actor = policy.start(100, seed=0)
    actor.act(frames[0::4])
    assert np.mean(actor.act(frames[1::4]) == rightwards[::4]) > 0.95


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    ("learner", "config", "arrays"),
    [
        (Dice, FairDiceConfig(beta=0.1, gradient_penalty_coeff=0.1), walk()),
        (Cloning, CloningConfig(), bandit()),
        (Cloning, CloningConfig(policy_network="ensemble"), walk()),
        (
            Auto,
            AutoConfig(gamma=0.9, policy_lr=0.01, total_train_steps=50, num_layers=1, hidden_dim=16),
            walk((30, 30), (True, False)),
        ),
    ],
    ids=["dice", "bc", "bc-ensemble", "auto"],
)
def test_the_batched_update_lowers_for_accelerators(platform, learner, config, arrays):
    store, mesh = build_store(Dataset.from_arrays(**arrays)), engine.make_mesh(jax.devices()[:1])
    runs = engine.stack(
        [engine.Runs(learner().prepare(store, config, jax.random.key(0)), engine.traced_arrays(config), np.uint32(0))]
        * 2,
        mesh,
    )
    exported = jax.export.export(engine.advance, platforms=[platform])(
        learner, config.split()[0], mesh, runs, store, 0, 50
    )
    assert exported.platforms == (platform,)
    assert "stablehlo.while" in exported.mlir_module() and "callback" not in exported.mlir_module()


@pytest.mark.parametrize(("terminal", "expected"), [(False, 0.2), (True, 0.1)])
def test_the_default_beta_follows_the_spread_of_rewards_and_is_stored(terminal, expected):
    """Rewards of 0 and 8 have a spread as large as their mean, which Nash welfare divides by."""
    log = bandit(((0.0,), (8.0,)), (50, 50)) | {
        "terminals": np.full(100, terminal),
        "timeouts": np.full(100, not terminal),
    }
    data = Dataset.from_arrays(**log, next_observations=log["observations"])
    run = fairdice.train(data, divergence="soft_chi", total_train_steps=0, hidden_dim=4)
    assert run.summary["beta"] == run.config["beta"] == expected
