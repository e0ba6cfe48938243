"""From a raw capture to a `Finger`, in the four steps of the VPCFormer paper."""

import dataclasses
import functools

import numpy as np

from fvtoolkit.core.provenance import Preprocessing
from fvtoolkit.core.records import Finger, FingerBoundary, Quality
from fvtoolkit.errors import InputError
from fvtoolkit.preprocessing import REVISION
from fvtoolkit.preprocessing.alignment import align, align_cropped
from fvtoolkit.preprocessing.coarse import detect
from fvtoolkit.preprocessing.given_masks import outline_of, read_mask
from fvtoolkit.preprocessing.orientation import tip_angle
from fvtoolkit.preprocessing.quality import rate
from fvtoolkit.preprocessing.refine import ROI_COVERAGE, refine
from fvtoolkit.preprocessing.refusal import check_cropped, check_finger, check_image, check_presence
from fvtoolkit.preprocessing.roi import unroll
from fvtoolkit.storage.images import ImageSource, naming, pixel_digest, read_image


def preprocess(
    source: ImageSource,
    *,
    cropped: bool = False,
    tip: str | None = None,
    mask: ImageSource | None = None,
) -> Finger:
    """Find the finger in an image, and lay it horizontal with its tip to the right.

    The steps are those of the VPCFormer paper: coarse boundary detection, boundary refinement,
    angle alignment and ROI generation. An image that is a ROI already is recognised and taken
    whole.

    Parameters
    ----------
    source : path, array, bytes or file object
        A near-infrared image at any resolution, with veins darker than the tissue around them.
        An array has shape (rows, columns) or (rows, columns, channels).
    cropped : bool, optional
        Insist that the image is a ROI, and refuse a whole camera frame.
    tip : {"right", "down", "left", "up"}, optional
        Where the fingertip points in the image. By default the boundary network decides.
    mask : path, array, bytes or file object, optional
        Your own finger mask, of the image's size. It replaces the detection of the boundary.

    Returns
    -------
    Finger
        The ROIs, the outline and the quality.

    Raises
    ------
    CaptureError
        If the image cannot be read or holds no usable finger. Its `failure` says why.
    """
    direction = None if tip is None else tip_angle(tip)
    image = read_image(source)
    if cropped and mask is not None:
        raise InputError("A cropped image is taken whole, so it cannot have a mask too.")
    given = None if mask is None else read_mask(mask, image.shape)
    with naming(source):
        found = _find_finger(image, cropped, direction, given)
    return Finger(*found, pixel_digest(image), Preprocessing(REVISION, bool(cropped), tip))


def _find_finger(
    image: np.ndarray, cropped: bool, direction: float | None, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, FingerBoundary, Quality]:
    check_image(image)
    detection = detect(image)
    if mask is None:
        check_presence(detection, cropped)
        outline = None if detection.coverage > ROI_COVERAGE else refine(image, detection)
    else:  # the network only says which end is the tip
        outline = outline_of(mask, detection.angle)
    if outline and cropped:
        check_cropped(detection, outline)
    if outline and not cropped:
        roi1, shaft = align(image, outline, detection.tip_odds, direction)
    else:
        roi1, shaft = align_cropped(image, direction)
    roi3 = unroll(roi1, shaft, "flat")
    quality = rate(roi3, None if cropped else outline)
    check_finger(shaft, quality)
    return roi1, roi3, shaft, quality


def visible_part(finger: Finger) -> Finger:
    """Give the finger with any edge that lies outside the image moved to the image's border."""
    shaft = finger.shaft.visible()
    return dataclasses.replace(finger, shaft=shaft, roi3=unroll(finger.roi1, shaft, "flat"))


def restore_finger(
    roi1: np.ndarray,
    shaft: FingerBoundary,
    quality: Quality,
    digest: str,
    preprocessing: Preprocessing = Preprocessing(),
) -> Finger:
    """Rebuild the result of `preprocess` from the parts that a workspace stores.

    Parameters
    ----------
    roi1, shaft, quality, digest, preprocessing
        The attributes of the `Finger` that have these names.

    Returns
    -------
    Finger
        The finger, with its ROI3 computed again.
    """
    if shaft.left + len(shaft.top) > roi1.shape[1]:
        raise InputError(
            f"The finger does not fit an ROI1 of shape {roi1.shape}. Preprocess again."
        )
    finger = _RestoredFinger(roi1, roi1, shaft, quality, digest, preprocessing)
    del vars(finger)["roi3"]
    return finger


class _RestoredFinger(Finger):
    """A finger whose ROI3 is computed when it is first read, since few methods read it."""

    @functools.cached_property
    def roi3(self) -> np.ndarray:
        return unroll(self.roi1, self.shaft, "flat")
