"""BC(P), MORvS(P) and MODT(P), and the measures of their fronts."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import read_rows, walk

import fairdice
from fairdice.actors.acting import Acting
from fairdice.actors.wrappers import for_raw_inputs
from fairdice.config.learners import BcpConfig, ModtConfig, MorvsConfig
from fairdice.data.store import build_store
from fairdice.learners import conditioned
from fairdice.maths.fronts import hypervolume, preference_grid, sparsity
from fairdice.networks.sequences import DecisionTransformer, Window
from fairdice.transforms.preferences import with_preferences

SMALL = {"hidden_dim": 32, "num_layers": 1, "batch_size": 64, "total_train_steps": 600, "warmup_steps": 20}


def test_modt_sees_the_past_and_neither_the_future_nor_the_padding():
    rng = np.random.default_rng(0)
    tokens = {name: rng.normal(size=(1, 6, 2)) for name in ("observation", "action", "goal")}
    window = Window(
        **tokens, step=np.array([[0, 0, 1, 2, 3, 4]]), real=np.arange(6)[None] > 0, preference=np.ones((1, 2))
    )
    network = DecisionTransformer(16, 2, 2, 0.0, 2, 10)
    params, apply = jax.jit(network.init)(jax.random.key(0), window), jax.jit(network.apply)

    def changed_steps(name, step):
        other = window._replace(**{name: tokens[name] + (np.arange(6) == step)[None, :, None]})
        return (1 + np.flatnonzero(np.abs(apply(params, other) - apply(params, window))[0, 1:].max(axis=1))).tolist()

    assert changed_steps("observation", 3) == changed_steps("goal", 3) == [3, 4, 5]
    assert changed_steps("action", 3) == [4, 5] and changed_steps("observation", 0) == []


@pytest.mark.parametrize(
    ("learner", "config"),
    [(conditioned.Bcp, BcpConfig), (conditioned.Morvs, MorvsConfig), (conditioned.Modt, ModtConfig)],
)
def test_acting_along_a_logged_episode_gives_what_training_computed(learner, config):
    data = with_preferences(fairdice.Dataset.from_arrays(**walk([7] * 4, [False] * 4), action_low=-1, action_high=1))
    store, config = build_store(data), config(hidden_dim=8, num_layers=1)
    state = learner().prepare(store, config, jax.random.key(0))
    actor = learner().finish(state, store, config).actor
    window = conditioned._windows(store, state.conditioning, np.arange(7), actor.context)
    expected = np.tanh(actor.network.apply(actor.params, window)[:, -1])
    target = actor.conditioning.target  # aim at this episode's own return
    target = target.replace(weights=(0 * target.weights).at[0, 0].set(data.returns()[0]))
    actor = actor.replace(conditioning=actor.conditioning.replace(target=target))
    acting = Acting(for_raw_inputs(actor, store), data.task, 1, 0, data.preferences[0], None)
    found = [acting.act(data.observations[[t]], data.actions[[t - 1]], data.rewards[[t - 1]])[0] for t in range(7)]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("learner", ["bc-p", "morvs-p", "modt-p"])
@pytest.mark.parametrize("discrete", [False, True])
def test_the_returns_follow_the_preference(learner, discrete):
    """Each episode splits one unit between two objectives in its own way, and the log records no preferences."""
    rng = np.random.default_rng(0)
    split = np.repeat(rng.random(300), 10)
    actions = 1 * (rng.random(3000) < split) if discrete else split
    data = fairdice.Dataset.from_arrays(
        observations=rng.normal(size=3000),
        actions=actions,
        rewards=np.stack([actions, 1 - actions], axis=1),
        horizon=10,
    )
    fairdice.train(data, learner=learner, out="run", **SMALL)
    wanted = np.repeat([0.2, 0.5, 0.8], 100)
    actor, chosen = (
        fairdice.load_policy("run").start(300, seed=0, preference=np.stack([wanted, 1 - wanted], axis=1)),
        [],
    )
    for _ in range(10):
        last = (chosen[-1], np.stack([chosen[-1], 1 - chosen[-1]], axis=1)) if chosen else ()
        chosen.append(actor.act(rng.normal(size=300), *last).ravel())
    assert np.mean(chosen, axis=0).reshape(3, -1).mean(axis=1) == pytest.approx([0.2, 0.5, 0.8], abs=0.06)


def test_fronts_and_visit_maps_reach_the_report(cli):
    cli("collect --env_name MO-RandomMOMDP --episodes 300 --out log.npz")
    flags = " ".join(f"--{name} {value}" for name, value in SMALL.items())
    printed = cli(
        "sweep --dataset log.npz --learner bc-p fairdice-tabular --front_episodes 100 --eval_episodes 1000 --out s",
        flags,
    )
    row = read_rows("s/results.csv")[0]
    assert "Hypervolume" in printed.out and float(row["rank_correlation"]) > 0
    run = Path("s") / row["run"]
    first, third = (
        json.loads(cli("evaluate", run, "--json --preference", p).out)["evaluation"] for p in ("1,0,0", "0,0,1")
    )
    assert first["mean_return"][0] > third["mean_return"][0] + 0.03 and len(first["front"]["preferences"]) == 28
    assert "(2,), but 1000 episodes of 3 objectives" in cli("evaluate", run, "--preference 1,2", status=2).err
    cli("report s")
    assert {"front", "preferences", "visits"} <= {path.stem.rpartition("-")[2] for path in Path("s/figures").iterdir()}


def test_front_measures_are_the_hand_worked_ones():
    points = np.array([[1, 4], [3, 3], [2, 2], [4, 1], [9, -1.0]])
    assert hypervolume(points) == 11 and sparsity(points) == (4 + 1 + 1 + 4) / 2 and sparsity(points[:1]) == 0
    assert len(preference_grid(np.zeros(3), 465)) == 465 and len(preference_grid(np.zeros(100), 30)) == 100
    np.testing.assert_allclose(preference_grid(np.array([0.2, 0.4]), 3), [[0.2, 0.8], [0.4, 0.6], [0.6, 0.4]])
