import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same, flat, walk

from fairdice import Dataset, load_dataset, train

minari = pytest.importorskip("minari", reason="needs the minari extra")


@pytest.fixture(autouse=True)
def own_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))


def test_minari_reads_what_convert_writes_and_nothing_is_lost(cli):
    arrays = walk()
    Dataset.from_arrays(**arrays, sensitive=np.repeat(["b", "a", "c", "a"], [5, 3, 1, 4])).save("log.npz")
    cli("convert log.npz --format minari --out root/mine/walk-v0")
    theirs = minari.load_dataset("mine/walk-v0")
    np.testing.assert_array_equal(np.concatenate([episode.rewards for episode in theirs]), arrays["rewards"])
    np.testing.assert_array_equal(
        np.concatenate([episode.observations[1:] for episode in theirs]), arrays["next_observations"]
    )
    assert [bool(episode.terminations[-1]) for episode in theirs] == [True, False, True, False]
    for name in ("mine/walk-v0", "root/mine/walk-v0", "root/mine/walk-v0/data/main_data.hdf5"):
        assert_same(flat(load_dataset(name)), arrays)
    assert load_dataset("mine/walk-v0", first_episodes=3).groups.tolist() == [[1], [0], [2]]


def test_a_last_step_without_successor_is_left_out_with_a_warning(cli):
    Dataset.from_arrays(**{**walk(), "next_observations": None}).save("log.npz")
    assert "2 last step(s) have no next observation" in cli("convert log.npz --format minari --out out-v0").err
    assert load_dataset("out-v0").lengths.tolist() == [5, 2, 1, 3]


def test_allowed_actions_survive_and_the_audit_takes_them_beside_final_states(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(240) // 3, "step": np.arange(240) % 3, "state": rng.normal(size=240)})
    table = table.assign(z=table.id % 2, wait=1, drug=rng.integers(2, size=240), reward=rng.random(240))
    table["action"] = np.where(table.drug * rng.random(240) > 0.5, "drug", "wait")
    table.loc[table.step == 2, ["action", "reward"]] = None
    table.loc[::7, "state"] = None
    table.to_csv("log.csv", index=False)
    cli("convert log.csv --allowed_action_columns drug,wait --missing carry --format minari --out out-v0")
    copy = load_dataset("out-v0")
    assert copy.task.allowed_columns == ("drug", "wait")
    assert copy.observations[:, -2].tolist() == table.drug[table.step < 2].tolist()
    assert 0 <= train(copy, learner="tree", holdout=0.5).summary["offline"]["cf_metric"] <= 1


def collect_with_minari(data_format):
    import mo_gymnasium

    with warnings.catch_warnings(action="ignore"):
        env, steps = minari.DataCollector(mo_gymnasium.make("deep-sea-treasure-v0"), data_format=data_format), []
        for actions in ([3, 1, 1], [1]):
            env.reset(seed=0)
            steps += [env.step(action) for action in actions]
        env.create_dataset("sea-v0")
    return steps


def test_minaris_own_collector():
    steps, dataset = collect_with_minari("hdf5"), load_dataset("sea-v0")
    np.testing.assert_array_equal(dataset.rewards, [step[1] for step in steps])
    np.testing.assert_array_equal(dataset.next_observations(np.arange(4)), [step[0] for step in steps])
    assert dataset.actions.tolist() == [3, 1, 1, 1] and dataset.task.actions.labels == (0, 1, 2, 3)


def test_minaris_arrow_storage_still_cannot_hold_vector_rewards():
    with pytest.raises(ValueError, match=r"."):
        collect_with_minari("arrow")
