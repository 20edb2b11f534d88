"""The default learner beside d3rlpy's discrete CQL: python scripts/benchmark_cql.py PYTHON [TASK ...]

PYTHON is an interpreter that has d3rlpy. The tasks and the environment's variables are those of `benchmark_default.py`,
with one log of each. CQL takes one reward, so it gets the objectives weighted by the welfare's gradient at the log.
"""

import logging
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from benchmark_default import FIRST, nash
from default_tasks import TASKS, Case

import fairdice
from fairdice.actors.rules import Greedy, RuleActor
from fairdice.models.features import Regressor, linear
from fairdice.training.process import configure_process
from fairdice.welfare.mixtures import best_mixture


def cql(python: str, case: Case, mu: np.ndarray, like: fairdice.Policy, folder: Path) -> fairdice.Policy:
    """Its Q network, greedy over all actions, as a policy that the task can score."""
    log = case.log
    x = log.observations.astype(np.float64)
    inputs = linear(x)
    rewards = log.rewards[:, like.task.counted] @ mu
    parts = {"observations": np.float32(inputs.standardise(x)), "rewards": np.float32(rewards / rewards.std())}
    np.savez(folder / "log.npz", **parts, actions=log.actions, terminals=log.terminals, timeouts=log.timeouts)
    script = Path(__file__).with_name("d3rlpy_cql.py")
    subprocess.run([python, script, folder / "log.npz", folder / "q.npz"], check=True, stdout=subprocess.DEVNULL)
    shown, chosen, *layers, weights, bias = np.load(folder / "q.npz").values()
    features = inputs.replace(terms=inputs.terms[:1], layers=tuple(zip(layers[::2], layers[1::2], strict=True)))
    q = Regressor(features, np.vstack([bias, weights]).T[:, :, None])
    assert np.mean(q.every_head(x[: len(shown)])[:, :, 0].argmax(axis=1) == chosen) > 0.99
    uniform = Regressor(features, np.zeros((1, len(weights) + 1, len(bias))))
    actor = RuleActor(Greedy(q, np.ones((1, 1)), np.ones(1)), uniform)
    return fairdice.Policy(actor, like.task.replace(origin=None), like.config, like.seen, like.extent)


def shares(python: str, name: str) -> list[float]:
    """Of the gap from the log to the best known policy: the default's, then CQL's."""
    case = TASKS[name](FIRST)
    with tempfile.TemporaryDirectory() as folder:
        run = fairdice.train(case.log, save_path=folder, eval_episodes=0, **case.flags)
        welfare = nash(case, run.summary)
        policies = run.policy, cql(python, case, welfare.gradient(case.logged), run.policy, Path(folder))
    logged = welfare.value(case.logged)
    gap = welfare.value(best_mixture(case.front, welfare).chances @ case.front) - logged
    return [(welfare.value(case.returns(policy)) - logged) / gap for policy in policies]


if __name__ == "__main__":
    logging.getLogger("fairdice").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "Some observations lie outside")
    configure_process()
    print("| Task | Default | Discrete CQL |")
    for name in sys.argv[2:] or [name for name in TASKS if name != "placebo"]:
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares(sys.argv[1], name))} |", flush=True)
