"""How often the intervals of docs/evidence.md hold the truth: python scripts/benchmark_evidence.py DIR [PART ...]

A part is a world of `evidence_worlds.py`, or `placebo`. Results are kept in DIR, so the same command resumes.
ACTG175 names `ACTG175.txt`, and ICU_SEPSIS the `dynamics.npz` of the package icu-sepsis.
LOGS (60) is the number of logs for each world, FIRST_SEED chooses others, and ESTIMATOR another --estimator.
"""

import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from evidence_worlds import COLUMNS, ONE_STEP, WORLDS, Case
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GroupKFold

import fairdice
from fairdice.base.files import write_json

FIRST = int(os.environ.get("FIRST_SEED", 0))
LOGS = int(os.environ.get("LOGS", 60))
PLACEBOS = 100
Result = dict[str, Any]


def plain_recipe(case: Case) -> list[float]:
    """The interval of the textbook doubly robust estimate: five folds of scikit-learn's boosted trees."""
    table = case.log
    x = pd.get_dummies(table.filter(like="state")).to_numpy(float)
    action, reward = table.action.to_numpy(), table.reward.to_numpy()
    unit = table.ward.to_numpy() if "ward" in table else np.arange(len(table))
    seen, scores, both = ~np.isnan(reward), np.zeros(len(table)), np.column_stack([x, action])
    for train, test in GroupKFold(5).split(x, groups=unit):
        outcome = HistGradientBoostingRegressor().fit(both[train[seen[train]]], reward[train[seen[train]]])
        if "chance" in table:
            chance = table.chance.to_numpy()[test]
        else:
            habits = HistGradientBoostingClassifier(max_iter=30).fit(x[train], action[train]).predict_proba(x[test])
            chance = habits[np.arange(len(test)), action[test]].clip(0.01)
        if not seen.all():
            staying = HistGradientBoostingClassifier(max_iter=30).fit(both[train], seen[train])
            chance = chance * staying.predict_proba(both[test])[:, 1].clip(0.01)
        rule = table.rule.to_numpy()[test]
        error = np.nan_to_num(reward[test] - outcome.predict(both[test]))
        scores[test] = outcome.predict(np.column_stack([x[test], rule])) + (rule == action[test]) * error / chance
    count, deviations = len(np.unique(unit)), np.bincount(unit, scores - scores.mean())
    half = stats.t.ppf(0.975, count - 1) * np.sqrt(count / (count - 1)) * np.linalg.norm(deviations) / len(table)
    return [scores.mean() - half, scores.mean() + half]


def calibration(name: str, seed: int) -> Result:
    case, began = WORLDS[name](np.random.default_rng([seed, *name.encode()])), time.process_time()
    flags = {"estimator": os.environ.get("ESTIMATOR", "auto"), "policy_column": None if case.policy else "rule"}
    found = fairdice.evaluate(case.policy, dataset=case.log, **flags, **case.flags)["offline"]
    return {
        "seconds": time.process_time() - began,
        "value": case.value.tolist(),
        "gain": (case.value - case.logged).tolist(),
        "found": {key: found[key] for key in ("mean_return", "cannot_tell", "unsupported_share", "effective_episodes")},
        "intervals": {key: found["intervals"][key] for key in ("mean_return", "gain")},
        "plain": plain_recipe(case) if WORLDS[name] in ONE_STEP else None,
    }


def placebo(name: str, seed: int) -> Result:
    """The verdicts on ACTG 175 with its arms shuffled, where no policy can gain."""
    table = pd.read_csv(os.environ["ACTG175"], sep=" ")
    table["arms"] = np.random.default_rng(seed).permutation(table.arms)
    reading = {"state_columns": COLUMNS, "action_columns": "arms", "reward_columns": "cd420,cd496,cens"}
    log = fairdice.load_dataset(table.assign(rule=1), **reading, minimise="cens", missing_reward="censored")
    greedy = {"learner": "fqi-unaware", "q_model": "linear", "preference": "1,1,300"}
    verdicts = {"always ZDV+ddI": fairdice.evaluate(dataset=log, policy_column="rule")["offline"]["verdict"]}
    with tempfile.TemporaryDirectory() as folder:
        for title, settings in {
            "default, --holdout 0.3": {"holdout": 0.3, "alpha": 0, "preference": "1,1,300"},
            "FQI, --cross_fit 5": {"cross_fit": 5, **greedy},
        }.items():
            verdicts[title] = fairdice.train(log, save_path=folder, **settings).summary["offline"]["verdict"]
    return verdicts


def results(folder: Path, name: str, run: Callable[[str, int], Result], count: int) -> Iterator[Result]:
    for seed in range(FIRST, FIRST + count):
        path = folder / f"{name}-{seed}.json"
        if not path.exists():
            write_json(path, run(name, seed))
        yield json.loads(path.read_text())


def row(name: str, found: list[Result]) -> list[str]:
    """Shares are of the logs that got an answer, and of their objectives that vary."""
    answered = [result for result in found if not result["found"]["cannot_tell"]]
    cells = [name, str(len(found)), str(len(found) - len(answered))]
    if not answered:
        return cells

    def held(ends: Any, truth: Any) -> str:
        (low, high), truth = np.array(ends, float).T, np.array(truth).T
        return f"{np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)]):.0%}"

    ends = {key: [result["intervals"][key] for result in answered] for key in ("mean_return", "gain")}
    cells += [held(ends[key], [r[truth] for r in answered]) for key, truth in zip(ends, ("value", "gain"), strict=True)]
    widths = np.diff(np.array(ends["mean_return"], float))[:, :, 0]
    cells.append(", ".join(f"{half:.2g}" for half in np.nanmedian(widths, axis=0) / 2))
    if answered[0]["plain"]:
        plain = np.array([result["plain"] for result in answered])
        cells.append(held(plain[:, None], [result["value"] for result in answered]))
        cells.append(f"{widths.mean() / np.diff(plain).mean():.2f}")
    return [*cells, *[""] * (8 - len(cells)), f"{np.median([result['seconds'] for result in found]):.1f}"]


def main(folder: Path, parts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print(
        "| World | Logs | Cannot tell | Return held | Gain held | Median ± | Plain recipe held | Width over its | s |"
    )
    for name in parts:
        if name == "placebo":
            verdicts = pd.DataFrame(results(folder, name, placebo, PLACEBOS))
            for title, own in verdicts.items():
                print(f"{title}: `better` in {np.sum(np.array(own.tolist()) == 'better', axis=0)} of {len(own)}")
        else:
            print(f"| {' | '.join(row(name, list(results(folder, name, calibration, LOGS))))} |", flush=True)


if __name__ == "__main__":
    logging.getLogger("fairdice").setLevel(logging.ERROR)
    main(Path(sys.argv[1]), sys.argv[2:] or [*WORLDS, "placebo"])
