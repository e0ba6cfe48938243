import numpy as np
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st

import fvtoolkit as fv
from fvtoolkit.evaluation import pair_samples
from fvtoolkit.evaluation.identification import rank_one
from fvtoolkit.records import Sample

NAN = float("nan")
SCORES = st.lists(st.integers(0, 8), min_size=1, max_size=25).map(np.float32)


def samples(fingers, captures, sessions=("",)):
    return [
        Sample(str(finger), session, str(capture), str(finger))
        for finger in range(fingers)
        for session in sessions
        for capture in range(captures)
    ]


def pairs_of(pairing):
    return [
        (block.probes[row], pairing.references[column])
        for block in pairing.blocks()
        for row, column in np.argwhere(block.wanted)
    ]


@pytest.mark.parametrize(
    ("mated", "non_mated", "eer"),
    [
        ([3, 4], [1, 2], 0),
        ([1, 2], [3, 4], 1),
        ([1, 1], [1, 1, 1], 0.5),
        ([2], [1, 1, 1, 3], 0.25),
        ([2, 3], [1, 2], 0.25),
        ([5, 5, 5, NAN], [1, 2], 0.25),
        ([2, 4], [3, NAN, NAN, NAN], 0.25),
        ([NAN], [NAN], 1),
    ],
)
def test_eers_worked_by_hand(mated, non_mated, eer):
    assert fv.evaluate(mated, non_mated).eer == pytest.approx(eer)


@given(SCORES, SCORES)
def test_the_eer_equals_a_full_sweep(mated, non_mated):
    assert fv.evaluate(mated, non_mated).eer == pytest.approx(
        slow.equal_error_rate(mated, non_mated)
    )


@given(SCORES, SCORES, st.floats(0, 0.99))
def test_a_fixed_fmr_is_met_as_leniently_as_ties_allow(mated, non_mated, target):
    threshold, fmr, fnmr = fv.evaluate(mated, non_mated).at_fmr(target)
    assert fmr == np.mean(non_mated >= threshold) <= target + 1e-9
    assert fnmr == np.mean(mated < threshold)
    assert np.mean(non_mated >= non_mated[non_mated < threshold].max()) > target


def test_rates_need_both_kinds_of_pair():
    with pytest.raises(fv.InputError, match="non-mated"):
        fv.evaluate([1], [])


@pytest.mark.parametrize(
    ("given_samples", "protocol", "mated", "non_mated"),
    [
        (samples(318, 6), "fvc", 4770, 50403),
        (samples(660, 6, "12"), None, 23760, 15657840),
        (samples(100, 3), None, 300, 44550),
    ],
)
def test_protocols_give_the_papers_counts(given_samples, protocol, mated, non_mated):
    pairing = pair_samples(given_samples, protocol)
    assert (pairing.mated.sum(), pairing.size) == (mated, mated + non_mated)
    assert len(pairing.mated) == pairing.size


@pytest.mark.parametrize("protocol", ["all", "fvc", "sessions"])
def test_no_pair_stands_twice_or_holds_one_sample_twice(protocol):
    pairs = pairs_of(pair_samples(samples(70, 2, ["2", "10"]), protocol))
    assert len({frozenset(pair) for pair in pairs if pair[0] != pair[1]}) == len(pairs)


def test_the_first_session_is_enrolled_in_natural_order():
    pairing = pair_samples(samples(2, 1, ["10", "2"]))
    assert {pairing.samples[index].session for index in pairing.references} == {"2"}


@pytest.mark.parametrize(
    ("given_samples", "protocol", "message"),
    [
        (samples(1, 5), None, "two fingers"),
        (samples(5, 1), None, "two captures"),
        (samples(5, 2), "sessions", "capture session"),
        (samples(5, 2), "fcv", "Did you mean 'fvc'"),
        (samples(10000, 2), "all", "limit"),
    ],
)
def test_impossible_protocols_are_explained(given_samples, protocol, message):
    with pytest.raises(fv.InputError, match=message):
        pair_samples(given_samples, protocol)


@given(st.sampled_from(["all", "sessions"]), st.integers(0, 999))
def test_rank_one_counts_ties_and_failures_as_misses(protocol, seed):
    rng = np.random.default_rng(seed)
    pairing = pair_samples(samples(4, 2, "12")[:-3], protocol)
    scores = rng.choice(np.float32([0, 1, 2, NAN]), pairing.size) + pairing.mated
    searches = {}
    for pair, score, mated in zip(pairs_of(pairing), scores, pairing.mated, strict=True):
        for probe in pair if protocol == "all" else pair[:1]:
            searches.setdefault(probe, ([], []))[not mated].append(np.nan_to_num(score, nan=-1))
    hits = [max(own) > max(others) for own, others in searches.values() if own]
    assert rank_one(pairing, scores) == pytest.approx(np.mean(hits))
