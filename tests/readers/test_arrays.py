"""Flat arrays, the native format, the device store and filters."""

import io
import zipfile
from pathlib import Path

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, flat, walk, write_d4morl
from hypothesis import given
from hypothesis import strategies as st

from fairdice import Dataset, InputError, load_dataset
from fairdice.data.store import build_store


def two_episodes(**changes):
    arrays = {
        "observations": np.array([0, 1, 2, 3, 100, 101, 102, 103.0])[:, None],
        "actions": np.array([0, 1] * 4),
        "rewards": np.arange(8.0),
        "timeouts": np.array([0, 0, 0, 1] * 2, bool),
        "terminals": np.zeros(8, bool),
    }
    return {**arrays, **changes}


def raw(store, observations):
    return np.round(
        np.asarray(observations) / store.observation_scaler.factor.item() + store.observation_scaler.shift.item()
    )


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values


def test_no_transition_crosses_from_one_episode_to_the_next():
    store = build_store(Dataset.from_arrays(**two_episodes()))
    batch = store.sample(jax.random.key(0), 500)
    pairs = set(zip(raw(store, batch.observation[:, 0]), raw(store, batch.next_observation[:, 0]), strict=True))
    assert pairs == {(0, 1), (1, 2), (2, 3), (100, 101), (101, 102), (102, 103)}
    assert set(raw(store, store.sample_any(jax.random.key(0), 500).observation[:, 0])) == {
        0,
        1,
        2,
        3,
        100,
        101,
        102,
        103,
    }


def test_only_a_truncated_episode_bootstraps_and_both_count_the_last_reward():
    once = walk([3], [True])
    dataset = Dataset.from_arrays(**{name: np.concatenate([once[name], walk([3], [False])[name]]) for name in once})
    batch = build_store(dataset).rows(jnp.arange(6))
    assert batch.terminal.tolist() == [False, False, True, False, False, False]
    assert batch.complete.all()
    np.testing.assert_allclose(batch.reward[jnp.array([2, 5])], [once["rewards"][2]] * 2, rtol=1e-6)
    np.testing.assert_allclose(dataset.returns(), [once["rewards"].sum(axis=0)] * 2)


def test_paired_rows_are_uniform_and_really_adjacent():
    arrays = walk([5, 4, 1, 2], [True, False, True, False])
    arrays["next_observations"][2] += 1
    dataset = Dataset.from_arrays(**arrays)
    unknown = dataset.successors.copy()
    unknown[8] = -1  # the last step of the second episode
    store = build_store(dataset.replace(successors=unknown), frame_stack=2)
    batch, linked = jax.device_get(store.sample_pairs(jax.random.key(0), 50_000))
    rows = dataset.episode_starts[batch.episode] + batch.step
    np.testing.assert_allclose(np.bincount(rows) / len(rows), (np.arange(12) != 8) / 11, atol=0.005)
    assert set(rows[:50_000][linked]) == {0, 5, 10}
    np.testing.assert_array_equal(batch.observation[50_000:][linked], batch.next_observation[:50_000][linked])
    np.testing.assert_array_equal(rows[50_000:][~linked], rows[:50_000][~linked])


def test_frames_and_windows_stop_at_the_episodes_start():
    store = build_store(Dataset.from_arrays(**two_episodes()), frame_stack=3)
    batch = store.rows(jnp.array([2, 5]))
    assert raw(store, batch.observation).tolist() == [[0, 1, 2], [100, 100, 101]]
    assert raw(store, batch.next_observation).tolist() == [[1, 2, 3], [100, 101, 102]]
    window, mask = store.windows(jnp.array([2, 5]), 3)
    assert window.reward[..., 0].tolist() == [[0, 1, 2], [4, 4, 5]]
    assert mask.tolist() == [[True, True, True], [False, True, True]]


def test_pixels_stay_bytes_until_a_batch_is_drawn():
    frames = np.full((8, 4, 4, 3), 50, np.uint8)
    frames[1::2] = 70  # so each pixel's mean is 60, and its deviation 10
    store = build_store(Dataset.from_arrays(**two_episodes(observations=frames)), frame_stack=2)
    assert store.observations.dtype == np.uint8
    np.testing.assert_allclose(
        store.rows(jnp.array([1])).observation, np.tile([-1, -1, -1, 1, 1, 1], (1, 4, 4, 1)), rtol=1e-6
    )


def test_rewards_are_shifted_only_when_asked():
    dataset = Dataset.from_arrays(**two_episodes(rewards=np.arange(8.0) + 2))
    for normalize, expected in ((None, [2, 9]), (False, [2, 9]), (True, [0, 1])):
        np.testing.assert_allclose(
            build_store(dataset, normalize).rows(jnp.array([0, 7])).reward[:, 0], expected, rtol=1e-6
        )


def test_every_array_format_gives_the_same_transitions():
    arrays = walk([5, 3, 1, 5], [False, True, True, False])
    np.savez("plain.npz", **arrays)
    np.savez_compressed("packed.npz", **{name: np.asfortranarray(values) for name, values in arrays.items()})
    write_hdf5("d4rl.hdf5", arrays)
    write_d4morl("episodes.pkl", arrays)
    Dataset.from_arrays(**arrays).save("native.npz")
    for path in list(Path().iterdir()):
        disguised = path.rename(path.with_suffix(".csv"))
        assert_same(flat(load_dataset(disguised, horizon=5 if path.suffix == ".pkl" else None)), arrays)


@given(st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=2, max_size=6), st.randoms(use_true_random=False))
def test_any_choice_of_episodes_keeps_each_one_whole(episodes, random):
    arrays = walk(*zip(*episodes, strict=True))
    arrays["next_observations"][0] += 1  # a successor that is not the next row
    order = random.sample(range(len(episodes)), random.randint(1, len(episodes)))
    episode_of = np.repeat(np.arange(len(episodes)), [length for length, _ in episodes])
    rows = np.concatenate([np.flatnonzero(episode_of == episode) for episode in order])
    assert_same(
        flat(Dataset.from_arrays(**arrays).select(order)), {name: values[rows] for name, values in arrays.items()}
    )


def test_groups_and_preferences_survive_saving_loading_and_splitting():
    arrays, names = walk(), ["b", "a", "c", "a"]
    Dataset.from_arrays(**arrays, sensitive=np.repeat(names, [5, 3, 1, 4])).save("log.npz")
    parts = load_dataset("log.npz").split(0.5, seed=3)
    assert sorted(id for part in parts for id in part.episode_ids) == [0, 1, 2, 3]
    for part in parts:
        assert [part.task.sensitive[0].values[code] for code in part.groups[:, 0]] == [
            names[id] for id in part.episode_ids
        ]
        np.testing.assert_array_equal(part.preferences, arrays["preferences"][[0, 5, 8, 9]][part.episode_ids])


def test_the_native_file_is_mapped_aligned_and_open_to_numpy():
    Dataset.from_arrays(**walk()).save("log.npz")
    observations = load_dataset("log.npz").observations
    assert isinstance(observations.base, np.memmap) and observations.ctypes.data % 64 == 0
    assert observations.dtype == np.float64
    np.testing.assert_array_equal(np.load("log.npz", allow_pickle=False)["rewards"], walk()["rewards"])


@pytest.mark.parametrize(
    ("key", "row", "value", "message"),
    [
        ("rewards", 6, np.nan, r"rewards has 2 missing .* row 6, entry 0. Pass --missing_reward zero"),
        ("rewards", 2, np.inf, "rewards is inf in row 2"),
        ("observations", 9, 1e30, r"observations is 1e\+30 in row 9"),
        ("observations", 1, np.nan, "3 missing .* row 1.*--missing carry"),
        ("next_observations", 7, -np.inf, "next_observations is -inf in row 7"),
        ("actions", 3, np.nan, "actions has 2 missing .* row 3"),
        ("preferences", 2, 0.5, "preferences changes within an episode, in row 2"),
    ],
)
def test_a_bad_value_is_named_with_its_field_and_row(key, row, value, message):
    arrays = walk()
    arrays[key][row] = value
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(**arrays)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terminals": None, "timeouts": None}, "no episode boundaries"),
        ({"timeouts": np.zeros(8)}, "no episode boundaries"),
        ({"rewards": np.zeros(7)}, "rewards has 7 rows, but observations has 8"),
        ({"rewards": None}, "lacks rewards"),
        ({"terminals": np.arange(8)}, "terminals must be true or false, but is 2 in row 2"),
        ({"observations": np.zeros((0, 1))}, "empty"),
        ({"preferences": np.ones((8, 3))}, "preferences have 3 entries, but rewards have 1"),
        ({"action_high": 0.5}, "step 1 is .* outside the bounds"),
        ({"state_columns": "x"}, "is for table files"),
        ({"obsevations": 1}, "nearest is --observations"),
    ],
)
def test_a_malformed_log_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(**two_episodes(**changes))


@pytest.mark.parametrize(
    "write", [lambda p, a: np.savez(p, **a), write_hdf5, write_d4morl, lambda p, a: Dataset.from_arrays(**a).save(p)]
)
def test_an_empty_or_cut_off_file_is_refused(write):
    write("log.npz", walk())
    whole = Path("log.npz").read_bytes()
    for size in (0, 20, len(whole) // 2, len(whole) - 3):
        Path("cut").write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cut is (empty|cut off)"):
            load_dataset("cut")


def test_a_small_file_that_claims_a_huge_array_is_refused():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**11, 3)})
    with zipfile.ZipFile("huge.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("observations.npy", header.getvalue())
    with h5py.File("huge.hdf5", "w") as file:
        file.create_dataset("observations", (10**11, 3), "f8", chunks=(10, 3))
    for path in ("huge.npz", "huge.hdf5"):
        with pytest.raises(InputError, match=r"observations claims shape \(100000000000, 3\)"):
            load_dataset(path)


def test_object_arrays_are_refused():
    np.savez("log.npz", **two_episodes(actions=np.array([{}] * 8)))
    with pytest.raises(InputError, match="actions holds Python objects"):
        load_dataset("log.npz")


@pytest.mark.parametrize(
    ("actions", "settings", "labels"),
    [
        ([0, 10, 20, 10] * 2, {}, (0, 10, 20)),
        ([[1.0], [-1.0]] * 4, {}, (-1, 1)),
        (["wait", "treat"] * 4, {}, ("treat", "wait")),
        ([0.5, 1] * 4, {}, ()),
        ([0.5, 1] * 4, {"action_type": "discrete"}, (0.5, 1)),
        ([0, 1] * 4, {"action_type": "continuous"}, ()),
    ],
)
def test_which_actions_are_discrete(actions, settings, labels):
    dataset = Dataset.from_arrays(**two_episodes(actions=actions), **settings)
    assert dataset.task.actions.labels == labels
    assert dataset.task.actions.decode(dataset.actions).ravel().tolist() == np.ravel(actions).tolist()


def test_more_than_64_whole_numbers_are_continuous():
    for count, discrete in ((64, True), (65, False)):
        dataset = Dataset.from_arrays(
            observations=np.zeros(count), actions=np.arange(count), rewards=np.ones(count), horizon=5
        )
        assert dataset.task.actions.discrete == discrete


def test_a_horizon_marks_time_outs_in_a_log_without_them():
    dataset = Dataset.from_arrays(**two_episodes(timeouts=None, terminals=[0, 1, 0, 0, 1, 0, 0, 0]), horizon=3)
    assert dataset.lengths.tolist() == [2, 3, 3] and dataset.terminated.tolist() == [True, False, False]


def test_filters():
    arrays = walk([2] * 10, [False] * 10)
    first = np.repeat(np.arange(10) / 10, 2)
    np.savez("log.npz", **{**arrays, "preferences": np.stack([first, np.round(1 - first, 1)], axis=1)})

    def kept(**settings):
        return load_dataset("log.npz", **settings).episode_ids.tolist()

    assert kept(first_episodes=3) == [0, 1, 2]
    assert kept(drop_preferences="0.4,0.6") == [0, 1, 2, 3, 7, 8, 9]
    assert kept(drop_preferences=(0.2, 0.8), first_episodes=9) == [0, 1, 9]
    assert len(kept(episode_share=0.4)) == 4
    assert kept(episode_share=0.4) == kept(episode_share=0.4) != kept(episode_share=0.4, data_seed=1)
    with pytest.raises(InputError, match="drops every episode"):
        kept(drop_preferences="0,1")


def test_data_too_large_is_refused_before_reading_with_a_filter_that_fits():
    arrays = walk([5] * 10, [False] * 10)
    arrays["rewards"][-1] = np.nan  # would be the complaint, had the rows been read
    write_d4morl("log.pkl", arrays)
    with pytest.raises(InputError, match=r"too large.*--first_episodes 4 "):
        load_dataset("log.pkl", memory_gb=1e-6)
    assert load_dataset("log.pkl", memory_gb=1e-6, first_episodes=4).episodes == 4


def test_a_harm_is_flipped_once():
    Dataset.from_arrays(**walk(), minimise="1").save("log.npz")
    np.testing.assert_array_equal(load_dataset("log.npz", minimise="reward_1").rewards, walk()["rewards"] * [1, -1])


def test_d4rl_speed_and_energy_by_hand():
    actions = np.zeros((6, 3), np.float32)
    actions[1] = [1, 0.5, 0]
    position = np.array([0, 0.008, 0.024, 5, 5.004, 9])
    arrays = {
        "observations": np.zeros((6, 11)),
        "actions": actions,
        "rewards": np.zeros(6),
        "infos/qpos": np.tile(position[:, None], 6),
    }
    write_hdf5(
        "hopper.hdf5",
        {**arrays, "terminals": np.arange(6) == 2, "timeouts": np.arange(6) == 4, "metadata/algorithm": "sac"},
    )
    dataset = load_dataset("hopper.hdf5", d4rl_objectives="hopper")
    np.testing.assert_allclose(dataset.rewards, [[2, 5], [3, 3.75], [3, 5], [1.5, 5], [1.5, 5]])
    np.testing.assert_allclose(dataset.preferences, [[8 / 21.75, 13.75 / 21.75], [3 / 13, 10 / 13]])
    assert dataset.terminated.tolist() == [True, False] and dataset.task.env_name == "fairdice/D4RL-Hopper-v0"
    assert "unfinished" in dataset.warnings[0]
