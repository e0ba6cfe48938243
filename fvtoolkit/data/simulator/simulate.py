"""Simulated captures of a finger, with their ground truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from .anatomy import grow_finger
from .camera import camera_of
from .capture import draw_capture
from .devices import DEVICES, Device
from .fields import Stream, view_key
from .projection import project
from .render import light_scene, visible_veins

DEFAULT_VIEWS = (-45.0, 0.0, 45.0)


@dataclass(frozen=True)
class SimulatedImage:
    """One view of one capture, with its ground truth."""

    image: NDArray[np.uint8]
    finger_mask: NDArray[np.bool_]
    vein_mask: NDArray[np.bool_]  # the veins visible in this view
    session: int  # from 1
    capture: int  # from 1 within the session
    view: float  # degrees about the finger's axis
    tip_angle: float  # degrees from base to tip in the image: 0 right, 90 down; not wrapped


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
    anatomy = grow_finger(Stream.ANATOMY.generator(seed, finger))
    for session, number in product(range(1, sessions + 1), range(1, captures + 1)):
        keys = seed, finger, device.serial, session
        capture = draw_capture(
            Stream.SESSION.generator(*keys), Stream.CAPTURE.generator(*keys, number)
        )
        for view in map(float, views):
            rng = Stream.IMAGE.generator(*keys, number, view_key(view))
            camera = camera_of(device, view)
            projection = project(anatomy, capture, view, device)
            yield SimulatedImage(
                image=camera.record(light_scene(anatomy, capture, projection, camera, rng), rng),
                finger_mask=projection.inside_mm > 0,
                vein_mask=visible_veins(anatomy, projection),
                session=session,
                capture=number,
                view=view,
                tip_angle=projection.tip_angle,
            )


def empty_frame(device: Device, seed: int = 0) -> NDArray[np.uint8]:
    """Return what view zero of a device sees with no finger in it; `seed` sets only the noise."""
    camera = camera_of(device, 0.0)
    return camera.record(camera.backdrop, Stream.EMPTY_FRAME.generator(seed, device.serial))
