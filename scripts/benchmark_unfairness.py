"""The audit and --max_unfairness against simulators: python scripts/benchmark_unfairness.py FILE [WORLD ...]

Each log adds a line to FILE, and logs that are there already are skipped. LOGS and FIRST_SEED choose them.
"""

import functools
import json
import logging
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from counterfactual_worlds import RankedServices

import fairdice
from fairdice.actors.policy import Policy
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.means import NUMBERS, TRAINED, UNAWARE
from fairdice.envs.catalogue import make_world
from fairdice.envs.population import Population
from fairdice.envs.world import draw
from fairdice.evaluation.simulation import simulate
from fairdice.ope.estimator import Target
from fairdice.ope.log import Log, Part
from fairdice.ope.rates import advice_of
from fairdice.ope.unfairness import unfairness_scores
from fairdice.training.limiting import with_leeway
from fairdice.training.process import configure_process

WORLDS = ("Mixed", "Services", "Trial", "School")
LEARNERS: dict[str, dict[str, object]] = {
    "cf-fqi": {"max_unfairness": 0.05},
    "fqi-unaware": {},
    "fqi-full": {},
}
PEOPLE = 2000
HELD_OUT = 0.3
SIMULATED = {"CounterfactualTrial": 40_000}
WIDTH = 4000  # as in the audit, whose compiled policy it then shares


@functools.cache
def practice_truth(name: str, people: int = 100_000) -> float:
    """The total variation between the chances that a person's twins get, along the logged behaviour."""
    world = make_world(name)
    assert isinstance(world, Population)
    rng = np.random.default_rng(0)
    world.reset(range(people))
    assert world.sensitive is not None
    first, second = np.triu_indices(len(world.shares), 1)
    apart = []
    while world.ongoing.any():
        twins = enumerate(world.counterfactuals.swapaxes(0, 1))
        chances = np.stack([world.habit(np.full(people, level), states) for level, states in twins], axis=1)
        apart.append(np.abs(chances[:, first] - chances[:, second]).sum(axis=2)[world.ongoing] / 2)
        world.step(draw(rng, chances[np.arange(people), world.sensitive[:, 0]]), world.ongoing)
    return float(np.vstack(apart).mean(axis=0).max())


def one_log(name: str, seed: int) -> dict[str, object]:
    """As `compare` would, without the estimates of value."""
    world = make_world(name)
    world.width = WIDTH
    data = fairdice.collect(name, episodes=PEOPLE, seed=seed * PEOPLE + 10**6)
    held = data.held_out(HELD_OUT, 0)
    whole = Part(Log(data, held, 0), np.flatnonzero(held))
    found: dict[str, object] = {}

    def truth(policy: Policy) -> list[float | None]:
        scores = simulate(policy, world, SIMULATED.get(name, 2 * WIDTH), seed * 10**7)
        return [scores["value"], scores["cf_metric"]]

    for learner, settings in LEARNERS.items():
        with tempfile.TemporaryDirectory() as folder:
            run = fairdice.train(data.select(~held), learner=learner, eval_episodes=0, out=f"{folder}/run", **settings)
            policy = run.policy
            if limit := run.summary.get("unfairness_limit"):
                found["limit"] = limit
                found["ends"] = [truth(with_leeway(policy, leeway)) for leeway in (NUMBERS, TRAINED, UNAWARE)]
        advice = advice_of([Target.of(policy, whole)], [whole], whole)
        figures = unfairness_scores([policy], advice, whole, CounterfactualSettings("auto")).figures
        found[learner] = [*truth(policy), *figures["cf_metric"]]
    return found | {"logged practice": [None, practice_truth(name), *figures["logged_cf_metric"]]}


def show_couplings() -> None:
    """The true CF of one policy, in worlds that give the same logs. No honest interval is narrower than their span."""
    data = fairdice.collect("CounterfactualServices", episodes=PEOPLE, seed=100 * PEOPLE + 10**6)
    with tempfile.TemporaryDirectory() as folder:
        policy = fairdice.train(data, learner="fqi-unaware", eval_episodes=0, out=f"{folder}/run").policy
    worlds = [make_world("CounterfactualServices"), *map(RankedServices, range(3))]
    metrics = [simulate(policy, world, 5 * WIDTH, 0)["cf_metric"] for world in worlds]
    print(f"\nfqi-unaware in Services, under each coupling: true CF {np.round(metrics, 3)}")


def show(name: str, lines: pd.DataFrame) -> None:
    print(f"\n{name}, {len(lines)} logs")
    for learner in (*LEARNERS, "logged practice"):
        value, true, found, low, high = np.array(lines[learner].tolist(), float).T
        held = np.sum((low <= true) & (true <= high))
        print(
            f"  {learner:16} value {value.mean():.3f}, true CF {true.mean():.3f} (at most {true.max():.3f}), audited "
            f"{found.mean():.3f}, held {held}, half-width {np.mean(high - low) / 2:.3f}"
        )
    value, true = np.array(lines["cf-fqi"].tolist()).T[:2]
    fair, *others = np.array(lines["ends"].tolist()).transpose(1, 2, 0)
    print(f"  true CF at most 0.06 in {np.sum(true <= 0.06)}. Leeway 1 has value and CF {fair.mean(axis=1).round(3)}")
    for leeway, end in zip((TRAINED, UNAWARE), others, strict=True):
        mixture = fair[0] + (end[0] - fair[0]) * np.clip((true - fair[1]) / (end[1] - fair[1]), 0, 1)
        print(
            f"  leeway {leeway:g} has {end.mean(axis=1).round(3)}. A mixture of the two with the same CF has value "
            f"{mixture.mean():.3f}, and is beaten in {np.sum(value > mixture)}"
        )


if __name__ == "__main__":
    configure_process()
    logging.getLogger("fairdice").setLevel(logging.ERROR)
    path = Path(sys.argv[1])
    path.touch()
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    first = int(os.environ.get("FIRST_SEED", 0))
    for seed in range(first, first + int(os.environ.get("LOGS", 20))):
        for world in sys.argv[2:] or WORLDS:
            if not any((line["world"], line["seed"]) == (world, seed) for line in lines):
                lines.append({"world": world, "seed": seed, **one_log(f"Counterfactual{world}", seed)})
                with path.open("a") as file:
                    print(json.dumps(lines[-1]), file=file)
    for world, own in pd.DataFrame(lines).groupby("world"):
        show(str(world), own)
    show_couplings()
