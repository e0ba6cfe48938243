"""The matcher of `veinmap`, on random codes."""

import numpy as np
import pytest
import slow_strips
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import fvtoolkit as fv
from fvtoolkit.core.template import PackedTemplates
from fvtoolkit.kernels.jit import kernel
from fvtoolkit.matching import strip_comparison, strip_search
from fvtoolkit.matching.strip_merging import merge_strips
from fvtoolkit.matching.strip_records import (
    ANCHORS,
    HEADER,
    column_words,
    pack_strip,
    pack_strips,
    pooled,
)
from fvtoolkit.matching.strip_shortlist import search_packed
from fvtoolkit.matching.strips import align, coarse_scores, match_packed, match_strips

sizes = st.tuples(
    st.integers(1, 64).map(lambda n: 2 * n),
    st.integers(24, 48).map(lambda n: 2 * n),
    st.integers(1, 64).map(lambda n: 2 * n),
    st.integers(0, 99),
)


def surface(seed):
    """Smooth planes for the whole of a finger's skin."""
    return ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(8, 200, 300)), (0, 1.3, 1.3)
    )


def seen(planes, top=70, left=100, columns=64, rows=48, scale=1.0, twist=0.0, noise=0.0, gaps=0.0):
    y, x = np.mgrid[:rows, :columns]
    places = [top + y + twist * x, left + scale * x]
    values = np.array([ndimage.map_coordinates(plane, places, order=1) for plane in planes])
    rng = np.random.default_rng([top, left, columns])
    values += noise * values.std() * rng.normal(size=values.shape)
    return {"signs": values > 0, "valid": rng.random(y.shape) >= gaps}


def pair_of(size):
    probe_columns, rows, columns, seed = size
    planes = surface(seed)
    probe = seen(planes, 65 + seed % 30, 80 + seed % 47, probe_columns, noise=0.5, gaps=0.1)
    return probe, seen(planes, 70, 100, columns, rows, gaps=0.1)


def score(probe, reference):
    return match_strips([probe], [reference], np.ones((1, 1), bool))[0, 0]


@given(sizes)
@settings(max_examples=10)
def test_anchors_are_the_extreme_planes_of_pooled_cells(size):
    code = pair_of(size)[1]
    planes = slow_strips.pooled(code)
    assert np.array_equal(pooled(code["signs"], code["valid"]), planes)
    plane, y, x, highest = slow_strips.anchors(code)
    extremes = np.where(highest, planes.max(axis=0)[y, x], planes.min(axis=0)[y, x])
    assert len(plane) and np.array_equal(planes[plane, y, x], extremes)
    assert np.array_equal([y[::2], x[::2]], [y[1::2], x[1::2]])
    assert len(set(zip(y, x, strict=True))) == len(y) // 2


@given(sizes, st.sampled_from([16, 160, ANCHORS]))
@settings(max_examples=15)
def test_the_coarse_search_equals_the_slow_version(size, most):
    probe, reference = pair_of(size)
    lengths, packed = (size[0] // 2, size[2] // 2), pack_strips([reference])

    lowest, count = strip_search._shifts(*lengths, max(min(lengths) * 3 // 5, 9))
    surplus = slow_strips.anchor_surplus(probe, reference, most, range(lowest, lowest + count))
    used = min(most, len(slow_strips.anchors(reference)[0]))
    assert coarse_scores(probe, packed, most) == pytest.approx(surplus.max() / np.sqrt(used))

    state = strip_search.make_search()
    strip_search.lay_out_probe(state, pooled(probe["signs"], probe["valid"]))
    kernel(strip_search.search)(state, lengths[0], packed.data.view(np.uint16), 0)
    lowest, count = strip_search._shifts(*lengths, 9)
    surplus = slow_strips.anchor_surplus(probe, reference, ANCHORS, range(lowest, lowest + count))
    weights = state.peaks[:count][surplus > 0] / (surplus[surplus > 0] / 2)
    assert np.array_equal(state.peaks[:count] > 0, surplus > 0)
    assert weights.min() >= 64 and weights.max() <= 196 and (weights % 1 == 0).all()


@given(sizes, st.integers(-70, 40), st.integers(-140, 140))
@settings(max_examples=8)
def test_the_fine_comparison_finds_the_best_chain_at_any_placement(size, down, along):
    probe, reference = pair_of(size)
    along = along * (size[0] + size[2]) // 280
    work, words = strip_comparison.make_work(), pack_strips([reference]).data.view(np.uint64)
    strip_comparison.place_probe(work, column_words(probe["signs"], probe["valid"])[0])
    found = kernel(strip_comparison.compare)(
        work, size[0], words, (HEADER + ANCHORS) // 4, *size[1:3], down, along
    )
    value, expected = slow_strips.chain_score(probe, reference, *work.path[: -(-size[2] // 8)].T)
    assert value == slow_strips.best_chain(probe, reference, down, along)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(("down", "along"), [(0, 0), (-25, 5), (24, -9), (3, 44), (-6, -45)])
def test_any_sufficient_overlap_is_found_and_a_small_one_counts_for_less(down, along):
    planes = surface(0)
    found = align(seen(planes, 70 - down, 100 - along), seen(planes))
    assert (np.median(found.down), np.median(found.along)) == (down, along)
    overlap = (1 - abs(down) / 48) * (1 - abs(along) / 64)
    assert found.score == pytest.approx(overlap**0.5, abs=0.11)
    assert score(seen(surface(1), 70 - down, 100 - along), seen(planes)) < 0.13


@pytest.mark.parametrize(("scale", "twist"), [(0.9, 0), (1.1, 0), (1, 0.09), (1.06, -0.06)])
def test_a_change_of_scale_and_a_twist_are_followed(scale, twist):
    planes = surface(0)
    found = align(seen(planes), seen(planes, scale=scale, twist=twist))
    assert found.score > 0.55
    for shifts, slope in (found.along, scale - 1), (found.down, twist):
        assert shifts == pytest.approx(slope * np.arange(3.5, 64, 8), abs=1.1)


def test_codes_without_valid_cells_match_nothing():
    blank = seen(surface(0), gaps=1)
    assert score(blank, blank) == score(seen(surface(0)), blank) == 0


def test_what_a_kernel_would_read_out_of_bounds_on_is_refused():
    code = seen(surface(0))
    for cut in np.s_[:7], np.s_[:, :46], np.s_[:, :, :63]:
        with pytest.raises(fv.InputError, match="planes of"):
            score({"signs": code["signs"][cut], "valid": code["signs"][cut][0]}, code)
    record = pack_strip(code)
    for damaged in record[:-64], b"\xfe" + record[1:], record[:2] + b"\x80" + record[3:]:
        packed = PackedTemplates.of([damaged], [False])
        with pytest.raises(fv.InputError, match="not packed codes"):
            match_packed([code], packed, np.ones((1, 1), bool))
        with pytest.raises(fv.InputError, match="not packed codes"):
            coarse_scores(code, packed, 160)


def test_the_shortlist_keeps_the_mate_with_its_full_score():
    strangers = [pack_strip(seen(surface(seed), 30 + seed, 3 * seed)) for seed in range(1, 21)]
    planes = surface(0)
    records = [*strangers * 150, pack_strip(seen(planes, noise=1))]
    packed, wanted = PackedTemplates.of(records, [False] * len(records)), np.ones((2, 3001), bool)
    wanted[1, -1] = False
    probes = [seen(planes, 80, 112, noise=1, scale=1.04)] * 2
    short, full = (match(probes, packed, wanted) for match in (search_packed, match_packed))
    listed = np.isfinite(short)
    assert listed.sum(axis=1).tolist() == [200, 200] and listed[:, -1].tolist() == [True, False]
    assert np.array_equal(short[listed], full[listed]) and short[0].argmax() == 3000


def half_turn(code):
    return {name: np.flip(array) for name, array in code.items()}


def test_views_are_joined_in_a_chain_whichever_way_they_lie_and_strangers_are_not():
    planes = surface(0)
    left, middle, right = seen(planes, 48, 92), seen(planes), seen(planes, 92, 110)
    codes = [half_turn(right), seen(surface(1)), left, middle]
    (members, whole), (others, _) = merge_strips(codes, half_turn, 0.13)
    assert (members[0], sorted(members), others) == (3, [0, 2, 3], [1])
    assert whole["valid"].shape == (92, 82)
    for top in 48, 59, 70, 81, 92:
        assert score(seen(planes, top), whole) > 0.8
    assert score(whole, left) > 0.8 and score(whole, whole) > 0.8


def test_captures_vote_so_that_noise_is_reduced():
    planes = surface(0)
    noisy = [seen(planes, 70 + shift, noise=1) for shift in range(3)]
    ((_, merged),) = merge_strips(noisy, half_turn, 0.13)
    assert score(seen(planes), merged) > 1.15 * max(score(seen(planes), each) for each in noisy)
