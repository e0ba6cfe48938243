"""Simulated captures of a finger, with their ground truth."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from . import software
from .anatomy import Anatomy, grow_finger
from .camera import camera_of
from .capture import Capture, draw_capture
from .devices import DEVICES, Device
from .fields import Field, Stream, view_key
from .projection import project
from .render import FINGER_LENGTH_MM, light_scene, visible_veins

DEFAULT_VIEWS = (-45.0, 0.0, 45.0)
FINGERTIP_MM = 4.5  # the rounded end, which is no part of the shaft


@dataclass(frozen=True)
class SimulatedImage:
    """One view of one capture, with its ground truth."""

    image: NDArray[np.uint8]
    finger_mask: NDArray[np.bool_]
    vein_mask: NDArray[np.bool_]  # the veins visible in this view
    # Where each pixel of the finger lies on it: along it, and across it from -1 to 1.
    from_tip_mm: Field
    offset: Field
    session: int  # from 1
    capture: int  # from 1 within the session
    view: float  # degrees about the finger's axis
    tip_angle: float  # degrees from base to tip in the image: 0 right, 90 down; not wrapped

    @property
    def shaft_mask(self) -> NDArray[np.bool_]:
        return self.finger_mask & (self.from_tip_mm > FINGERTIP_MM)


def simulate_finger(
    finger: int,
    *,
    seed: int = 0,
    sessions: int = 2,
    captures: int = 3,
    views: Sequence[float] = DEFAULT_VIEWS,
    device: Device = DEVICES["slot"],
) -> Iterator[SimulatedImage]:
    """Yield the images of one finger, ordered by session, then capture, then view.

    The anatomy depends only on `seed` and `finger`, neither of which may be negative. No image
    depends on which others are asked for. With the tip to the right, a greater view moves the
    veins down the image.
    """
    anatomy = _anatomy(seed, finger)
    for session, number in product(range(1, sessions + 1), range(1, captures + 1)):
        keys = seed, finger, device.serial, session
        capture = draw_capture(
            Stream.SESSION.generator(*keys), Stream.CAPTURE.generator(*keys, number)
        )
        for view in map(float, views):
            rng = Stream.IMAGE.generator(*keys, number, view_key(view))
            yield _photograph(anatomy, capture, device, rng, session, number, view)


@functools.lru_cache(maxsize=2)
def _anatomy(seed: int, finger: int) -> Anatomy:
    """Growing a finger takes longer than a picture of it, so it is kept for further devices."""
    return grow_finger(Stream.ANATOMY.generator(seed, finger))


def _photograph(
    anatomy: Anatomy,
    capture: Capture,
    device: Device,
    rng: np.random.Generator,
    session: int,
    number: int,
    view: float,
) -> SimulatedImage:
    camera, projection = camera_of(device, view), project(anatomy, capture, view, device)
    image = camera.record(light_scene(anatomy, capture, projection, camera, rng), rng)
    seen = projection.inside_mm > 0
    if camera.housing:
        seen &= camera.housing[1] < 0.5
    if device.neighbour_level:
        seen &= projection.from_tip_mm < FINGER_LENGTH_MM

    masks = seen, seen & visible_veins(anatomy, projection)
    layers = [image, *(m.view(np.uint8) for m in masks), projection.from_tip_mm, projection.offset]
    image, *truth = software.crop(layers, seen, device, rng)
    layers = software.pad([software.develop(image, device), *truth], device)
    image, finger_mask, vein_mask, from_tip_mm, offset = layers
    labels = session, number, view, projection.tip_angle
    return SimulatedImage(image, finger_mask > 0, vein_mask > 0, from_tip_mm, offset, *labels)


def empty_frame(device: Device, seed: int = 0) -> NDArray[np.uint8]:
    """Return what view zero of a device sees with no finger in it; `seed` sets only the noise."""
    camera, rng = camera_of(device, 0.0), Stream.EMPTY_FRAME.generator(seed, device.serial)
    image = camera.record(camera.backdrop, rng, device.empty_gain)
    return software.pad([software.develop(image, device)], device)[0]
