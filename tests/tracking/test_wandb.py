"""With the real client, offline or against a loopback port that refuses connections."""

import contextlib
import json
import os
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import ROOT, TINY, TINY_FLAGS, bandit, command
from wandb.proto import wandb_internal_pb2

import fairdice

BLOCK, HEADER = 32768, 7


def records(folder):
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    data, position, pending = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(data):
        if -position % BLOCK in range(1, HEADER):
            position += -position % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pending += data[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (1, 4):
            yield wandb_internal_pb2.Record.FromString(pending)
            pending = b""


def read_back(folder):
    found = {
        kind: [getattr(r, kind) for r in records(folder) if r.HasField(kind)]
        for kind in ("run", "history", "artifact", "exit")
    }
    found["history"] = [
        {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in line.item}
        for line in found["history"]
    ]
    return found


@pytest.fixture(autouse=True)
def private_folders(in_own_folder, monkeypatch, tmp_path):
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "client"))
    monkeypatch.setenv("NETRC", str(tmp_path / "no-netrc"))
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    np.savez("log.npz", **bandit())


def test_each_point_is_one_run_in_the_sweeps_group():
    done = command(f"sweep --dataset log.npz {TINY_FLAGS} --mu_lr 0.01 0.02 1e6 --wandb --out s")
    assert done.returncode == 0 and "Weights & Biases" not in done.stderr, done.stderr
    runs = [fairdice.Run(path.parent) for path in sorted(Path("s").glob("*/run.json"))]
    logged = [read_back(run.path) for run in runs]
    assert len({found["run"][0].run_group for found in logged} - {""}) == 1
    assert len({found["run"][0].run_id for found in logged}) == 3
    assert [found["exit"][0].exit_code for found in logged] == [0, 0, 1]
    for run, found in zip(runs[:2], logged, strict=False):
        config = {item.key: json.loads(item.value_json) for item in found["run"][0].config.update}
        assert config["mu_lr"] == run.config["mu_lr"]
        for ours, theirs in zip(run.metrics, found["history"][:4], strict=True):
            assert [theirs["_step"], theirs["mu/0"], theirs["mu/1"]] == [ours["step"], *ours["mu"]]
            assert all(theirs[name] == ours[name] for name in ("critic/loss", "policy/loss", "weights/effective_share"))
        assert [entry.path for entry in found["artifact"][0].manifest.contents] == ["policy.safetensors"]


def test_the_agents_command_logs_evaluation_and_a_histogram_of_100_weights():
    sweep = yaml.safe_load((ROOT / "configs/wandb-sweep.yaml").read_text())
    assert sweep["command"][:4] == ["${env}", "${interpreter}", "-m", "${program}"] and sweep["program"] == "fairdice"
    chosen = [
        f"--{name}={p.get('value') or p.get('min') or p['values'][-1]}" for name, p in sweep["parameters"].items()
    ]
    small = f'{TINY_FLAGS} --env_kwargs={{"horizon":5}} --episodes=20 --preference=None --out=a'
    done = command(*sweep["command"][4:-1], *chosen, small, env={"WANDB_RUN_ID": "agent1", "WANDB_SWEEP_ID": "sweep1"})
    assert done.returncode == 0, done.stderr
    found = read_back("a")
    assert (found["run"][0].run_id, found["run"][0].sweep_id) == ("agent1", "sweep1")
    logged = {name: value for line in found["history"] for name, value in line.items()}
    assert logged[sweep["metric"]["name"]] == fairdice.Run("a").summary["evaluation"]["nsw_of_mean"]
    assert sum(found["history"][0]["mu.values"]) == 100


@pytest.mark.parametrize("key", [{}, {"WANDB_API_KEY": "0" * 40}], ids=["no login", "no connection"])
def test_with_no_service_a_terminal_is_asked_nothing_and_all_is_logged_for_later(key):
    keyboard, terminal = os.openpty()
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        online = {
            "WANDB_MODE": "online",
            "WANDB_BASE_URL": f"http://127.0.0.1:{refusing.getsockname()[1]}",
            "WANDB_INIT_TIMEOUT": "2",
            "WANDB_PROJECT": "mine",
            "TERM": "xterm",
            "COLUMNS": "1000",
        }
        words = [sys.executable, "-m", "fairdice", *f"train --dataset log.npz {TINY_FLAGS} --wandb --out a".split()]
        process = subprocess.Popen(words, env=os.environ | online | key, stdin=terminal, stderr=terminal)
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(keyboard, "rb", 0) as screen:
            while b"Enter your choice" not in shown and (more := screen.read(4096)):
                shown += more
        assert process.wait() == 0 and b"Logging offline" in shown and b"Enter your choice" not in shown, shown
    folder = Path(re.search(r"wandb sync ([\w/.-]+)", shown.decode())[1])
    assert folder.is_absolute() and list(folder.glob("*.wandb"))
    found = read_back("a")
    assert found["run"][0].project == "mine"
    assert [line["_step"] for line in found["history"][:4]] == [100, 200, 300, 400]
    assert found["artifact"][0].manifest.contents[0].local_path == str(Path("a/policy.safetensors").absolute())


def test_a_client_that_fails_in_the_middle_costs_no_run(monkeypatch, caplog):
    import wandb

    def lost(*_, **__):
        raise ConnectionResetError("lost")

    monkeypatch.setattr(wandb.Run, "log", lost)
    run = fairdice.train("log.npz", wandb=True, **TINY)
    wandb.teardown()
    assert len(run.metrics) == 4 and run.finished and caplog.text.count("Training goes on") == 1


def test_the_dashboard_shows_what_the_default_learner_and_the_published_one_log(cli):
    pytest.importorskip("wandb_workspaces", reason="needs the dashboard extra")
    import wandb

    from fairdice.tracking.dashboard import build_dashboard

    state = np.arange(400) % 2
    action = np.arange(400) // 2 % 2
    rewards = np.column_stack([1 + (action == state), 2 + action])
    np.savez("two.npz", **bandit() | {"observations": state[:, None], "actions": action, "rewards": rewards})
    run = fairdice.train("two.npz", wandb=True, holdout=0.5, front_points=3, total_train_steps=5, out="a")
    wandb.teardown()
    logged = {name: value for line in read_back("a")["history"] for name, value in line.items()}
    assert logged["auto/gain"] == run.summary["auto"]["gain"] and logged["conclusion"].startswith("Adopt")
    (table,) = Path("a").glob("wandb/*run-*/files/media/table/tables/candidates*")
    assert json.loads(table.read_text())["data"] == [[*own.values()] for own in run.summary["auto"]["candidates"]]

    def shown(section):
        lists = (getattr(panel, key, None) for panel in section.panels for key in ("y", "metrics", "media_keys"))
        tables = {panel.table_name for panel in section.panels if hasattr(panel, "table_name")}
        return tables | {name for names in lists for name in names or ()}

    workspace = build_dashboard("someone", "project")
    opened = {name for section in workspace.sections if section.is_open for name in shown(section)}
    assert opened - {name.partition(".")[0] for name in logged} == {"evaluation/welfare"}  # there is no simulator
    published = fairdice.train("log.npz", **TINY).metrics[0].keys() - {"step", "mu"}
    assert published - opened == shown(workspace.sections[-1])
    assert "evaluation/nsw" in workspace._to_model().spec.model_dump_json()
    assert "tables/candidates" in cli("dashboard --dry_run").out


def test_nested_scores_become_flat_numbers():
    from fairdice.tracking.weights_and_biases import WeightsAndBiases

    scores = {
        "cf_metric": 0.1,
        "groups": [{"name": "z=0"}],
        "front": {"nsw": [None] * 30, "rank_correlation": [0.5, 1]},
    }
    assert WeightsAndBiases(None)._flatten({"offline": scores}) == {
        "offline/cf_metric": 0.1,
        "offline/front/rank_correlation/0": 0.5,
        "offline/front/rank_correlation/1": 1,
    }
