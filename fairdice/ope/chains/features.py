"""The features of a state that a projected chain follows, the most needed first.

They are a constant, any traits, the prognostic scores, where the policy takes those next, and the entries that change.
As far as the rows allow, the entries that never change follow, and then Gaussian bumps. Those leave out the sums
of past surprises, which any steady policy takes far from the log's.
"""

import numpy as np
from scipy.spatial import distance

from fairdice.models.directions import along_directions
from fairdice.models.linear_models import ridge
from fairdice.ope.estimator import Target
from fairdice.ope.links import Links
from fairdice.ope.log import MOST_DIRECTIONS, Part

_MOST_BUMPS = 48
_MOST_STEERED = 3
_LEAST_STEERED = 0.01  # of the first direction's variance
_LEAST_VARIANCE = 1e-5


def chain_features(target: Target, part: Part, links: Links, most: int) -> tuple[np.ndarray, int]:
    """(R, F) features, and how many of them are needed. The others fill the room for `most`.

    No action moves an entry that never changes, such as a category's level. So those are needed only through the
    prognosis, now and after the policy's step. The person's group is, since each has an estimate of its own.
    The traits stay as they are, and the others are uncorrelated with each other.
    """
    assert target.probabilities is not None
    log = part.log
    at = part.line.steps
    forgets = links.followed[-1] > 0 or log.misses_prognosis  # without end, an episode's age would grow without bound
    x = target.with_memory(part.x if forgets else part.with_history)
    fixed = np.flatnonzero(~log.prognosis.changes[: log.line.states.shape[1]])
    moving = np.hstack([np.delete(x, fixed, axis=1), log.stages[part.places]])
    scores = log.prognosis.scores[part.places]
    changing = along_directions(moving, MOST_DIRECTIONS, at)
    past = along_directions(_with_repeats(log.traces[part.places], target.probabilities), MOST_DIRECTIONS, at)
    lasting = along_directions(x[:, fixed], MOST_DIRECTIONS, at)
    steered = _steered(np.hstack([scores, changing, past, lasting]), scores, target.probabilities, part, links)
    steered = along_directions(steered, _MOST_STEERED, at, _LEAST_STEERED, standardise=False)
    state = np.hstack([scores, steered, changing])
    parts = [np.ones((len(x), 1)), state, past]
    linear = 1 + state.shape[1] + past.shape[1]
    if linear + lasting.shape[1] <= most:
        state = np.hstack([state, lasting])
        parts.append(lasting)
    if (bumps := min(_MOST_BUMPS, most - 1 - state.shape[1] - past.shape[1])) > 0 and state.size:
        squares = distance.cdist(state, state[np.random.default_rng(0).permutation(at)[:bumps]], "sqeuclidean")
        parts.append(np.exp(-squares / squares.mean()))
    features, kept = _orthonormal(np.hstack(parts), at)
    traits = log.traits[part.places]
    return np.hstack([features[:, :1], traits, features[:, 1:]]), traits.shape[1] + int(kept[:linear].sum())


def _with_repeats(traces: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """Any (R, C) `traces`, and how far the quickest goes with what the (R, A) `policy` does next: its switches."""
    if not traces.size:
        return traces
    return np.column_stack([traces, np.sum(traces[:, : policy.shape[1]] * policy, axis=1)])


def _orthonormal(features: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On the rows `at`, by Gram-Schmidt, which keeps their order; and a mask of those that add to the earlier ones."""
    gram = features[at].T @ features[at] / len(at) + _LEAST_VARIANCE / 100 * np.eye(features.shape[1])
    kept = np.diag(np.linalg.cholesky(gram)) ** 2 > _LEAST_VARIANCE
    return features[:, kept] @ np.linalg.inv(np.linalg.cholesky(gram[kept][:, kept])).T, kept


def _steered(x: np.ndarray, scores: np.ndarray, policy: np.ndarray, part: Part, links: Links) -> np.ndarray:
    """(R, P) the `scores` at the next state, under the (R, A) `policy`, by ridge regression on (R, D) `x`."""
    moves = (links.known > 0) & (links.carry > 0)
    if not scores.size or not moves.any():
        return scores[:, :0]
    at = part.line.steps[moves]
    actions = part.data.actions[moves]

    def fitted(rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        weights = ridge(x[rows], y)
        return weights[:1] + x @ weights[1:]

    following = scores[links.following[moves]]
    shared = fitted(at, following)
    left = following - shared[at]
    taken = np.intersect1d(actions, np.flatnonzero(policy.any(axis=0)))
    return shared + sum(policy[:, own, None] * fitted(at[actions == own], left[actions == own]) for own in taken)
