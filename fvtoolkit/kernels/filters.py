"""Banks of separable filters, applied a row at a time so that results stay in the cache."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fvtoolkit.kernels.jit import (
    FLOATS,
    aligned_zeros,
    empty,
    inline,
    kernel,
    load,
    round_up,
    splat,
    store,
)

BLOCK = 4 * FLOATS  # four independent sums hide the latency of a multiply-add


class Bank(NamedTuple):
    """A bank of separable filters, which may share their vertical passes.

    Filter `i` correlates the image with `down[source[i]]` vertically, and then with `along[i]`
    horizontally.
    """

    down: np.ndarray
    source: np.ndarray
    along: np.ndarray


class Rows(NamedTuple):
    """A padded image and the buffers that `filter_row` writes to.

    `between` holds one row of each vertical pass, and `responses` one row of each filter's output.
    """

    padded: np.ndarray
    between: np.ndarray
    responses: np.ndarray
    width: int


def make_bank(
    down: Sequence[np.ndarray], source: Sequence[int], along: Sequence[np.ndarray]
) -> Bank:
    return Bank(np.array(down, np.float32), np.array(source, np.int64), np.array(along, np.float32))


@functools.cache
def gaussian_derivatives(sigma: float, first_order: bool) -> Bank:
    """Return the Gaussian derivative filters fxx, fyy and fxy, then fx and fy if `first_order`.

    The Gaussian is sampled out to four sigma and not renormalised, as in the MATLAB reference.
    """
    radius = math.ceil(4 * sigma)
    offset = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(-(offset**2) / 2) / (math.sqrt(2 * math.pi) * sigma)
    slope = offset / sigma * bell
    bend = (offset**2 - 1) / sigma**2 * bell
    count = 5 if first_order else 3
    along = [bend, bell, slope, slope, bell]
    return make_bank([bell, slope, bend], [0, 2, 1, 0, 1][:count], along[:count])


def prepare_rows(image: np.ndarray, bank: Bank) -> Rows:
    """Pad an image and allocate the buffers that `filter_row` needs for this bank."""
    height, width = image.shape
    stride = round_up(width, BLOCK)
    # One more vector per row keeps the rows of a column out of each other's cache sets.
    padded = aligned_zeros((height, stride + FLOATS), np.float32)
    padded[:, :width] = image
    margin = round_up(bank.along.shape[1] // 2, FLOATS)
    between = aligned_zeros((len(bank.down), stride + 2 * margin), np.float32)
    return Rows(padded, between, aligned_zeros((len(bank.along), stride), np.float32), width)


@inline
def filter_row(rows: Rows, bank: Bank, y: int) -> None:
    """Write each filter's response on row `y` to `rows.responses`. Borders are replicated."""
    padded, between, responses, width = rows
    down, source, along = bank
    height, pitch = padded.shape
    stride, span = responses.shape[1], between.shape[1]
    margin = (span - stride) // 2
    radius = down.shape[1] // 2
    zero = splat(np.float32(0))

    for index in range(len(down)):
        for x in range(0, width, BLOCK):
            a = b = c = d = zero
            for tap in range(2 * radius + 1):
                weight = splat(down[index, tap])
                at = min(max(y + tap - radius, 0), height - 1) * pitch + x
                a = a + weight * load(padded, at)
                b = b + weight * load(padded, at + FLOATS)
                c = c + weight * load(padded, at + 2 * FLOATS)
                d = d + weight * load(padded, at + 3 * FLOATS)
            for part, total in enumerate((a, b, c, d)):
                store(between, index * span + margin + x + part * FLOATS, total)
        first, last = splat(between[index, margin]), splat(between[index, margin + width - 1])
        for x in range(0, margin, FLOATS):
            store(between, index * span + x, first)
            store(between, index * span + margin + width + x, last)

    for index in range(len(along)):
        start = source[index] * span + margin - radius
        for x in range(0, width, BLOCK):
            a = b = c = d = zero
            for tap in range(2 * radius + 1):
                weight = splat(along[index, tap])
                at = start + x + tap
                a = a + weight * load(between, at)
                b = b + weight * load(between, at + FLOATS)
                c = c + weight * load(between, at + 2 * FLOATS)
                d = d + weight * load(between, at + 3 * FLOATS)
            for part, total in enumerate((a, b, c, d)):
                store(responses, index * stride + x + part * FLOATS, total)


def apply_bank(image: np.ndarray, bank: Bank) -> np.ndarray:
    """Return the responses of all filters to an image, with shape (filters, rows, columns)."""
    return _collect(prepare_rows(image, bank), bank)


@kernel
def _collect(rows: Rows, bank: Bank) -> np.ndarray:
    planes = empty((len(rows.responses), len(rows.padded), rows.width), np.float32)
    for y in range(len(rows.padded)):
        filter_row(rows, bank, y)
        for index in range(len(planes)):
            for x in range(rows.width):
                planes[index, y, x] = rows.responses[index, x]
    return planes
