"""FairDICE's primal program, solved by cvxpy."""

import cvxpy as cp
import numpy as np


def convex_solution(data, alpha, beta, divergence, gamma=0.95, preference=(1, 1, 1), terminal_correction=False, **more):
    """The primal program on the empirical model, from dense counts."""
    states, following = data.observations, data.next_observations(np.arange(len(data)))
    choices, firsts = data.task.actions.size, states[data.episode_starts[:-1]].mean(axis=0)
    following = following * states.any(axis=0) * ~data.terminals[:, None]
    pair = (states[:, :, None] * np.eye(choices)[data.actions][:, None]).reshape(len(data), -1).astype(float)
    seen = pair.any(axis=0)
    pair, w = pair[:, seen] / len(data), cp.Variable(seen.sum(), nonneg=True)
    k, share = data.rewards.T @ pair @ w, pair.sum(axis=0)
    if more:  # the piecewise utility, as the best split of k into its two parts
        above = cp.Variable(3)
        welfare = cp.log(1 + above) - cp.neg(k - above - 1) - cp.square(cp.neg(k - above - 1)) / 2
        constraints = [above >= 0]
    else:
        welfare, constraints = (
            k if alpha == 0 else cp.log(k) if alpha == 1 else cp.power(k, 1 - alpha) / (1 - alpha),
            [],
        )
    excess = cp.Variable(len(share), nonneg=True)
    f = {
        "chi": cp.square(w - 1) / 2,
        "kl": cp.kl_div(w, 1),
        "soft_chi": cp.kl_div(w - excess, 1) + cp.square(excess) / 2,
    }
    if divergence == "soft_chi":
        constraints.append(w - excess <= 1)
    start = 1 - gamma + terminal_correction * gamma * (1 - following.sum() / len(data))
    constraints.append((states - gamma * following.astype(float)).T @ pair @ w == start * firsts)
    objective = cp.Maximize(np.array(preference) @ welfare - beta * share @ f[divergence])
    cp.Problem(objective, constraints).solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    occupancy = np.zeros(len(seen))
    occupancy[seen] = share * w.value
    return occupancy.reshape(-1, choices), k.value


def gini(k, weights):
    """The weights fall, and the least entry gets the first."""
    drops = -np.diff(np.append(weights, 0))
    return sum(drop * cp.sum_smallest(k, count + 1) for count, drop in enumerate(drops) if drop)
