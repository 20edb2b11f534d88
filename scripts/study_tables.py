"""The tables of a study that reproduce.sh has run, as Markdown: python scripts/study_tables.py DIR"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from fairdice.maths.intervals import mean_interval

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
SCORES = ["nsw", "nsw_of_mean", "worst_return", "hypervolume", "offline_score"]


def read(folder: Path) -> pd.DataFrame:
    runs = pd.concat(pd.read_csv(path).assign(part=path.parent.name) for path in sorted(folder.glob("*/results.csv")))
    runs = runs.reindex(columns=[*runs.columns.union(SETTINGS)]).reset_index(drop=True)
    return runs.assign(dataset=[Path(path).stem for path in runs.dataset.fillna(runs.env_name)])


def estimate(scores: Iterable[float]) -> str:
    """The mean, and half of its 95% interval. A run without a score is counted, never dropped."""
    values = np.array(list(scores), float)
    if not len(values) or np.isnan(values).any():
        return "" if np.isnan(values).all() else f"{np.isnan(values).sum()} of {len(values)} undefined"
    return f"{values.mean():.3f}" + (f" ± {np.ptp(mean_interval(values)) / 2:.3f}" if len(values) > 1 else "")


def table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def d4morl(runs: pd.DataFrame) -> Iterator[list[str]]:
    learners = ["fairdice-auto", "bc", "optidice", "fair-iql", "fair-cql"]
    runs = runs[runs.part.str.startswith(("auto-", "cloning", "critics"))]
    for name, published in PUBLISHED.items():
        own = runs[runs.dataset == name]
        yield [name, *(f"{x:.3f}" for x in published), *(estimate(own.nsw[own.learner == x]) for x in learners)]
    means = runs.groupby(["dataset", "learner"]).nsw.agg(lambda x: x.mean(skipna=False)).unstack()
    means = means.reindex(index=list(PUBLISHED), columns=learners).mean(skipna=False)
    yield ["Mean", *(estimate([x]) for x in [*np.mean(list(PUBLISHED.values()), axis=0), *means])]


def offline_choice(runs: pd.DataFrame) -> Iterator[list[object]]:
    """The share of the gap is given for both kinds of NSW. The offline score estimates that of mean returns."""
    shares, kinds = [], ["nsw_of_mean", "nsw"]
    for name, own in runs[runs.part.str.startswith("beta") & (runs.gradient_penalty_coeff == 0)].groupby("dataset"):
        scores = own.groupby("beta")[[*kinds, "offline_score"]].mean()
        if scores.offline_score.isna().all():
            continue
        chosen = scores.offline_score.idxmax()
        shares.append([(scores[x][chosen] - scores[x].mean()) / (scores[x].max() - scores[x].mean()) for x in kinds])
        figures = scores.offline_score[chosen], scores.nsw_of_mean[chosen]
        yield [name, f"{chosen:g}", *(f"{x:.2f}" for x in figures), *(f"{x:.0%}" for x in shares[-1])]
    if shares:
        yield ["Mean", "", "", "", *(f"{x:.0%}" for x in np.mean(shares, axis=0))]


def tables(runs: pd.DataFrame) -> Iterator[str]:
    learners = ["Auto", "Cloning", "OptiDICE", "Fair IQL", "Fair CQL"]
    yield table("D4MORL", ["Dataset", "Published cloning", "Published best of 21", *learners], d4morl(runs))
    header = [
        "Dataset",
        "Chosen beta",
        "Its offline score",
        "In the simulator",
        "Share of the gap",
        "By per-episode NSW",
    ]
    yield table("Choosing beta offline", header, offline_choice(runs))
    for part, own in runs.groupby("part"):
        shown = [name for name in SETTINGS if own[name].nunique(dropna=False) > 1] or ["learner"]
        scores = [name for name in SCORES if own[name].notna().any()]
        groups = own.astype(dict.fromkeys(shown, object)).fillna(dict.fromkeys(shown, "")).groupby(shown, sort=False)
        yield table(str(part), [*shown, *scores], ([*key, *(estimate(g[s]) for s in scores)] for key, g in groups))


if __name__ == "__main__":
    print("\n".join(tables(read(Path(sys.argv[1])))))
