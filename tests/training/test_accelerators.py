"""What must hold on a GPU or a TPU, as far as a CPU can show it."""

import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import walk

import fairdice
from fairdice.actors.acting import actor_step
from fairdice.config.run import resolve
from fairdice.data.store import build_store
from fairdice.learners.auto import Auto
from fairdice.models import rollouts
from fairdice.models.neural import _Rows, _train
from fairdice.networks.fitting import Fit
from fairdice.training import engine

SMALL = {"hidden_dim": 8, "num_layers": 1, "ensemble": 2, "batch_size": 16, "total_train_steps": 50, "gamma": 0.9}
FEW_ROLLOUTS = {"behaviour_modes": 2, "selection_rollouts": 8, "finalists": "2", "final_rollouts": 8}


def spying(patch, module, name, calls):
    """Note the function and its arguments, and let none of them move between the host and the device."""
    function = getattr(module, name)

    def guarded(*arguments):
        calls[name] = function, arguments
        with jax.transfer_guard("disallow"):
            return function(*arguments)

    patch.setattr(module, name, guarded)


@pytest.fixture(scope="module")
def heavy_parts():
    """The compiled functions of a small run on the route for continuous control, each with its last arguments."""
    store = build_store(fairdice.Dataset.from_arrays(**walk([60] * 5, [False] * 5)))
    config = resolve({"beta": "auto", "policy_lr": 0.01, **SMALL, **FEW_ROLLOUTS}).learner
    mesh = engine.make_mesh(jax.devices()[:1])
    first = engine.Runs(Auto().prepare(store, config, jax.random.key(0)), engine.traced_arrays(config), np.uint32(0))
    runs = engine.stack([first], mesh)
    calls = {}
    with pytest.MonkeyPatch.context() as patch:
        spying(patch, engine, "advance", calls)
        spying(patch, rollouts, "step_on", calls)
        on_device = engine.replicate((store, np.int32(0), np.int32(50)), mesh)
        state = engine.unstack(engine.advance(Auto, config.split()[0], mesh, runs, *on_device).state, 0)
        assert Auto().finish(state, store, config).summary["auto"]["route"] == "styles"
    fit = Fit.start([(np.ones((2, 3), np.float32), np.ones(3, np.float32))])
    batches = _Rows(np.ones((5, 4, 2)), np.ones((5, 4, 3)), np.ones((5, 4, 3), bool))
    checked = jax.tree.map(lambda part: part[0], batches)
    return calls | {"table network": (_train, (fit, batches, np.ones(5), checked, False))}


def products(lowered):
    return re.findall(r"stablehlo\.dot_general.*", lowered.as_text())


def test_updates_and_rollouts_move_nothing_to_the_host_between_steps(heavy_parts):
    function, arguments = heavy_parts["step_on"]
    assert len(function(*arguments)[1].reward) == 50
    with jax.transfer_guard("disallow"), pytest.raises(jax.errors.JaxRuntimeError, match="Disallowed"):
        function(*jax.device_get(arguments))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["advance", "step_on", "table network"])
def test_the_heavy_parts_lower_with_no_call_back_to_the_host(heavy_parts, name, platform):
    function, arguments = heavy_parts[name]
    lowered = function.trace(*arguments).lower(lowering_platforms=(platform,))
    assert products(lowered) and not re.search("callback|lapack", lowered.as_text())


def test_acting_and_rollouts_keep_full_precision_whatever_the_default(heavy_parts):
    policy = fairdice.train(fairdice.Dataset.from_arrays(**walk()), learner="bc", total_train_steps=0).policy
    acting = actor_step, (policy.actor, None, 0, 0, np.arange(2), {"observation": np.zeros((2, 3), np.float32)})
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in products(jax.jit(lambda x: x @ x).lower(np.eye(2)))[0]
        for function, arguments in (acting, heavy_parts["step_on"]):
            found = products(function.lower(*arguments))
            assert found and all("HIGHEST, HIGHEST" in product for product in found)


@pytest.mark.parametrize(("given", "expected"), [(None, "false"), ("true", "true")])
def test_a_command_takes_gpu_memory_as_it_needs_it_unless_told_otherwise(monkeypatch, given, expected):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setenv(name, given) if given else monkeypatch.delenv(name)
    code = f"import os, fairdice.training.process as own; own.configure_process(); print(os.environ['{name}'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == expected
