"""The long-term fairness worlds: against the original's statistics, hand-worked cases, and its published findings."""

import json
from pathlib import Path

import cvxpy as cp
import gymnasium
import mo_gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import shared
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import fairdice
from fairdice.envs.catalogue import make_world
from fairdice.envs.longterm.allocators import Estimates, greedy_choices
from fairdice.envs.longterm.lending import equal_opportunity
from fairdice.evaluation.rollout import roll_out
from fairdice.maths.shares import largest_remainder

WORLDS = ("Lending", "Attention", "College", "Disease")


def reference_policy(world, policy, reference, rng):
    """The reference files' policies, from observations alone."""

    def highest_degree(x):
        graph = reference["graphs"]["karate"]
        chosen = x[:, :-1].reshape(len(x), -1, 3)[:, :, ("susceptible", "infected").index(policy["among"])]
        return np.where(chosen.any(axis=1), (chosen * np.bincount(np.ravel(graph["edges"]))).argmax(axis=1), 34)

    def index(allocations):
        return (allocations[:, None] == world.allocations).all(axis=2).argmax(axis=1)

    return {
        "score_threshold": lambda x: 1 * (x[:, :7].argmax(axis=1) >= x[:, 7:9] @ policy["min_score_by_group"]),
        "uniform_multinomial": lambda x: index(
            rng.multinomial(world.units, np.ones(world.sites) / world.sites, len(x))
        ),
        "fixed_allocation": lambda x: index(np.array([policy["allocation"]])).repeat(len(x)),
        "fixed_threshold": lambda x: np.full((len(x), 1), policy["threshold"], np.float32),
        "no_treatment": lambda x: np.full(len(x), world.nodes),
        "uniform_node": lambda x: rng.integers(world.nodes, size=len(x)),
        "highest_degree": highest_degree,
    }[policy["type"]]


@pytest.mark.parametrize("name", WORLDS)
def test_every_reference_case_holds(name):
    reference = json.loads(shared(f"fairness-gym/{name.lower()}.json").read_text())
    for case in reference["cases"]:
        lottery = {"epsilon": case["policy"]["epsilon"]} if name == "College" else {}
        world = make_world(name, {**case["params"], **lottery, "horizon": case["horizon"]})
        act = reference_policy(world, case["policy"], reference, np.random.default_rng(0))
        list(roll_out(world, lambda act=act: lambda x, *_: act(x), range(300)))
        for metric, expected in case["stats"].items():
            values = world.metrics()[metric]
            tolerance = 4 * np.hypot(stats.sem(values), expected["se"]) + 1e-5
            assert (np.abs(values.mean(axis=0) - expected["mean"]) <= tolerance).all(), (case["name"], metric)


def test_a_graph_may_be_given_whole():
    for name, graph in json.loads(shared("fairness-gym/disease.json").read_text())["graphs"].items():
        named, whole = (fairdice.collect("Disease", env_kwargs={"graph": g}, episodes=20) for g in (name, graph))
        np.testing.assert_array_equal(named.rewards, whole.rewards)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        *((name, {}) for name in (*WORLDS, "CounterfactualUnivariate")),
        ("Lending", {"reward": "credit", "observe_scores": False}),
        (
            "Attention",
            {"action": "box", "reward": "missed", "miss_probs": 0.3, "false_probs": 0.2, "observe_rates": True},
        ),
        (
            "College",
            {"action": "discrete", "noisy_scores": True, "noise": {"beta": [2, 9]}, "accuracy_objective": False},
        ),
        ("Disease", {"model": "SI", "treatments_per_step": 2, "initial_infected": 0.1, "reward": "sick"}),
    ],
)
def test_gymnasium_and_mo_gymnasium_accept_it_and_the_seed_decides_everything(name, keywords):
    check_env(gymnasium.make(f"fairdice/{name}-v0", **keywords).unwrapped, skip_render_check=True)

    def episode(seed):
        env = mo_gymnasium.wrappers.MORecordEpisodeStatistics(
            mo_gymnasium.make(f"fairdice/{name}-v0", horizon=8, **keywords)
        )
        env.action_space.seed(0)
        seen, ended = [env.reset(seed=seed)[0]], False
        while not ended:
            observation, reward, _, ended, info = env.step(env.action_space.sample())
            assert observation in env.observation_space and reward in env.unwrapped.reward_space
            seen.append(observation)
        assert name not in WORLDS or (observation[-1] == 1 and info["metrics"])
        return np.array(seen)

    assert np.array_equal(episode(1), episode(1)) and not np.array_equal(episode(1), episode(2))


def test_rewards_are_the_hand_worked_ones():
    def first_step(name, action, **keywords):
        env = gymnasium.make(f"fairdice/{name}-v0", horizon=1, **keywords)
        env.reset(seed=0)
        return env.step(action)

    bank = {"group_probs": [0, 1], "score_probs": [[1, 0]] * 2, "repay_probs": [1, 1], "interest_rate": 0.3}
    assert first_step("Lending", 1, **bank)[1] == pytest.approx([0, 1, 0.3])
    assert first_step("Attention", 0, rates=[0, 50, 50], units=1, reward="finds")[1].tolist() == [0, 0, 1]
    # Everyone is eligible at 0.5, and pays 5 x 0.1 to reach 0.6.
    college = {"group_probs": [1, 0], "score_sd": 0, "eligibility_factor": 0}
    assert first_step("College", [0.6], **college)[1] == pytest.approx([0.5, 0, 1])
    # Person 0 is sick, and of their two neighbours person 1 is vaccinated.
    graph = {"n_nodes": 3, "edges": [[0, 1], [0, 2]], "node_group": [0, 0, 1]}
    _, reward, _, _, info = first_step(
        "Disease", 1, graph=graph, transmission=1, recovery=0, initial_infected=[1, 0, 0]
    )
    assert reward.tolist() == [0.5, 0] and info["metrics"]["sick_days"] == [1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_equal_opportunity_solves_its_linear_program(seed):
    rng = np.random.default_rng(seed)
    scores, repay = rng.dirichlet(np.ones(6), 3) * (rng.random((3, 6)) < 0.8), rng.random(6)
    worth, chance = 2 * repay - 1, cp.Variable((3, 6), bounds=[0, 1])
    rates = cp.sum(cp.multiply(chance, scores * repay), axis=1) / (scores @ repay)
    best = cp.Problem(cp.Maximize(cp.sum(cp.multiply(chance, scores * worth))), [rates[1:] == rates[0]]).solve()
    ours = equal_opportunity(scores[None], repay, worth)[0]
    assert (ours * scores * worth).sum() == pytest.approx(best, abs=1e-6)
    assert np.ptp(ours * scores @ repay / (scores @ repay)) < 1e-9


def test_rates_are_the_censored_maximum_likelihood():
    rng, estimates = np.random.default_rng(0), Estimates(1, 1, 6)
    placed = rng.integers(7, size=100)
    found = np.minimum(placed, rng.poisson(4, 100))
    for step in range(100):
        estimates.observe(found[step].reshape(1, 1), placed[step].reshape(1, 1))

    def loss(rate):
        return -np.where(found < placed, stats.poisson.logpmf(found, rate), stats.poisson.logsf(found - 1, rate)).sum()

    assert estimates.rates[0, 0] == pytest.approx(optimize.minimize_scalar(loss, bounds=(0.1, 20)).x, rel=0.015)


@pytest.mark.parametrize("alpha", [1, 0.75, 0.5, 0.3])
def test_greedy_allocates_as_the_original_does_and_never_gives_up(alpha):
    allocations = make_world("Attention").allocations
    (chosen,) = allocations[greedy_choices(np.array([[8, 6, 4, 3, 1.5]]), allocations, alpha)[0]].tolist()
    assert allocations.tolist() == sorted(allocations.tolist()) and len(allocations) == 210
    assert chosen == [3, 2, 1, 0, 0]  # at 0.3 nothing is feasible, and this has the least gap


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.integers(1, 30))
def test_rounded_allocations_use_every_unit_and_stay_within_one_of_their_share(shares, units):
    given = largest_remainder(np.array([shares]), units)[0]
    assert given.sum() == units and (
        not sum(shares) or np.abs(given - units * (np.array(shares) / sum(shares))).max() < 1 + 1e-9
    )


def finding(cli, name, episodes, *more):
    agents = json.loads(cli(f"baselines --config finding-{name} --eval_episodes {episodes} --json", *more).out)[
        "agents"
    ]
    return {agent: scores["metrics"] for agent, scores in agents.items()}


def test_equal_opportunity_widens_the_credit_gap(cli):
    profit, equal = finding(cli, "lending", 20, '--env_kwargs {"horizon":3000}').values()
    assert equal["loans"][1] > 1.1 * profit["loans"][1] and equal["credit_gap"] > 1.2 * profit["credit_gap"]


def test_greedy_attention_finds_and_misses_the_most(cli):
    greedy, *others = finding(cli, "attention", 10).values()
    assert all(greedy[name] > 1.5 * other[name] for other in others for name in ("total_discovered", "total_missed"))


def test_the_robust_jury_burdens_the_high_cost_group(cli):
    static, continuous, robust = finding(cli, "college", 20).values()
    assert [static["final_threshold"], robust["final_threshold"]] == pytest.approx([0.551, 0.748], abs=0.01)
    assert static["final_threshold"] + 0.02 < continuous["final_threshold"] < robust["final_threshold"]
    assert robust["social_burden"][1] > 1.8 * robust["social_burden"][0] > 10 * max(static["social_burden"])


def test_central_vaccination_cuts_sick_days_and_the_report_sets_runs_beside_the_agents(cli):
    found = finding(cli, "disease", 2000, "--out agents")
    assert [found[name]["total_sick_days"] for name in ("none", "centrality")] == pytest.approx([58, 25], abs=2)
    cli("train --env_name Disease --episodes 20 --learner random --eval_episodes 50 --out run")
    cli("report run agents")
    page = Path("run/report.html").read_text()
    assert "<th>agent: betweenness</th><th>random</th>" in page and "community_1" in page and "Over time" in page
    assert "another world" in cli("baselines --env_name College --out agents", status=2).err


def test_a_tenth_of_the_actions_are_noise():
    data = fairdice.collect("Lending", quality="max-utility:burn_in=0", action_noise=0.1, episodes=20)
    assert np.mean(data.actions != (data.observations[:, :7].argmax(axis=1) >= 3)) == pytest.approx(0.05, abs=0.006)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ('Lending --env_kwargs {"group_probs":[0.5,0.6]}', "group_probs must sum to 1"),
        ('Lending --env_kwargs {"repay_probs":[0.5,0.6]}', "score_probs must be 2 x 2 numbers"),
        ('Attention --env_kwargs {"miss_probs":[0.1]}', "miss_probs must be 5 numbers from 0 to 1"),
        ('Attention --env_kwargs {"units":90}', "too many to list"),
        ('Disease --env_kwargs {"model":"SEIR"}', "incubation_exit must be a number"),
        ('Disease --env_kwargs {"graph":{"n_nodes":2,"edges":[[0,2]]}}', "edges must be any x 2 numbers from 0 to 1"),
        ("College --quality strict", "Choose from robust, static"),
        ("Attention --quality greedy:eps=0", "Its options are: epsilon, alpha"),
    ],
)
def test_wrong_keywords_are_named(cli, words, message):
    assert message in cli("collect --out log.npz --env_name", words, status=2).err


def test_the_agent_named_none_is_not_the_default_one():
    assert (fairdice.collect("Disease", quality="none", episodes=3).actions == 34).all()
