import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import fvtoolkit as fv
from fvtoolkit.data.simulator import DEVICES, empty_frame, random_device, simulate_finger
from fvtoolkit.preprocessing import shaft_overlap, unroll
from fvtoolkit.preprocessing.edges import best_path
from fvtoolkit.preprocessing.roi import UNROLLED_DEGREES
from fvtoolkit.records import Shaft


@pytest.mark.parametrize("device", DEVICES)
def test_the_finger_is_found_and_laid_tip_right_on_every_device(device):
    overlaps = []
    for number in range(4):
        capture = next(simulate_finger(number, views=[0], device=DEVICES[device]))
        finger = fv.preprocess(capture.image)
        overlaps.append(shaft_overlap(finger, capture.finger_mask))
        assert finger.mask.sum() > 0.8 * capture.finger_mask.sum()
        heading = np.degrees(np.arctan2(finger.shaft.to_raw[1, 0], finger.shaft.to_raw[0, 0]))
        assert abs((heading - capture.tip_angle + 180) % 360 - 180) < 10
    assert np.median(overlaps) > 0.97
    assert min(overlaps) > 0.92  # an over-exposed rim is burnt into a white ground


def test_most_random_devices_need_no_options():
    good = 0
    for seed in range(2000, 2060):
        capture = next(simulate_finger(seed, views=[0], device=random_device(seed)))
        try:
            good += shaft_overlap(fv.preprocess(capture.image), capture.finger_mask) > 0.9
        except fv.CaptureError:
            continue
    assert good >= 54


@pytest.mark.parametrize("device", ["backlit", "upright", "mirrored"])
def test_the_fingertip_stays_out_of_the_roi(device):
    finger = fv.preprocess(next(simulate_finger(2, views=[0], device=DEVICES[device])).image)
    widths = finger.shaft.bottom - finger.shaft.top
    assert widths[-1] > 0.6 * np.median(widths)


@given(st.integers(0, 999))
def test_crisp_dark_veins_are_not_taken_for_the_edges(seed):
    rng, (y, x) = np.random.default_rng(seed), np.indices((240, 320))
    truth = np.abs(y - 120) < 68 - x / 20
    skin = np.full(y.shape, 170.0)
    for row in 85, 105, 135, 155:
        course = row + 8 * np.sin(x / rng.uniform(20, 60) + rng.uniform(0, 6))
        skin *= 1 - 0.3 * np.exp(-((y - course) ** 2) / 10)
    finger = fv.preprocess(rng.normal(np.where(truth, skin, 20), 2))
    assert shaft_overlap(finger, truth) > 0.97
    assert finger.mask.sum() > 0.97 * truth.sum()


def test_the_rois_are_as_the_paper_defines_them(fingers, image):
    finger = fingers[0][0]
    assert finger.roi1.shape == finger.mask.shape == image.shape
    assert np.array_equal(finger.roi2, np.where(finger.mask, finger.roi1, 0))
    columns = [finger.roi1[finger.mask[:, x], x] for x in np.flatnonzero(finger.mask.any(axis=0))]
    stretched = np.hstack([cv2.resize(column[:, None], (1, 100)) for column in columns])
    assert np.abs(cv2.resize(stretched, (200, 100)) - finger.roi3.astype(int)).mean() < 1.5
    middle = (finger.shaft.top + finger.shaft.bottom) / 2
    assert np.polyfit(np.linspace(-1, 1, len(middle)), middle, 1) == pytest.approx(
        [0, 119.5], abs=0.7
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda image: cv2.resize(image, None, fx=2, fy=2),
        lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        lambda image: cv2.resize(image, (1920, 1440)),
        lambda image: np.rot90(image, 1),
        lambda image: np.rot90(image, 2),
        lambda image: np.rot90(image, 3),
        lambda image: ndimage.rotate(image, 25, order=1),
        lambda image: np.pad(image, ((300, 80), (100, 200))),
        lambda image: image // 3,
    ],
)
def test_size_direction_frame_and_exposure_do_not_change_the_finger(fingers, image, change):
    scores = fv.score_matrix([fv.extract(change(image))], [fv.extract(f[0]) for f in fingers])[0]
    assert scores[0] > 0.6
    assert scores[1:].max() < 0.2


def test_the_tip_can_be_overridden(image, fingers):
    turned = fv.preprocess(image, tip="left")
    assert np.abs(np.rot90(turned.roi3, 2) - fingers[0][0].roi3.astype(int)).mean() < 1
    with pytest.raises(fv.InputError, match="right"):
        fv.preprocess(image, tip="rigth")


def test_cropped_rois_are_taken_whole_and_upright_ones_are_laid_down(fingers):
    roi = fingers[0][0].roi3
    for image, tip in (roi, None), (np.rot90(roi, -1), None), (np.rot90(roi), "up"):
        finger = fv.preprocess(image, cropped=True, tip=tip)
        assert finger.mask.all()
        assert np.array_equal(finger.roi3, roi)


@pytest.mark.parametrize(("surface", "depth"), [("cylinder", 1), ("ellipse", 0.8)])
def test_unrolling_spaces_marks_on_the_skin_evenly(surface, depth):
    angle = np.linspace(-np.pi / 2, np.pi / 2, 2001)
    arc = np.cumsum(np.hypot(np.cos(angle), depth * np.sin(angle))) * np.pi / 2000
    arc -= arc[1000]
    skin = np.interp((np.arange(120) - 59.5) / 60, np.sin(angle), arc).astype(np.float32)
    shaft = Shaft(0, np.full(200, -0.5, "f4"), np.full(200, 119.5, "f4"), np.eye(2, 3), False, 0)
    flat = unroll(np.tile(skin[:, None], 200), shaft, surface, dtype=np.float32)[:, 100]
    reach = np.interp(np.radians(UNROLLED_DEGREES / 2), angle, arc)
    assert flat == pytest.approx(np.linspace(-0.99, 0.99, 100) * reach, abs=0.005)


@given(st.integers(1, 5), st.integers(1, 6), st.integers(0, 999))
def test_the_best_path_is_the_best_of_all_paths(columns, rows, seed):
    gain = np.random.default_rng(seed).random((columns, rows), np.float32)

    def total(path):
        steps = np.abs(np.diff(path))
        cost = np.array([0, 0.1, 0.3, np.inf])[np.minimum(steps, 3)].sum()
        return gain[range(columns), path].sum() - cost

    path, mean = best_path(gain, 0.1)
    best = max(map(total, np.ndindex((rows,) * columns)))
    assert (total(path), mean * columns) == pytest.approx((best, best), abs=1e-5)


def test_each_cause_lowers_the_quality(image, fingers):
    clean = fingers[0][0].quality
    noise = np.random.default_rng(0).normal(0, 8, image.shape)
    noisy = fv.preprocess(np.clip(image + noise, 0, 255)).quality
    clipped = fv.preprocess(np.minimum(image, np.quantile(fingers[0][0].roi3, 0.7))).quality
    cut = fv.preprocess(image[75:]).quality
    assert noisy.contrast < clean.contrast
    assert clipped.saturation > 0.25 > 0.01 > clean.saturation
    assert cut.boundary < 0.8 < clean.boundary
    assert max(noisy.score, clipped.score, cut.score) < clean.score


RNG = np.random.default_rng(0)
ROWS = np.arange(240)[:, None] + np.zeros(320)


@pytest.mark.parametrize("cropped", [False, True])
@pytest.mark.parametrize(
    ("picture", "failure"),
    [
        (np.zeros((240, 320)), "blank"),
        (RNG.normal(90, 1, (240, 320)), "blank"),
        (np.full((240, 320), 255), "saturated"),
        (RNG.integers(0, 256, (240, 320)), "noise"),
        (RNG.normal(100, 12, (240, 320)), "noise"),
        (RNG.integers(0, 256, (8, 8)), "too-small"),
        (np.zeros((0, 0)), "too-small"),
        (np.full((240, 320), np.nan), "unreadable"),
        (ROWS, "no-finger"),
        (20 + 150 * (abs(ROWS - 120) < 50) + RNG.normal(0, 2, ROWS.shape), "no-finger"),
    ],
)
def test_what_is_no_finger_fails_by_name(picture, failure, cropped):
    with pytest.raises(fv.CaptureError) as raised:
        fv.preprocess(picture, cropped=cropped)
    assert raised.value.failure == failure


@pytest.mark.parametrize("device", [*DEVICES.values(), *map(random_device, range(10_000, 10_040))])
def test_an_empty_device_gives_no_template(device):
    with pytest.raises(fv.CaptureError):
        fv.extract(empty_frame(device))


@given(st.integers(32, 400), st.integers(32, 400), st.floats(1, 30), st.integers(0, 999))
def test_clouds_of_any_size_are_refused(rows, columns, blur, seed):
    cloud = cv2.GaussianBlur(np.random.default_rng(seed).random((rows, columns)), (0, 0), blur)
    with pytest.raises(fv.CaptureError):
        fv.preprocess(cv2.normalize(cloud, None, 0, 1, cv2.NORM_MINMAX))
