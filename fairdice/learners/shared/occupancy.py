"""The dual of the fair occupancy program on a finite model, solved by Newton's method in float64.

    L(nu, mu) = start . nu + beta sum_j share_j f*(e_j / beta) + W*(mu),   e = reward mu + flow nu

Each j is one state and action. L is convex, and its minimum gives the weights w_j = (f')^-1(e_j / beta). The columns of
`flow` are states, or any features of states that nu is linear in. The steps are taken in the welfare's own theta.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import chex
import numpy as np
import scipy.linalg
import scipy.sparse

from fairdice.maths import divergence
from fairdice.welfare.separable import Separable
from fairdice.welfare.welfare import Welfare

_NEWTON_STEPS = 200
_BETA_STEP = 4.0
_TOLERANCE = 1e-10
_ACCEPTED = 1e-6
_ROUGH = 1e-4
_LEAST_SMOOTHING = 1e-6
_LEAST_BETA = 1e-6  # of the largest weighted reward; a smaller one changes only the rounding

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
    nu: np.ndarray  # (S,)
    theta: np.ndarray  # (K,)


def solve(program: Program, beta: float, theta: np.ndarray) -> Optimum:
    """Beta and the smoothing come down in stages, since Newton's method needs a near start."""

    def scale(mu: np.ndarray) -> float:
        return float(np.abs(program.reward @ mu).max())

    stage = max(beta, scale(program.welfare.dual(theta).mu))
    optimum = _first_optimum(program, stage, theta)
    while stage > max(beta, _LEAST_BETA * scale(optimum.mu)):
        stage = max(beta, stage / _BETA_STEP)
        optimum = _minimise(program, stage, optimum.nu, optimum.theta, _ROUGH)
    for smoothing in _smoothings(program, program.welfare.smoothing / 10, _LEAST_SMOOTHING):
        program = program._replace(welfare=program.welfare.replace(smoothing=smoothing))
        optimum = _minimise(program, stage, optimum.nu, optimum.theta, _ROUGH * smoothing)
    return _minimise(program, stage, optimum.nu, optimum.theta, _TOLERANCE)


def solve_path(program: Program, betas: Sequence[float], theta: np.ndarray) -> Iterator[Optimum]:
    """Roughly the optimum at each of falling `betas`. Each starts from the one before."""
    yield (optimum := _first_optimum(program, betas[0], theta))
    for beta in betas[1:]:
        yield (optimum := _minimise(program, beta, optimum.nu, optimum.theta, _ROUGH))


def _smoothings(program: Program, first: float, last: float) -> list[float]:
    count = 0 if isinstance(program.welfare, Separable) else round(np.log10(first / last)) + 1
    return np.geomspace(first, last, count).tolist()


def _first_optimum(program: Program, beta: float, theta: np.ndarray) -> Optimum:
    chex.assert_shape(program.reward, (len(program.share), len(theta)))
    chex.assert_shape(program.flow, (len(program.share), len(program.start)))
    nu = np.zeros(len(program.start))
    for smoothing in _smoothings(program, 1, 10 * program.welfare.smoothing):
        rounder = program._replace(welfare=program.welfare.replace(smoothing=smoothing))
        *_, nu, theta = _minimise(rounder, beta, nu, theta, _ROUGH)
    return _minimise(program, beta, nu, theta, _ROUGH)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _minimise(p: Program, beta: float, nu: np.ndarray, theta: np.ndarray, tolerance: float) -> Optimum:
    """It stops once the flow holds, and k is what mu asks for, to the `tolerance` of their sizes."""
    states = len(p.start)
    welfare = p.welfare
    parts = [p.flow, p.reward]
    design = scipy.sparse.hstack(parts, format="csr") if scipy.sparse.issparse(p.flow) else np.hstack(parts)
    sizes = np.append(np.full(states, np.abs(p.start).sum()), np.broadcast_to(welfare.sizes, len(theta)))

    def loss(nu: np.ndarray, theta: np.ndarray) -> float:
        if not np.isfinite(theta).all():
            return np.inf
        mu, conjugate = welfare.dual(theta)
        fit = beta * p.share @ divergence.conjugate(design @ np.append(nu, mu) / beta, p.divergence)
        return p.start @ nu + fit + conjugate

    for number in range(_NEWTON_STEPS + 1):
        mu = welfare.dual(theta).mu
        y = design @ np.append(nu, mu) / beta
        weight = divergence.weight(y, p.divergence)
        k, k_slope, mu_slope = welfare.linearised(theta)
        gradient = design.T @ (p.share * weight) + np.append(p.start, -k - welfare.reference)
        error = np.abs(gradient / np.maximum(sizes, np.append(np.zeros(states), np.abs(k)))).max()
        if not error > tolerance or number == _NEWTON_STEPS:
            break
        # A floor on the curvature bounds the step where a state's weights have all vanished.
        curvature = p.share * (divergence.weight_slope(y, p.divergence) + 1e-4 * min(error, 1)) / beta
        hessian = design.T @ (design * curvature[:, None])
        try:
            nu_step, theta_step = _newton_step(hessian, gradient, k_slope, mu_slope)
        except (np.linalg.LinAlgError, ValueError):
            break
        now = loss(nu, theta)
        promised = gradient @ np.append(nu_step, mu_slope @ theta_step)
        rounding = 1e-14 * (abs(now) + np.abs(p.start) @ np.abs(nu) + np.abs(mu) @ sizes[states:])
        for length in 0.5 ** np.arange(50):
            moved = nu + length * nu_step, welfare.moved(theta, length * theta_step)
            if loss(*moved) <= now + 1e-4 * length * promised + rounding:
                break
        else:
            break
        nu, theta = moved
    return Optimum(weight, mu, bool(error < max(_ACCEPTED, 100 * tolerance)), nu, theta)


def _newton_step(
    hessian: Matrix, gradient: np.ndarray, k_slope: np.ndarray, mu_slope: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For nu and theta, by the Schur complement. `hessian` is that of the sum over j, in nu and mu."""
    hessian = hessian.toarray() if scipy.sparse.issparse(hessian) else hessian  # type: ignore[union-attr]
    states = len(gradient) - len(k_slope)
    scale = np.sqrt(np.diag(hessian)[:states, None])
    factor = scipy.linalg.cho_factor(hessian[:states, :states] / (scale * scale.T) + 1e-13 * np.eye(states))
    across = hessian[:states, states:]
    solved = scipy.linalg.cho_solve(factor, np.column_stack([gradient[:states], across]) / scale) / scale
    response = hessian[states:, states:] - across.T @ solved[:, 1:]
    theta_step = np.linalg.solve(response @ mu_slope - np.diag(k_slope), across.T @ solved[:, 0] - gradient[states:])
    return -solved[:, 0] - solved[:, 1:] @ mu_slope @ theta_step, theta_step
