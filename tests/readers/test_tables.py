import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import shared
from hypothesis import given
from hypothesis import strategies as st

from fairdice import Dataset, InputError, load_dataset
from fairdice.transforms.missing import fill_missing

CLEAN = """\
episode,step,state_x,state_ward,action,reward_health,reward_cost,terminal,z,note
1,0,0.5,café,wait,1.5,2,0,f,a
1,1,1250.25,icu,treat,2.5,0,0,f,b
1,2,-3,icu,,,,0,f,c
2,0,7,icu,treat,0.25,1,1,m,d
10,0,8,café,none,1,1,0,m,e
10,1,9,café,wait,3,4,0,m,f
"""
PYCFRL = """\
,ID,timestamp,z1,action,reward,state1
0,1.0,1.0,0.0,,,0.5
1,1.0,2.0,0.0,1.0,10,0.6
2,1.0,3.0,0.0,0.0,20,0.7
3,2.0,1.0,1.0,,,1.5
4,2.0,2.0,1.0,0.0,30,1.6
"""
HEADER, *ROWS = CLEAN.splitlines()


def read(text, **settings):
    Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_dataset("log.csv", **settings)


def check_clean(dataset):
    assert dataset.observations.tolist() == [[0.5, 1, 0], [1250.25, 0, 1], [7, 0, 1], [8, 1, 0], [9, 1, 0]]
    assert dataset.task.actions.decode(dataset.actions).tolist() == ["wait", "treat", "treat", "none", "wait"]
    assert dataset.returns().tolist() == [[4, 2], [0.25, 1], [4, 5]]
    assert dataset.next_observations(np.array([0, 1, 3]))[:, 0].tolist() == [1250.25, -3, 9]
    assert dataset.complete.tolist() == [True, True, True, True, False]
    assert dataset.terminated.tolist() == [False, True, False]
    assert dataset.groups.tolist() == [[0], [1], [1]] and dataset.task.sensitive[0].values == ("f", "m")
    assert dataset.episode_ids.tolist() == [1, 2, 10]


def with_times(*times):
    return "\n".join(
        [
            HEADER.replace("step", "time"),
            *(",".join([r.split(",")[0], times[int(r.split(",")[1])], *r.split(",")[2:]]) for r in ROWS),
        ]
    )


EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "R's row names": "\n".join([HEADER, *(f'"{number}",{row}' for number, row in enumerate(ROWS, 1))]),
    "a year of two digits": with_times("30/01/24", "06/02/24", "13/02/24"),
    "SAS's dates": with_times("30Jan2024", "06Feb2024", "13Feb2024"),
    "BigQuery's times": with_times(*(f"2024-{day} 00:00:00 UTC" for day in ("01-30", "02-06", "02-13"))),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "grouped with points": EUROPEAN.replace("1250", "1.250"),
    "grouped with commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "excel hint": "sep=;\n" + EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Ward log, exported today\n\nSite: north,,,,,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2,", "\n\n,,,,,,,,,\n  \n2,") + "\n\n",
    "padded": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in [HEADER, *ROWS]),
    "line break in a note": CLEAN.replace(",f,b", ',f,"b\nand, more"'),
    "upper-case header": "\n".join([HEADER.upper(), *ROWS]),
    "reversed": "\n".join([HEADER, *reversed(ROWS)]),
    "words for flags": CLEAN.replace(",0,f", ",FALSE,f").replace(",1,m", ",yes,m"),
    "NA from R": CLEAN.replace(",,,,", ",NA,NA,NA,"),
    "ids as floats": CLEAN.replace("\n10,0", "\n10.0,0"),
    "iso dates": with_times("2024-12-31", "2025-01-01", "2025-01-02"),
    "day-first dates": with_times("31/01/2024", "01/02/2024", "02/02/2024"),
    "month-first times": with_times("1/31/2024 9:00", "2/1/2024 9:00", "2/2/2024 9:00"),
    "named months": with_times("30 Nov 2024", "30 Dec 2024", "30 Jan 2025"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_variations_give_the_same_log(name):
    dataset = read(VARIANTS[name])
    check_clean(dataset)
    assert not dataset.warnings


@given(st.permutations(range(len(ROWS))))
def test_a_dataframe_in_any_order(order):
    check_clean(Dataset.from_frame(pd.read_csv(io.StringIO(CLEAN)).iloc[list(order)]))


def test_parquet_with_real_dates_categories_and_an_index():
    frame = pd.read_csv(io.StringIO(CLEAN)).astype({"action": "category", "terminal": bool})
    frame["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.pop("step"), "D")
    frame.set_index("episode").to_parquet("log.dat")
    check_clean(load_dataset("log.dat"))


def test_columns_by_flag_in_any_letter_case():
    text = "\n".join(["Patient,Visit,BP,Ward,Drug,Health,Cost,Died,Sex,state_unused", *ROWS])
    flags = {"episode_column": "patient", "time_column": "Visit", "state_columns": "BP,Ward", "action_columns": "Drug"}
    dataset = read(text, **flags, reward_columns=["Health", "Cost"], terminal_column="Died", sensitive_columns="Sex")
    check_clean(dataset)
    assert dataset.reading["unused columns"] == "state_unused" and dataset.task.objectives == ("Health", "Cost")


def test_pycfrls_layout_pairs_each_action_with_the_state_before_it():
    dataset = read(PYCFRL)
    assert dataset.reading["layout"] == "pycfrl"
    assert dataset.observations[:, 0].tolist() == [0.5, 0.6, 1.5]
    assert dataset.next_observations(np.arange(3))[:, 0].tolist() == [0.6, 0.7, 1.6]
    assert (dataset.actions.tolist(), dataset.rewards[:, 0].tolist()) == ([1, 0, 0], [10, 20, 30])


def test_pycfrls_own_file_keeps_every_digit():
    path = shared("pycfrl/sample_data_large_multi_1.csv")
    dataset, frame = load_dataset(path), pd.read_csv(path, engine="pyarrow")
    np.testing.assert_array_equal(dataset.observations, frame[frame.timestamp < 11].filter(like="state"))
    np.testing.assert_array_equal(dataset.rewards[:, 0], frame.reward.dropna())
    assert dataset.groups.shape == (500, 2)


def test_next_state_columns_and_episodes_from_flags_alone():
    dataset = read("obs,action,reward,next_obs,done,truncated\n1,0,1,2,0,0\n2,1,1,3,1,1\n7,0,1,8,1,0\n")
    assert dataset.next_observations(np.arange(3))[:, 0].tolist() == [2, 3, 8]
    assert dataset.terminated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("10,1,", "10,0,"), "'step' holds '0' in row 7. Episode 10 has that step repeated: see row 6"),
        (CLEAN.replace("1,2,-3", "1,3,-3"), "row 4. Episode 1 is missing a step between row 3"),
        (CLEAN.replace("1250.25", ""), r"'state_x' has 1 missing .* row 3. Pass --missing carry"),
        (CLEAN.replace("2.5,0", "NaN,0"), r"'reward_health' has 1 missing .* row 3. Pass --missing_reward zero"),
        ("Title\n\n" + CLEAN.replace("\n2,0,7", "\n\n2,0,1e30"), r"'state_x' is 1e\+30 in row 8"),
        (CLEAN.replace("2.5,0", "inf,0"), "'reward_health' is inf in row 3"),
        (CLEAN.replace("1250.25", "12 kg"), "'state_x' holds '12 kg' in row 3"),
        (CLEAN.replace("2.5,0", "#DIV/0!,0"), "'reward_health' holds '#DIV/0!' in row 3"),
        (CLEAN.replace("1250.25", '"1250,25"'), "decimal comma, but column"),
        ("id;state;action;reward\n1;1,250;0;1\n1;2;1;1\n", "'1,250' in row 2.*--decimal"),
        ("id,state,action,reward\n1,5%,0,1\n1,7%,1,1\n", "holds '5%' in row 2"),
        (CLEAN.replace("icu,treat,2.5", "icu,,2.5"), "'action' has 1 missing .* row 3"),
        (CLEAN.replace("2,0,f,a", "2,1,f,a"), "'terminal' holds '1' in row 2. That ends the episode, but later rows"),
        (CLEAN.replace("2,0,f,a", "2,dead,f,a"), "holds 'dead' in row 2. It must be true or false"),
        (CLEAN.replace(",f,b", ",m,b"), "'z' changes within an episode, in row 3"),
        (CLEAN.replace("\n2,0", "\n,0"), "'episode' is empty in row 5"),
        (CLEAN + "Total,,,,,8.25,8,,,\n", "'step' is empty in row 8"),
        (CLEAN[:-12], "row 7 has 5 cells where the header has 10"),
        (CLEAN.replace("note", "state_x"), "2 columns named 'state_x'"),
        (CLEAN.replace("action", "drug"), "pass --action_columns"),
        ("step,state,action,reward\n0,1,0,1\n1,2,1,1\n", "no episode boundaries.*--episode_column"),
        (with_times("01/03/2024", "02/02/2024", "03/01/2024"), "two ways: pass --date_format"),
        (with_times("24-01-30", "24-02-06", "24-02-13"), "two ways: pass --date_format '%d-%m-%y' or '%y-%m-%d'"),
        ("id,step,state,action,reward\n1,0,1,0,1\n2,1,2,1,1\n3,0,2,1,1\n", "no two rows share their 'id'"),
        ("state\taction\treward\n1\t0\t944\n2\t1\t1.164\n", "holds '1.164' in row 3.*--decimal"),
        ("state,action,reward\n1,0,1,\n2,1,1,5\n3,1,1,\n", "one name fewer"),
        (with_times("2024-01-01", "soon", "2024-01-03"), "'time' holds 'soon' in row 3"),
        (PYCFRL + "5,3.0,1.0,1.0,1,1,1\n", "row 7. In PyCFRL's layout"),
        (HEADER + "\n", "empty"),
        ("\n \n", "empty"),
        (b"\x89PNG\0\0\0", "not in a format"),
    ],
)
def test_a_faulty_table_is_refused_with_its_column_and_row(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_remedies_work():
    assert read("id;state;action;reward\n1;1,250;0;1\n1;2;1;1\n", decimal="comma").observations[0, 0] == 1.25
    assert read("id;state;action;reward\n1;1,250;0;1\n1;2;1;1\n", decimal="point").observations[0, 0] == 1250
    check_clean(read(with_times("01/03/2024", "02/02/2024", "03/01/2024"), date_format="%m/%d/%Y"))
    check_clean(read(CLEAN.replace("1,2,-3", "1,3,-3"), time_gaps="allow"))
    zeroed = read(CLEAN.replace("2.5,0", "2.5,"), missing_reward="zero")
    check_clean(zeroed)
    assert zeroed.warnings == ("1 missing reward(s) were counted as 0.",)
    assert read(CLEAN, category_columns="state_x").task.observation_shape == (8,)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (with_times("2024-01-01", "2024-01-02", "2024-01-09"), "uneven: from 1 to 7 days"),
        (with_times("0", "7", "30"), "uneven: from 7 to 23"),
        (CLEAN.replace("none", "Wait"), "'Wait', 'wait', which are read as different"),
        (CLEAN + "11,0,1,icu,,,,0,f,g\n", "a state but no action, and were left out: 11"),
    ],
)
def test_doubtful_tables_are_read_with_a_warning(text, warning):
    assert warning in " ".join(read(text).warnings)


def test_carrying_never_looks_ahead_or_into_another_episode():
    text = (
        "id,step,state1,state2,action,reward\n1,0,,1,0,1\n1,1,5,2,1,1\n1,2,,3,0,1\n1,3,,4,,\n2,0,,5,0,1\n2,1,9,6,1,1\n"
    )
    filled, _ = fill_missing(read(text, missing="carry"))
    assert filled.task.flagged == (0,)
    assert filled.observations.tolist() == [[0, 1, 1], [5, 2, 0], [5, 3, 1], [0, 5, 1], [9, 6, 0]]
    assert filled.next_observations(np.array([2])).tolist() == [[5, 4, 1]]
    others = "3,0,2,1,0,1\n4,0,4,1,0,1\n"  # before anything is seen, the mean of the first steps stands in
    assert fill_missing(read(text + others, missing="carry"))[0].observations[:2, 0].tolist() == [3, 5]


def test_inspect_says_what_was_read_and_what_will_hurt(cli):
    read(CLEAN)
    found = json.loads(cli("inspect --json log.csv").out)
    assert [found[name] for name in ("episodes", "transitions", "objectives", "terminals", "timeouts")] == [
        3,
        5,
        2,
        1,
        2,
    ]
    assert found["mean_return"] == pytest.approx([2.75, 8 / 3]) and found["actions"]["counts"] == [1, 2, 2]
    Path("log.csv").write_text(
        "id,state,action,reward_a,reward_b,[bold]x\n" + "".join(f"{i},{i % 2},{i % 2},0,-1,1\n" for i in range(9))
    )
    printed = cli("inspect log.csv").out
    for phrase in ("'reward_a' is never paid", "'reward_b' is not positive", "one action per state", "[bold]x"):
        assert phrase in printed


@pytest.mark.parametrize("twin", ["next_state_x", "state_x_next", "State_Next_X"])
def test_a_next_state_is_never_part_of_the_state(twin):
    data = read(f"id,step,state_x,{twin},action,reward\n1,0,1,2,0,1\n1,1,2,3,1,1\n")
    assert data.observations.tolist() == [[1], [2]] and data.next_observations(np.arange(2)).tolist() == [[2], [3]]


def test_a_state_that_only_has_the_word_next_stays_one():
    assert read("state_x,state_next_visit,action,reward\n1,2,0,1\n2,3,1,1\n").observations.shape == (2, 2)


@pytest.mark.parametrize(
    ("ids", "warning"),
    [
        ({"id": [1, 2, 3, 4], "patient_id": [7, 7, 8, 8]}, "'patient_id' groups the rows otherwise"),
        ({"episode": [1, 2, 1, 2], "id": [7, 7, 8, 8]}, "'id' groups the rows otherwise"),
        ({"id": ["NA", "1", "NA", "2"]}, "'id' is 'NA' are read as one episode"),
        ({"id": [1, 2, 3, 4], "patient_id": [7, 8, None, None], "paid": [0, 0, 1, 1]}, None),
        ({"episode": [1, 1, 2, 2], "id": [1, 2, 3, 4]}, None),
    ],
)
def test_ids_that_may_not_be_peoples_are_questioned(ids, warning):
    data = Dataset.from_frame(pd.DataFrame({**ids, "state": 1.0, "action": [0, 1, 0, 1], "reward": 1.0}))
    about_ids = [own for own in data.warnings if "no time column" not in own]
    assert [warning in own for own in about_ids] == [True] * bool(warning)


@pytest.mark.parametrize(("numbers", "warned"), [(range(20), True), ([1, 2, 3], False)])
def test_numbers_among_a_mark_for_none_are_not_silently_categories(numbers, warned):
    states = [*map(str, numbers), *["."] * 30]
    data = Dataset.from_frame(pd.DataFrame({"state": states, "action": np.arange(len(states)) % 2, "reward": 1.0}))
    assert any("is read as categories" in own for own in data.warnings) == warned
