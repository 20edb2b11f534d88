import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, flat, walk, write_d4morl

from fairdice import InputError, load_dataset


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_protocol_with_small_and_large_arrays(protocol):
    arrays = walk([500, 2, 30], [False, True, True], width=20)
    write_d4morl("log.pkl", arrays, protocol)
    assert_same(flat(load_dataset("log.pkl")), arrays)


def test_numpy_1_names_plain_dictionaries_float32_and_fortran_order():
    episodes = write_d4morl("log.pkl", walk())
    changed = [{name: np.asfortranarray(values, ">f4") for name, values in episode.items()} for episode in episodes]
    Path("log.pkl").write_bytes(pickle.dumps(changed, 3).replace(b"numpy._core", b"numpy.core"))
    np.testing.assert_array_equal(load_dataset("log.pkl").observations, walk()["observations"].astype(np.float32))


def test_time_outs_are_told_from_falls():
    arrays = walk([500, 500, 40], [False] * 3, width=11, action_width=3)
    arrays["next_observations"][[499, 999], :5] = [[1.2, 0, 0, 0, 0], [0.3, 0, 0, 0, 0]]  # standing, then fallen
    write_d4morl("MO-Hopper-v2_50000_amateur_wide.pkl", arrays)
    dataset = load_dataset("MO-Hopper-v2_50000_amateur_wide.pkl")
    assert dataset.terminated.tolist() == [False, True, True]
    assert (dataset.task.env_name, dataset.task.actions.high) == ("fairdice/MO-Hopper-v2", (2, 2, 4))
    assert dataset.task.reward_offset == pytest.approx((-6.6076, -9.8582), abs=1e-4)
    Path("MO-Hopper-v2_50000_amateur_wide.pkl").rename("mine.pkl")
    assert load_dataset("mine.pkl", env_name="MO-Hopper-v2").terminated.tolist() == [False, True, True]
    assert load_dataset("mine.pkl").terminated.tolist() == [False, False, True]


def test_an_unknown_time_limit_is_not_guessed_in_silence():
    write_d4morl("short.pkl", walk([9, 9], [False] * 2))
    assert "--horizon 9" in load_dataset("short.pkl").warnings[0]
    write_d4morl("long.pkl", walk([600], [False]))
    with pytest.raises(InputError, match="--horizon"):
        load_dataset("long.pkl")


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_that_names_a_function_is_refused_without_running_it(protocol):
    Path("log.pkl").write_bytes(pickle.dumps([{"observations": Calls(os.mkdir, ("ran",))}], protocol))
    with pytest.raises(InputError, match=r"names \w+\.mkdir"):
        load_dataset("log.pkl")
    assert not Path("ran").exists()
    pickle.loads(Path("log.pkl").read_bytes())
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([{"observations": Calls(np.ndarray, ((10**12,),))}]), "claims an array"),
        (
            pickle.dumps(
                [{"observations": Calls(*np.ones(1).__reduce__()[:2], (1, (10**12,), np.dtype("f8"), False, b"1"))}]
            ),
            "claims shape",
        ),
        (b"\x80\x04\x8e" + struct.pack("<Q", 10**13) + b"abc", "claims more data"),
        (b"\x80\x04\x8d" + struct.pack("<Q", 10**13) + b"abc", "claims more data"),
        (pickle.dumps([{"observations": np.array([{}])}]), "array of object"),
        (pickle.dumps({"observations": np.ones(3)}), "list of episodes"),
        (pickle.dumps([]), "empty"),
    ],
)
def test_other_pickles_are_refused(content, message):
    Path("log.pkl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_dataset("log.pkl")


def test_faults_name_the_episode():
    episodes = write_d4morl("log.pkl", walk())
    episodes[3]["raw_rewards"][2, 1] = np.nan
    Path("log.pkl").write_bytes(pickle.dumps(episodes))
    with pytest.raises(InputError, match=r"rewards has 1 missing .* episode 3, row 2, entry 1"):
        load_dataset("log.pkl")
    episodes[1]["actions"] = episodes[1]["actions"][:2]
    Path("log.pkl").write_bytes(pickle.dumps(episodes))
    with pytest.raises(InputError, match=r"actions of episode 1 has shape \(2, 2\), where \(3, 2\)"):
        load_dataset("log.pkl")
