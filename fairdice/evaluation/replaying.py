"""Asking a policy what it would do at each state of a log. Its memory follows the logged actions."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from fairdice.actors.acting import Acting
from fairdice.actors.policy import Policy
from fairdice.base.errors import InputError
from fairdice.base.progress import tracked
from fairdice.data.replay import Moments
from fairdice.maths.arrays import Array

_WIDTH = 4096
_ROWS_AT_ONCE = 1024
_MOST_REMEMBERED = 512


class Replayed(NamedTuple):
    """A row for each moment. What the policy does not give is None."""

    actions: np.ndarray
    probabilities: np.ndarray | None
    unsupported: np.ndarray | None
    memory: np.ndarray | None
    """Its memory after deciding, flattened."""


def nothing_allowed(policy: Policy, observations: np.ndarray) -> np.ndarray:
    count = len(policy.task.allowed_columns)
    return np.asarray((observations[:, -count:] <= 0).all(axis=1)) if count else np.zeros(len(observations), bool)


def replay(policy: Policy, moments: Moments, seed: int, remember: bool = False) -> Replayed:
    """A state that allows no action is decided as if it allowed all."""
    if (closed := nothing_allowed(policy, moments.observations)).any():
        moments = dataclasses.replace(moments, observations=moments.observations.copy())
        moments.observations[closed, -len(policy.task.allowed_columns) :] = 1
    starts = moments.starts
    told = moments.last_rewards if "last_reward" in policy.actor.reads else None
    if told is not None:
        if np.isnan(np.delete(told, starts[:-1], axis=0)).any():
            raise InputError("This policy decides by earlier outcomes, and some of those are censored.")
        moments = dataclasses.replace(moments, last_rewards=np.nan_to_num(told))  # nothing led to a first state
    width = min(_WIDTH, len(starts) - 1)
    if not policy.actor.needs_memory and not np.isnan(moments.observations).any():
        moments = Moments(moments.observations, starts)
        starts = np.arange(starts[-1] + 1)
        width = _ROWS_AT_ONCE if moments.observations.ndim == 2 else min(_ROWS_AT_ONCE, len(starts) - 1)
    lengths = np.diff(starts)
    visited = []
    answers = []
    by_length = np.argsort(-lengths, kind="stable")
    for first in tracked("the policy's decisions", range(0, len(lengths), max(width, 1))):
        group = np.resize(by_length[first : first + width], width)  # one shape, so one compilation
        real = first + np.arange(width) < len(lengths)
        preferences = policy.preference if moments.preferences is None else moments.preferences[group]
        acting = Acting(
            policy.actor, policy.task, len(group), seed, preferences, _rows(moments.sensitive, group), first
        )
        for step in range(lengths[group[0]]):
            live = real & (step < lengths[group])
            rows = starts[group] + np.minimum(step, lengths[group] - 1)
            chosen = acting.choose(
                moments.observations[rows], _rows(moments.last_actions, rows), _rows(moments.last_rewards, rows)
            )
            memory = _flatten(acting.memory, len(group)) if remember else None
            visited.append(rows[live])
            answers.append([_rows(part, live) for part in (chosen, acting.probabilities, acting.unsupported, memory)])
    order = np.argsort(np.concatenate(visited))
    parts: list[Array] = [
        None if part[0] is None else np.concatenate(part)[order] for part in zip(*answers, strict=True)
    ]
    return Replayed(*parts)


def _rows(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


def _flatten(memory: object, count: int) -> np.ndarray | None:
    leaves = [np.reshape(leaf, (count, -1)) for leaf in jax.tree.leaves(memory) if np.shape(leaf)[:1] == (count,)]
    return np.hstack(leaves)[:, :_MOST_REMEMBERED] if leaves else None
