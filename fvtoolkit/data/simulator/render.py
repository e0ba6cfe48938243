"""Shine light through a projected finger."""

import numpy as np

from . import difficulty, skin
from .anatomy import Anatomy
from .camera import Camera
from .capture import Capture
from .devices import Device
from .fields import Field, bell, decay, ramp, smooth_noise
from .projection import FACING, OFFSETS, STRIP_SHAPE, Projection

HALO_WIDTH_MM = 3.5
METERED_MM = 18.0  # the exposure is set by the finger this far either side of its middle
LEAST_VISIBLE_FACING = 0.4  # nearer the edge than this, veins are lost in the rim


def light_scene(
    anatomy: Anatomy,
    capture: Capture,
    projection: Projection,
    camera: Camera,
    rng: np.random.Generator,
) -> Field:
    """Return the light that reaches the camera, before its glass and its sensor."""
    device = camera.device
    strip = _transmitted_light(anatomy, capture, projection, device, rng)
    finger = projection.to_image(strip)
    # The leak falls off inwards from the outline, and its halo outwards.
    leak = projection.to_image(_rim_light(capture, rng))
    from_outline_mm = abs(projection.inside_mm)
    finger += device.rim_level * leak * decay(from_outline_mm, device.rim_width_mm)
    halo = device.halo_level * np.sqrt(leak) * decay(from_outline_mm, HALO_WIDTH_MM)

    behind = camera.backdrop + halo
    coverage = ramp(projection.inside_mm, 1.5 / device.pixels_per_mm)
    return behind + coverage * (finger - behind)


def visible_veins(anatomy: Anatomy, projection: Projection) -> Field:
    """Return the mask of the veins that are dark enough to see and face the camera."""
    cover = sum(projection.to_strip(layer.cover, layer.depth_mm) for layer in anatomy.veins)
    facing_cover = projection.to_image(cover * (FACING > LEAST_VISIBLE_FACING).astype(np.float32))
    return (facing_cover > 0.5) & (projection.inside_mm > 0.5)


def _transmitted_light(
    anatomy: Anatomy,
    capture: Capture,
    projection: Projection,
    device: Device,
    rng: np.random.Generator,
) -> Field:
    """Return the strip of light that has come through the finger."""
    shadows = sum(projection.to_strip(layer.shadow, layer.depth_mm) for layer in anatomy.veins)
    shadows *= projection.to_strip(capture.dilation)
    lamp_offset = rng.normal(0, 0.15)
    log_light = (
        anatomy.translucency * (0.25 + 0.9 * bell(OFFSETS - lamp_offset, 0.5))
        + 0.15 * OFFSETS**2  # the path through the finger is shorter near its edges
        + projection.to_strip(anatomy.tissue)
        - shadows * (0.2 + 0.8 * FACING)
        + difficulty.UNEVEN_LIGHT * _strip_noise(rng, 16.0)
        + difficulty.PASSING_MOTTLING
        * rng.lognormal(0, difficulty.PASSING_MOTTLING_SPREAD)
        * _strip_noise(rng, 1.2)
    )
    light = np.exp(device.contrast * log_light)
    metered = float(light[:, abs(skin.ALONG_MM) < METERED_MM].mean())
    return light * (device.finger_level * capture.exposure / metered)


def _rim_light(capture: Capture, rng: np.random.Generator) -> Field:
    """Return the strip of how strongly light leaks round the nearer edge."""
    first, second = (
        strength * np.exp(0.35 * skin.profile_noise(rng, 12.0)) for strength in capture.rim_light
    )
    return capture.exposure * (first + (second - first) * ramp(OFFSETS, 1.5))


def _strip_noise(rng: np.random.Generator, grain_mm: float) -> Field:
    return smooth_noise(rng, STRIP_SHAPE, grain_mm * skin.PIXELS_PER_MM)
