import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_FLAGS, read_rows
from scipy import stats

import fairdice
from fairdice.reports import figures
from fairdice.reports.page import gather
from fairdice.sweeps.ranking import problems

NAME = "=a&<i>$_x$"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    from fairdice.cli.main import main

    folder, data = tmp_path_factory.mktemp("report"), fairdice.collect("fruit-tree-v0", episodes=100)
    data.replace(task=data.task.replace(objectives=(NAME, *"bcdef"))).save(folder / f"{NAME}.npz")
    grid = f"--learner fairdice bc --beta 0.1 10 --seed 0 1 --eval_episodes 10 {TINY_FLAGS}".split()
    assert main(["sweep", "--dataset", str(folder / f"{NAME}.npz"), *grid, "--out", str(folder / "s")]) == 0
    return folder / "s"


def test_the_page_is_self_contained_and_keeps_users_text_as_text(cli, sweep):
    cli("report", sweep)
    page = (sweep / "report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 6
    assert "<i>" not in page and "=a&amp;&lt;i&gt;$_x$" in page
    assert r"=a\&\textless{}i\textgreater{}\$\_x\$ & " in (sweep / "table.tex").read_text()
    assert [path.read_bytes()[:4] for path in sweep.glob("figures/*.pdf")] == [b"%PDF"] * 6


def test_the_table_holds_the_best_mean_with_its_interval_and_rule(cli, sweep):
    cli("report", sweep)
    results, (fair, cloning) = read_rows(sweep / "results.csv"), read_rows(sweep / "table.csv")
    by_beta = {beta: [float(row["nsw_of_mean"]) for row in results if row["beta"] == beta] for beta in ("0.1", "10.0")}
    best = max(by_beta, key=lambda beta: np.mean(by_beta[beta]))
    expected = [np.mean(by_beta[best]), *stats.ttest_1samp(by_beta[best], 0).confidence_interval()]
    assert [float(fair[name]) for name in ("mean", "low", "high")] == pytest.approx(expected)
    assert (fair["dataset"], fair["setting"]) == (f"'{NAME}", f"fairdice beta={best}")
    assert fair["rule"].startswith("best of 2 in the simulator") and cloning["rule"] == "the only setting"


def test_the_beta_figure_draws_the_means_and_cloning(sweep):
    (settings,) = problems(gather(sweep)).values()
    lines = figures.welfare_against_beta(settings, "nsw").axes[0].lines
    means = [np.mean([entry.row["nsw"] for entry in setting.entries]) for setting in settings]
    np.testing.assert_allclose(lines[0].get_xydata(), [[0.1, means[0]], [10, means[1]]])
    assert next(line for line in lines if line.get_label() == "cloning").get_ydata()[0] == pytest.approx(means[2])


def test_choosing_offline_never_looks_at_the_simulator(cli, sweep):
    import shutil

    assert "have none" in cli("report", sweep, "--select offline", status=2).err
    for path in Path(shutil.copytree(sweep, "copy")).glob("*/summary.json"):
        summary = json.loads(path.read_text())
        offline = {"score": -summary["evaluation"]["nsw_of_mean"]}
        path.write_text(json.dumps({**summary, "offline": offline}))
    chosen = {}
    for select in ("simulator", "offline"):
        cli(f"report copy --select {select}")
        chosen[select] = read_rows("copy/table.csv")[0]
    assert chosen["offline"]["rule"] == "best of 2 by offline score"
    assert float(chosen["offline"]["mean"]) < float(chosen["simulator"]["mean"])


def test_a_single_run_without_a_simulator_still_gets_its_curves(cli, sweep):
    cli("train --dataset", sweep.parent / f"{NAME}.npz", "--eval_episodes 0 --out a", TINY_FLAGS)
    cli("report a")
    assert "not ranked" in Path("a/report.html").read_text() and len(list(Path("a/figures").glob("*.svg"))) == 2
    assert "no finished run" in cli("report a/figures", status=2).err
