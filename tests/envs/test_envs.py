import json
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import shared

import fairdice
import fairdice.envs
from fairdice import InputError
from fairdice.data.d4morl import ROBOTS, d4morl_task
from fairdice.diagnostics.checkup import all_warnings
from fairdice.envs import pgmorl
from fairdice.envs.catalogue import make_world, resolve_name
from fairdice.envs.group_fair import MEMBERSHIP
from fairdice.evaluation.rollout import roll_out
from fairdice.evaluation.scores import score_dataset, score_returns

pytestmark = pytest.mark.filterwarnings("ignore:.*(out of date|settotalmass|precision lowered)")
IDS = [id for id in gymnasium.registry if id.startswith("fairdice/")]


def need_mujoco():
    pytest.importorskip("mujoco", reason="needs the mujoco extra")


@pytest.mark.parametrize("id", IDS)
def test_every_environment_passes_gymnasiums_checker_and_takes_mo_wrappers(id):
    from mo_gymnasium.wrappers import LinearReward

    if "GroupFair" not in id:
        need_mujoco()
    env = gymnasium.make(id)
    with warnings.catch_warnings(action="ignore"):
        check_env(env.unwrapped, skip_render_check=True)
    summed = LinearReward(env, np.ones(env.unwrapped.reward_space.shape))
    summed.reset(seed=0)
    _, reward, _, _, info = summed.step(env.action_space.sample())
    assert reward == pytest.approx(info["vector_reward"].sum())


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize(("legacy", "suffix"), [(False, ""), (True, "_mj210")])
def test_d4morl_replays_the_reference_rollouts(name, legacy, suffix):
    need_mujoco()
    if name == "MO-Ant-v2" and not legacy:
        pytest.importorskip("mujoco", minversion="4.2")  # the reference's own, since the integrator has changed
    reference, env = (
        np.load(shared(f"d4morl/rollouts/{name}.npz")),
        gymnasium.make(f"fairdice/{name}", legacy_physics=legacy),
    )
    env.reset(seed=0)
    env.unwrapped.set_state(reference["init_qpos"], reference["init_qvel"])
    # Contacts are chaotic, so other processors agree only over the first steps. Ant's integrator has changed.
    tolerance = 2.5e-3 if legacy and name == "MO-Ant-v2" else 1e-10
    steps = [env.step(action) for action in reference["actions"]]
    np.testing.assert_allclose(
        [step[0] for step in steps[:10]], reference["observations" + suffix][1:11], atol=tolerance, rtol=0
    )
    np.testing.assert_allclose(
        [step[1] for step in steps[:10]], reference["rewards" + suffix][:10], atol=tolerance, rtol=0
    )
    assert [step[2] for step in steps] == reference["done" + suffix].tolist()


def test_hoppers_masses_are_those_of_mujoco_2_1():
    need_mujoco()
    np.testing.assert_allclose(
        make_world("MO-Hopper").model.body_mass[1:], [3.534292, 3.926991, 2.714336, 5.089380], atol=1e-6
    )


def test_a_batch_of_robots_equals_the_same_episodes_alone():
    need_mujoco()

    def returns(seeds):
        steps = roll_out(make_world("MO-Walker2d-v2"), lambda: lambda x, *_: np.tanh(5 * x[:, :6]) + 0.3, seeds)
        return sum(step.outcome.reward * step.active[:, None] for step in steps)

    np.testing.assert_array_equal(returns([3, 4]), np.concatenate([returns([3]), returns([4])]))


def test_the_written_reward_ranges_are_the_published_ones():
    for name, files in json.loads(shared("d4morl/reward_range.json").read_text()).items():
        for file, expected in files.items():
            offset, scale = d4morl_task(name, file.split("_")[0]).declared_scale()
            np.testing.assert_allclose([offset, offset + scale], [expected["min"], expected["max"]], atol=1e-7)


def test_nsw_on_the_published_scale_by_hand():
    # Swimmer expert: speed in [-1.216691, 1.700222], energy in [0, 0.3]
    scores = score_returns(
        np.array([[100.0, 75], [0, 30]]), np.array([500, 100]), d4morl_task("MO-Swimmer-v2", "expert")
    )
    first, second = [(100 + 608.3457) / 2.916914, 250], [121.6691 / 2.916914, 100]
    assert scores["nsw"] == pytest.approx(np.log([first, second]).sum() / 2, abs=1e-5)
    assert scores["nsw_of_mean"] == pytest.approx(np.log(np.mean([first, second], axis=0)).sum(), abs=1e-5)
    assert (scores["mean_return"], scores["worst_objective"]) == ([50, 52.5], "speed")


def test_a_non_positive_return_is_counted_and_not_floored():
    task = d4morl_task("MO-Swimmer-v2", None).replace(reward_offset=None, reward_scale=None)
    scores = score_returns(np.array([[0.0, 2], [2, 2]]), np.ones(2), task)
    assert (scores["nsw"], scores["non_positive_episodes"], scores["nsw_of_mean"]) == (
        None,
        1,
        pytest.approx(np.log(2)),
    )


def test_group_fair_membership():
    assert MEMBERSHIP.sum(axis=1).tolist() == [69, 46, 63, 74, 48]
    assert MEMBERSHIP[:, :3].T.tolist() == [[0, 0, 1, 1, 1], [0, 1, 0, 0, 2], [0, 0, 3, 0, 0]]


@pytest.mark.parametrize(
    ("quality", "nsw", "of_mean", "spread", "one_action"),
    [("amateur", 554.3, 570.5, 11, False), ("expert", 469.8, 470.3, 4, True)],
)
def test_group_fair_datasets_match_the_reference_table(quality, nsw, of_mean, spread, one_action):
    dataset = fairdice.collect("MO-GroupFair", quality=quality, episodes=400)
    scores = score_dataset(dataset)
    # Three standard errors of the difference between two means of 400.
    assert [scores["nsw"], scores["nsw_of_mean"]] == pytest.approx([nsw, of_mean], abs=3 * spread * np.sqrt(2 / 400))
    assert bool(all_warnings(dataset)) == one_action


@pytest.mark.parametrize(("weights", "nsw", "of_mean"), [(np.eye(5), 567.9, 570.0), (MEMBERSHIP, 573.0, 573.2)])
def test_group_fair_heuristics_match_the_reference_table(weights, nsw, of_mean):
    world = make_world("MO-GroupFair")
    steps = roll_out(
        world, lambda: lambda x, *_: np.log(x.reshape(-1, 7, 5) @ weights).sum(axis=2).argmax(axis=1), range(400)
    )
    scores = score_returns(sum(step.outcome.reward.astype(float) for step in steps), np.full(400, 500), world.task)
    # Three standard errors of a difference are 1.1 times the interval's width. The table is rounded to 0.1.
    assert [scores["nsw"], scores["nsw_of_mean"]] == pytest.approx(
        [nsw, of_mean], abs=1.1 * np.ptp(scores["intervals"]["nsw"]) + 0.05
    )


@pytest.mark.parametrize("name", ["MO-HalfCheetah-v2", "MO-Hopper-v3"])
def test_regenerated_episodes_earn_their_policies_recorded_returns(name):
    need_mujoco()
    dataset, recorded = (
        fairdice.collect(name, episodes=4, policies=shared("pgmorl")),
        np.load(shared(f"pgmorl/{name}.npz"))["objectives"],
    )
    ratios = recorded / recorded.sum(axis=1, keepdims=True)
    expected = recorded[[np.linalg.norm(ratios - preference, axis=1).argmin() for preference in dataset.preferences]]
    assert (np.abs(dataset.returns() - expected).sum(axis=1) / expected.sum(axis=1)).max() < 0.05
    assert "regenerated" in dataset.task.provenance and not dataset.terminated.any()


def test_preference_spreads_and_the_amateur_recipe():
    rng, ratios = np.random.default_rng(0), np.array([[0.2, 0.8], [0.8, 0.2]])
    drawn = {
        s: np.array([pgmorl.draw_preference(rng, ratios, s)[0] for _ in range(2000)])
        for s in ("uniform", "wide", "narrow")
    }
    assert drawn["uniform"].std() == pytest.approx(0.6 / np.sqrt(12), rel=0.05) and drawn["uniform"].min() >= 0.2
    assert drawn["uniform"].std() > drawn["wide"].std() > 3 * drawn["narrow"].std()
    factors = pgmorl.perturb(rng, np.ones((5000, 2)), "MO-Ant-v2")
    assert (factors[:, 0] == factors[:, 1]).all() and np.mean(factors == 1) == pytest.approx(0.35, abs=0.02)
    assert (factors.min(), factors.max()) == pytest.approx((0.35, 1.65), abs=0.01)


@pytest.mark.parametrize(
    "name",
    ["deep-sea-treasure-v0", "breakable-bottles-v0", "minecart-v0", "mo-mountaincarcontinuous-v0", "FrozenLake-v1"],
)
def test_other_environments_collect_repeatably(name):
    first, again, other = (fairdice.collect(name, episodes=3, seed=seed).fingerprint() for seed in (0, 0, 1))
    assert first == again != other


def test_the_d4rl_task_pays_speed_and_energy_for_1000_steps():
    need_mujoco()
    ours, stock = gymnasium.make("fairdice/D4RL-HalfCheetah-v0"), gymnasium.make("HalfCheetah-v5")
    np.testing.assert_array_equal(ours.reset(seed=1)[0], stock.reset(seed=1)[0])
    action = np.full(6, 0.5, np.float32)
    np.testing.assert_allclose(ours.step(action)[1], [stock.step(action)[4]["x_velocity"] + 1, 3.5])
    assert fairdice.collect("D4RL-HalfCheetah", episodes=1).lengths.tolist() == [1000]
    assert make_world("D4RL-Ant").task.observation_shape == (111,)


def test_names():
    assert {
        resolve_name(name) for name in ("MO-GroupFair", "fairdice/MO-GroupFair-v0", "MO-GroupPolicy-v1", "mo-groupfair")
    } == {IDS[0]}
    assert (resolve_name("MO-Hopper"), resolve_name("mo-hopper")) == ("fairdice/MO-Hopper-v2", "mo-hopper-v5")
    with pytest.raises(InputError, match="nearest is MO-Swimmer-v2"):
        resolve_name("MO-Swimer-v2")
    with pytest.raises(InputError, match="horizn"):
        make_world("MO-GroupFair", {"horizn": 3})


@pytest.mark.parametrize("name", ["MO-GroupFair-v0", "MO-FourRooms-v0", "Lending-v0", "CounterfactualClinic-v0"])
def test_render_mode_may_be_none(name):
    plain = gymnasium.make(f"fairdice/{name}")
    env = gymnasium.make(f"fairdice/{name}", render_mode=None)
    np.testing.assert_array_equal(env.reset(seed=1)[0], plain.reset(seed=1)[0])
    with pytest.raises(ValueError, match="draws no pictures"):
        gymnasium.make(f"fairdice/{name}", render_mode="rgb_array")
