import io
import tracemalloc
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import fvtoolkit as fv
from fvtoolkit.storage import decoders
from fvtoolkit.storage.images import grey_levels, is_single_source, read_image, to_grey


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def largest_error(source, image):
    return np.abs(read_image(source) - image.astype(int)).max()


def shuffled_palette(image):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    picture = Image.fromarray(np.argsort(order).astype(np.uint8)[image]).convert("P")
    picture.putpalette(np.repeat(order, 3).tolist())
    return picture


FORMS = {
    "grey": Image.fromarray,
    "rgb": lambda image: Image.fromarray(image).convert("RGB"),
    "rgba": lambda image: Image.fromarray(image).convert("RGBA"),
    "grey-alpha": lambda image: Image.fromarray(image).convert("LA"),
    "palette": shuffled_palette,
    "16": lambda image: Image.fromarray(image * np.uint16(257)),
    "12-shifted": lambda image: Image.fromarray(image * np.uint16(16)),
    "12-scaled": lambda image: Image.fromarray(np.round(image * (4095 / 255)).astype(np.uint16)),
    "10": lambda image: Image.fromarray(image * np.uint16(4)),
    "float": lambda image: Image.fromarray(image / np.float32(255)),
}


@pytest.mark.parametrize(
    ("form", "suffix"),
    [(form, "png") for form in FORMS if form != "float"]
    + [(form, "BMP") for form in ("grey", "rgb", "rgba", "palette")]
    + [(form, "tif") for form in ("grey", "rgb", "rgba", "palette", "16", "12-shifted", "float")]
    + [("grey", "pgm"), ("16", "pgm")],
)
def test_lossless_files_give_the_same_pixels(image, tmp_path, form, suffix):
    path = tmp_path / f"指静脉 é.{suffix}"
    FORMS[form](image).save(path)
    assert np.array_equal(read_image(path), image)


def test_twelve_bit_colour_keeps_its_detail(image, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([image * np.uint16(16)] * 3))
    assert np.array_equal(read_image(tmp_path / "a.png"), image)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(image, kind, orientation):
    picture = Image.fromarray(image[::4, ::4])
    stored = Image.fromarray(read_image(encoded(picture, kind)))
    exif = stored.getexif()
    exif[0x0112] = orientation
    expected = ImageOps.exif_transpose(stored)
    assert np.array_equal(read_image(encoded(picture, kind, exif=exif)), expected)


def test_arrays_of_any_type_give_the_same_pixels(image):
    for array in (
        image / 255,
        image.astype("f4"),
        image.astype(int),
        image[..., None],
        image * 257.0,
    ):
        assert np.abs(read_image(array) - image.astype(int)).max() == 0


@pytest.mark.parametrize("kind", ["PNG", "BMP", "JPEG", "TIFF", "PPM", "WEBP"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9])
def test_truncated_files_are_unreadable(image, tmp_path, kind, share):
    whole = io.BytesIO()
    Image.fromarray(image).save(whole, kind)
    (tmp_path / "a").write_bytes(whole.getvalue()[: int(share * whole.tell())])
    with pytest.raises(fv.CaptureError, match="unreadable"):
        read_image(tmp_path / "a")


@pytest.mark.parametrize("side", [7500, 11000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "a.pgm").write_text(f"P5 {side} {side} 255\n")
    with pytest.raises(fv.CaptureError, match="too-large"):
        read_image(tmp_path / "a.pgm")


def test_wrong_sources_are_named(tmp_path):
    with pytest.raises(fv.CaptureError, match="missing"):
        read_image(tmp_path / "absent.png")
    with pytest.raises(fv.CaptureError, match="directory"):
        read_image(tmp_path)
    for source in np.zeros(5), np.zeros((3, 40, 40)), None:
        with pytest.raises(fv.InputError, match="shape"):
            read_image(source)


def test_webp_is_read(image, tmp_path):
    Image.fromarray(image).save(tmp_path / "a.webp", lossless=True)
    assert np.array_equal(read_image(tmp_path / "a.webp"), image)


def with_strays(pixels, *values):
    pixels = pixels.copy()
    for number, value in enumerate(values):
        pixels[9 + 5 * number, 11::40] = value
    return pixels


@pytest.mark.parametrize("step", [1, 2, 4, 16, 64, 256, 257, 1023 / 255, 4095 / 255, 16383 / 255])
@pytest.mark.parametrize("dimming", [1, 5])
def test_widened_data_give_their_pixels_despite_hot_ones(image, step, dimming):
    image = image // dimming
    deep = np.rint(image * float(step)).astype(np.uint16)
    assert np.array_equal(read_image(deep), image)
    hot = with_strays(deep, 65535)
    assert np.array_equal(read_image(hot)[hot == deep], image[hot == deep])


DEEP = {
    "dim": lambda x: with_strays(np.rint(1.5 * x).astype("u2"), 4095),
    "10 bits": lambda x: with_strays(np.rint(4 * x).astype("u2"), 65535),
    "11 bits": lambda x: with_strays(np.rint(7 * x).astype("u2"), 65535, 30000),
    "offset": lambda x: with_strays(np.rint(3 * x + 20000).astype("u2"), 65535, 0),
    "signed": lambda x: np.rint(16 * x - 2048).astype("i2"),
    "32 bits": lambda x: with_strays(np.rint(5000 * x).astype("u4"), 2**32 - 1),
    "dim floats": lambda x: with_strays(x.astype("f4") / 9000, 1, 3e38, np.nan, -np.inf),
}


@pytest.mark.parametrize("form", DEEP.values(), ids=DEEP)
def test_deep_data_keep_their_precision(image, form):
    exact = (image + np.random.default_rng(0).uniform(-0.5, 0.5, image.shape)).clip(0)
    content = tiff(form(exact))
    assert len(np.unique(read_image(content))) > 0.9 * len(np.unique(image))
    clean = fv.extract(image)
    assert fv.compare(fv.extract(content), clean) > 0.95 * fv.compare(clean, clean)


def test_well_exposed_deep_data_lose_only_their_low_bits(image):
    low_bits = np.random.default_rng(0).integers(16, size=image.shape, dtype=np.uint16)
    assert np.array_equal(read_image(image * np.uint16(16) + low_bits), image)


@pytest.mark.parametrize(
    ("level", "failure"), [(3, "blank"), (20000, "blank"), (4095, "saturated")]
)
def test_an_empty_deep_frame_is_not_stretched(level, failure):
    noise = np.random.default_rng(0).integers(3, size=(240, 320))
    with pytest.raises(fv.CaptureError, match=failure):
        fv.preprocess(np.minimum(level + noise, 4095 if level == 4095 else 65535).astype("u2"))


@pytest.mark.parametrize("white", [1, 255])
def test_the_extractors_images_are_not_stretched(white):
    dim = np.random.default_rng(0).uniform(0.1, 0.2, (40, 40))
    assert np.allclose(grey_levels(dim * white), dim * 255)
    assert np.array_equal(to_grey(dim * white), np.rint(dim * 255))


def colour(grey, *more):
    return np.dstack([grey, grey, grey, *more])


def faint(grey):
    return np.random.default_rng(0).integers(256, size=grey.shape, dtype=grey.dtype)


TIFFS = {
    "white is zero": lambda x: tiff(~x, photometric="miniswhite"),
    "white is zero, 16": lambda x: tiff(~(x * np.uint16(16)), photometric="miniswhite"),
    "white is zero, float": lambda x: tiff(1 - x / 255, photometric="miniswhite"),
    "planar": lambda x: tiff(np.stack([x * np.uint16(16)] * 3), photometric="rgb", planarconfig=2),
    "alpha": lambda x: tiff(colour(x, faint(x)), photometric="rgb", extrasamples=[2]),
    "multiplied by alpha": lambda x: tiff(
        colour(x * np.uint16(16), np.full(x.shape, 2**14, "u2")), extrasamples=[1]
    ),
    "grey and alpha": lambda x: tiff(np.dstack([x, faint(x)]), extrasamples=[2]),
    "cmyk": lambda x: tiff(colour(~x, x * 0), photometric="separated"),
    "big-endian tiles": lambda x: tiff(x * np.uint16(64), byteorder=">", tile=(64, 64)),
    "32": lambda x: tiff(x * np.uint32(0x01010101), bigtiff=True),
    "float": lambda x: tiff(x / np.float32(255), compression="zlib", predictor=True),
    "half": lambda x: tiff((x / 255).astype("f2")),
    "pages": lambda x: tiff(np.stack([x, ~x, ~x]), photometric="minisblack"),
} | {
    codec: lambda x, codec=codec: tiff(x * np.uint16(16), compression=codec)
    for codec in ("zstd", "lzma", "lzw", "packbits")
}


@pytest.mark.parametrize("form", TIFFS.values(), ids=TIFFS)
def test_every_kind_of_tiff_gives_the_same_pixels(image, form):
    assert largest_error(form(image), image) == 0


def test_sixteen_bit_png_with_alpha_keeps_its_detail(image):
    deep = image * np.uint16(4)
    for pixels in colour(deep, faint(deep)), np.dstack([deep, faint(deep)]):
        assert largest_error(imagecodecs.png_encode(pixels), image) == 0


@pytest.mark.parametrize("white", [63, 100, 255, 256, 1000, 1023, 4095, 5000, 65535])
@pytest.mark.parametrize("kind", ["P2", "P5", "P6"])
def test_pgm_may_have_any_maxval(image, white, kind):
    image = image[::4, ::4]
    samples = np.rint(image * (white / 255)).astype(">u2" if white > 255 else "u1")
    body = {
        "P2": " ".join(map(str, samples.flat)).encode(),
        "P5": samples.tobytes(),
        "P6": samples.repeat(3).tobytes(),
    }[kind]
    header = f"{kind}\n# 1 2\n{image.shape[1]} {image.shape[0]}\n{white}\n".encode()
    assert largest_error(header + body, image) <= (2 if white < 255 else int(kind == "P2"))


@pytest.mark.parametrize("mode", sorted(set(Image.MODES) - {"1"}))
def test_a_pillow_image_may_have_any_mode(image, mode):
    if mode.startswith("I;16"):
        deep = (image * np.uint16(16)).astype(">u2" if mode == "I;16B" else "<u2")
        picture = Image.frombytes(mode, image.shape[::-1], deep.tobytes())
    else:
        step = {"La": "LA", "RGBa": "RGBA", "LAB": "RGB"}.get(mode, "L")
        picture = Image.fromarray(image).convert(step).convert(mode)
    assert largest_error(picture, image) <= (mode == "LAB")


class Stream:
    """Like a socket, it cannot seek and returns less than was asked for."""

    def __init__(self, content):
        self.file = io.BytesIO(content)

    def read(self, size):
        return self.file.read(min(size, 1000))


def test_bytes_and_file_objects_are_single_sources(image):
    content = encoded(Image.fromarray(image), "PNG")
    (written := io.BytesIO()).write(content)
    for source in content, bytearray(content), memoryview(content), written, Stream(content):
        assert is_single_source(source)
        assert largest_error(source, image) == 0
    assert not written.closed
    assert all(map(is_single_source, ["a.png", image, Image.fromarray(image)]))
    assert not any(map(is_single_source, [[content], (image,), iter(["a.png"])]))
    with pytest.raises(fv.InputError, match="binary"):
        read_image(io.StringIO("P2"))


def test_a_damaged_file_is_refused_by_name(image, tmp_path):
    (path := tmp_path / "a.png").write_bytes(encoded(Image.fromarray(image), "PNG")[:2000])
    with path.open("rb") as file, Image.open(path) as picture:
        for source in path, file, picture:
            with pytest.raises(fv.CaptureError, match=r"unreadable: .*a\.png: .* PNG"):
                read_image(source)


@pytest.mark.parametrize("options", [{}, {"optimize": True, "quality": 95}])
def test_a_jpeg_with_zeroed_bytes_is_unreadable(image, options, capfd):
    content = encoded(Image.fromarray(image), "JPEG", **options)
    for start in range(1000, len(content) - 600, len(content) // 100):
        with pytest.raises(fv.CaptureError, match="unreadable"):
            read_image(content[:start] + bytes(512) + content[start + 512 :])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_zeros_that_belong_in_a_jpeg_are_no_damage(image, options):
    picture = Image.fromarray(np.pad(image, ((200, 200), (0, 0))))
    content = encoded(picture, "JPEG", comment=bytes(200), **options)
    assert largest_error(content + bytes(200), np.asarray(Image.open(io.BytesIO(content)))) == 0


def test_a_tiff_with_an_empty_strip_is_unreadable(image):
    file = io.BytesIO(tiff(image, rowsperstrip=16, compression="zlib"))
    with tifffile.TiffFile(file) as opened:
        counts = opened.pages.first.tags["StripByteCounts"]
        counts.overwrite((0, *counts.value[1:]))
    with pytest.raises(fv.CaptureError, match="missing"):
        read_image(file)


def bombs():
    small = Image.new("L", (16, 16))
    png = bytearray(encoded(small, "PNG"))
    png[16:24] = (30_000).to_bytes(4) * 2
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    yield png
    yield encoded(small, "JPEG").replace(b"\x08\0\x10\0\x10", b"\x08\x70\0\x70\0")
    yield encoded(small, "BMP").replace(b"\x10\0\0\0" * 2, b"\0\x70\0\0" * 2)
    for tags in ("ImageWidth", "ImageLength"), ("TileWidth", "TileLength"):
        file = io.BytesIO(tiff(np.asarray(small), tile=(16, 16), compression="zlib"))
        with tifffile.TiffFile(file) as opened:
            for tag in tags:
                opened.pages.first.tags[tag].overwrite(32_000)
        yield file


def test_huge_files_and_bombs_are_refused_without_being_loaded(tmp_path):
    with (tmp_path / "a.bmp").open("wb") as file:
        file.truncate(decoders.MAX_BYTES + 1)
    sources = [tmp_path / "a.bmp", *bombs()]
    tracemalloc.start()
    try:
        for source in sources:
            with pytest.raises(fv.CaptureError, match=r"too-large.* over (256 MiB|50,000,000)"):
                read_image(source)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_stream_is_read_no_further_than_the_limit(monkeypatch):
    monkeypatch.setattr(decoders, "MAX_BYTES", 5000)
    with pytest.raises(fv.CaptureError, match="too-large"):
        read_image(stream := Stream(bytes(100_000)))
    assert stream.file.tell() == 6000


@pytest.mark.parametrize("columns", [40, 41, 42, 43])  # rows are padded to four bytes
@pytest.mark.parametrize("top_down", [False, True])
def test_a_colour_bmp_file_is_read_as_pillow_reads_it(columns, top_down):
    pixels = np.random.default_rng(0).integers(0, 256, (33, columns, 3), np.uint8)
    content = bytearray(encoded(Image.fromarray(pixels), "BMP"))
    content[22:26] = (-33 if top_down else 33).to_bytes(4, "little", signed=True)
    assert np.array_equal(decoders.decode(bytes(content)), Image.open(io.BytesIO(content)))
    with pytest.raises(fv.CaptureError, match="cannot decode"):
        read_image(content[:-9])
