"""Capture devices: how each frames and lights a finger, and what else it has in view."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from .fields import Field


@dataclass(frozen=True)
class Device:
    """A capture device. A level is a brightness, from 0 for black to 1 for white."""

    serial: int = 0  # seeds the clutter, the dust and the fixed-pattern noise

    width: int = 320
    height: int = 240
    pixels_per_mm: float = 7.7
    camera_distance_mm: float = 70.0
    tip_angle: float = 0.0  # degrees from base to tip in the image: 0 right, 90 down
    # Where the point midway between the joints lies, from the centre of the image.
    along_mm: float = -2.5
    across_mm: float = 0.5
    side_degrees: float = 0.0  # the side that view zero shows: 0 is the palm's, 180 the back
    lens_distortion: float = 0.0  # positive for a barrel

    # How the finger is held.
    flexion_degrees: float = 0.0  # at each joint
    pressure_mm: float = 0.0  # the depth of the dents and bulges that this makes in its outline
    neighbour_level: float = 0.0  # the brightness of the other fingers and the palm, relative to it
    neighbour_gap_mm: float = 3.0

    # The light within the finger.
    finger_level: float = 0.33
    contrast: float = 1.0  # the exponent on all shading within the finger
    vein_contrast: float = 1.0
    vein_blur_mm: float = 0.0
    crisp_veins: float = 0.0  # the depth of sharp, even shadows, which `contrast` does not change
    joint_contrast: float = 1.0
    skin_relief: float = 0.0  # how strongly creases, wrinkles and dirt on the skin show
    edge_gain: float = 0.15  # the log of the light near the edges, relative to the middle
    side_light: float = 0.0  # the same for one edge against the other
    lamp_reach_mm: float = math.inf  # the light fades along the finger over this distance
    patchy_light: float = 0.0
    sheen: float = 0.0  # light that the skin reflects, as a streak along the finger
    rim_level: float = 0.2  # light that leaks round the edge of the finger
    rim_width_mm: float = 1.1
    edge_blur_mm: float = 0.0  # the edges are further from the camera than the veins in focus
    rim_patchiness: float = 0.35
    halo_level: float = 0.02  # light scattered into the air beside the finger

    # What lies behind the finger.
    background_level: float = 0.03
    background_patchiness: float = 0.1
    room_level: float = 0.0  # an open device shows whatever is in the room
    slot_level: float = 0.0  # the lit opening behind the finger, and the parts at its ends
    frame_mm: float = 0.0  # a dark border round the background
    parts: int = 0  # plates, bars, screws and holes
    parts_level: float = 0.3
    lamps: int = 0  # a row of them, which the finger covers
    reflections: int = 0
    streaks: int = 0

    # What lies in front of it. Distances count from where the finger's middle is meant to lie.
    walls_mm: float = math.inf  # to the parallel walls on either side
    base_cover_mm: float = math.inf  # to the housing that hides the base
    tip_cover_mm: float = math.inf
    housing_level: float = 0.02
    dust_specks: int = 3
    dust_strength: float = 1.0
    smudge: float = 0.0  # the spread of the light that a dirty window passes

    # The camera.
    bloom: float = 0.0  # the share of the light that the lens spreads widely
    blur_px: float = 0.7
    flicker: float = 0.0  # the depth of the bands that mains light draws under a rolling shutter
    noise_level: float = 0.004
    fixed_noise_level: float = 0.002
    column_noise_level: float = 0.0
    empty_gain: float = 1.0  # what automatic exposure does when there is no finger
    gamma: float = 1.0
    black_level: float = 0.0  # below zero, the shadows are cut off
    white_level: float = 1.0  # where the image clips

    # The device's software. See `software.py` for the kinds of crop.
    sharpening: float = 0.0  # overshoots at edges, even beyond the white level
    crop: Literal["none", "tight", "masked", "inner", "stretched"] = "none"
    border: float = 0.0  # padding on some sides, as a share of the image
    border_repeats: bool = False  # whether it repeats the outermost pixels, instead of being plain
    equalisation: float = 0.0  # the clip limit of CLAHE
    jpeg_quality: int = 0

    def resized(self, factor: float) -> Self:
        """The same device with more or fewer pixels, each the mean of those that it replaces."""
        return replace(
            self,
            width=round(self.width * factor),
            height=round(self.height * factor),
            pixels_per_mm=self.pixels_per_mm * factor,
            blur_px=max(self.blur_px * factor, 0.3),
            noise_level=self.noise_level * factor,
            fixed_noise_level=self.fixed_noise_level * factor,
            column_noise_level=self.column_noise_level * math.sqrt(factor),
        )

    def axes_mm(self, turn_degrees: float = 0.0) -> tuple[Field, Field]:
        """Return each pixel's distance from the centre of the image, along and across a finger."""
        angle = math.radians(self.tip_angle + turn_degrees)
        x, y = (
            (np.arange(size, dtype=np.float32) - (size - 1) / 2) / self.pixels_per_mm
            for size in (self.width, self.height)
        )
        y = y[:, None]
        if self.lens_distortion:
            stretch = 1 + self.lens_distortion * (x**2 + y**2) / (x[0] ** 2 + y[0] ** 2)
            x, y = x * stretch, y * stretch
        cos, sin = math.cos(angle), math.sin(angle)
        return cos * x + sin * y, cos * y - sin * x


DEVICES = {
    "slot": Device(slot_level=0.4),
    "backlit": Device(
        serial=1,
        width=512,
        height=256,
        pixels_per_mm=7.6,
        along_mm=-6.0,
        finger_level=0.32,
        contrast=1.35,
        rim_level=0.25,
        rim_width_mm=0.7,
        background_level=1.4,
        frame_mm=1.5,
        blur_px=1.1,
    ),
    "upright": Device(
        serial=2,
        width=640,
        height=480,
        pixels_per_mm=8.5,
        tip_angle=90.0,
        along_mm=-13.0,
        across_mm=-2.0,
        finger_level=0.27,
        rim_level=0.1,
        halo_level=0.11,
        background_level=0.06,
        noise_level=0.008,
    ),
    "rimlit": Device(
        serial=3,
        width=672,
        height=380,
        pixels_per_mm=12.5,
        contrast=1.3,
        rim_level=0.7,
        rim_width_mm=1.3,
        halo_level=0.14,
        background_level=0.06,
        blur_px=1.2,
    ),
    "glare": Device(serial=4, finger_level=0.5, contrast=0.7, reflections=7, streaks=7),
    "tilted": Device(serial=5, pixels_per_mm=5.5, tip_angle=30.0, along_mm=-6.0, across_mm=4.0),
    "overhang": Device(serial=6, height=160, pixels_per_mm=8.8, across_mm=-3.5),
    "mirrored": Device(serial=7, pixels_per_mm=5.4, tip_angle=180.0, along_mm=-11.0),
    "filled": Device(
        serial=8,
        width=660,
        height=250,
        pixels_per_mm=13.0,
        along_mm=3.0,
        pressure_mm=0.3,
        finger_level=0.42,
        vein_contrast=0.7,
        vein_blur_mm=0.3,
        skin_relief=1.0,
        rim_level=0.45,
        halo_level=0.1,
        background_level=0.1,
        base_cover_mm=26.0,
        housing_level=0.06,
    ),
    "dorsal": Device(
        serial=9,
        width=300,
        height=600,
        pixels_per_mm=8.0,
        tip_angle=-90.0,
        along_mm=-3.0,
        side_degrees=180.0,
        neighbour_level=0.5,
        skin_relief=2.0,
        edge_gain=-0.4,
        parts=4,
        parts_level=0.2,
    ),
    "walled": Device(
        serial=10, background_level=0.3, edge_gain=-0.5, rim_level=0.03, walls_mm=11.5, lamps=5
    ),
}
