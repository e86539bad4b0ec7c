import io
import os
import struct
import subprocess
import sys
import zlib
from concurrent.futures import CancelledError
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from codeformer_evidential.core.errors import InputError, MissingExtraError
from codeformer_evidential.media import PICTURE_SUFFIXES, as_picture, read_picture, to_uint8
from codeformer_evidential.media.colour import wide_gamut_profile
from codeformer_evidential.media.reading import stored_size

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (24, 40, 4), np.uint16)
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF"]


def encoded(format, image=None, **options):
    file = io.BytesIO()
    (image or Image.fromarray(RGB)).save(file, format, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Every file is called .jpg, so only its content can tell its format."""
    path = tmp_path_factory.mktemp("reading") / "写真 (фото) [1].jpg"

    def read(data, **options):
        path.write_bytes(data)
        return read_picture(path, **options)

    return read


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("format", "mode"),
    [(format, "RGB") for format in FORMATS]
    + [(format, mode) for format in ("PNG", "TIFF") for mode in ("1", "L", "LA", "P", "RGBA")]
    + [("JPEG", "L"), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("WEBP", "RGBA"), ("BMP", "P"), ("BMP", "1")],
)
def test_every_mode_gives_the_pixels_that_pillow_sees(read, format, mode):
    image = Image.fromarray(np.dstack([RGB, RGB[::-1, :, 0]]) if mode.endswith("A") else RGB)
    data = encoded(format, image.convert(mode))
    picture, expected = read(data), np.array(Image.open(io.BytesIO(data)).convert("RGBA"))
    np.testing.assert_allclose(picture.pixels, expected[..., :3], atol=mode == "CMYK")
    assert picture.grey == (mode in ("1", "L", "LA"))
    if mode.endswith("A"):
        np.testing.assert_array_equal(picture.alpha, expected[..., 3])
    else:
        assert picture.alpha is None


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_a_transparent_palette_entry_becomes_alpha(read, format):
    image = Image.fromarray(RGB).quantize(8)
    picture = read(encoded(format, image, transparency=3))
    np.testing.assert_array_equal(picture.alpha, np.where(np.array(image) == 3, 0, 255))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_orientation_is_applied_once_and_reset(read, format, orientation, mode):
    exif = Image.Exif()
    exif[274] = orientation
    image = Image.fromarray(RGB).convert(mode if format in ("PNG", "TIFF") else "RGB")
    data = encoded(format, image, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    for picture in read(data), as_picture(Image.open(io.BytesIO(data))):
        assert picture.size == ((24, 40) if orientation > 4 else (40, 24))
        np.testing.assert_array_equal(picture.pixels, expected)
        assert picture.metadata.orientation == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"compression": "lzw", "predictor": True},
        {"compression": "zstd", "tile": (16, 16)},
        {"planarconfig": "separate"},
    ],
)
def test_16_bit_tiff_is_exact_however_it_is_stored(read, options):
    stored = np.moveaxis(DEEP, -1, 0) if "planarconfig" in options else DEEP
    picture = read(tiff(stored, photometric="rgb", extrasamples=["unassalpha"], **options))
    np.testing.assert_array_equal(picture.channels(), DEEP)


def test_depth_comes_from_the_file_and_not_from_its_values(read):
    dark = read(tiff(DEEP[..., 0] >> 8))
    assert dark.pixels.dtype == np.uint16 and dark.pixels.max() <= 255
    assert to_uint8(dark.pixels).max() == 1


def test_the_samples_of_a_tiff_mean_what_it_declares(read):
    negative = read(tiff(DEEP[..., 0], photometric="miniswhite"))
    np.testing.assert_array_equal(negative.pixels[..., 1], 65535 - DEEP[..., 0])
    assert read(tiff(DEEP, photometric="rgb", extrasamples=["unspecified"])).alpha is None
    half = read(tiff(np.uint8([[[50, 0, 100, 100]]]), photometric="rgb", extrasamples=["assocalpha"]))
    assert half.channels().tolist() == [[[128, 0, 255, 100]]]
    twelve = read(tiff(np.uint16([[0, 1365, 4095, 0]]), bitspersample=12))
    assert twelve.pixels[0, :, 0].tolist() == [0, 21845, 65535, 0]


def test_10_bit_avif_is_widened_to_16(read):
    ten = DEEP[..., :3] >> 6
    picture = read(imagecodecs.avif_encode(ten, level=100, bitspersample=10, speed=10))
    np.testing.assert_allclose(picture.pixels, ten * (65535 / 1023), atol=0.5)


def test_to_uint8_rounds_to_the_nearest():
    every = np.arange(65536, dtype=np.uint16)
    np.testing.assert_array_equal(to_uint8(every), np.rint(every / 257))


def test_public_samples_match_pillow(data):
    paths = [path for kind in ("png", "jpeg", "webp", "tiff") for path in (data / "formats" / kind).iterdir()]
    paths = [path for path in paths if path.suffix != ".txt" and "cmyk" not in path.name]
    assert len(paths) == 16
    for path in paths:
        picture, image = read_picture(path), Image.open(path)
        assert (picture.pixels.dtype == np.uint16) == ("16" in path.name), path
        if image.mode.startswith("I;16"):
            np.testing.assert_array_equal(picture.pixels[..., 0], image)
            continue
        # Pillow keeps the high byte of 16-bit colour.
        alpha = np.full_like(picture.pixels[..., 0], np.iinfo(picture.pixels.dtype).max)
        ours = np.dstack([picture.pixels, alpha if picture.alpha is None else picture.alpha])
        np.testing.assert_array_equal(ours >> 8 * (ours.itemsize - 1), image.convert("RGBA"), path.name)


def test_a_phone_photo_is_upright_with_its_profile_and_date(data):
    pytest.importorskip("pillow_heif")
    picture = read_picture(data / "formats/heic/arrow.heic")
    assert picture.size == (3024, 4032) and picture.metadata.orientation == 1
    assert b"Display P3" in picture.profile
    exif = Image.Exif()
    exif.load(picture.metadata.exif_block())
    assert exif[271] == "Apple" and exif.get_ifd(34665)[36867].startswith("20")


def test_heic_without_its_extra_names_the_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(MissingExtraError, match=r"\[heic\]"):
        read(b"\0\0\0\x18ftypheic" + bytes(40))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "GIF", "AVIF"])
def test_a_second_frame_is_never_dropped_silently(read, format):
    with pytest.raises(InputError, match=r"it has 2 (frames|pages)"):
        read(encoded(format, save_all=True, append_images=[Image.fromarray(~RGB)]))


def test_previews_and_gain_maps_are_not_frames(read):
    plain = read(encoded("JPEG")).pixels
    phone = encoded("MPO", save_all=True, append_images=[Image.new("L", (20, 12))])
    np.testing.assert_array_equal(read(phone).pixels, plain)
    assert read(phone).notes == ()
    edited = phone[: phone.rindex(b"\xff\xd8\xff")]
    np.testing.assert_array_equal(read(edited).pixels, plain)

    file = io.BytesIO()
    with tifffile.TiffWriter(file) as scan:
        scan.write(RGB[::4, ::4], subfiletype=1)
        scan.write(RGB)
    np.testing.assert_array_equal(read(file.getvalue()).pixels, RGB)


@pytest.mark.parametrize("format", FORMATS)
@given(share=st.floats(0, 0.98))
def test_a_truncated_file_is_refused(read, format, share):
    data = encoded(format)
    with pytest.raises(InputError, match=r"^Cannot read 写真.*(truncated|empty|is not a JPEG)"):
        read(data[: int(len(data) * share)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", FORMATS)
@given(changes=st.dictionaries(st.integers(0, 300), st.integers(0, 255), min_size=1, max_size=3))
def test_a_damaged_header_gives_a_picture_or_one_line(read, format, changes):
    data = bytearray(encoded(format, exif=Image.Exif()))
    for at, value in changes.items():
        data[at] = value
    try:
        pixels = read(data, max_megapixels=1).pixels
    except InputError as error:
        assert str(error).startswith("Cannot read") and "\n" not in str(error)
    else:
        assert pixels.shape[2] == 3 and pixels.dtype in (np.uint8, np.uint16)


@pytest.mark.parametrize("format", FORMATS)
def test_the_pixel_limit_is_inclusive(tmp_path, format):
    (path := tmp_path / "a").write_bytes(encoded(format))
    assert stored_size(path, 0.00096) == (40, 24)
    with pytest.raises(InputError, match=r"40×24 pixels, above the limit.*--max-megapixels"):
        read_picture(path, 0.000959)


def test_a_huge_picture_is_refused_from_a_header_that_has_no_pixels_behind_it(read):
    header = b"IHDR" + struct.pack(">LL5B", 50_000, 40_000, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">L", zlib.crc32(header))
    jpeg = encoded("JPEG").replace(struct.pack(">BHH", 8, 24, 40), struct.pack(">BHH", 8, 40_000, 50_000))
    for data in png, jpeg:
        with pytest.raises(InputError, match="50000×40000 pixels, above the limit of 400 megapixels"):
            read(data)


def test_what_is_no_picture_is_refused_with_its_cause(tmp_path, read):
    for data, cause in {
        b"": "it is empty",
        b"<html>Not found</html>": "it is not a JPEG",
        tiff(np.zeros((4, 4), np.float32)): "its samples are float32",
    }.items():
        with pytest.raises(InputError, match=cause):
            read(data)
    os.mkfifo(tmp_path / "pipe.jpg")
    for name, cause in {"pipe.jpg": "not a regular file", "gone.jpg": "no such file", "": "a folder"}.items():
        with pytest.raises(InputError, match=cause):
            read_picture(tmp_path / name)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (RGB.astype(float), r"floats must lie in \[0, 1\]"),
        (RGB.astype(int), "its type is int64"),
        (RGB.transpose(2, 0, 1), r"its shape is \(3, 24, 40\)"),
        (RGB[:0], "it has no pixels"),
        (Image.new("F", (4, 4)), "does not say which value is white"),
        (b"\xff\xd8", "it is not a JPEG"),
        (7, "is a int"),
    ],
)
def test_an_ambiguous_object_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        as_picture(source)


@pytest.mark.parametrize("mode", ["LAB", "YCbCr"])
def test_tiff_in_another_colour_space_becomes_rgb(read, mode):
    orange = Image.new("RGB", (8, 8), (200, 120, 60))
    np.testing.assert_allclose(read(encoded("TIFF", orange.convert(mode))).pixels, orange, atol=2)


def test_heic_keeps_its_depth_and_alpha_and_reports_a_second_picture(read):
    heif = pytest.importorskip("pillow_heif").from_bytes("RGBA;16", (40, 24), DEEP.tobytes())
    lossless = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
    heif.save(file := io.BytesIO(), **lossless)
    np.testing.assert_array_equal(read(file.getvalue()).channels() >> 6, DEEP >> 6)
    heif.add_frombytes("RGB", (40, 24), RGB.tobytes())
    heif.save(file := io.BytesIO(), **lossless)
    with pytest.raises(InputError, match="it has 2 pictures"):
        read(file.getvalue())


def test_ordinary_faces_are_read_without_imagecodecs(tmp_path):
    for format in "PNG", "JPEG", "WEBP":
        (tmp_path / format).write_bytes(encoded(format))
    script = (
        "import sys; sys.modules['imagecodecs'] = None\n"
        "from codeformer_evidential.media import read_picture\n"
        "for path in sys.argv[1:]: sys.stdout.buffer.write(read_picture(path).pixels.tobytes())"
    )
    paths = list(tmp_path.iterdir())
    pixels = subprocess.check_output([sys.executable, "-c", script, *paths])
    assert pixels == b"".join(Image.open(path).tobytes() for path in paths)


def test_a_stereo_pair_gives_its_first_view_and_says_so(read):
    pair = read(encoded("MPO", save_all=True, append_images=[Image.fromarray(~RGB)]))
    np.testing.assert_array_equal(pair.pixels, read(encoded("JPEG")).pixels)
    assert "2 pictures of one size" in pair.notes[0]


def test_an_hdr_jpeg_gives_its_base_picture_and_claims_no_gain_map(read):
    linear = np.dstack([(RGB / 255) ** 2.2 * 4, np.ones(RGB.shape[:2])]).astype(np.float16)
    picture = read(data := imagecodecs.ultrahdr_encode(linear))
    np.testing.assert_array_equal(picture.pixels, Image.open(io.BytesIO(data)))
    assert b"GainMap" not in picture.metadata.xmp and b"hdrgm" not in picture.metadata.xmp


JPEGS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True, "subsampling": 0}]


@pytest.mark.parametrize("options", JPEGS)
@pytest.mark.parametrize("trailer", [b"", b"\xff", bytes(100), b"\0\0SEFH\xff\xda\x01\xff\xc0\0\x02SEFT"])
def test_a_jpeg_that_lacks_only_its_end_marker_is_read(read, options, trailer):
    whole = encoded("JPEG", **options)
    np.testing.assert_array_equal(read(whole[:-2] + trailer).pixels, Image.open(io.BytesIO(whole)))


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_that_lacks_pixels_is_refused_wherever_it_ends(read, options):
    whole = encoded("JPEG", Image.fromarray(RGB[:, :16]), **options)
    for end in range(whole.index(b"\xff\xda"), len(whole) - 4):
        with pytest.raises(InputError, match="truncated"):
            read(whole[:end])
    # As a recovery program closes what it has found. Between two scans, that would make a valid file.
    for scan in whole.index(b"\xff\xda"), whole.rindex(b"\xff\xda"):
        with pytest.raises(InputError, match="truncated"):
            read(whole[: (scan + len(whole)) // 2] + b"\xff\xd9")


def without_extra_samples(array):
    data = tiff(array, photometric="rgb" if array.shape[2] == 4 else "minisblack", extrasamples=[0])
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        at = file.pages[0].tags["ExtraSamples"].offset
    return data[:at] + (337).to_bytes(2, "little") + data[at + 2 :]


@pytest.mark.parametrize("colours", [1, 3])
def test_an_undeclared_extra_channel_gets_a_note(read, colours):
    infrared = read(without_extra_samples(np.dstack([RGB[..., :colours], RGB[..., 0] // 8 + 160])))
    assert infrared.alpha is None and "infrared" in infrared.notes[0] and "left out" in infrared.notes[0]
    cut_out = read(without_extra_samples(np.dstack([RGB[..., :colours], alpha := RGB[..., 0] // 128 * 255])))
    np.testing.assert_array_equal(cut_out.alpha, alpha)
    assert "taken as transparency" in cut_out.notes[0]


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("array", [RGB, RGB[:15, :20], RGB[:16, :16, 0], RGB[:, :33, :2], DEEP])
def test_jpeg_xl_is_exact_and_its_size_is_known_from_the_header(read, tmp_path, array, container):
    data = imagecodecs.jpegxl_encode(array.copy(), lossless=True, effort=1, usecontainer=container)
    np.testing.assert_array_equal(read(data).channels(), np.atleast_3d(array), strict=True)
    with pytest.raises(InputError, match=f"{array.shape[1]}×{array.shape[0]} pixels, above"):
        read(data, max_megapixels=1e-4)
    with pytest.raises(InputError, match="truncated"):
        read(data[:-9])


def test_jpeg_xl_of_10_bits_is_widened_and_an_animation_refused(read):
    ten = DEEP[..., :3] >> 6
    picture = read(imagecodecs.jpegxl_encode(ten, lossless=True, effort=1, bitspersample=10))
    np.testing.assert_allclose(picture.pixels, ten * (65535 / 1023), atol=0.5)
    with pytest.raises(InputError, match="it is an animation"):
        read(imagecodecs.jpegxl_encode(np.stack([RGB, ~RGB]), effort=1))


def test_jpeg_xl_keeps_its_turn_captions_and_colours_or_says_why_not(read):
    """The samples are one colour, 40×24 as stored, and were written by cjxl 0.7."""
    files = {path.stem: path.read_bytes() for path in Path(__file__).with_name("jxl").iterdir()}
    with pytest.raises(InputError, match="lossy and has an ICC profile"):
        read(files.pop("lossy-icc"))
    pictures = {name: read(data) for name, data in files.items()}
    for name, picture in pictures.items():
        np.testing.assert_allclose(picture.pixels[5, 5], (200, 100, 50), atol=1)
        assert picture.size == ((24, 40) if name.startswith("turned") else (40, 24))
        assert bool(picture.notes) == (name == "lossless-icc")
    assert b"Somebody" in pictures["turned-jpeg"].metadata.exif_block()
    assert pictures["p3"].profile == wide_gamut_profile(12)
    assert pictures["pq"].metadata.png_colour == ((b"cICP", b"\x09\x10\0\x01"),)


@pytest.mark.parametrize("format", ["JPEG", "TIFF", "PNG"])
def test_reading_reports_its_progress_and_can_be_stopped(read, format):
    def stop(done, total):
        assert 0 <= done < total == len(data)
        raise CancelledError

    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    data = encoded(
        format, Image.fromarray(noise), **({"compression": "tiff_lzw"} if format == "TIFF" else {})
    )
    with pytest.raises(CancelledError):
        read(data, advance=stop)


def test_a_png_may_lack_its_end_marker_but_no_chunk_of_pixels(read):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    whole = encoded("PNG", Image.fromarray(noise))
    np.testing.assert_array_equal(read(whole[:-12]).pixels, noise)
    with pytest.raises(InputError, match="truncated"):
        read(whole[: whole.rindex(b"IDAT") - 4])


def test_an_arithmetic_jpeg_is_read():
    """`jpegtran -arithmetic` wrote it."""
    picture = read_picture(Path(__file__).with_name("arithmetic.jpg"))
    np.testing.assert_allclose(picture.pixels, np.broadcast_to((200, 100, 50), (24, 40, 3)), atol=2)


def test_bytes_are_read_as_their_file_is(data):
    for path in (
        path for kind in ("tiff", "webp", "jpeg", "heic") for path in (data / "formats" / kind).iterdir()
    ):
        if path.suffix in PICTURE_SUFFIXES:
            np.testing.assert_array_equal(as_picture(path.read_bytes()).pixels, read_picture(path).pixels)
