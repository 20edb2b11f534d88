"""The tables of a study that reproduce.sh has run, as Markdown: python scripts/study_tables.py DIR [PUBLISHED]

PUBLISHED is the replication's table of runs, with the columns env, quality, method, beta and nsw.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from fairdice.maths.intervals import interval
from fairdice.training.folder import Run

# Mean NSW of cloning, and of the best of 21 settings of corrected FairDICE, in Adema et al. (TMLR 2026).
PUBLISHED = {
    "Ant-v2-amateur": (11.469, 11.570),
    "Ant-v2-expert": (11.518, 11.539),
    "HalfCheetah-v2-amateur": (12.005, 12.237),
    "HalfCheetah-v2-expert": (11.816, 12.215),
    "Hopper-v2-amateur": (11.570, 11.584),
    "Hopper-v2-expert": (11.225, 11.161),
    "Hopper-v3-amateur": (16.971, 17.256),
    "Hopper-v3-expert": (14.812, 15.487),
    "Swimmer-v2-amateur": (11.819, 11.823),
    "Swimmer-v2-expert": (11.641, 11.664),
    "Walker2d-v2-amateur": (11.449, 11.482),
    "Walker2d-v2-expert": (11.205, 11.504),
}
SETTINGS = ["dataset", "drop_preferences", "learner", "criterion", "alpha", "beta", "gradient_penalty_coeff"]
SCORES = ["nsw", "nsw_of_mean", "worst_return", "hypervolume", "offline_score", "exact_sum", "exact_least", "exact_nsw"]


def read(folder: Path) -> pd.DataFrame:
    """A row for each run. A column `SCORE_half` has half of that score's interval over episodes."""
    rows = []
    for path in sorted(folder.glob("*/results.csv")):
        for row in pd.read_csv(path).to_dict("records"):
            summary = Run(path.parent / row["run"]).summary if row["status"] == "ok" else {}
            ends, offline = (summary.get("evaluation") or {}).get("intervals", {}), summary.get("offline") or {}
            row |= {f"{name}_half": np.ptp(np.array(ends.get(name, [None]), float)) / 2 for name in SCORES}
            if exact := (summary.get("evaluation") or {}).get("exact"):
                row |= {
                    "exact_sum": sum(exact["discounted_return"]),
                    "exact_least": min(exact["discounted_return"]),
                    "exact_nsw": exact["nsw"],
                }
            low, high = np.array(offline.get("intervals", {}).get("score", [None, None]), float)
            row |= {
                "estimate": offline.get("score"),
                "refused": bool(offline.get("cannot_tell")),
                "low": low,
                "high": high,
                "warnings": len(offline.get("warnings", ())),
            }
            rows.append(
                dict.fromkeys(SETTINGS) | row | {"part": path.parent.name, "dataset": Path(row["dataset"]).stem}
            )
    return pd.DataFrame(rows)


def estimate(scores: Iterable[float]) -> str:
    """The mean, and half of its 95% interval. A run without a score is counted, never dropped."""
    values = np.array(list(scores), float)
    if not len(values) or np.isnan(values).any():
        return "" if np.isnan(values).all() else f"{np.isnan(values).sum()} of {len(values)} undefined"
    return f"{values.mean():.3f}" + (f" ± {np.ptp(interval(values)) / 2:.3f}" if len(values) > 1 else "")


def cell(runs: pd.DataFrame, score: str = "nsw") -> str:
    """± is over seeds. One seed gets its interval over episodes, in brackets."""
    half = runs[f"{score}_half"].mean() if len(runs) == 1 else np.nan
    return estimate(runs[score]) + (f" ({half:.3f})" if np.isfinite(half) and runs[score].notna().all() else "")


def table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def d4morl(runs: pd.DataFrame) -> Iterator[list[str]]:
    learners = ["fairdice-auto", "bc", "optidice", "fair-iql", "fair-cql"]
    runs = runs[runs.part.str.startswith(("auto-", "cloning", "critics"))]
    for name, published in PUBLISHED.items():
        own = runs[runs.dataset == name]
        yield [name, *(f"{x:.3f}" for x in published), *(cell(own[own.learner == x]) for x in learners)]
    means = runs.groupby(["dataset", "learner"]).nsw.agg(lambda x: x.mean(skipna=False)).unstack()
    means = means.reindex(index=list(PUBLISHED), columns=learners).mean(skipna=False)
    yield ["Mean", *(estimate([x]) for x in [*np.mean(list(PUBLISHED.values()), axis=0), *means])]


def beside_published(runs: pd.DataFrame, path: str) -> Iterator[list[object]]:
    """The corrected objective at each setting. The replication's few runs without a score are left out."""
    theirs = pd.read_csv(path).dropna(subset="nsw")
    theirs["dataset"] = theirs.env.str.removeprefix("MO-") + "-" + theirs.quality
    for (name, penalty, beta), own in runs[runs.part == "beta"].groupby(["dataset", "gradient_penalty_coeff", "beta"]):
        same = theirs[(theirs.dataset == name) & (theirs.method == f"Fixed-Grad{penalty:g}") & (theirs.beta == beta)]
        yield [name, f"{penalty:g}", f"{beta:g}", cell(own), estimate(same.nsw)]


def offline_coverage(runs: pd.DataFrame) -> Iterator[list[object]]:
    for name, scored in runs[runs.estimate.notna() | runs.refused].groupby("dataset"):
        own = scored[~scored.refused]
        missed = own[~((own.low <= own.nsw_of_mean) & (own.nsw_of_mean <= own.high))]
        quiet = missed[missed.warnings == 0]
        farthest = np.max([0, *(quiet.low - quiet.nsw_of_mean), *(quiet.nsw_of_mean - quiet.high)])
        yield [name, len(scored), scored.refused.sum(), len(own) - len(missed), len(quiet), f"{farthest:.2f}"]


def offline_choice(runs: pd.DataFrame) -> Iterator[list[object]]:
    """The share of the gap is given for both kinds of NSW. The offline score estimates that of mean returns."""
    shares, kinds = [], ["nsw_of_mean", "nsw"]
    for name, own in runs[runs.part.isin(["beta", "choice"]) & (runs.gradient_penalty_coeff == 0)].groupby("dataset"):
        scores = own.groupby("beta")[[*kinds, "offline_score", "estimate"]].mean()
        if scores.offline_score.isna().all():
            continue
        chosen = scores.offline_score.idxmax()
        shares.append([(scores[x][chosen] - scores[x].mean()) / (scores[x].max() - scores[x].mean()) for x in kinds])
        figures = scores.estimate[chosen], scores.nsw_of_mean[chosen]
        yield [name, f"{chosen:g}", *(f"{x:.2f}" for x in figures), *(f"{x:.0%}" for x in shares[-1])]
    if shares:
        yield ["Mean", "", "", "", *(f"{x:.0%}" for x in np.mean(shares, axis=0))]


def tables(runs: pd.DataFrame, published: str | None) -> Iterator[str]:
    learners = ["Auto", "Cloning", "OptiDICE", "Fair IQL", "Fair CQL"]
    yield table("D4MORL", ["Dataset", "Published cloning", "Published best of 21", *learners], d4morl(runs))
    header = [
        "Dataset",
        "Chosen beta",
        "Its estimate",
        "In the simulator",
        "Share of the gap",
        "By per-episode NSW",
    ]
    yield table("Choosing beta offline", header, offline_choice(runs))
    header = [
        "Dataset",
        "Runs",
        "Cannot tell",
        "Held the simulator's figure",
        "Missed it with no warning",
        "By at most",
    ]
    yield table("Offline intervals", header, offline_coverage(runs))
    if published:
        yield table(
            "Beta and lambda", ["Dataset", "Lambda", "Beta", "Ours", "Published"], beside_published(runs, published)
        )
    for part, own in runs.groupby("part"):
        shown = [name for name in SETTINGS if own[name].nunique(dropna=False) > 1] or ["learner"]
        scores = [name for name in SCORES if name in own and own[name].notna().any()]
        groups = own.astype(dict.fromkeys(shown, object)).fillna(dict.fromkeys(shown, "")).groupby(shown, sort=False)
        yield table(str(part), [*shown, *scores], ([*key, *(cell(g, s) for s in scores)] for key, g in groups))


if __name__ == "__main__":
    print("\n".join(tables(read(Path(sys.argv[1])), [*sys.argv, None][2])))
