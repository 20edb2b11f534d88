"""Worlds of known truth for `benchmark_evidence.py`. Each makes a log, and a policy to score on it, from a seed.

The invented outcomes and habits are drawn anew for each seed, so that no one shape of function decides a result.
"""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import mo_gymnasium
import numpy as np
import pandas as pd
from scipy import special

import fairdice

COLUMNS = [
    "age",
    "wtkg",
    "hemo",
    "homo",
    "drugs",
    "karnof",
    "oprior",
    "z30",
    "preanti",
    "strat",
    "symptom",
    "cd40",
    "cd80",
]
Decide = Callable[[np.ndarray, int], np.ndarray]


class Case(NamedTuple):
    log: Any
    """A table whose column `rule` is scored, or a dataset for `policy`."""
    flags: dict[str, Any]
    value: np.ndarray
    """(K,) the true mean return of what is scored."""
    logged: np.ndarray
    policy: fairdice.Policy | None = None


@functools.cache
def patients() -> np.ndarray:
    """The baseline columns of ACTG 175."""
    return pd.read_csv(os.environ["ACTG175"], sep=" ")[COLUMNS].to_numpy(float)


def standardised(x: np.ndarray) -> np.ndarray:
    return ((x - patients().mean(axis=0)) / patients().std(axis=0)).clip(-3, 3)


def bumpy(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sum of a wave, a threshold, a product, a square and a slope of random columns, with a spread of 1."""
    a, b, c, d, e, f = z[:, rng.choice([0, 1, 5, 8, 11, 12, 3, 7], 6, replace=False)].T
    terms = np.column_stack([np.sin(2 * a), b > 0.3, c * d, e**2, f])
    found = (terms - terms.mean(axis=0)) / terms.std(axis=0) @ rng.normal(size=5)
    return found / found.std()


def draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (chances.cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1).clip(max=chances.shape[1] - 1)


class Population(NamedTuple):
    """Real patients with invented outcomes. What drives the outcome also drives the decision."""

    z: np.ndarray
    means: np.ndarray  # (patients, A)
    habits: np.ndarray
    rule: np.ndarray

    @classmethod
    def invent(cls, actions: int, rng: np.random.Generator, confounding: float = 0.7) -> "Population":
        z = standardised(patients())
        base = bumpy(z, rng)
        effects = np.column_stack([0.5 * bumpy(z, rng) + 0.3 * rng.normal() for _ in range(actions)])
        leaning = confounding * (np.outer(base.clip(-2, 2), np.linspace(-1, 1, actions)) + effects.clip(-1, 1))
        rule = (effects + 0.5 * z[:, rng.choice(z.shape[1], actions)]).argmax(axis=1)
        return cls(z, base[:, None] + effects, special.softmax(leaning, axis=1), rule)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """A table without outcomes, who is in it, and their mean outcomes."""
        who = rng.integers(len(self.z), size=count)
        action = draw(self.habits[who], rng)
        table = pd.DataFrame(patients()[who]).add_prefix("state_").assign(action=action, rule=self.rule[who])
        return table, who, self.means[who, action]

    def case(self, table: pd.DataFrame, **flags: Any) -> Case:
        value = self.means[np.arange(len(self.z)), self.rule].mean(keepdims=True)
        return Case(table, flags, value, np.sum(self.means * self.habits, axis=1).mean(keepdims=True))


def confounded(rng: np.random.Generator) -> Case:
    people = Population.invent(3, rng)
    table, _, mean = people.sample(2000, rng)
    return people.case(table.assign(reward=mean + rng.normal(size=len(mean))))


def clusters(rng: np.random.Generator) -> Case:
    """Thirty wards of unequal size. Each has a level of its own, and its own effect of each action."""
    people = Population.invent(2, rng)
    table, _, mean = people.sample(2000, rng)
    ward = rng.choice(30, len(table), p=rng.dirichlet(np.full(30, 3.0)))
    own = 0.5 * rng.normal(size=(30, 1)) + 0.4 * rng.normal(size=(30, 2))
    reward = mean + own[ward, table.action] + rng.normal(size=len(mean))
    return people.case(table.assign(reward=reward, ward=ward), cluster_column="ward")


def drop_out(rng: np.random.Generator) -> Case:
    """About a third of the outcomes are missing, mostly of those who would do badly."""
    people = Population.invent(2, rng)
    table, _, mean = people.sample(2000, rng)
    seen = rng.random(len(mean)) < special.expit(0.9 + 0.7 * mean.clip(-2.5, 2.5) - 0.4 * table.action)
    reward = np.where(seen, mean + rng.normal(size=len(mean)), np.nan)
    return people.case(table.assign(reward=reward), missing_reward="censored")


def rare_rewards(rng: np.random.Generator) -> Case:
    """Clicks on about 2% of the rows, ten actions, and known propensities."""
    people = Population.invent(10, rng, confounding=1.0)
    people = people._replace(means=special.expit(-4.2 + 0.7 * people.means.clip(-3, 3)))
    table, who, mean = people.sample(3000, rng)
    table = table.assign(reward=1 * (rng.random(len(mean)) < mean), chance=people.habits[who, table.action])
    return people.case(table, propensity_column="chance")


def small_and_skewed(rng: np.random.Generator) -> Case:
    """Three hundred people, four actions, and log-normal costs."""
    people = Population.invent(4, rng)
    people = people._replace(means=np.exp(0.5 * people.means.clip(-3, 3)))
    table, _, mean = people.sample(300, rng)
    return people.case(table.assign(reward=mean * rng.lognormal(-0.32, 0.8, len(mean))))


def categories(rng: np.random.Generator) -> Case:
    """1,500 people with five columns of 3 to 40 unequal levels. Their sum, and two's cells, drive care and outcome."""
    sizes = (3, 5, 12, 25, 40)
    levels = np.column_stack([rng.choice(size, 20_000, p=rng.dirichlet(np.ones(size))) for size in sizes])
    base = sum(rng.normal(size=size)[own] for size, own in zip(sizes, levels.T, strict=True))
    base += rng.normal(size=sizes[1:3])[levels[:, 1], levels[:, 2]]
    base = (base - base.mean()) / base.std()
    means = base[:, None] + 0.3 * rng.normal(size=(sizes[0], 2))[levels[:, 0]]
    habits = special.softmax(np.outer(base, [0, 1]), axis=1)
    people = Population(levels, means, habits, np.ones(len(base), int))
    action = draw(habits[:1500], rng)
    table = pd.DataFrame(levels[:1500]).map("level {}".format).add_prefix("state_")
    return people.case(table.assign(action=action, rule=1, reward=rng.normal(means[np.arange(1500), action])))


def risk_score(rng: np.random.Generator) -> Case:
    """Care and outcome both step up past some value of a weighted sum of five columns."""
    z = standardised(patients())
    score = z[:, rng.choice([0, 1, 5, 8, 11, 12, 3, 7], 5, replace=False)] @ rng.choice([-2, -1, 1, 2], 5)
    return _driven_by(1.0 * (score > np.quantile(score, rng.uniform(0.3, 0.8))), rng)


def ratio(rng: np.random.Generator) -> Case:
    """Both follow how far the ratio of the two cell counts is from a usual one."""
    logs = np.log(patients()[:, -2:].clip(50)) @ [1, -1]
    return _driven_by(np.abs(logs - np.quantile(logs, rng.uniform(0.3, 0.7))).clip(max=1), rng)


def doctors(rng: np.random.Generator) -> Case:
    """Both follow the doctor, who is one of 20 to 100, and is given by a number that is not declared a category."""
    count = rng.integers(20, 101)
    doctor = rng.choice(count, len(patients()), p=rng.dirichlet(np.full(count, 3.0)))
    return _driven_by(rng.normal(size=count)[doctor], rng, state_doctor=doctor)


def _driven_by(need: np.ndarray, rng: np.random.Generator, **further: np.ndarray) -> Case:
    """Everyone is to be treated, where the log treats those in `need`. The table gets the `further` columns."""
    people = Population.invent(2, rng)
    need = ((need - need.mean()) / need.std())[:, None]
    habits = special.softmax(need * [0, 1.2], axis=1)
    people = Population(people.z, people.means / 2 - need, habits, np.ones(len(need), int))
    table, who, mean = people.sample(2000, rng)
    table = table.assign(**{name: column[who] for name, column in further.items()})
    return people.case(table.assign(reward=mean + rng.normal(size=len(mean))))


def places(rng: np.random.Generator) -> Case:
    """Both follow a map of 30 hot and cold spots, in two columns."""
    x = _strangers(rng)
    spots = x[:30, :2]
    return _among_strangers(x, np.exp(-3 * np.sum((x[:, None, :2] - spots) ** 2, axis=2)) @ rng.normal(size=30), rng)


def pathway(rng: np.random.Generator) -> Case:
    """Both follow a flow chart of four questions, each of which depends on the answers before it."""
    x = _strangers(rng)
    node = np.zeros(len(x), int)
    for depth in range(4):
        column, cut = rng.integers(8, size=2**depth), rng.uniform(-0.6, 0.6, 2**depth)
        node = 2 * node + (x[np.arange(len(x)), column[node]] > cut[node])
    return _among_strangers(x, rng.normal(size=16)[node], rng)


def criteria(rng: np.random.Generator) -> Case:
    """Both step up where at least three of five columns pass their thresholds."""
    x = _strangers(rng)
    return _among_strangers(x, 1.0 * (np.sum(x[:, :5] > rng.uniform(-0.3, 0.8, 5), axis=1) >= 3), rng)


def _strangers(rng: np.random.Generator) -> np.ndarray:
    """Twelve correlated columns. Unlike patients who are drawn again, no row of a log has a twin."""
    return 0.9 * rng.normal(size=(50_000, 12)) + 0.3 * rng.normal(size=(50_000, 2)) @ rng.normal(size=(2, 12))


def _among_strangers(x: np.ndarray, need: np.ndarray, rng: np.random.Generator) -> Case:
    """As `_driven_by`, for the first 2,000 of them."""
    need = ((need - need.mean()) / need.std()).clip(-2.5, 2.5)[:, None]
    means = 0.3 * x[:, -1:] * [1, 2] + [0, 0.2] - need
    people = Population(x, means, special.softmax(need * [0, 1.2], axis=1), np.ones(len(x), int))
    action = draw(people.habits[:2000], rng)
    table = pd.DataFrame(x[:2000]).add_prefix("state_")
    return people.case(table.assign(action=action, rule=1, reward=rng.normal(means[np.arange(2000), action])))


def _course(rng: np.random.Generator, steps: int, count: int, at_the_end: bool, lose: bool = False) -> Case:
    """A severity that treatment lowers, by how much depending on the patient, at a price."""
    z = standardised(patients())
    frailty, response, threshold = bumpy(z, rng).clip(-2, 2), special.expit(2 * z[:, 0]), rng.uniform(-0.5, 0.5)

    def play(count: int, by_rule: bool, lose: bool) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        """Who is still there at each step, and the table's columns."""
        who = rng.integers(len(z), size=count)
        severity, present = 0.5 * frailty[who] + rng.normal(size=count), np.ones(count, bool)
        for step in range(steps):
            rule = 1 * (severity + 0.5 * z[who, 0] > threshold)
            habit = special.expit(0.6 * severity.clip(-2, 2) + 0.4 * frailty[who] - 0.2)
            action = rule if by_rule else 1 * (rng.random(count) < habit)
            after = 0.7 * severity + 0.3 * np.sin(2 * severity) + 0.2 * frailty[who] - action * (0.3 + response[who])
            after += 0.4 + 0.6 * rng.normal(size=count)
            paid = 2 - np.logaddexp(0, 2 * after) / 2 + 0.5 * rng.normal(size=count)
            lost = lose & (rng.random(count) < special.expit(-2.8 + 0.6 * severity.clip(-2, 2)))
            reward = np.where(lost, np.nan, paid * (step == steps - 1 or not at_the_end) - 0.2 * action)
            yield (
                present,
                {"who": who, "step": step, "state": severity, "action": action, "rule": rule, "reward": reward},
            )
            severity, present = after, present & ~lost

    truths = (sum(row["reward"].mean(keepdims=True) for _, row in play(200_000, own, False)) for own in (True, False))
    table = pd.concat(pd.DataFrame(row).assign(id=range(count))[present] for present, row in play(count, False, lose))
    table[[f"state_{name}" for name in COLUMNS]] = patients()[table.who]
    flags = {"episode_end": "terminal"} if at_the_end else {"missing_reward": "censored"} if lose else {}
    return Case(table, flags, *truths)


def three_steps(rng: np.random.Generator) -> Case:
    return _course(rng, 3, 1500, at_the_end=True)


def twelve_steps(rng: np.random.Generator) -> Case:
    return _course(rng, 12, 400, at_the_end=False)


def lost_to_follow_up(rng: np.random.Generator) -> Case:
    """Eight steps. The sicker a patient, the likelier they are to leave for good."""
    return _course(rng, 8, 600, at_the_end=False, lose=True)


def far_reaching(rng: np.random.Generator) -> Case:
    """Treatment builds a marker up, and the outcome may saturate or turn. Always treating can take it past the log."""
    steps = rng.choice([8, 15, 30])
    kept = rng.uniform(0.5, 0.95)
    push = rng.uniform(0.6, 1.1)
    response = [lambda z: z / 2, np.sin, lambda z: 1.5 * np.tanh(z / 1.5), lambda z: 2 * np.exp(-((z - 1.2) ** 2))]
    paid = response[rng.integers(len(response))]

    def play(count: int, by_rule: bool) -> Iterator[pd.DataFrame]:
        marker, trait = rng.normal(size=(2, count))
        for step in range(steps):
            habits = special.softmax(np.outer(0.3 * trait - 0.2 * marker, [-1, 0, 1]), axis=1)
            action = np.full(count, 2) if by_rule else draw(habits, rng)
            reward = 5 + paid(marker) + 0.3 * trait + 0.5 * rng.normal(size=count)
            columns = {"state_marker": marker, "state_trait": trait, "action": action, "reward": reward}
            yield pd.DataFrame(columns).assign(id=range(count), step=step, rule=2)
            marker = kept * marker + np.sqrt(1 - kept**2) * (push * (action - 1) + 0.6 * rng.normal(size=count))

    truths = (np.array([sum(rows.reward.mean() for rows in play(50_000, own))]) for own in (True, False))
    return Case(pd.concat(play(3000 // steps, False)), {}, *truths)


@functools.cache
def sepsis_world() -> dict[str, np.ndarray]:
    with np.load(os.environ["ICU_SEPSIS"]) as file:
        world = dict(file)
    moves, best = world["tx_mat"][:713], np.zeros(716)
    best[714] = 1
    for _ in range(500):
        best[:713] = (moves @ best).max(axis=1)
    return world | {"advantage": moves @ best}


def sepsis_survival(policy: np.ndarray) -> np.ndarray:
    """(1,) exactly, for (713, 25) probabilities."""
    world = sepsis_world()
    step = np.einsum("sa,sat->st", policy, world["tx_mat"][:713])
    return world["d_0"][None, :713] @ np.linalg.solve(np.eye(713) - step[:, :713], step[:, 714])


def sepsis_stays(rng: np.random.Generator, stays: int) -> pd.DataFrame:
    """Under the clinicians' policy. `cluster` is the state's number, which no learner is given."""
    world = sepsis_world()
    first = world["d_0"][:713]
    stay, state, rows = np.arange(stays), rng.choice(713, stays, p=first / first.sum()), []
    while len(stay):
        action = draw(world["expert_policy"][state], rng)
        after = draw(world["tx_mat"][state, action], rng)
        row = pd.DataFrame(world["state_cluster_centers"][state]).add_prefix("state_").assign(id=stay, step=len(rows))
        rows.append(row.assign(action=action, cluster=state, reward=1 * (after == 714), terminal=after >= 713))
        stay, state = stay[after < 713], after[after < 713]
    return pd.concat(rows)


def icu_sepsis(rng: np.random.Generator, stays: int = 3000) -> Case:
    """The rule takes the best or the worst of the actions that clinicians often take, and in some states a rare one."""
    world = sepsis_world()
    habits = world["expert_policy"][:713]
    usual = habits >= rng.uniform(0.3, 0.9) * habits.max(axis=1, keepdims=True)
    usual |= (habits > 0.02) & (rng.random((713, 1)) < rng.uniform(0, 0.2))
    rule = np.where(usual, rng.choice([-1, 1]) * world["advantage"], -2).argmax(axis=1)
    table = sepsis_stays(rng, stays)
    table["rule"] = rule[table.pop("cluster")]
    return Case(table, {}, sepsis_survival(np.eye(25)[rule]), sepsis_survival(habits))


def _gymnasium(name: str, rule: Callable[[np.ndarray], int], habit: Callable[..., int], count: int, seed: int) -> Any:
    env, rng, rows = mo_gymnasium.make(name), np.random.default_rng([seed, 1]), []
    env.reset(seed=seed)
    for episode in range(count):
        (state, _), over, step = env.reset(), False, 0
        while not over:
            state = np.array(state)
            action = habit(state, rng)
            after, reward, ended, cut, _ = env.step(action)
            rows.append([episode, step, action, rule(state), ended, *state, *reward])
            state, over, step = after, ended or cut, step + 1
    names = [*(f"state{i}" for i in range(len(state))), *(f"reward{i}" for i in range(len(reward)))]
    return pd.DataFrame(rows, columns=["id", "step", "action", "rule", "terminal", *names])


@functools.cache
def _true_return(name: str, rule: Callable[..., int], count: int) -> np.ndarray:
    played = _gymnasium(name, lambda state: 0, lambda state, rng: rule(state, rng), count, 10**6)
    return played.filter(like="reward").sum().to_numpy() / count


def _seldom_fishing(state: np.ndarray, rng: np.random.Generator) -> int:
    return int(rng.random() > 0.15)


def _taking_turns(state: np.ndarray, rng: Any = None) -> int:
    return 1 - int(state[0])


def _tossing(state: np.ndarray, rng: np.random.Generator) -> int:
    return int(rng.integers(2))


def _uniform_policy(log: fairdice.Dataset) -> fairdice.Policy:
    with tempfile.TemporaryDirectory() as folder:
        return fairdice.train(log, learner="random", eval_episodes=0, out=folder).policy


def fishwood(rng: np.random.Generator) -> Case:
    """A hundred episodes that fish 15% of the time. What is scored takes turns, or tosses a coin."""
    name, seed = "fishwood-v0", int(rng.integers(10**6))
    table, logged = (
        _gymnasium(name, _taking_turns, _seldom_fishing, 100, seed),
        _true_return(name, _seldom_fishing, 4000),
    )
    if seed % 2:
        return Case(table, {}, _true_return(name, _taking_turns, 4000), logged)
    other = fairdice.Dataset.from_frame(_gymnasium(name, _taking_turns, _tossing, 2, seed))
    return Case(table, {}, _true_return(name, _tossing, 4000), logged, _uniform_policy(other))


def _fetching(state: np.ndarray, column: int, row: int, got: bool) -> int:
    """Toward a cell of Resource Gathering, and then home."""
    row, column = (4, 2) if got else (row, column)
    if state[1] != column and (got or state[0] <= row + 2) and not (got and state[0] < 3):
        return 2 if state[1] > column else 3
    return 0 if state[0] > row else 1


def _for_gold(state: np.ndarray, rng: Any = None) -> int:
    return _fetching(state, 2, 0, bool(state[2]))


def _wandering(state: np.ndarray, rng: np.random.Generator) -> int:
    if rng.random() < 0.3:
        return int(rng.integers(4))
    return _for_gold(state) if rng.random() < 0.8 else _fetching(state, 4, 1, bool(state[2] or state[3]))


def resource_gathering(rng: np.random.Generator) -> Case:
    """Three hundred episodes with 30% random moves. The rule goes straight for the gold."""
    name = "resource-gathering-v0"
    table = _gymnasium(name, _for_gold, _wandering, 300, int(rng.integers(10**6)))
    return Case(table, {}, _true_return(name, _for_gold, 50_000), _true_return(name, _wandering, 50_000))


def clinic(rng: np.random.Generator) -> Case:
    """A trained policy with memory, on 400 fresh people of the clinic world."""
    policy, value, logged = _clinic_policy(int(rng.integers(3)))
    log = fairdice.collect("CounterfactualClinic", episodes=400, seed=int(rng.integers(10, 10**6)))
    return Case(log, {"cf_model": "linear"}, value, logged, policy)


@functools.cache
def _clinic_policy(seed: int) -> tuple[fairdice.Policy, np.ndarray, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"episodes": 1000, "data_seed": seed, "eval_episodes": 50_000, "out": folder}
        run = fairdice.train(env_name="CounterfactualClinic", learner="cf-fqi", **settings)
        logged = fairdice.collect("CounterfactualClinic", episodes=50_000, seed=5).returns().mean(axis=0)
        return run.policy, np.array(run.summary["evaluation"]["mean_return"]), logged


def dose(rng: np.random.Generator) -> Case:
    """One continuous decision, whose best value differs between patients."""
    z = standardised(patients())
    base, best = bumpy(z, rng), 0.5 + 0.15 * bumpy(z, rng).clip(-2, 2)
    habit, rule = 0.45 + 0.08 * base.clip(-2, 2), (best + 0.1 * z[:, 0]).clip(0.2, 0.8)

    def mean(who: np.ndarray, given: np.ndarray) -> np.ndarray:
        return base[who] - 6 * (given - best[who]) ** 2

    def logged(count: int) -> tuple[np.ndarray, np.ndarray]:
        who = rng.integers(len(z), size=count)
        return who, (habit[who] + 0.2 * rng.normal(size=count)).clip(0, 1)

    who, given = logged(2000)
    table = pd.DataFrame(patients()[who]).add_prefix("state_").assign(action=given, rule=rule[who])
    table = table.assign(reward=mean(who, given) + rng.normal(size=len(who)))
    return Case(table, {}, mean(np.arange(len(z)), rule).mean(keepdims=True), mean(*logged(10**6)).mean(keepdims=True))


def _infuse(decide: Decide, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Fifteen steps of a drug level that is best at 1. Its noise is skewed."""
    level, weight, rows = rng.exponential(0.5, count), rng.uniform(0.7, 1.5, count), []
    for step in range(15):
        state = np.column_stack([level, weight])
        given = np.clip(decide(state, step), 0, 1)
        level = 0.7 * level + given / weight + 0.15 * (rng.exponential(size=count) - 1)
        paid = np.column_stack([np.exp(-2 * (level - 1) ** 2), 1 - given**2]) + 0.2 * rng.normal(size=(count, 2))
        rows.append((state, given[:, None], paid, np.full(count, step == 14)))
    arrays = (np.stack(part, axis=1) for part in zip(*rows, strict=True))
    flat = (array.reshape(15 * count, *array.shape[2:]) for array in arrays)
    return dict(zip(("observations", "actions", "rewards", "terminals"), flat, strict=True))


def infusion(rng: np.random.Generator) -> Case:
    """Continuous actions over fifteen steps: a trained policy, on 200 fresh episodes."""
    policy, value, logged = _infusion_policy(int(rng.integers(3)))
    return Case(fairdice.Dataset.from_arrays(**_infuse(_nurse(rng), 200, rng)), {}, value, logged, policy)


def _nurse(rng: np.random.Generator) -> Decide:
    return lambda state, step: 0.6 - 0.15 * state[:, 0] + 0.25 * rng.normal(size=len(state))


@functools.cache
def _infusion_policy(seed: int) -> tuple[fairdice.Policy, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        policy = fairdice.train(fairdice.Dataset.from_arrays(**_infuse(_nurse(rng), 500, rng)), out=folder).policy
    actor = policy.start(50_000, seed=0)
    played = (_infuse(decide, 50_000, rng) for decide in (lambda state, step: actor.act(state)[:, 0], _nurse(rng)))
    return policy, *(own["rewards"].sum(axis=0) / 50_000 for own in played)


PATTERNS = (risk_score, ratio, doctors, places, pathway, criteria)
ONE_STEP = (confounded, clusters, drop_out, rare_rewards, small_and_skewed, categories, *PATTERNS)
COURSES = (three_steps, twelve_steps, lost_to_follow_up, far_reaching)
SEQUENTIAL = (*COURSES, clinic, icu_sepsis, fishwood, resource_gathering)
WORLDS = {world.__name__: world for world in (*ONE_STEP, *SEQUENTIAL, dose, infusion)}
