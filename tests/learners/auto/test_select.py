"""How policy selection judges its candidates, with simulators and modes that are known exactly."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tasks import drivers, episodes

from fairdice.actors.actor import Inputs
from fairdice.actors.modes import ModeActor, ModeEnsemble
from fairdice.actors.network import architecture
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.learners.auto.select import halving, rollouts
from fairdice.learners.auto.select.penalties import disagreement_forfeit, neighbour_returns
from fairdice.learners.auto.select.training import noise_scales
from fairdice.models import dynamics
from fairdice.models.rollouts import Episodes, Position, Simulator
from fairdice.networks.ensembles import member_keys
from fairdice.networks.modules import Smooth
from fairdice.welfare.alpha_fair import AlphaFair

SUM = AlphaFair(0, np.ones(1), np.ones(1))
UNUSED = Simulator(None, None)


def steady(levels, pays, steps=20):
    """A store in which each episode holds one action, and earns its own pay in all."""
    actions = np.repeat(np.array(levels)[:, None, None] / 2, steps, axis=1)  # whole numbers would be discrete
    rewards = np.ones_like(actions) * np.array(pays)[:, None, None] / steps
    return build_store(episodes(np.ones_like(actions), actions, rewards), False)


def holding(levels, spreads=None):
    levels, spreads = np.array(levels), np.zeros(len(levels)) if spreads is None else np.array(spreads)
    return lambda _, mode: (levels[np.asarray(mode), None], spreads[np.asarray(mode)])


def simulated(monkeypatch, pay, exits_above=np.inf):
    """Every episode is one step that earns `pay` of the action, and leaves the support if its noise is too high."""

    def roll_out(simulator, choose, firsts, steps, scale, seed, stream, memory, block):
        _, actions, spreads = choose(Position(0, firsts, None, memory))
        returns, lost = pay(actions), 1.0 * (scale > exits_above)
        return Episodes(returns, returns, 1 + lost, lost, spreads[None])

    monkeypatch.setattr(rollouts, "roll_out", roll_out)
    monkeypatch.setattr(halving, "held_out_residuals", lambda *_: np.zeros((0, 1)))


def playing(store, act, config, members=(), simulator=UNUSED):
    ensemble, *members = (rollouts.Pair(simulator, own) for own in (act, *(members or [act])))
    return rollouts.Rollouts(ensemble, members, store, config, np.random.default_rng(0))


def choose(store, act, candidates, pays, members=(), **settings):
    logged, config = np.array(pays, float)[:, None], AutoConfig(**settings)
    return halving.select_modes(playing(store, act, config, members), np.array(candidates), logged, SUM, config)


def test_an_ensemble_acts_on_the_mean_of_its_members():
    network, rng = Smooth(3, 1, 2), np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0), jnp.zeros((1, 3)))
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.2, (3, *leaf.shape)).astype(np.float32), shapes)
    codes, rest = jnp.asarray(rng.normal(size=(3, 1, 2))), (jnp.ones(1), architecture(network), 1)
    inputs = Inputs(jnp.asarray(rng.normal(size=(5, 1))), jax.random.split(jax.random.key(0), 5))
    alone = [ModeActor(jax.tree.map(lambda x, i=i: x[i], params), codes[i], *rest) for i in range(3)]
    actions = np.array([actor.step(None, inputs)[1].action for actor in alone])
    together = ModeEnsemble(params, codes, *rest)
    np.testing.assert_allclose(together.step(None, inputs)[1].action, actions.mean(axis=0), atol=1e-6)
    assert actions.std(axis=0).min() > 0.01 and not together.needs_memory


def test_members_have_keys_of_their_own():
    key = jax.random.key(3)
    keys = jax.random.key_data(jnp.concatenate([member_keys(key, 4), jax.random.split(key, 5)]))
    assert len(np.unique(keys, axis=0)) == 9 and (keys[0] == jax.random.key_data(key)).all()


@given(st.floats(0.01, 1), st.floats(0, 3))
def test_only_more_than_the_usual_disagreement_is_penalised(usual, excess):
    config = AutoConfig(disagreement_penalty=0.5)
    found = disagreement_forfeit(usual * np.exp([excess, -excess]), usual, config)
    assert found == pytest.approx([1 - np.exp(-excess / 2), 0], abs=1e-9)
    assert disagreement_forfeit(np.array([1e-4]), 1e-9, config) == 0


@pytest.mark.parametrize(("penalty", "winner"), [(0, 3), (0.005, 3), (0.05, 2)])
def test_a_slightly_better_mode_loses_if_its_networks_disagree(monkeypatch, penalty, winner):
    """Mode 3 earns 2% more, with e^2 times the usual spread. So it loses once penalty is above 0.01."""
    simulated(monkeypatch, lambda action: 100 + 4 * action)
    act = holding([-1, -1, 0, 0.5], [0.01, 0.01, 0.01, 0.01 * np.e**2])
    assert choose(
        steady([-1, 1], [9, 9]), act, [0, 1], [9, 9], disagreement_penalty=penalty, neighbour_weight=0
    ).choice.modes == [winner]


@pytest.mark.parametrize(
    ("settings", "winner"), [({}, 2), ({"members_apart": False}, 3), ({"disagreement_penalty": 1}, 3)]
)
def test_a_mode_loses_if_it_stands_only_where_its_members_errors_cancel(monkeypatch, settings, winner):
    """Actions above 0.7 fall. Mode 3's members take 0.2 and 0.8, so their mean stands, and earns most."""
    simulated(monkeypatch, lambda action: (100 + action) * (action < 0.7))
    members = [holding([-1, -1, 0, own]) for own in (0.2, 0.8)]
    store, act = steady([-1, 1], [9, 9]), holding([-1, -1, 0, 0.5])
    assert choose(store, act, [0, 1], [9, 9], members, **settings).choice.modes == [winner]


def test_a_mode_that_shows_no_gain_does_not_yield_to_a_clone_whose_members_fall(monkeypatch):
    simulated(monkeypatch, lambda action: (100 + action) * (action < 0.7))
    members = [holding([own, own, 0, -1]) for own in (0.2, 0.8)]
    store, act = steady([-1, 1], [200, 200]), holding([0.5, 0.5, 0, -1])
    verdict = choose(store, act, [0, 1], [200, 200], members)
    assert verdict.choice.modes == [2] and not verdict.improves


@pytest.mark.parametrize(("weight", "winner"), [(0, 3), (0.1, 2)])
def test_a_mode_loses_if_the_others_who_acted_like_it_failed(monkeypatch, weight, winner):
    """The simulator gives action 1 a lead of 1. Of its ten logged episodes, all but the candidate earned 50 less."""
    simulated(monkeypatch, lambda action: 100 + action)
    levels, pays = np.repeat([-1, 0, 1], 10), np.repeat([0, 100, 101, 50], [10, 10, 1, 9])
    verdict = choose(steady(levels, pays), holding([-1, -1, 0, 1]), [10, 20], pays, neighbour_weight=weight)
    assert verdict.choice.modes == [winner] and verdict.improves
    assert verdict.gain == pytest.approx(98 + winner - pays.mean())


@pytest.mark.parametrize(("rows", "winner"), [(0, 2), (1000, 1)])
def test_the_weighted_clone_runs_only_if_it_was_learned(monkeypatch, rows, winner):
    simulated(monkeypatch, lambda action: 100 + action)
    settings = {"clone_weighed_rows": rows, "neighbour_weight": 0}
    assert choose(steady([-1, 1], [9, 9]), holding([-1, 1, 0, -1]), [0, 1], [9, 9], **settings).choice.modes == [winner]


def test_a_generous_simulator_is_no_improvement(monkeypatch):
    """Every action pays 100, and the simulator says 101. Mode 2 is chosen for a lead that is rounding."""
    simulated(monkeypatch, lambda action: 101 + 1e-12 * action)
    verdict = choose(steady([-1, 1], [100, 100]), holding([-1, -1, 1, 0]), [0, 1], [100, 100], neighbour_weight=0)
    assert verdict.choice.modes == [2] and verdict.gain == pytest.approx(1) and not verdict.improves


def test_neighbours_exclude_the_modes_own_episode_and_are_scaled_to_the_mean_time():
    levels, followed = np.linspace(-1, 1, 21), np.repeat([10, 40], [14, 7])
    logged = np.arange(21.0)[:, None]
    played = playing(steady(levels, logged[:, 0]), holding([-0.72, 1]), AutoConfig())
    played.followed = followed
    np.testing.assert_allclose(
        neighbour_returns(played, np.arange(2), np.array([3, -1]), logged)[:, :, 0], [[2 * 2, 4 * 2], [20 / 2, 19 / 2]]
    )


@pytest.mark.parametrize(("limit", "given", "scale"), [(9, None, 1), (0.3, None, 0.5), (0, None, 0.25), (0, 1.0, 1)])
def test_noise_is_eased_while_copies_of_logged_episodes_leave_the_log(monkeypatch, limit, given, scale):
    simulated(monkeypatch, lambda action: 100 + action, exits_above=limit)
    assert (
        choose(
            steady([-1, 1], [9, 9]), holding([0, 0, -1, 1]), [0, 1], [9, 9], rollout_noise_scale=given
        ).choice.noise_scale
        == scale
    )


def test_residuals_are_measured_on_episodes_that_a_member_never_learned_from():
    rng = np.random.default_rng(0)
    store = build_store(drivers(rng.random(40), lambda speed, _: rng.exponential(size=(len(speed), 2))), False)
    batch = store.rows(jnp.arange(store.size))
    ignored = [np.unique(batch.episode[~dynamics.studied(batch.episode, own, 2, 40)]).tolist() for own in range(2)]
    assert ignored == [[0, 10, 20, 30], [1, 11, 21, 31]] and dynamics.studied(batch.episode, 0, 2, 9).all()
    # Before any update, a member expects the mean reward of every step.
    model = dynamics.start_dynamics(store, 2, member_keys(jax.random.key(0), 2))
    returns = np.asarray(store.rewards).reshape(40, 30, 2).sum(axis=1)[np.ravel(ignored)]
    np.testing.assert_allclose(
        dynamics.held_out_residuals(model, store), 30 * np.asarray(model.centre)[None, 1:] - returns, atol=1e-3
    )


def test_modes_meet_the_same_luck_in_whichever_block_they_are_played():
    rng = np.random.default_rng(0)
    store = build_store(drivers(rng.random(10), lambda speed, _: rng.exponential(size=(len(speed), 2))), False)
    model = dynamics.start_dynamics(store, 2, member_keys(jax.random.key(0), 1))
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), model.fit.params)
    model = model._replace(fit=model.fit._replace(params=params))
    act = rollouts.Act(lambda observation, mode: (mode[:, None] / 2, 0.0 * mode))
    played = playing(store, act, AutoConfig(), simulator=Simulator.of(model, store))
    returns = played.play(np.array([0, 1, 0]), np.full(50, 0.3)).returns
    np.testing.assert_allclose(returns[0], returns[2], rtol=1e-5)
    assert len(np.unique(returns[:2, :, 0])) == 100


def test_input_noise_is_shared_among_the_entries_by_how_much_a_step_changes_each():
    """The entries move by 1, by 3 and not at all. What follows a real end is no move."""
    changes = np.array([[1, 3, 0], [-1, -3, 0], [0, 0, 9]], np.float32)
    batch = SimpleNamespace(
        observation=0 * changes, next_observation=changes, complete=np.ones(3, bool), terminal=np.arange(3) == 2
    )
    assert noise_scales(batch, AutoConfig(input_noise=4)) == pytest.approx(np.array([[3, 9, 0]]), abs=1e-5)
    assert (noise_scales(batch, AutoConfig(input_noise=4, noise_by_change=False)) == 4).all()
