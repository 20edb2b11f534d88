"""Planning in a world without chance, where the log's own moves give a policy's returns exactly.

A second plan carries those moves over to states that the log lacks. Held-out episodes can test that model, but cannot
score its policy. So it wins only where the logged moves clearly fall short of it, and the run cannot tell its gain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.actors.actor import Actor
from fairdice.actors.rules import Lookup
from fairdice.learners.auto.compare.certainty import foretold, logged_steps, without_chance
from fairdice.learners.auto.compare.choice import Choice, Lead, describe_choice
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.mazes import Maze, Plan, followed_steps
from fairdice.learners.auto.compare.tradeoffs import with_front
from fairdice.learners.protocol import Result
from fairdice.learners.shared.welfares import return_welfare
from fairdice.maths.intervals import by_unit, resample, standard_error
from fairdice.models.moves import UNKNOWN, Coding, Moves
from fairdice.ope.results import Estimated
from fairdice.ope.uncertainty import LOGGED
from fairdice.welfare.welfare import Welfare

STITCHED = "logged moves"
CARRIED = "moves carried over"
_ROUTE = "moves"
_MOST_BACKUPS = 4 * 10**9  # states times actions times steps
_RESAMPLES = 600
_UNSEEN = "No log shows what values do together that it never has together."
_BEYOND = (
    "The policy makes logged moves in states that the log lacks, about {carried:.0f} times an episode. Its model "
    "foretold all {tested:,} such moves in held-out episodes, and promises a gain of {gain:.2g} in welfare, where "
    "logged moves alone gain {sure:.2g}. That is not confirmed, and it may do far worse than the log: try it first, "
    "or pass --max_planned_states 0."
)
_THIN = (
    "No logged move had two outcomes, but the policy relies on one that the log shows only {:,} time(s). Its gain of "
    "{:.2g} in welfare holds if that move always goes the same way. Otherwise it may do far worse than the log."
)
_OUTLASTS = (
    "Every logged episode ends within {1:,} steps, so the log shows no time limit. The policy's gain counts {0:,.0f} "
    "steps an episode, and is less if the world stops it sooner."
)


class _Candidate(NamedTuple):
    source: str
    """What its returns rest on."""
    maze: Maze
    plan: Plan
    decode: Callable[[np.ndarray], np.ndarray]
    """From the maze's states to observations."""
    gain: float
    """In welfare, by its own model."""
    warnings: tuple[str, ...]


def plan_exactly(problem: DiscreteProblem) -> Result | None:
    """None unless the log shows such a world, and a gain in it. What is allowed and constraints are in no maze."""
    data = problem.data
    if problem.one_step or problem.limits or problem.allowed is not None:
        return None
    if not without_chance(data, problem.state_of):
        return None
    stored = np.concatenate([data.observations, data.extra_observations])
    states = stored[np.unique(problem.state_of, return_index=True)[1]]
    codes = problem.state_of.astype(np.uint64)
    moves = Moves(logged_steps(data, codes, np.flatnonzero(data.complete)), data.task.actions.size)
    if not (sure := _candidate("the logged moves", problem, moves, codes, states.__getitem__, len(states))):
        return None
    gain, error = _gain(problem, sure)
    lead = Lead(sure.gain, (gain.high - sure.gain) / special.ndtri(0.975))
    leads = {STITCHED: lead, LOGGED: Lead(0.0, 0.0)}
    if bold := _carried(problem, states, sure):
        leads = {CARRIED: Lead(np.nan, np.nan)} | leads
        about = describe_choice(_ROUTE, CARRIED, Estimated(np.nan, np.nan, np.nan), np.nan, leads, _UNSEEN)
        return _result(problem, bold, about, np.nan * error)
    if not lead.value > problem.config.gain_z * lead.error:
        return None
    if not gain.low > 0:
        sure = sure._replace(warnings=(_THIN.format(sure.maze.weakest_move(sure.plan)[1], sure.gain), *sure.warnings))
    return _result(problem, sure, describe_choice(_ROUTE, STITCHED, gain, lead.error, leads), error)


def _candidate(
    source: str,
    problem: DiscreteProblem,
    moves: Moves,
    codes: np.ndarray,
    decode: Callable[[np.ndarray], np.ndarray],
    most: int,
) -> _Candidate | None:
    """`codes` are those of the stored observations. None if the moves reach over `most` states, or far too many."""
    data = problem.data
    logged = codes[: len(data)]
    states = moves.reached(logged, min(most, _MOST_BACKUPS // (len(followed_steps(data)) * data.task.actions.size)))
    if states is None:
        return None
    maze = Maze(problem, moves, states, logged)
    plan = maze.solve(problem.aim)
    gain = problem.welfare.value(plan.returns) - problem.welfare.value(problem.logged)
    outlasts = data.terminated.all() and plan.length > data.lengths.max()
    warnings = (_OUTLASTS.format(plan.length, data.lengths.max()),) if outlasts else ()
    return _Candidate(source, maze, plan, decode, float(gain), warnings)


def _carried(problem: DiscreteProblem, states: np.ndarray, sure: _Candidate) -> _Candidate | None:
    """None unless it clearly beats the `sure` one, and held-out episodes test more such moves than it makes."""
    config = problem.config
    data = problem.data
    choices = data.task.actions.size
    if not (config.max_planned_states and (coding := Coding.of(states))):
        return None
    codes = coding.encode(states)[problem.state_of]
    rows = np.flatnonzero(data.complete)
    steps = logged_steps(data, codes, rows)
    folds = data.folds(config.choice_folds, problem.seed)[data.episode_of[rows]]
    if not (tested := foretold(steps, coding, choices, folds)):
        return None
    source = "moves that are carried over, and are not confirmed"
    bold = _candidate(source, problem, Moves(steps, choices, coding), codes, coding.decode, config.max_planned_states)
    if not (bold and config.enough_gain * bold.gain > max(sure.gain, 0)):
        return None
    carried = bold.plan.visits[:-2][Moves(steps, choices)(bold.maze.states) == UNKNOWN].sum()
    warning = _BEYOND.format(carried=carried, tested=tested, gain=bold.gain, sure=sure.gain)
    return bold._replace(warnings=(warning, *bold.warnings)) if tested >= carried else None


def _gain(problem: DiscreteProblem, sure: _Candidate) -> tuple[Estimated, np.ndarray]:
    """Also the (K,) standard errors of the returns' difference from the log's.

    The interval covers chance in the first states and in the log's own returns. Its low end also lets some episodes
    earn the least that a logged one did: those that start in a new state (Good, 1953), and those in which the weakest
    move goes wrong, as if its next row might. A plan seeks out lucky moves, so the others do not vouch for that one.
    """
    data = problem.data
    logged = data.returns()
    own = sure.maze.returns_by_episode(sure.plan)
    blocks = resample(data.units, _RESAMPLES, problem.seed)
    each = np.array([own, logged])
    ours, theirs = np.hstack([weights / weights.sum(axis=1, keepdims=True) @ each for weights in blocks])
    new = np.sum(np.bincount(problem.state_of[data.episode_starts[:-1]]) == 1) / data.episodes
    visits, rows = sure.maze.weakest_move(sure.plan)
    risks = np.minimum(new + visits * np.random.default_rng(problem.seed).beta(1, rows, (len(ours), 1)), 1)
    welfare = problem.welfare
    worst, best = welfare.value(np.array([ours + risks * (logged.min(axis=0) - ours), ours])) - welfare.value(theirs)
    gain = Estimated(sure.gain, np.quantile(worst, 0.025), np.quantile(best, 0.975))
    return gain, standard_error(by_unit(own - logged, data.units))


def _result(problem: DiscreteProblem, best: _Candidate, about: Choice, error: np.ndarray) -> Result:
    def actor(plan: Plan) -> Actor:
        states, probabilities = best.maze.table(plan)
        return problem.actor(Lookup(best.decode(states), probabilities))

    def solve(other: Welfare) -> tuple[Actor, np.ndarray]:
        plan = best.maze.solve(other)
        return actor(plan), plan.returns

    welfare = return_welfare(problem.store, problem.config)
    mu = welfare.unit * welfare.gradient(best.plan.returns)
    summary: dict[str, object] = {"auto": about, "beta": None, "mu": mu, "effective_sample_share": None}
    result = Result(actor(best.plan), summary, best.warnings)
    return with_front(result, problem, best.source, best.plan.returns, error, solve)
