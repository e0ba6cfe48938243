"""Read images as 8-bit grey from files, bytes and arrays, and encode them as PNG."""

import contextlib
import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import cv2
import imagecodecs
import numpy as np
from PIL import Image

from fvtoolkit.errors import CaptureError, Failure, InputError
from fvtoolkit.storage.bit_depth import GreyScale, conventional_scale, fitted_scale
from fvtoolkit.storage.decoders import (
    check_bytes,
    check_size,
    decode,
    decode_own_png,
    pillow_pixels,
)

ImageSource = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray
)

_CHUNK_BYTES = 2**20


def read_image(source: ImageSource) -> np.ndarray:
    """Read an image as 8-bit grey.

    Parameters
    ----------
    source : str, path, bytes, binary file, Pillow image or ndarray
        A BMP, PNG, JPEG, TIFF, PGM or WebP file, given as its path, its bytes or a file object;
        or pixels of shape (rows, columns) or (rows, columns, channels) in RGB order. A file
        object is read from its start if it can seek, and is left open.

    Returns
    -------
    ndarray of uint8, shape (rows, columns)
        The grey levels. A deeper image is scaled by the range that its values use.

    Raises
    ------
    CaptureError
        If the file is missing, damaged or too large.
    InputError
        If `source` is not an image.
    """
    with naming(source):
        return _as_grey(_pixels(source), fitted_scale)


def read_own_png(path: os.PathLike[str]) -> np.ndarray:
    """Read a grey picture from `encode_png`, more quickly than `read_image` does."""
    with naming(path):
        return _as_grey(decode_own_png(_read_path(path)), fitted_scale)


def is_single_source(source: object) -> bool:
    """Tell one capture from a collection of them. Strings, bytes, files and arrays all iterate."""
    return (
        isinstance(source, str | bytes | bytearray | memoryview | np.ndarray)
        or hasattr(source, "read")
        or not isinstance(source, Iterable)
    )


@contextlib.contextmanager
def naming(source: ImageSource) -> Iterator[None]:
    """Add the name of the source's file, if it has one, to a `CaptureError` raised in the block."""
    try:
        yield
    except CaptureError as error:
        # Pillow images and the uploads of web frameworks have a `filename`, open files a `name`.
        for name in source, getattr(source, "filename", None), getattr(source, "name", None):
            if isinstance(name, str | os.PathLike):
                error.source = os.fspath(name)
                break
        raise


def to_grey(image: np.ndarray) -> np.ndarray:
    """Convert a grey, RGB or RGBA array to 8-bit grey, without stretching 0 to 255 or 0 to 1."""
    return _as_grey(image, conventional_scale)


def grey_levels(image: np.ndarray) -> np.ndarray:
    """Put a grey image on the scale 0 to 255, as `to_grey` does, but do not round floats."""
    if image.ndim != 2 or image.size == 0:
        raise InputError(f"Expected a grey image of shape (rows, columns), not {image.shape}.")
    if image.dtype.kind != "f":
        return to_grey(image)
    # Only stray pixels are clipped: values of 0 to 255 may overshoot a little, as after a filter.
    return conventional_scale(image).levels(image).clip(-1, 256).astype(np.float32, copy=False)


def pixel_digest(image: np.ndarray) -> str:
    """Return a short hash of the pixels, which identifies an image whatever its file format."""
    return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:16]


def encode_png(image: np.ndarray, compress: bool = True) -> bytes:
    """Encode a grey or BGR image, or a mask, as a PNG file."""
    if image.dtype != np.bool_ and compress:
        return cv2.imencode(".png", image)[1].tobytes()
    if image.dtype == np.bool_:
        image = image.view(np.uint8) * np.uint8(255)
    # Coding runs of equal pixels is enough for a mask.
    runs, plain = imagecodecs.PNG.STRATEGY.RLE, imagecodecs.PNG.FILTER.NONE
    return bytes(imagecodecs.png_encode(image, level=int(compress), strategy=runs, filter=plain))


def _pixels(source: ImageSource) -> np.ndarray:
    if isinstance(source, str | os.PathLike):
        return decode(_read_path(source))
    if isinstance(source, bytes | bytearray | memoryview):
        check_bytes(memoryview(source).nbytes)
        return decode(bytes(source))
    if isinstance(source, Image.Image):
        return pillow_pixels(source)
    if not isinstance(source, np.ndarray) and hasattr(source, "read"):
        return decode(_read_file(source))
    image = np.asarray(source)
    if image.dtype.kind in "OSU":
        raise InputError(
            "An image is a file (its path, its bytes or a file object) or an array of shape "
            f"(rows, columns), not {type(source).__name__}."
        )
    return image


def _read_path(path: str | os.PathLike[str]) -> bytes:
    try:
        with io.FileIO(path) as file:
            check_bytes(size := os.fstat(file.fileno()).st_size)
            return file.readall() if size else _read_file(file)  # a pipe has no size
    except FileNotFoundError:
        raise CaptureError(Failure.MISSING, "the file does not exist") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise CaptureError(Failure.UNREADABLE, reason) from None


def _read_file(file: IO[bytes]) -> bytes:
    if getattr(file, "closed", False) or not isinstance(file.read(0), bytes):
        raise InputError("An image's file object must be open in binary mode, as with 'rb'.")
    with contextlib.suppress(AttributeError, OSError):  # a stream cannot seek
        file.seek(0)
    content = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        check_bytes(content.tell() + len(chunk))
        content.write(chunk)
    return content.getvalue()


def _as_grey(image: np.ndarray, scale_of: Callable[[np.ndarray], GreyScale]) -> np.ndarray:
    if image.ndim not in (2, 3) or image.shape[2:] > (4,) or image.dtype.kind not in "uif":
        raise InputError(
            "An image is an array of numbers with shape (rows, columns) or (rows, columns, "
            f"channels), not {image.dtype} with shape {image.shape}."
        )
    if image.size == 0:
        raise CaptureError(Failure.TOO_SMALL, "the image has no pixels")
    check_size(*image.shape[:2])
    if image.ndim == 3:
        image = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    if image.dtype != np.uint8:
        image = scale_of(image).eight_bits(image)
    image = np.ascontiguousarray(image)
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
