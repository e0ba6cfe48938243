import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import convolve2d

import fvtoolkit as fv
from fvtoolkit.fusion import fuse_scores, majority_vote, patch_mask

NAN = float("nan")


def test_three_of_four_carry_the_vote_by_default():
    maps = np.tri(4, 5, dtype=bool)[:, None]  # the columns have 4, 3, 2, 1 and 0 votes
    assert majority_vote(maps).tolist() == [[True, True, False, False, False]]
    assert majority_vote(list(maps * 255), quorum=1).tolist() == [[True, True, True, True, False]]


@given(st.integers(1, 17), st.floats(0, 1), st.integers(0, 999))
def test_the_patch_mask_is_a_strided_convolution(p, share, seed):
    veins = np.random.default_rng(seed).random((37, 50)) < share
    zeta = max(int(share * p * p), 1)
    counts = convolve2d(veins, np.ones((p, p)), "valid")[::p, ::p]
    assert np.array_equal(patch_mask(veins, p, zeta), counts >= zeta)


@pytest.mark.parametrize(
    "call",
    [
        lambda: majority_vote([]),
        lambda: majority_vote([np.ones((2, 2)), np.ones((2, 3))]),
        lambda: majority_vote([np.ones((2, 2))], 2),
        lambda: patch_mask(np.ones((4, 4)), 5),
        lambda: patch_mask(np.ones((4, 4)), 2, 5),
        lambda: fuse_scores([[1]], "mode"),
    ],
)
def test_impossible_fusions_are_refused(call):
    with pytest.raises(fv.InputError):
        call()


@pytest.mark.parametrize(("rule", "expected"), [("sum", [2, 4, NAN]), ("max", [3, 4, NAN])])
def test_a_missing_score_is_left_out(rule, expected):
    np.testing.assert_equal(fuse_scores([[1, NAN, NAN], [3, 4, NAN]], rule), expected)
