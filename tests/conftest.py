import contextlib
import importlib
import os
import random
import secrets
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Through the environment, so that the commands that tests start obey them too.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(tempfile.gettempdir()) / "fairdice-test-cache"))
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# The tests already run side by side. The last sets the threads of XLA.
os.environ |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "PJRT_NPROC"], "1")
# Most of the tests' time goes to compiling small programs.
QUICK_COMPILER = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
)
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILER)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "SDL_VIDEODRIVER": "dummy", "no_proxy": "*"}
os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent / "outside"), str(Path(__file__).parent.parent)])

# Importing submitit closes every logging handler, and Abseil's then closes pytest's captured stream. So do it first.
with contextlib.suppress(ImportError):
    importlib.import_module("submitit")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


QUICK = ("config", "maths", "models", "networks", "readers", "welfare", "test_layers.py")


def pytest_itemcollected(item):
    if item.path.relative_to(Path(__file__).parent).parts[0] in QUICK:
        item.add_marker("quick")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent / "outside")


@pytest.fixture(autouse=True)
def same_luck(monkeypatch):
    """Unseeded draws still differ from call to call, but not from one run of a test to the next."""
    import numpy as np

    stream = random.Random(0)
    monkeypatch.setattr(secrets, "randbits", stream.getrandbits)
    monkeypatch.setattr(secrets, "randbelow", stream.randrange)
    monkeypatch.setattr(np.random.bit_generator, "randbits", stream.getrandbits)  # behind `default_rng(None)`


@pytest.fixture(autouse=True, scope="session")
def only_long_loops_are_optimised():
    """Any other program here runs for less time than optimising it would take."""
    import jax

    from fairdice.learners.auto.compare import planning, steering
    from fairdice.models import neural, simulators
    from fairdice.training import process, runs

    process.reuse_memory()
    process.collect_seldom()

    def optimise(module, name, is_long=lambda *_: True):
        function = getattr(module, name)

        def call(*arguments):
            jax.config.update("jax_disable_most_optimizations", not is_long(*arguments))
            try:
                return function(*arguments)
            finally:
                jax.config.update("jax_disable_most_optimizations", True)

        setattr(module, name, call)

    optimise(neural, "_train")
    optimise(simulators, "_train")
    optimise(planning, "_iterate")
    optimise(steering, "_climb")
    optimise(runs, "train_group", lambda _, members, *rest: members[0].config.learner.total_train_steps > 300)


@pytest.fixture(autouse=True, scope="module")
def room_to_compile():
    """Tests also compile outside training, which sees to this itself."""
    from fairdice.training.engine import make_room_to_compile

    make_room_to_compile()


@pytest.fixture
def cli(capsys):
    """Run a command in this process, check its status, and return what it printed."""
    from fairdice.cli.main import main

    def run(*words, status=0):
        capsys.readouterr()
        found = main([part for word in words for part in (word.split() if isinstance(word, str) else [str(word)])])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run
