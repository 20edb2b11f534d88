"""One classification tree (Breiman et al., 1984), for decisions that follow a written protocol.

Smooth models blur its thresholds, and boosting takes too many rounds to become as sure as it is.
"""

import numpy as np
from scipy import special

from fairdice.maths.arrays import sums_by
from fairdice.models.decision_trees import Binned, Split, count_leaves, leaf_of
from fairdice.models.regression_trees import Grower
from fairdice.models.trees import Trees

_THRESHOLDS = 127
_LEAVES = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 33, 41, 50)
_LEAST_ROWS = 3


def protocol_tree(x: np.ndarray, y: np.ndarray) -> Trees:
    """With one head, which gives the logits of the (N, A) one-hot `y`.

    Its size is the one that describes the tree and the labels most briefly (Quinlan and Rivest, 1989). Each leaf
    starts with one row of the labels' overall shares.
    """
    binned = Binned(x.astype(np.float32), np.zeros(x.shape[1]), _THRESHOLDS)
    grown = Grower(binned.bins, _LEAST_ROWS).grow(y, _LEAVES[-1]).trees
    prior = y.mean(axis=0) + 1e-12
    split_length = np.log(1 + sum(map(len, binned.cuts)))

    def counts(tree: Split | None) -> np.ndarray:
        return prior + sums_by(leaf_of(tree, binned.bins), y, count_leaves(tree))

    def length(tree: Split | None) -> float:
        own = counts(tree)
        evidence = np.sum(special.gammaln(own) - special.gammaln(prior)) - special.gammaln(own.sum(axis=1)).sum()
        return len(own) * split_length - evidence

    best = min((grown[:leaves][-1] for leaves in _LEAVES), key=length)
    return binned.as_arrays([best], [np.log(counts(best))[:, None]])
