"""Other ways to store episodes and to write text, and the limits of what is read."""

import gzip
import io
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import walk
from numpy.lib import format as npy

from fairdice import Dataset, InputError, load_dataset

STEPS = {"observations": np.arange(12.0).reshape(6, 2), "actions": np.arange(6) % 3, "rewards": np.arange(6.0)}
ENDS = np.array([0, 1, 0, 0, 0, 1], bool)
TABLE = "id,state_city,action,reward\n1,Łódź,a,1\n2,Gdańsk,b,2\n"


def read(content, **settings):
    Path("log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset("log.csv", **settings)


@pytest.mark.parametrize(
    ("actions", "labels"),
    [
        (np.eye(3)[[2, 0, 1, 2, 2, 0]], (0, 1, 2)),
        (np.eye(3, dtype=bool)[[2, 0, 1, 2, 2, 0]], (0, 1, 2)),
        (np.array([[0, 2], [1, 0], [0, 2], [1, 1], [1, 0], [1, 0]]), ("0|2", "1|0", "1|1")),
    ],
    ids=["one-hot", "one-hot truth values", "pairs"],
)
def test_actions_of_several_whole_numbers_are_discrete(actions, labels):
    Dataset.from_arrays(**STEPS | {"actions": actions}, terminals=ENDS).save("log.npz")
    dataset = load_dataset("log.npz")
    assert dataset.task.actions.labels == labels
    np.testing.assert_array_equal(dataset.task.actions.spell(dataset.actions), actions)
    np.testing.assert_array_equal(load_dataset("log.npz", action_type="continuous").actions, actions)


def test_one_hot_columns_name_their_actions():
    dataset = read("id,state,drug,rest,reward\n1,1,0,1,1\n2,1,1,0,1\n", action_columns="drug,rest")
    assert dataset.task.actions.decode(dataset.actions).tolist() == ["rest", "drug"]


@pytest.mark.parametrize(
    "marks",
    [
        {"dones": ENDS},
        {"terminations": ENDS, "truncations": ~ENDS & ENDS},
        {"episode_ids": np.array([7, 7, 3, 3, 3, 3])},
        {"episode_starts": np.array([0, 2])},
        {"episode_starts": np.roll(ENDS, 1)},
        {"episode_ends": np.array([2, 6])},
        {"episode_lengths": np.array([2, 4])},
    ],
    ids=lambda marks: next(iter(marks)),
)
def test_other_marks_of_an_episodes_end(marks):
    np.savez("log.npz", obs=STEPS["observations"], acts=STEPS["actions"], reward=STEPS["rewards"], **marks)
    assert load_dataset("log.npz").returns().tolist() == [[0 + 1], [2 + 3 + 4 + 5]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({key: np.stack([own, own]) for key, own in {**STEPS, "terminals": ENDS}.items()}, "one axis for episodes"),
        ({"observations": np.zeros((8, 2))}, "final observation"),
        ({"rewards": np.zeros((2, 6))}, "transpose"),
        ({"observations": np.zeros((6, 3, 32, 32), np.uint8)}, "channels first"),
        ({"episode_ids": np.arange(6) % 2}, "interleaved"),
        ({"episode_lengths": np.array([2, 3])}, "do not divide"),
        ({"mask": np.arange(6) < 5}, "padding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_layouts_that_would_be_misread_are_refused_with_the_cause(arrays, message):
    np.savez("log.npz", **{**STEPS, "terminals": ENDS, **arrays})
    with pytest.raises(InputError, match=message):
        load_dataset("log.npz")


def test_observations_under_several_keys_are_joined_in_the_order_of_their_names():
    with h5py.File("log.h5", "w") as file:
        file.update({"actions": STEPS["actions"], "rewards": STEPS["rewards"], "terminals": ENDS})
        file["observations/speed"] = STEPS["observations"][:, 1]
        file["observations/place"] = STEPS["observations"][:, :1]
    np.testing.assert_array_equal(load_dataset("log.h5").observations, STEPS["observations"])


def test_an_encoding_is_named_and_never_guessed():
    with pytest.raises(InputError, match=r"0xA3 in line 2.*--encoding"):
        read(TABLE.encode("cp1250"))
    for encoding in ("cp1250", "utf-16-le", "iso-8859-2"):
        assert read(TABLE.encode(encoding), encoding=encoding).task.columns.categories[0].values == ("Gdańsk", "Łódź")
    with pytest.raises(InputError, match="not a text encoding"):
        read(TABLE, encoding="polish")


@pytest.mark.parametrize(("mark", "flag"), [(":", ":"), ("\t", "tab"), ("\t", "\t"), (" ", "space")])
def test_the_delimiter_and_the_header_row_can_be_named(mark, flag):
    dataset = read(("site,ward,year,by\n" + TABLE).replace(",", mark), delimiter=flag, header_row=2)
    assert dataset.returns().tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("a\0", "NUL character in line 2"), ("a" * (10**7 + 1), "line 2 is longer than the limit")],
    ids=["NUL", "long cell"],
)
def test_a_bad_cell_is_blamed_for_what_it_is(cell, message):
    with pytest.raises(InputError, match=message):
        read(TABLE.replace(",a,", f",{cell},"))


@pytest.mark.parametrize("column", ["id", "state", "action", "z"])
def test_a_long_label_is_refused_briefly_and_takes_no_memory(column):
    frame = pd.DataFrame({"id": range(3000), "state": "s", "action": "a", "z": "f", "reward": 1}).astype(str)
    frame.loc[5, column] = "x" * 120_000
    tracemalloc.start()
    with pytest.raises(InputError, match="The limit") as refusal:
        read(frame.to_csv(index=False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(str(refusal.value)) < 500 and peak < 50e6


def test_a_wide_table_is_read_and_a_wider_one_refused():
    def wide(width):
        header = ",".join(["id,action,reward", *(f"state{n}" for n in range(width))])
        return "\n".join([header, *(",".join(map(str, range(row, row + width + 3))) for row in range(2))])

    assert read(wide(1000)).observations.tolist() == [list(range(3, 1003)), list(range(4, 1004))]
    with pytest.raises(InputError, match="the limit is 50,000"):
        read(wide(50_000))


def test_a_file_that_unpacks_beyond_its_limit_is_refused_from_its_headers(monkeypatch):
    monkeypatch.setattr("fairdice.readers.formats.npz._ALWAYS_UNPACKED", 2**20)
    member = io.BytesIO()
    npy.write_array(member, np.zeros((6, 10**6)))
    np.savez("log.npz", **{key: own for key, own in walk().items() if "observations" not in key})
    with zipfile.ZipFile("log.npz", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("observations.npy", member.getvalue())
    monkeypatch.setattr(npy, "read_array", None)
    with pytest.raises(InputError, match=r"unpack to 0\.048 GB"):
        load_dataset("log.npz")
    with pytest.raises(InputError, match="holds more than"):
        read(gzip.compress(b"0" * 10**7))


def test_a_stored_dataset_with_a_changed_byte_is_refused():
    Dataset.from_arrays(**walk([500], [True])).save("log.npz")
    content = bytearray(Path("log.npz").read_bytes())
    content[8000:8008] = bytes(8)
    Path("log.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_dataset("log.npz")


def test_single_decisions_need_no_time_column():
    assert not read(TABLE).warnings
    assert not read(TABLE + "1,Łódź,,\n2,Łódź,,\n").warnings
    assert "no time column" in read(TABLE + "1,Łódź,a,1\n").warnings[0]
