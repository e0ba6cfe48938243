"""Capture devices: how each frames and lights a finger, and what else it has in view."""

import math
from dataclasses import dataclass

import numpy as np

from .fields import Field, Stream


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

    finger_level: float = 0.33
    contrast: float = 1.0  # the exponent on all shading within the finger
    rim_level: float = 0.2  # light that leaks round the edge of the finger
    rim_width_mm: float = 1.1
    halo_level: float = 0.02  # light scattered into the air beside the finger

    background_level: float = 0.03
    slot_level: float = 0.0  # the lit opening behind the finger, and the parts at its ends
    frame_mm: float = 0.0  # a dark border round the background
    reflections: int = 0
    streaks: int = 0
    dust_specks: int = 3

    blur_px: float = 0.7
    noise_level: float = 0.004
    fixed_noise_level: float = 0.002

    def axes_mm(self, turn_degrees: float = 0.0) -> tuple[Field, Field]:
        """Return each pixel's distance from the centre of the image, along and across a finger."""
        angle = math.radians(self.tip_angle + turn_degrees)
        x, y = (
            (np.arange(size, dtype=np.float32) - (size - 1) / 2) / self.pixels_per_mm
            for size in (self.width, self.height)
        )
        cos, sin = math.cos(angle), math.sin(angle)
        return cos * x + sin * y[:, None], cos * y[:, None] - sin * x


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
}


def random_device(seed: int) -> Device:
    """Draw a device with any size, orientation, lighting and clutter."""
    rng = Stream.DEVICE.generator(seed)

    def sometimes(share: float, low: float, high: float) -> float:
        return rng.uniform(low, high) if rng.random() < share else 0.0

    width = int(rng.integers(240, 673))
    height = round(width * rng.uniform(0.5, 0.8))
    quarter_turns = int(rng.choice(4, p=[0.5, 0.15, 0.2, 0.15]))
    length_px, breadth_px = (height, width) if quarter_turns % 2 else (width, height)
    length_mm = rng.uniform(max(30.0, 21 * length_px / breadth_px), 70.0)
    pixels_per_mm = length_px / length_mm
    backlit = rng.random() < 0.2
    return Device(
        serial=int(rng.integers(2**31)),
        width=width,
        height=height,
        pixels_per_mm=pixels_per_mm,
        camera_distance_mm=rng.uniform(50, 120),
        tip_angle=90 * quarter_turns + sometimes(0.3, -35, 35),
        along_mm=rng.uniform(-0.22, 0) * length_mm,
        across_mm=rng.uniform(-0.15, 0.15) * breadth_px / pixels_per_mm,
        finger_level=rng.uniform(0.2, 0.4 if backlit else 0.6),
        contrast=rng.uniform(0.7, 1.4),
        rim_level=math.exp(rng.uniform(math.log(0.04), math.log(0.8))),
        rim_width_mm=rng.uniform(0.5, 1.4),
        halo_level=sometimes(0.6, 0, 0.14),
        background_level=rng.uniform(0.8, 1.3) if backlit else rng.uniform(0, 0.08),
        slot_level=0.0 if backlit else sometimes(0.4, 0.1, 0.6),
        frame_mm=sometimes(0.8 if backlit else 0.2, 0.5, 2.5),
        reflections=round(sometimes(0.4, 1, 8)),
        streaks=round(sometimes(0.4, 1, 8)),
        dust_specks=int(rng.integers(10)),
        blur_px=rng.uniform(0.5, 1.4),
        noise_level=rng.uniform(0.002, 0.012),
        fixed_noise_level=rng.uniform(0, 0.005),
    )
