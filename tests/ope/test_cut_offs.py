"""Episodes that the log stopped following: no policy may be credited with a longer follow-up."""

import numpy as np
import pandas as pd
import pytest

import fairdice
from fairdice.diagnostics.checkup import all_warnings
from fairdice.diagnostics.stops import UNEVEN_CUTS, UNMARKED_ENDS

EFFECT = 0.3


def extract(seed, people=1200, table=False, churn=(0, 0), least=0.2):
    """People enter over 16 months for up to 8, and the extract ends there. A treatment that helps is phased in."""
    rng = np.random.default_rng(seed)
    entry, present, rows = rng.integers(16, size=people), np.ones(people, bool), []
    for step in range(8):
        month = entry + step
        x = rng.integers(3, size=people) if table else rng.normal(size=people)
        treated, dies = rng.random(people) < least + 0.04 * month, rng.random(people) < 0.02
        date = (np.datetime64("2020-01") + month).astype("datetime64[s]")
        columns = {"id": np.arange(people), "date": date, "state": x, "action": 1 * treated, "terminal": dies}
        own = pd.DataFrame(columns).assign(reward=rng.normal(5 + EFFECT * treated + x / 2, 0.5), rule=1)
        present &= month < 16
        rows.append(own[present])
        present &= ~dies & (rng.random(people) >= np.where(treated, churn[1], churn[0]))
    return pd.concat(rows).sort_values(["id", "date"])


def gain(table, **flags):
    return fairdice.evaluate(dataset=table, policy_column="rule", **flags)["offline"]["gain"][0]


def treating_all(table):
    return EFFECT * np.sum(table.action == 0) / table.id.nunique()


def all_ended(table):
    return table.assign(terminal=~table.id.duplicated(keep="last"))


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(
    ("change", "flags"),
    [
        (lambda own: own, {}),
        (lambda own: own.drop(columns="date"), {}),
        (lambda own: own.drop(columns="terminal"), {}),
        (lambda own: own.drop(columns="terminal"), {"episode_end": "terminal"}),
        (lambda own: own.drop(columns=["date", "terminal"]), {"episode_end": "timeout"}),
        (lambda own: own.assign(state_month=own.date.dt.month + 12 * own.date.dt.year), {}),
        (all_ended, {}),
    ],
)
def test_a_treatment_that_came_late_does_not_seem_to_end_episodes(table, change, flags):
    log = extract(0, 3000, table)
    assert gain(change(log), **flags) == pytest.approx(treating_all(log), abs=0.35)


def test_it_does_if_the_extraction_is_not_detected():
    assert gain(all_ended(extract(0)), detect_extraction=False) < -3


@pytest.mark.parametrize("table", [False, True])
def test_the_default_learner_gives_that_treatment(table):
    policy = fairdice.train(fairdice.load_dataset(all_ended(extract(1, table=table)))).policy
    assert policy.probabilities([0, 1, 2])[:, 1].min() > 0.9


def test_unmarked_churn_before_the_last_date_still_counts():
    log = extract(0, 3000, churn=(0, 0.1)).drop(columns="terminal")
    always, logged = (extract(1, 50_000, churn=(0, 0.1), least=own).reward.sum() / 50_000 for own in (1, 0.2))
    assert always < logged - 2 and gain(log) == pytest.approx(always - logged, abs=0.5)
    assert UNMARKED_ENDS in all_warnings(fairdice.load_dataset(log))


def test_only_stops_that_no_date_explains_give_a_warning():
    log = extract(0, 3000)
    assert not {UNEVEN_CUTS, UNMARKED_ENDS} & {*all_warnings(fairdice.load_dataset(log))}
    assert UNEVEN_CUTS in all_warnings(fairdice.load_dataset(log.drop(columns="date")))


def test_ends_that_thin_out_toward_the_last_date_stay_real():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 6, 3000)
    time = np.concatenate([rng.integers(20) + np.arange(own) for own in lengths])
    log = pd.DataFrame({"id": np.repeat(np.arange(3000), lengths), "time": time, "state": 0, "action": time % 2})
    assert fairdice.load_dataset(all_ended(log).assign(reward=1)).terminated.all()


def test_the_native_format_keeps_who_outlived_the_log(tmp_path):
    log = extract(0).drop(columns="terminal")
    fairdice.load_dataset(log).save(tmp_path / "log.npz")
    people = log.groupby("id").date.agg(["max", "size"])
    expected = (people["max"] == log.date.max()) & (people["size"] < 8)
    assert fairdice.load_dataset(tmp_path / "log.npz").outlived.tolist() == expected.tolist()


def test_a_last_row_with_neither_action_nor_outcome_says_that_a_person_was_lost():
    log = extract(0, 3000, churn=(0, 0.15)).drop(columns=["date", "terminal"])
    lost = log[~log.id.duplicated(keep="last")].assign(action=np.nan, reward=np.nan)
    table = pd.concat([log, lost]).sort_values("id", kind="stable")
    assert gain(table, missing_reward="censored") == pytest.approx(treating_all(log), abs=0.25)


def test_lost_people_who_are_marked_as_ended_give_a_warning():
    log = all_ended(extract(0, 3000, churn=(0, 0.15)).drop(columns="date"))
    data = fairdice.load_dataset(log.assign(reward=log.reward.mask(log.terminal)), missing_reward="censored")
    assert any("leave their ends unmarked" in warning for warning in all_warnings(data))
