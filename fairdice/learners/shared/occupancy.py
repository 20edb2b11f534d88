"""The dual of the fair occupancy program on a finite model, solved by Newton's method in float64.

    L(nu, m) = start . nu + beta sum_j share_j f*(e_j / beta) + sum_i p_i u*(m_i),   e = reward (p m) + flow nu

Each j is one state and action. L is convex, and its minimum gives the weights w_j = (f')^-1(e_j / beta). The columns of
`flow` are states, or any features of states that nu is linear in.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import chex
import numpy as np
import scipy.linalg
import scipy.sparse

from fairdice.maths import divergence
from fairdice.welfare.welfare import Welfare

_NEWTON_STEPS = 200
_BETA_STEP = 4.0
_TOLERANCE = 1e-10
_ACCEPTED = 1e-6

Matrix: TypeAlias = np.ndarray | scipy.sparse.csr_array


class Program(NamedTuple):
    share: np.ndarray  # (J,) of the log's rows
    reward: np.ndarray  # (J, K)
    flow: Matrix  # (J, S), dense or sparse: gamma P(s' | j), less 1 at j's own state
    start: np.ndarray  # (S,) the start term's weight on each state
    welfare: Welfare  # its preference is all positive
    divergence: str


class Optimum(NamedTuple):
    weight: np.ndarray  # (J,)
    mu: np.ndarray  # (K,)
    converged: bool
    dual: np.ndarray  # (S + K,) nu, then mu


def solve(program: Program, beta: float, m: np.ndarray) -> Optimum:
    """From the objective weights `m`. Beta comes down in stages, since Newton's method needs a near start."""
    stages = [max(beta, np.abs(program.reward @ (program.welfare.preference * m)).max())]
    while stages[-1] > beta:
        stages.append(max(beta, stages[-1] / _BETA_STEP))
    return list(solve_path(program, stages, m, [1e-4] * (len(stages) - 1) + [_TOLERANCE]))[-1]


def solve_path(
    program: Program, betas: Sequence[float], m: np.ndarray, tolerances: Sequence[float]
) -> Iterator[Optimum]:
    """The optimum at each of falling `betas`. Each starts from the one before."""
    chex.assert_shape(
        [program.reward, program.flow], [(len(program.share), len(m)), (len(program.share), len(program.start))]
    )
    states = len(program.start)
    parts = [program.flow, program.reward * program.welfare.preference]
    design = scipy.sparse.hstack(parts, format="csr") if scipy.sparse.issparse(program.flow) else np.hstack(parts)
    x = np.concatenate([np.zeros(states), m])
    for beta, tolerance in zip(betas, tolerances, strict=True):
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            x, error = _minimise(program, design, beta, x, tolerance)
            weight = divergence.weight(design @ x / beta, program.divergence)
            mu = program.welfare.preference * x[states:]
        yield Optimum(weight, mu, bool(error < max(_ACCEPTED, 100 * tolerance)), np.append(x[:states], mu))


def _minimise(p: Program, design: Matrix, beta: float, x: np.ndarray, tolerance: float) -> tuple[np.ndarray, float]:
    """Also returns how far the constraints are from holding, relative to their size."""
    states = len(p.start)
    welfare = p.welfare
    free = len(x) if welfare.alpha else states  # a weighted sum fixes mu

    def loss(x: np.ndarray) -> float:
        if (x[states:] <= 0).any():
            return np.inf
        fit = beta * p.share @ divergence.conjugate(design @ x / beta, p.divergence)
        return p.start @ x[:states] + fit + (welfare.conjugate(np.log(x[states:])) if welfare.alpha else 0)

    error = np.inf
    for _ in range(_NEWTON_STEPS):
        y = design @ x / beta
        k, slope = welfare.best_returns(x[states:]) if welfare.alpha else np.ones((2, len(x) - states))
        occupancy = p.share * divergence.weight(y, p.divergence)
        gradient = design.T @ occupancy + np.concatenate([p.start, -welfare.preference * (k + welfare.reference)])
        sizes = np.concatenate(
            [np.full(states, np.abs(p.start).sum()), welfare.preference * (np.abs(k) + (not welfare.positive_only))]
        )
        if not (error := np.abs(gradient / sizes)[:free].max()) > tolerance:
            break
        # A floor on the curvature bounds the step where a state's weights have all vanished.
        curvature = p.share * (divergence.weight_slope(y, p.divergence) + 1e-4 * min(error, 1)) / beta
        hessian = design.T @ (design * curvature[:, None]) - np.diag(
            np.append(np.zeros(states), welfare.preference * slope)
        )
        scale = np.sqrt(np.diag(hessian)[:free])
        step = np.zeros(len(x))
        balanced = hessian[:free, :free] / np.outer(scale, scale) + 1e-13 * np.eye(free)
        try:
            step[:free] = -scipy.linalg.cho_solve(scipy.linalg.cho_factor(balanced), gradient[:free] / scale) / scale
        except (np.linalg.LinAlgError, ValueError):
            break
        now = loss(x)
        sound = (
            t for t in 0.5 ** np.arange(50) if loss(x + t * step) <= now + 1e-4 * t * gradient @ step + 1e-14 * abs(now)
        )
        if (length := next(sound, None)) is None:
            break
        x = x + length * step
    return x, error
