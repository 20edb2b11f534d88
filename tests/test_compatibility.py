"""What earlier releases stored still opens, whole; and the package works where it is installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fixtures.make import decisions, table, trial
from helpers import ROOT, read_rows

import fairdice
from fairdice.base.tensors import load_tensors, save_tensors
from fairdice.config.run import resolve
from fairdice.networks.saved import _KINDS
from fairdice.sweeps.folder import Sweep


@pytest.fixture(params=sorted(path.name for path in (ROOT / "tests" / "fixtures").glob("v*")))
def expected(request):
    shutil.copytree(ROOT / "tests" / "fixtures" / request.param, ".", dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def test_a_stored_dataset_holds_its_table(expected):
    data, frame = fairdice.load_dataset("table.npz"), table()
    np.testing.assert_array_equal(data.observations, frame[["state", "may_treat", "may_wait"]])
    np.testing.assert_array_equal(data.rewards, frame[["reward_gain", "reward_ease"]])
    assert data.task.actions.decode(data.actions).tolist() == frame.action.tolist()
    assert data.task.spell_groups(data.groups)[:, 0].tolist() == frame.z[::4].tolist()


def test_a_stored_trial_holds_its_propensities_clusters_and_censoring():
    data = fairdice.load_dataset(ROOT / "tests" / "fixtures" / "v4" / "trial.npz")
    np.testing.assert_array_equal(np.column_stack([data.rewards, data.propensities]), trial()[["reward", "chance"]])
    assert data.clusters.tolist() == [1, 0, 1, 2] and data.task.censored


def test_a_stored_policy_knows_its_training_data(expected):
    scores = fairdice.evaluate("random.safetensors", dataset="table.npz", cf_model="linear")["offline"]
    assert "40 of the 40 scored episodes are the policy's training data" in scores["warnings"][0]


def test_stored_policies_of_every_kind_decide_as_they_did(expected):
    for learner in expected.keys() - {"run"}:
        (source, answers), path = expected[learner], Path(f"{learner}.safetensors")
        found = decisions(fairdice.load_policy(path), fairdice.load_dataset(f"{source}.npz"))
        np.testing.assert_allclose(found, answers, atol=1e-4, err_msg=learner)


def test_every_kind_of_actor_has_a_stored_policy():
    paths = (ROOT / "tests" / "fixtures").glob("v*/*.safetensors")
    described = json.dumps([load_tensors(path, "policy", 99)[1]["actor"] for path in paths])
    ours = [kind for kind, cls in _KINDS.items() if cls.__module__.startswith("fairdice.")]
    assert not [kind for kind in ours if f'"kind": "{kind}"' not in described], "add a fixture for each new kind"


def test_a_stored_checkpoint_resumes_to_the_result_it_would_have_had(cli, expected):
    assert "from update 20" in cli("train --config run --out run").err
    for found, line in zip(fairdice.Run("run").metrics, expected["run"], strict=True):
        assert found["mu"] == pytest.approx(line["mu"], rel=1e-3)
        assert found["policy/loss"] == pytest.approx(line["policy/loss"], rel=1e-3)


def test_a_stored_sweep_and_its_baselines_are_reported(cli, expected):
    cli("report sweep")
    assert read_rows("sweep/table.csv")[0]["seeds"] == "2" and "agent: none" in Path("sweep/report.html").read_text()


def test_a_later_version_is_refused():
    save_tensors(Path("policy.safetensors"), "policy", 99, {}, {})
    with pytest.raises(fairdice.InputError, match=r"format version 99.*Upgrade"):
        fairdice.load_policy("policy.safetensors")


def test_the_wheel_trains_outside_the_checkout_and_finds_its_presets():
    def python(*words, **options):
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    python("-m", "hatchling", "build", "--target", "wheel", "--directory", Path("dist").absolute(), cwd=ROOT)
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "site", "zip")
    where = python("-c", "import fairdice.config.presets as p; print(p.preset_folder())", cwd="site")
    assert Path(where.strip()) == Path("site/fairdice/presets").absolute()
    flags = "train --config quick --total_train_steps 20 --episodes 2 --eval_episodes 2 --out run"
    assert "NSW per episode" in python("-m", "fairdice", *flags.split(), cwd="site")


def test_a_run_from_before_auto_was_the_default_resumes_under_its_own_command(cli):
    shutil.copytree(ROOT / "tests" / "fixtures" / "v1", ".", dirs_exist_ok=True)
    flags = "--dataset table.npz --hidden_dim 4 --num_layers 1 --total_train_steps 40 --log_interval 20 --out run"
    assert "different run" in cli("train --beta auto", flags, status=2).err
    assert "from update 20" in cli("train", flags).err and fairdice.Run("run").summary["learner"] == "fairdice"


def test_a_sweeps_points_keep_the_names_under_which_earlier_releases_stored_them():
    points = [resolve(flags) for flags in ({"seed": 1}, {"beta": 1}, {"learner": "fairdice", "seed": 2})]
    assert [run.path.name[-10:] for run in Sweep("s").add(points)] == ["774ecbfc00", "e6f737b597", "468f727115"]


def test_an_auto_run_of_config_version_1_resumes_with_the_method_it_began_with(cli):
    shutil.copytree(ROOT / "tests" / "fixtures" / "v1", ".", dirs_exist_ok=True)
    assert "from update 20" in cli("train --config auto-run --out auto-run").err
    run = fairdice.Run("auto-run")
    assert (run.config["caution"], run.config["guard_slow"]) == (0, False) and resolve({}).learner.guard_slow
    assert run.metrics[-1]["policy/loss"] == pytest.approx(json.loads(Path("auto-run.json").read_text()), rel=1e-3)


@pytest.mark.parametrize(("version", "method"), [("v2", (1, 0.025)), ("v3", (3, 0.008)), ("v4", (3, 0.03))])
def test_a_stored_styles_run_resumes_to_the_policy_it_would_have_had(cli, version, method):
    shutil.copytree(ROOT / "tests" / "fixtures" / version, ".", dirs_exist_ok=True)
    assert "from update 20" in cli("train --config styles-run --out styles-run").err
    run, then = fairdice.Run("styles-run"), json.loads(Path("styles-run.json").read_text())
    assert (run.config["ensemble"], run.config["input_noise"]) == method
    assert run.metrics[-1]["model/error"] == pytest.approx(then["metrics"]["model/error"], rel=1e-3)
    assert run.summary["auto"]["gain"] == pytest.approx(then["auto"]["gain"], abs=1e-3)
    np.testing.assert_allclose(decisions(run.policy, fairdice.load_dataset("moves.npz")), then["decisions"], atol=2e-3)


@pytest.mark.parametrize(
    ("stored", "name"), [("v1/auto-run", "point_a7ada781b2"), ("v2/styles-run", "point_0ce823e54d")]
)
def test_a_sweep_from_an_earlier_runs_config_finds_the_points_that_its_release_stored(stored, name):
    """The names are what the release that wrote each config gave that point."""
    config = resolve({"config": str(ROOT / "tests" / "fixtures" / stored)})
    Path("s").mkdir()
    point = {"settings": {}, "changed": []}
    Path("s/sweep.json").write_text(json.dumps({"format_version": 1, "id": "a", "points": {name: point}}))
    assert Sweep("s").add([config])[0].path.name == name
    assert Sweep("s").add([config.replace(ensemble=2)])[0].path.name != name


@pytest.mark.parametrize(("version", "discrete"), [(3, False), (4, True)])
def test_a_releases_config_still_reads_two_columns_of_whole_numbers_as_amounts(cli, version, discrete):
    rows = "".join(f"{row},{row % 2},{row % 3},1\n" for row in range(12))
    Path("log.csv").write_text(f"state,action_0,action_1,reward\n{rows}")
    Path("old.yaml").write_text(f"format_version: {version}\nlearner: random\ndataset: log.csv\n")
    cli("train --config old.yaml --out run")
    assert fairdice.Run("run").policy.task.actions.discrete == discrete
