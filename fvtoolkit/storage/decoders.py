"""Decode the bytes of an image file, with one decoder for each format.

Pillow cuts 16-bit colour to 8 bits, misreads several kinds of TIFF and accepts damaged JPEG data,
so PNG, binary PGM, TIFF and JPEG have other decoders. The size of an image is checked before its
pixels are decoded.
"""

import contextlib
import io
import logging
import math
import re
import struct
from collections.abc import Callable, Iterator

import cv2
import imagecodecs
import numpy as np
import simplejpeg  # type: ignore[import-untyped]
from PIL import (
    BmpImagePlugin,
    ExifTags,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    WebPImagePlugin,
)

from fvtoolkit.errors import CaptureError, Failure

MAX_PIXELS = 50_000_000
MAX_BYTES = 256 * 2**20

# The Pillow modes whose arrays do not hold grey or RGB values, and the mode to convert each to.
_CONVERSIONS = {"1": "L", "La": "LA"} | dict.fromkeys(
    ("P", "PA", "RGBa", "CMYK", "YCbCr", "HSV", "LAB"), "RGBA"
)
_JPEG_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)  # marker and length
_PNG_SIZE_AT = 16
_ZEROED = bytes(64)
_PNM_HEADER = re.compile(rb"P([56])" + rb"(?:\s|#[^\r\n]*+)++(\d++)" * 3 + rb"\s")

# Without a handler, Python prints these libraries' remarks, which do not name the file.
for _library in "imagecodecs", "tifffile":
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode(content: bytes) -> np.ndarray:
    """Return a file's pixels at their full depth, oriented, as grey or RGB with optional alpha."""
    for signature, name, decoder in _FORMATS:
        if re.match(signature, content, re.DOTALL):
            with _refusing_damage(f"{name} file"):
                return decoder(content)
    raise CaptureError(Failure.UNREADABLE, "not a BMP, PNG, JPEG, PGM, TIFF or WebP image")


def decode_own_png(content: bytes) -> np.ndarray:
    """Decode a PNG file that the toolkit has written, which has no metadata to check or apply."""
    with _refusing_damage("PNG file"):
        check_size(*struct.unpack_from(">II", content, _PNG_SIZE_AT)[::-1])
        return imagecodecs.png_decode(content)


def pillow_pixels(picture: Image.Image) -> np.ndarray:
    """Return the pixels of a Pillow image in any mode, as grey or RGB with optional alpha."""
    check_size(picture.height, picture.width)
    with _refusing_damage(f"{picture.format} file" if picture.format else "image"):
        mode = _CONVERSIONS.get(picture.mode)
        return np.array(picture.convert(mode) if mode else picture)


def check_size(rows: int, columns: int) -> None:
    """Refuse an image that has too many pixels."""
    if rows * columns > MAX_PIXELS:
        raise CaptureError(Failure.TOO_LARGE, f"{columns}x{rows} is over {MAX_PIXELS:,} pixels")


def check_bytes(count: int) -> None:
    """Refuse a file, or its decoded content, that would take too much memory."""
    if count > MAX_BYTES:
        raise CaptureError(Failure.TOO_LARGE, f"the image takes over {MAX_BYTES // 2**20} MiB")


@contextlib.contextmanager
def _refusing_damage(what: str) -> Iterator[None]:
    try:
        yield
    except CaptureError:
        raise
    except (MemoryError, Image.DecompressionBombError):
        raise CaptureError(Failure.TOO_LARGE, f"this {what} takes too much memory") from None
    except Exception as error:  # damaged data makes decoders raise almost any type
        raise CaptureError(Failure.UNREADABLE, f"cannot decode this {what} ({error})") from error


def _bmp(content: bytes) -> np.ndarray:
    picture = BmpImagePlugin.BmpImageFile(io.BytesIO(content))
    _, _, start, layout = picture.tile[0]
    if not isinstance(layout, tuple) or layout[0] != "BGR":
        return pillow_pixels(picture)
    # Several databases hold such plain rows, which Pillow would copy three times over.
    (columns, rows), (_, pitch, direction) = picture.size, layout
    check_size(rows, columns)
    stored = np.ndarray((rows, columns, 3), np.uint8, content, start, (pitch, 3, 1))
    pixels = cv2.cvtColor(stored, cv2.COLOR_BGR2RGB)
    return cv2.flip(pixels, 0, pixels) if direction < 0 else pixels


def _webp(content: bytes) -> np.ndarray:
    picture = WebPImagePlugin.WebPImageFile(io.BytesIO(content))
    return _upright(pillow_pixels(picture), _exif_orientation(picture))


def _png(content: bytes) -> np.ndarray:
    header = PngImagePlugin.PngImageFile(io.BytesIO(content))
    check_size(header.height, header.width)
    header.verify()  # the checksum of every chunk, to the end of the file
    return _upright(imagecodecs.png_decode(content), _exif_orientation(header))


def _jpeg(content: bytes) -> np.ndarray:
    check_size(*simplejpeg.decode_jpeg_header(content)[:2])
    header = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    pixels = simplejpeg.decode_jpeg(content, "GRAY" if header.mode == "L" else "RGB", strict=True)
    if "progressive" not in header.info and _has_zeroed_data(content):
        raise ValueError("part of its data is zeroed")
    return _upright(pixels, _exif_orientation(header))


def _has_zeroed_data(jpeg: bytes) -> bool:
    """Find a run of zeros in a sequential JPEG file, which the decoder notices only by chance.

    A flat area is coded as zeros only if the first Huffman code of its table means "end of block".
    """
    at = 0
    first_symbols: dict[int, bytes] = {}
    while segment := _JPEG_SEGMENT.search(jpeg, at):
        at = segment.start(2) + int.from_bytes(segment[2])
        body = jpeg[segment.end() : at]
        if segment[1] == b"\xda":  # the scan, whose header gives the AC table of the luminance
            scan = _JPEG_SEGMENT.split(jpeg[at:], maxsplit=1)[0].partition(b"\xff\xd9")[0]
            return first_symbols.get(0x10 | body[2] & 0x0F) != b"\0" and _ZEROED in scan
        while segment[1] == b"\xc4" and body:  # tables: a name, 16 counts, then the symbols
            first_symbols[body[0]] = body[17:18]
            body = body[17 + sum(body[1:17]) :]
    return False


def _other_pnm(content: bytes) -> np.ndarray:
    return pillow_pixels(PpmImagePlugin.PpmImageFile(io.BytesIO(content)))


def _binary_pnm(content: bytes) -> np.ndarray:
    header = _PNM_HEADER.match(content)
    if not header:
        raise ValueError("the header is incomplete")
    kind, columns, rows, white = map(int, header.groups())
    check_size(rows, columns)
    shape = rows, columns, 1 if kind == 5 else 3
    samples = np.frombuffer(content, ">u2" if white > 255 else "u1", math.prod(shape), header.end())
    return _scaled_to_white(samples.reshape(shape).copy(), white)


def _tiff(content: bytes) -> np.ndarray:
    import tifffile  # slow to import, and few databases use TIFF

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        check_size(page.imagelength, page.imagewidth)
        check_bytes(max(page.nbytes, math.prod(page.chunks) * page.bitspersample // 8))
        # tifffile would fill in whatever is missing.
        segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if len(segments) < math.prod(page.chunked) or not all(
            0 < start < start + length <= len(content) for start, length in segments
        ):
            raise ValueError("part of the image is missing")
        # The axes are planes, depth, rows, columns and interleaved samples.
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        pixels = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        white = 1 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
        if page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
            pixels = _without_alpha(pixels, page.samplesperpixel - len(page.extrasamples), white)
        match tifffile.PHOTOMETRIC(page.photometric).name:
            case "PALETTE":
                colours = np.asarray(page.colormap).T
                # The standard asks for 16-bit colours, but some programs write 8-bit ones.
                colours = colours >> 8 if colours.max() > 255 else colours
                pixels, white = colours.astype(np.uint8).take(pixels[..., 0], axis=0), 255
            case "MINISWHITE":
                grey = pixels[..., 0]
                pixels = ~grey if grey.dtype.kind == "i" else white - grey
            case "SEPARATED":  # CMYK
                light = (white - pixels[..., :3]) * (1 - pixels[..., 3:4] / np.float32(white))
                pixels = light.astype(pixels.dtype)
            case "RGB":
                pixels = pixels[..., :3]
            case "YCBCR" if page.compression in (6, 7) and len(planes) == 1:
                pass  # the JPEG codec has converted it to RGB
            case _:  # the first sample is grey or lightness
                pixels = pixels[..., 0]
        return _upright(_scaled_to_white(pixels, white), page.tags.valueof("Orientation"))


def _without_alpha(pixels: np.ndarray, channels: int, white: int) -> np.ndarray:
    """Undo the multiplication of the colour channels by the alpha channel that follows them."""
    alpha = pixels[..., channels, None] / np.float32(white)
    colours = pixels[..., :channels] / np.where(alpha > 0, alpha, 1)
    return colours if white == 1 else np.rint(colours).clip(0, white).astype(pixels.dtype)


def _scaled_to_white(samples: np.ndarray, white: int) -> np.ndarray:
    """Scale integers to 0..255, unless `white` is the top of a range of 8 or more whole bits."""
    if samples.dtype.kind == "f" or (white >= 255 and (white + 1).bit_count() == 1):
        return samples
    levels = samples * np.float32(255 / white)
    return levels if white > 255 else np.rint(levels).clip(0, 255).astype(np.uint8)


def _exif_orientation(picture: Image.Image) -> int | None:
    exif = Image.Exif()  # `getexif` would decode a PNG file a second time
    with contextlib.suppress(Exception):  # damaged metadata does not spoil the pixels
        exif.load(picture.info.get("exif", b""))
        return exif.get(ExifTags.Base.Orientation)
    return None


def _upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply the orientation tag that EXIF and TIFF share, which runs from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


_FORMATS: tuple[tuple[bytes, str, Callable[[bytes], np.ndarray]], ...] = (
    (rb"BM", "BMP", _bmp),
    (rb"\x89PNG", "PNG", _png),
    (rb"\xff\xd8", "JPEG", _jpeg),
    (rb"II[*+]\0|MM\0[*+]", "TIFF", _tiff),
    (rb"P[56]", "PGM or PPM", _binary_pnm),
    (rb"P[1-4f]", "PGM or PPM", _other_pnm),
    (rb"RIFF....WEBP", "WebP", _webp),
)
