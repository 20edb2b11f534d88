"""Preprocessing: against PyCFRL's reference files, the true counterfactuals of a simulator, and bad input."""

import numpy as np
import pandas as pd
import pytest
from helpers import shared
from hypothesis import given
from hypothesis import strategies as st

import fairdice
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.preprocessing import fair_steps, preprocess
from fairdice.data.timeline import timeline
from fairdice.envs.catalogue import make_world

QUICK = {"cf_model": "quadratic", "eval_episodes": 0}


def people(count=300, steps=4, levels=("a", "b"), seed=0, **columns):
    """The level shifts a state that otherwise halves at each step."""
    rng, rows = np.random.default_rng(seed), []
    level = np.arange(count) % len(levels)
    state = level + rng.normal(size=count)
    for step in range(steps + 1):
        action = rng.integers(2, size=count)
        outcome = {"action": action, "reward": state * (action - 0.5)} if step < steps else {}
        rows.append(
            pd.DataFrame(
                {"id": range(count), "step": step, "z": np.array(levels)[level], "state": state, **outcome, **columns}
            )
        )
        state = state / 2 + level + rng.normal(size=count)
    return pd.concat(rows)


@pytest.mark.parametrize("variant", ["single", "sensitive", "single_5fold_train", "single_5fold_decide"])
@pytest.mark.parametrize("name", ["uni", "multi_1"])
def test_pycfrls_reference_files_are_reproduced(cli, name, variant):
    source, expected = shared(f"pycfrl/sample_data_large_{name}.csv"), shared(f"pycfrl/reference_{name}_{variant}.csv")
    mode, folds = variant.partition("_")[0], 5 if "fold" in variant else 1
    cli(
        "convert",
        source,
        f"--out fair.npz --counterfactual additive --cf_model quadratic --cf_mode {mode} --cf_folds {folds}",
    )
    fair, expected = fairdice.load_dataset("fair.npz"), pd.read_csv(expected)
    states, rewards = timeline(fair, "").states, fair.rewards
    if variant.endswith("decide"):
        raw = fairdice.load_dataset(source)
        how = preprocess(raw, CounterfactualSettings("additive", "quadratic", cf_folds=5), 0)[1]
        states, rewards = fair_steps(how.model, timeline(raw, ""), raw, how.table[tuple(raw.groups.T)])
    np.testing.assert_allclose(states[:220], expected[fair.task.feature_names()], rtol=0, atol=1e-8)
    np.testing.assert_allclose(rewards[:200, 0], expected.reward_fair.dropna(), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("keywords", "given", "chosen", "close"),
    [
        ({}, "auto", "additive", True),
        ({"noise": "scaled"}, "auto", "location-scale", True),
        ({"noise": "scaled"}, "additive", "additive", False),
    ],
)
def test_the_true_counterfactuals_are_recovered_by_the_right_noise_model(keywords, given, chosen, close):
    seen, truth = (
        fairdice.collect("CounterfactualUnivariate", env_kwargs=keywords | {"true_noise": known}, episodes=2000)
        for known in (False, True)
    )
    fair, how = preprocess(seen, CounterfactualSettings(given), 0)
    assert how.about["noise"] == chosen
    assert (np.abs(fair.observations - truth.observations).mean() < 0.05) == close
    assert (np.abs(fair.rewards - truth.rewards).mean() < 0.05) == close


def test_a_network_is_chosen_where_no_polynomial_fits():
    rng, level = np.random.default_rng(0), np.arange(3000) % 2
    state = 2 * rng.normal(size=3000) + level
    noise = 0.1 * rng.normal(size=3000)
    data = fairdice.Dataset.from_arrays(
        observations=state,
        next_observations=np.sin(2 * state) + noise,
        actions=rng.integers(2, size=3000),
        rewards=state,
        timeouts=level >= 0,
        sensitive=level,
    )
    fair, how = preprocess(data, CounterfactualSettings("additive"), 0)
    assert (how.about["state_model"], how.about["reward_model"]) == ("neural", "linear")
    assert np.abs(fair.extra_observations - np.sin(2 * fair.observations) - noise[:, None]).mean() < 0.05


@given(
    st.lists(st.integers(1, 5), min_size=5, max_size=5), st.booleans(), st.sampled_from(["additive", "location-scale"])
)
def test_the_own_arm_is_the_logged_state_whatever_the_lengths(lengths, finals, noise):
    frame = people(40, 5)
    cut = np.array(lengths)[frame.id % 5]
    frame = frame.assign(action=frame.action.where(frame.step < cut), reward=frame.reward.where(frame.step < cut))
    frame = frame[frame.step < cut + (finals or max(lengths) == 1)]
    data = fairdice.Dataset.from_frame(frame)
    fair = preprocess(data, CounterfactualSettings(noise, "linear", cf_folds=2), 0)[0]
    line = timeline(data, "")
    own = timeline(fair, "").states[np.arange(len(line.states)), data.groups[line.episode, 0]]
    np.testing.assert_array_equal(own, line.states[:, 0])
    np.testing.assert_array_equal(fair.successors, data.successors)


def test_an_actor_is_given_the_fair_states_and_rewards_of_training():
    data = fairdice.Dataset.from_frame(people())
    fair = preprocess(data, CounterfactualSettings("additive", "quadratic"), 0)[0]
    run = fairdice.train(data, learner="my_learners:NoUpdates", counterfactual="additive", cf_model="quadratic")
    actor, shape = run.policy.start(300, seed=0, sensitive=["a", "b"] * 150), (300, 4)
    states, actions, rewards = (part.reshape(shape) for part in (data.observations, data.actions, data.rewards))
    actor.act(states[:, 0])
    for step in (1, 2, 3):
        actor.act(states[:, step], actions[:, step - 1], rewards[:, step - 1])
    np.testing.assert_allclose(actor.memory[1][:, :, 0], fair.observations[3::4], atol=1e-4)
    np.testing.assert_allclose(actor.probabilities[:, 0], fair.rewards.reshape(shape)[:, :3].sum(axis=1), atol=1e-4)
    assert np.abs(actor.probabilities[:, 0] - rewards[:, :3].sum(axis=1)).mean() > 0.1


@pytest.mark.parametrize(
    ("frame", "flags", "message"),
    [
        (people(40).drop(columns="z"), "", "--sensitive_columns"),
        (people(40, levels=("a",)), "", "make 1 level"),
        (people(40, levels=np.arange(40) / 3), "", "'z' looks continuous"),
        (people(60, levels=[*"aaaaabbbbbbbbbbbbbcd"]), "", "3 with z=c, 3 with z=d. Pass --pool_below 10"),
        (people(40, reward2=1.0).query("step < 4"), "", "--preference 1,1"),
        (people(40, levels=[*"a" * 20, *"b" * 20]), "--cf_folds 2", "one of the --cf_folds blocks"),
        (people(40), "--learner fqi-full --counterfactual auto", "which --counterfactual hides"),
        (people(40), "--action_type continuous", "FQI needs discrete actions"),
    ],
)
def test_what_the_method_cannot_use_is_refused(cli, frame, flags, message):
    frame.to_csv("log.csv", index=False)
    assert message in cli("train --dataset log.csv --learner cf-fqi --cf_model linear", flags, status=2).err


def test_small_levels_can_be_pooled_and_unseen_ones_are_refused():
    frame = people(200, levels=[*"aaaaaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbbbbcd"])
    run = fairdice.train(fairdice.Dataset.from_frame(frame), learner="cf-fqi", pool_below=10, **QUICK)
    assert run.summary["counterfactual"]["levels"] == {"z=a": 95, "z=b": 95, "pooled (z=c | z=d)": 10}
    assert "need not be fair within it" in " ".join(run.summary["warnings"])
    with pytest.raises(fairdice.InputError, match="'z' holds e, but the known values are a, b, c, d"):
        run.policy.start(2, sensitive=["a", "e"])
    with pytest.raises(fairdice.InputError, match="needs `sensitive`"):
        run.policy.start(2)
    frame = people(90, levels=[*"aaaab"]).assign(z2=lambda frame: np.where(frame.id % 5 > 2, "y", "x"))
    policy = fairdice.train(fairdice.Dataset.from_frame(frame), learner="cf-fqi", pool_below=20, **QUICK).policy
    with pytest.raises(fairdice.InputError, match="nobody with z=b, z2=x"):
        policy.start(1, sensitive=[["b", "x"]])


@pytest.mark.parametrize("noise", ["auto", "additive"])
def test_a_state_that_repeats_the_attribute_tells_a_learner_nothing(noise):
    frame = people().assign(state_z=lambda frame: 5.0 * (frame.z == "b"))
    fair = preprocess(fairdice.Dataset.from_frame(frame), CounterfactualSettings(noise, "linear"), 0)[0]
    assert np.unique(fair.observations[:, [1, 3]], axis=0).tolist() == [[0, 5]]


def test_discrete_columns_and_unseen_actions_are_named():
    frame = people(state_colour=["red", "blue", "blue"] * 100)
    frame.loc[(frame.z == "b") & frame.action.notna(), "action"] = 0
    warnings = " ".join(
        preprocess(fairdice.Dataset.from_frame(frame), CounterfactualSettings("additive", "linear"), 0)[0].warnings
    )
    assert "Discrete state columns (state_colour)" in warnings and "the action 1 for z=b" in warnings


def test_the_fair_dataset_goes_to_minari(cli):
    minari = pytest.importorskip("minari")
    people(40).to_csv("log.csv", index=False)
    assert "additive noise, because" in cli("convert log.csv --counterfactual auto --format minari --out fair-v0").out
    episode = minari.MinariDataset("fair-v0/data")[1]
    np.testing.assert_allclose(episode.observations[:, 1], people(40).query("id == 1").state)
    assert episode.rewards.shape == (4,)


def test_the_univariate_world_follows_its_equations():
    world = make_world("CounterfactualUnivariate", {"delta": 2})
    s, a, level = np.full((1, 2, 1), 2.0), np.array([[1]]), np.arange(2)
    np.testing.assert_allclose(world.move(level, s, a, 0.0)[0, :, 0], [-0.6, 3.0])
    np.testing.assert_allclose(world.reward(level, s, a)[0, :, 0], [2.2, 2.0])
    data = fairdice.collect("CounterfactualUnivariate", episodes=2000)
    rates = [data.actions[np.repeat(data.groups[:, 0], 10) == z].mean() for z in (0, 1)]
    assert rates == pytest.approx([0.2, 0.8], abs=0.015)
