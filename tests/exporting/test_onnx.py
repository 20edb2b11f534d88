"""ONNX Runtime against the policy itself, for every kind of stored policy."""

import json

import numpy as np
import pytest
from helpers import ROOT

import fairdice

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the export extra")
STORED = ROOT / "tests" / "fixtures" / "v4"
SOURCES = {name: own[0] for name, own in json.loads((STORED / "expected.json").read_text()).items() if name != "run"}


def assert_served_alike(policy, data, steps=3):
    fairdice.export(policy, "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    ports = {port.name: port for port in session.get_inputs()}
    firsts = data.episode_starts[:-1][:40]
    groups = None if data.groups is None else data.groups[:40]
    acting = policy.start(len(firsts), seed=0, sensitive=None if groups is None else data.task.spell_groups(groups))
    memory = np.zeros((len(firsts), ports["memory"].shape[1]), np.float32) if "memory" in ports else None
    for step in range(min(steps, data.lengths.min())):
        rows = firsts + step
        actions, rewards = data.actions[rows - 1], data.rewards[rows - 1] * data.task.signs
        chosen = acting.act(data.observations[rows], data.task.actions.decode(actions), rewards)
        given = {"observations": data.observations[rows], "sensitive": groups, "memory": memory}
        given |= {"last_actions": actions, "last_rewards": rewards}
        types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
        answer, *kept = session.run(None, {name: given[name].astype(types[own.type]) for name, own in ports.items()})
        memory = kept[0] if kept else None
        np.testing.assert_allclose(answer, chosen if acting.probabilities is None else acting.probabilities, atol=1e-4)
    return session


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - {"fairdice"}))
def test_it_decides_as_the_policy_does_step_after_step(name):
    policy = fairdice.load_policy(STORED / f"{name}.safetensors")
    assert_served_alike(policy, fairdice.load_dataset(STORED / f"{SOURCES[name]}.npz"))


@pytest.mark.parametrize("settings", [{"learner": "bc"}, {"beta": 1}], ids=str)
@pytest.mark.parametrize("discrete", [True, False])
def test_a_network_keeps_its_scaling_and_a_timestamps_seconds(settings, discrete):
    rng = np.random.default_rng(0)
    x = np.column_stack([1.7e9 + rng.integers(60, size=200), 1000 * rng.normal(size=200)])
    actions = 1 * (x[:, 0] % 100 > 30) if discrete else x[:, 1:] / 7
    data = fairdice.Dataset.from_arrays(
        observations=x, actions=actions / (1 if discrete else 100), rewards=np.ones(200), horizon=5
    )
    policy = fairdice.train(data, hidden_dim=4, total_train_steps=50, **settings).policy
    session = assert_served_alike(policy, data, 1)
    assert [port.name for port in session.get_outputs()] == ["probabilities" if discrete else "actions"]
    assert np.isnan(session.run(None, {"observations": np.array([[np.nan, 0]])})[0]).all()


def test_what_cannot_be_exported_is_named(cli):
    assert "takes images" in cli("export", STORED / "fairdice.safetensors", "--out a.onnx", status=2).err
    policy = fairdice.train(STORED / "moves.npz", learner="random").policy
    with pytest.raises(fairdice.InputError, match=r"random policy cannot be exported.*draws at random"):
        fairdice.export(policy, "a.onnx")
    for _ in range(2):  # an earlier export is replaced
        assert "last_actions" in cli("export", STORED / "cf-fqi.safetensors", "--out a.onnx").out
