"""From a raw capture to a `Finger`, in the four steps of the VPCFormer paper."""

import hashlib

import numpy as np

from fvtoolkit.images import ImageSource, naming, read_image
from fvtoolkit.preprocessing.alignment import align, align_cropped
from fvtoolkit.preprocessing.coarse import find_axis
from fvtoolkit.preprocessing.orientation import tip_angle
from fvtoolkit.preprocessing.quality import measure_texture, rate
from fvtoolkit.preprocessing.refine import refine
from fvtoolkit.preprocessing.refusal import (
    check_image,
    check_likeness,
    check_outline,
    check_texture,
)
from fvtoolkit.preprocessing.roi import shaft_mask, unroll
from fvtoolkit.records import Finger, Quality, Shaft


def preprocess(source: ImageSource, *, cropped: bool = False, tip: str | None = None) -> Finger:
    """Find the finger in an image file or array, and lay it horizontal with its tip to the right.

    `cropped` says that the image is a ROI already. `tip` says where the fingertip points
    ("right", "down", "left" or "up"); by default that follows from the finger's taper.
    Raises `CaptureError` if the image holds no usable finger.
    """
    direction = None if tip is None else tip_angle(tip)
    image = read_image(source)
    with naming(source):
        return _find_finger(image, cropped, direction)


def _find_finger(image: np.ndarray, cropped: bool, direction: float | None) -> Finger:
    spread = check_image(image)
    if cropped:
        outline = None
        roi1, shaft = align_cropped(image, direction)
    else:
        outline = refine(image, find_axis(image, spread), spread)
        check_outline(outline)
        roi1, shaft = align(image, outline, direction)
    roi3 = unroll(roi1, shaft, "flat")
    texture = measure_texture(roi3)
    check_texture(texture)
    if outline:
        check_likeness(outline, texture, image)
    digest = hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:16]
    return _assemble(roi1, roi3, shaft, rate(texture, outline), digest)


def restore_finger(roi1: np.ndarray, shaft: Shaft, quality: Quality, digest: str) -> Finger:
    """The finger that `preprocess` gave, from the parts that a workspace keeps."""
    return _assemble(roi1, unroll(roi1, shaft, "flat"), shaft, quality, digest)


def _assemble(
    roi1: np.ndarray, roi3: np.ndarray, shaft: Shaft, quality: Quality, digest: str
) -> Finger:
    mask = shaft_mask(shaft, roi1.shape)
    return Finger(roi1, mask, roi1 * mask, roi3, shaft, quality, digest)
