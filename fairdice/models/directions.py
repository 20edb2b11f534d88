"""Principal components, to make many correlated columns into a few uncorrelated ones."""

import numpy as np

from fairdice.maths.solving import solved

_LEAST_SHARE = 1e-9
NEGLIGIBLE_SHARE = 1e-6
"""Of the first direction's variance. Less may be float32's rounding."""
_MAIN_OUTPUTS = 3
_SKETCH_ROUNDS = 3
_MOST_EXACT = 1500
_MEASURED_ROWS = 50_000


def main_directions(
    x: np.ndarray, most: int, least_share: float = _LEAST_SHARE, standardise: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """A (D,) shift and a (D, P) basis, such that (x - shift) @ basis has uncorrelated columns of variance 1.

    Directions with less than `least_share` of the first one's variance are left out.
    """
    shift = x.mean(axis=0)
    spread = x.std(axis=0)
    varies = spread > 1e-7 * np.abs(x).max(axis=0)
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=varies) if standardise else varies
    z = (x - shift) * factor
    sketch = np.eye(x.shape[1], dtype=z.dtype) if x.shape[1] <= _MOST_EXACT else _sketch(z, 2 * most)
    z = (z @ sketch).astype(np.float64)
    variances, directions = np.linalg.eigh(z.T @ z / len(z))
    kept = np.flatnonzero(variances > least_share * variances.max(initial=0))[::-1][:most]
    return shift, factor[:, None] * (sketch @ directions[:, kept]) / np.sqrt(variances[kept])


def along_directions(
    x: np.ndarray,
    most: int,
    rows: np.ndarray | slice = slice(None),
    least_share: float = _LEAST_SHARE,
    standardise: bool = True,
) -> np.ndarray:
    """(N, P) all of `x`, along the `main_directions` of those `rows`."""
    shift, basis = main_directions(x[rows], most, least_share, standardise)
    return (x - shift) @ basis


def main_outputs(y: np.ndarray) -> np.ndarray:
    """(N, P) the first few standardised components of (N, K) `y`."""
    return along_directions(y, _MAIN_OUTPUTS, least_share=NEGLIGIBLE_SHARE)


def decorrelation(z: np.ndarray) -> np.ndarray:
    """(D, D) the whitening of centred `z` that leaves each column most like itself: ZCA (Bell and Sejnowski, 1997)."""
    variances, directions = np.linalg.eigh(z.T @ z.astype(np.float64) / len(z))
    kept = variances > NEGLIGIBLE_SHARE * variances.max(initial=0)
    return directions[:, kept] / np.sqrt(variances[kept]) @ directions[:, kept].T


def components(y: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """(N, P + 1) standardised components of (N, K) `y` and a column of ones; and the matrix that gives `y` back."""
    rows = np.random.default_rng(0).permutation(len(y))[:_MEASURED_ROWS]
    sample = y[np.union1d(rows, [y.argmax(axis=0), y.argmin(axis=0)])].astype(np.float64)  # with what is rarely paid
    shift, basis = main_directions(sample, most or y.shape[1])
    back = solved((sample - shift) @ basis, sample - shift).weights
    parts = np.vstack(
        [(y[first : first + _MEASURED_ROWS] - shift) @ basis for first in range(0, len(y), _MEASURED_ROWS)]
    )
    return np.hstack([parts, np.ones((len(y), 1))]), np.vstack([back, shift])


def _sketch(z: np.ndarray, size: int) -> np.ndarray:
    """Orthonormal columns that span about the main directions (Halko et al., 2011)."""
    sketch = np.random.default_rng(0).standard_normal((z.shape[1], size)).astype(z.dtype)
    for _ in range(_SKETCH_ROUNDS):
        sketch = np.linalg.qr(z.T @ (z @ sketch))[0]
    return sketch
