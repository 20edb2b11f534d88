"""What an action opens up for the policy's own later decisions.

The stack's effects are those of one action, with the logged practice after it. So a test seems useless if that practice
ignores its result, and a stock seems ample if that practice spares it. With g(s), what the policy gains over the
practice in a state,

    Q(s, a) under the policy = Q(s, a) under the practice + E[the sum of g over the later states | s, a]

That is G-estimation of an optimal regime (Murphy, 2003; Robins, 2004). Since g is a known function of the state, the
last term has none of the rewards' noise.
"""

import numpy as np

from fairdice.actors.effects import Effects, Masked, Stack
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.effects import Scores
from fairdice.learners.auto.compare.pricing import Pricing
from fairdice.learners.auto.compare.problem import MOST_FITTED_ROWS
from fairdice.maths.sums import sums_to_go
from fairdice.models.support import restricted
from fairdice.ope.prognosis import fitted_on

FAR_SIGHTED = "stacked effects, looking ahead"


def far_sighted(problem: DiscreteProblem, scores: Scores, stack: Effects, rows: np.ndarray) -> Effects:
    """From some `rows` of the problem's `log`. The rounds are averaged, since each alone can undo the last."""
    assert scores.learner
    rows = rows[:MOST_FITTED_ROWS]
    clone = restricted(problem.chances, problem.allowed)
    members: list[Effects] = []
    model = stack
    for _ in range(problem.config.foresight_rounds):
        policy = Pricing(problem, model, rows, scores.cloned).greedy(problem.aim).decisions
        gains = np.einsum("na,nak->nk", (policy - clone)[problem.log.line.steps], model.every_head(problem.x))
        members += scores.learner.effects_on(_opened(problem, gains, rows), rows)
        model = Stack((stack, *members), np.append(1, np.full(len(members), 1 / len(members))))
        model = model if problem.group_mask is None else Masked(model, problem.group_mask)
    return model


def _opened(problem: DiscreteProblem, gains: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(N, K) the `gains` to come after each step, less what is usual in its state: the TD errors of their value."""
    log = problem.log
    data = log.data
    links = log.whole.links
    gamma = problem.config.gamma
    x = np.column_stack([problem.x, data.times])
    later = np.roll(sums_to_go(gains, data.episode_starts, gamma), -1, axis=0)
    usual = fitted_on(rows[links.carry[rows] > 0], x, later)(x)
    discounts = gamma * links.followed[data.times, None]
    value = gains + discounts * log.outlook.staying[log.line.steps] * usual
    moved = (links.known * links.carry)[:, None] * (np.roll(value, -1, axis=0) - usual)
    return discounts * (log.staying_errors * usual + moved)
