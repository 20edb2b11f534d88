"""Moves that carry over, against the rules of a corridor with a key, a door and coins."""

import numpy as np
import pytest

from fairdice.models.moves import UNKNOWN, Coding, Moves, Steps

LEFT, RIGHT = range(2)
CELLS = 30
THINGS = KEY, _, _ = 12, 2, 27
DOOR = 20


def step(state, action):
    """A state is a cell, and which things are held."""
    cell = np.clip(state[0] + 2 * action - 1, 0, CELLS - 1)
    if cell == DOOR and not state[1]:
        return state, 0
    held = np.maximum(state[1:], cell == np.array(THINGS))
    return np.array([cell, *held]), held[1:].sum() - state[2:].sum()


CODING = Coding([np.arange(CELLS)] + [np.arange(2)] * 3)


def learned(*walks):
    """From first states and actions."""
    rows = []
    for state, actions in walks:
        for action in actions:
            after, reward = step(np.array(state), action)
            rows.append((state, action, after, [reward]))
            state = after
    states, actions, after, rewards = map(np.array, zip(*rows, strict=True))
    codes = CODING.encode(states)
    return Moves(Steps(codes, actions, codes ^ CODING.encode(after), rewards, np.zeros(len(rows), bool)), 2, CODING)


def told(moves, state, action):
    code = CODING.encode(np.array([state]))
    move = moves(code)[0, action]
    if move == UNKNOWN:
        return None
    return CODING.decode(code ^ moves.examples.change[move])[0].tolist(), moves.examples.reward[move, 0]


@pytest.fixture(scope="module")
def two_errands():
    return learned(([10, 0, 0, 0], [LEFT] * 9 + [RIGHT] * 9), ([10, 0, 0, 0], [RIGHT] * 19 + [LEFT] * 28))


def test_a_move_carries_over_to_a_state_that_has_fetched_more(two_errands):
    assert told(two_errands, [26, 1, 1, 0], RIGHT) == ([27, 1, 1, 1], 1)


def test_a_coin_is_not_fetched_twice(two_errands):
    assert told(two_errands, [26, 1, 0, 1], RIGHT) is None


def test_a_door_that_was_only_passed_with_its_key_stays_shut_without_it(two_errands):
    assert told(two_errands, [DOOR - 1, 1, 1, 0], RIGHT) == ([DOOR, 1, 1, 0], 0)
    assert told(two_errands, [DOOR - 1, 0, 1, 0], RIGHT) is None


def test_no_move_is_known_in_a_place_that_the_log_lacks(two_errands):
    assert told(two_errands, [0, 0, 1, 0], RIGHT) is None


@pytest.mark.parametrize("seed", range(5))
def test_every_move_that_is_told_is_true(seed):
    rng = np.random.default_rng(seed)
    moves = learned(*(([10, 0, 0, 0], 1 * (rng.random(150) < rightward)) for rightward in (0.35, 0.5, 0.65)))
    states = CODING.decode(moves.reached(CODING.encode(np.array([[10, 0, 0, 0]])), 1000))
    known = [(state, action, own) for state in states for action in range(2) if (own := told(moves, state, action))]
    assert len(known) > 100
    for state, action, (after, reward) in known:
        true = step(state, action)
        assert (after, reward) == (true[0].tolist(), true[1])


def test_the_search_gives_up_past_its_limit(two_errands):
    first = CODING.encode(np.array([[10, 0, 0, 0]]))
    count = len(two_errands.reached(first, 1000))
    assert len(two_errands.reached(first, count)) == count
    assert two_errands.reached(first, count - 1) is None


def test_a_coding_holds_64_values():
    states = np.column_stack([np.arange(62) / 4, np.arange(62) % 2])
    coding = Coding.of(states)
    np.testing.assert_array_equal(coding.decode(coding.encode(states)), states)
    assert Coding.of(np.vstack([states, [-1, 0]])) is None


@pytest.mark.parametrize("seed", range(5))
def test_without_a_coding_only_logged_states_have_moves(seed):
    """Their numbers are no sets of values, so one whose bits lie within another's is not that state."""
    logged = np.random.default_rng(seed).permutation(64)[:32].astype(np.uint64)
    moves = Moves(Steps(logged, np.zeros(32, int), logged, np.ones((32, 1)), np.zeros(32, bool)), 1)
    every = np.arange(64, dtype=np.uint64)
    np.testing.assert_array_equal(moves(every)[:, 0] != UNKNOWN, np.isin(every, logged))
