"""What the weights along a path gain, on episodes that they were not fitted to.

    gain(beta) = W(k + E_held-out[(w(s, a) - E[w(s, .) | s]) delta]) - W(k)

That uses what really happened. A weight earns nothing for picking out good states, only for picking among the actions
that the behaviour policy might have taken there. Weights that overfit the others can average far more than 1 here, so
they are self-normalised (Swaminathan and Joachims, 2015).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.learners.auto.reweight.beta_path import Problem, weights_at
from fairdice.learners.auto.reweight.transitions import Transitions
from fairdice.maths.arrays import sums_by
from fairdice.maths.intervals import standard_error
from fairdice.welfare.welfare import Welfare


class Gains(NamedTuple):
    """Each (betas,)."""

    value: np.ndarray
    error: np.ndarray

    def first(self, count: int | None) -> "Gains":
        return Gains(self.value[:count], self.error[:count])

    def lower_bound(self, z: float) -> np.ndarray:
        """As in high-confidence policy improvement (Thomas et al., 2015)."""
        return self.value - z * self.error


class Changes(NamedTuple):
    moves: np.ndarray
    """(betas, E, K) how far each held-out episode, or cluster, says that the mean reward would move."""
    mean: np.ndarray
    welfare: Welfare

    def gains(self, over: np.ndarray | float = 0.0) -> Gains:
        """In welfare: over the log, or over another beta's (E, K) moves."""
        base = np.broadcast_to(over, self.moves.shape[1:])
        before = self.mean + base.mean(axis=0)
        reached = self.mean + self.moves.mean(axis=1)
        # Near the optimum welfare is flat, so the question is whether the policy moves the right way at all.
        along = np.einsum("bek,bk->eb", self.moves - base, self.welfare.gradient((before + reached) / 2))
        return Gains(self.welfare.value(reached) - self.welfare.value(before), standard_error(along))


def held_out_changes(
    problem: Problem, judges: Sequence[np.ndarray], log: Transitions, betas: np.ndarray, seed: int
) -> list[Changes]:
    """Along the `problem`'s path, by each of the `judges`, which are (N, P) estimates of the advantages."""
    model = problem.expectations
    fold = log.folds(seed)
    changes = []
    lengths = []
    # Learned features have seen every fold but the first.
    for number in np.unique(fold) if model.model != "neural" else [0]:
        path = [solution.advantage for solution in problem.path(fold != number, betas)]
        if not path:
            continue
        path += path[-1:] * (len(betas) - len(path))
        rows = np.flatnonzero(fold == number)
        own, usual = weights_at(model, np.stack(path, axis=2), rows)
        excess = (own - usual) / (np.maximum(usual.mean(axis=0), 1) if problem.config.self_normalise else 1)
        _, unit, counts = np.unique(log.unit[rows], return_inverse=True, return_counts=True)
        advantages = np.hstack([judge[rows] for judge in judges])
        changes.append([sums_by(unit, column[:, None] * advantages, len(counts)) for column in excess.T])
        lengths.append(counts)
    if sum(map(len, lengths)) < 2:
        return [Changes(np.zeros((len(betas), 2, len(problem.mean))), problem.mean, problem.welfare)] * len(judges)
    each: list[np.ndarray] = np.split(np.concatenate(changes, axis=1), len(judges), axis=2)
    return [Changes(own @ problem.back / np.concatenate(lengths).mean(), problem.mean, problem.welfare) for own in each]


def contradicts(real: Changes, claimed: Changes, beta: int, z: float) -> bool:
    """Whether a beta's `real` gain falls short of the `claimed` one by `z` standard errors (after Hausman, 1978)."""
    gap = real.gains(claimed.moves[beta])
    return bool(gap.value[beta] + z * gap.error[beta] < 0)


def trusted(gains: Gains, concentrated: np.ndarray) -> Gains:
    """The path until its weights are `concentrated` and its z has halved. Later gains rest on a few heavy rows."""
    z = gains.value / (gains.error + 1e-300)
    wild = np.flatnonzero(concentrated & (z < np.maximum.accumulate(z) / 2))
    return gains.first(max(1, wild[0]) if len(wild) else None)
