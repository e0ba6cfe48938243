"""Maps of the unrolled skin: columns run from base to tip, rows once round the finger.

Distance along the finger counts from midway between its two joints. Distance round it counts
from the middle of the palm side, and is measured on a finger of typical girth.
"""

import cv2
import numpy as np

from .fields import Field, sample, smooth_noise

PIXELS_PER_MM = 4
BASE_MM, END_MM = -52, 46
GIRTH_MM = 54
RADIUS_MM = GIRTH_MM / (2 * np.pi)

ALONG_MM = np.arange(BASE_MM, END_MM, 1 / PIXELS_PER_MM, dtype=np.float32)
AROUND_MM = np.arange(0, GIRTH_MM, 1 / PIXELS_PER_MM, dtype=np.float32)[:, None]
SHAPE = (len(AROUND_MM), len(ALONG_MM))


def column(along_mm: Field) -> Field:
    return np.clip((along_mm - BASE_MM) * PIXELS_PER_MM, 0, len(ALONG_MM) - 1)


def row(around_mm: Field) -> Field:
    return around_mm * PIXELS_PER_MM


def shortest_way_round(distance_mm: Field) -> Field:
    return (distance_mm + GIRTH_MM / 2) % GIRTH_MM - GIRTH_MM / 2


def read(skin_map: Field, along_mm: Field, around_mm: Field) -> Field:
    return sample(skin_map, column(along_mm), row(around_mm), cv2.BORDER_WRAP)


def noise(rng: np.random.Generator, grain_mm: float) -> Field:
    """Return a smooth random map with no seam where the skin closes."""
    height, width = SHAPE
    overlap = height // 4
    field = smooth_noise(rng, (height + overlap, width), grain_mm * PIXELS_PER_MM)
    turn = np.linspace(0, np.pi / 2, overlap, dtype=np.float32)[:, None]
    field[:overlap] = np.sin(turn) * field[:overlap] + np.cos(turn) * field[height:]
    return field[:height]


def profile_noise(rng: np.random.Generator, grain_mm: float) -> Field:
    """Return a smooth random curve along the finger."""
    return smooth_noise(rng, (1, len(ALONG_MM)), grain_mm * PIXELS_PER_MM)[0]


def deposit(along_mm: Field, around_mm: Field, amounts: Field) -> Field:
    """Spread the amounts at some points into a map of amount per square millimetre."""
    height, width = SHAPE
    columns, rows = np.minimum(column(along_mm), width - 1.001), row(around_mm)
    left, top = columns.astype(int), np.floor(rows).astype(int)
    density = np.zeros(height * width, np.float32)
    for x, y in ((left, top), (left + 1, top), (left, top + 1), (left + 1, top + 1)):
        share = (1 - abs(columns - x)) * (1 - abs(rows - y))
        np.add.at(density, y % height * width + x, (amounts * share).astype(np.float32))
    return density.reshape(SHAPE) * PIXELS_PER_MM**2


def blur(skin_map: Field, blur_mm: float) -> Field:
    blur_px = blur_mm * PIXELS_PER_MM
    reach = int(3 * blur_px) + 1
    wrapped = cv2.copyMakeBorder(skin_map, reach, reach, 0, 0, cv2.BORDER_WRAP)
    blurred = cv2.GaussianBlur(wrapped, (2 * reach + 1, 2 * reach + 1), blur_px)
    return blurred[reach:-reach]
