import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fairdice.maths.negative_controls import other_errors, shown_by_both


def test_the_other_errors_of_each_step_are_the_hand_worked_ones():
    """Episodes of three steps and one have three pairs among four steps, so 3 / 4 of a step lies on each side."""
    found = other_errors(np.array([[1.0], [2], [4], [8]]), np.array([0, 3, 4]))
    np.testing.assert_allclose(found[:, :, 0] * 3 / 4, [[0, 6], [1, 4], [3, 0], [0, 0]])


@given(st.floats(-9, 9), st.floats(-9, 9))
def test_both_sides_show_the_smaller_of_two_that_agree(earlier, later):
    agree = np.sign(earlier) == np.sign(later)
    assert shown_by_both(np.array([[earlier], [later]])) == agree * min(earlier, later, key=abs)
