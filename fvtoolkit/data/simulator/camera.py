"""One camera of a device: the things it always sees, and how it records an image."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from .devices import Device
from .fields import Field, Stream, bell, ramp, smooth_noise, view_key, white_noise

FINGER_CLEARANCE_MM = 10.0  # device parts keep this far from the finger's axis


@dataclass(frozen=True)
class Camera:
    device: Device
    backdrop: Field  # hidden by the finger
    glass: Field  # the share of light let through by the lens and the dust, over the finger too
    fixed_noise: Field

    def record(self, scene: Field, rng: np.random.Generator) -> NDArray[np.uint8]:
        light = cv2.GaussianBlur(scene * self.glass, (0, 0), self.device.blur_px)
        # Shot noise grows with the light; read noise is there even in the dark.
        noise_level = self.device.noise_level * np.sqrt(0.3 + 2 * light)
        signal = light + self.fixed_noise + noise_level * white_noise(rng, light.shape)
        return np.clip(255 * signal + 0.5, 0, 255).astype(np.uint8)


@lru_cache(maxsize=16)
def camera_of(device: Device, view_degrees: float) -> Camera:
    rng = Stream.FIXTURES.generator(device.serial, view_key(view_degrees))
    fittings = _Fittings(device, rng)
    return Camera(
        device,
        backdrop=(fittings.background() + fittings.slot() + fittings.glare()) * fittings.frame(),
        glass=fittings.vignette() * fittings.dust(),
        fixed_noise=device.fixed_noise_level * white_noise(rng, (device.height, device.width)),
    )


class _Fittings:
    """Draws the parts of a device, placed relative to where the finger is meant to lie."""

    def __init__(self, device: Device, rng: np.random.Generator) -> None:
        self.device, self.rng = device, rng
        self.along_mm, across_mm = device.axes_mm()
        self.across_mm = across_mm - device.across_mm
        self.end_mm = float(self.along_mm[abs(self.across_mm) < FINGER_CLEARANCE_MM].max(initial=0))
        self.side_mm = max(float(abs(self.across_mm).max()), FINGER_CLEARANCE_MM + 1)

    def background(self) -> Field:
        return self.device.background_level * self._texture(12.0, 0.1)

    def slot(self) -> Field | float:
        """A grainy, dimly lit opening with a bright finger rest at each end."""
        if not self.device.slot_level:
            return 0.0
        rng, along_mm, across_mm = self.rng, self.along_mm, self.across_mm
        half_width_mm = rng.uniform(12.5, 14.0)
        start_mm, stop_mm = rng.uniform(0.7, 2) - self.end_mm, self.end_mm - rng.uniform(3.5, 6)
        opening = 0.28 * bell(along_mm, 0.55 * self.end_mm) * bell(across_mm, 12.0)
        opening *= self._texture(0.3, 0.1)
        rests = ramp(start_mm - along_mm, 0.5) + 0.45 * ramp(along_mm - stop_mm, 0.5)
        rests += 0.35 * ramp(along_mm - stop_mm - 1.6, 0.3)
        parts = (opening + rests) * ramp(half_width_mm - abs(across_mm), 0.6)
        parts += 0.06 * bell(abs(across_mm) - half_width_mm, 0.25)
        for corner_mm in (start_mm + 2.5, stop_mm - 2.0):
            for edge_mm in (0.4 - half_width_mm, half_width_mm - 0.4):
                clip = self._spot(corner_mm, edge_mm, rng.uniform(0.5, 1.5), 0.3)
                parts += rng.uniform(0.3, 1) * np.minimum(2 * clip, 1)
        return self.device.slot_level * parts * self._texture(4.0, 0.2)

    def glare(self) -> Field:
        """Reflections, and streaks along or across the finger, beside it."""
        rng = self.rng
        sizes_mm = [
            (rng.uniform(0.4, 2.5), rng.uniform(0.3, 1.2)) for _ in range(self.device.reflections)
        ]
        for _ in range(self.device.streaks):
            long_mm, thin_mm = rng.uniform(4, 12), rng.uniform(0.08, 0.3)
            sizes_mm.append(
                (long_mm, thin_mm) if rng.random() < 0.7 else (2 * thin_mm, long_mm / 2)
            )
        light = np.zeros_like(self.along_mm)
        for length_mm, width_mm in sizes_mm:
            along_mm = rng.uniform(-1, 1) * self.end_mm
            across_mm = int(rng.choice([-1, 1])) * rng.uniform(FINGER_CLEARANCE_MM, self.side_mm)
            core = self._spot(along_mm, across_mm, length_mm, width_mm)
            glow = self._spot(along_mm, across_mm, length_mm + 1.5, width_mm + 1.0)
            light += rng.uniform(0.3, 1.3) * min(1, 0.4 + width_mm) * (core + 0.12 * glow)
        return light * self._texture(0.9, 0.3)

    def frame(self) -> Field | float:
        if not self.device.frame_mm:
            return 1.0
        x, y = (
            np.minimum(np.arange(size), np.arange(size)[::-1]).astype(np.float32)
            for size in (self.device.width, self.device.height)
        )
        from_border_mm = np.minimum(x, y[:, None]) / self.device.pixels_per_mm
        return 0.08 + 0.92 * ramp(from_border_mm - self.device.frame_mm * self._texture(20, 0.1), 1)

    def vignette(self) -> Field:
        radius_mm = np.hypot(self.along_mm, self.across_mm)
        return bell(radius_mm, 1.3 * float(radius_mm.max()))

    def dust(self) -> Field:
        """Out-of-focus specks, most of them dark and some catching the light."""
        rng = self.rng
        passed = np.ones_like(self.along_mm)
        for _ in range(self.device.dust_specks):
            place_mm = rng.uniform(-1, 1) * self.end_mm, rng.uniform(-1, 1) * FINGER_CLEARANCE_MM
            size_mm = rng.uniform(0.15, 0.45)
            strength = rng.uniform(0.03, 0.12) * (1 if rng.random() < 0.35 else -1)
            passed *= 1 + strength * self._spot(*place_mm, size_mm * rng.uniform(1, 1.6), size_mm)
        return passed

    def _spot(self, along_mm: float, across_mm: float, length_mm: float, width_mm: float) -> Field:
        return bell(self.along_mm - along_mm, length_mm) * bell(
            self.across_mm - across_mm, width_mm
        )

    def _texture(self, grain_mm: float, spread: float) -> Field:
        grain_px = grain_mm * self.device.pixels_per_mm
        return np.exp(spread * smooth_noise(self.rng, self.along_mm.shape, grain_px))
