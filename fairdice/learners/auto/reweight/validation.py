"""What the weights along a path gain, on episodes that they were not fitted to."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.learners.auto.reweight.path import Problem, weights_at
from fairdice.learners.auto.reweight.table import Table
from fairdice.maths.social import Welfare
from fairdice.models.fitting import HELD_SHARE, lots

_CONCENTRATED = 0.2


class Changes(NamedTuple):
    """(betas, E, K) how far each held-out episode says that the mean reward would move."""

    moves: np.ndarray
    mean: np.ndarray
    welfare: Welfare

    def gains(self, over: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Each beta's gain in welfare and its standard error: over the log, or over another beta's (E, K) moves."""
        base = np.broadcast_to(over, self.moves.shape[1:])
        count = self.moves.shape[1]
        before = self.mean + base.mean(axis=0)
        reached = self.mean + self.moves.mean(axis=1)
        # Near the optimum welfare is flat, so the doubt is whether the policy moves the right way at all.
        along = np.einsum("bek,bk->be", self.moves - base, self.welfare.slope((before + reached) / 2))
        widening = special.stdtrit(count - 1, 0.975) / special.ndtri(0.975)
        return self.welfare(reached) - self.welfare(before), along.std(axis=1, ddof=1) / np.sqrt(count) * widening


def held_out_changes(problem: Problem, table: Table, betas: np.ndarray, seed: int) -> Changes:
    """From episodes that the weights were not fitted to.

    The mean reward changes by E[(w(s, a) - E[w(s, .) | s]) delta]. So a weight earns nothing for picking out good
    states, only for picking among the actions that the practice might have taken there.
    """
    model = problem.expectations
    fold = (lots(table.episode, seed) / HELD_SHARE).astype(int)
    changes = []
    lengths = []
    # Learned features have seen every fold but the first.
    for number in np.unique(fold) if model.model != "neural" else [0]:
        path = [s.advantage for s in problem.path(fold != number, betas)]
        rows = np.flatnonzero(fold == number)
        if not path:
            continue
        own, usual = weights_at(model, np.stack(path + path[-1:] * (len(betas) - len(path)), axis=2), rows)
        firsts = np.flatnonzero(np.diff(table.episode[rows], prepend=-1))
        changes.append([np.add.reduceat(column[:, None] * problem.delta[rows], firsts) for column in (own - usual).T])
        lengths.append(np.diff(firsts, append=len(rows)))
    if sum(map(len, lengths)) < 2:
        return Changes(np.zeros((len(betas), 2, len(problem.mean))), problem.mean, problem.welfare)
    moves = np.concatenate(changes, axis=1) @ problem.back / np.concatenate(lengths).mean()
    return Changes(moves, problem.mean, problem.welfare)


def trusted(gains: np.ndarray, errors: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The path until its weights are concentrated and its evidence has halved. Later gains rest on a few heavy rows."""
    evidence = gains / (errors + 1e-300)
    wild = np.flatnonzero((shares < _CONCENTRATED) & (evidence < np.maximum.accumulate(evidence) / 2))
    end = max(1, wild[0]) if len(wild) else None
    return gains[:end], errors[:end]
