import io
import json
import shutil
import subprocess
from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin
from skimage.color import deltaE_cie76, rgb2lab

from codeformer_evidential.core.errors import InputError, OutputError, SettingsError
from codeformer_evidential.media import Picture, as_picture, encode_picture, read_picture, write_picture
from codeformer_evidential.media.writing import write_into

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
OUTPUTS = ["png", "tiff", "webp", "jpg"]
CAPTION, DATE, KEYWORD = "Бабушка & Zoë, Köln", "1931:06:14 10:30:00", "wedding"
PROFILE = imagecodecs.cms_profile("adobergb")
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6" '
    b'tiff:ImageWidth="40" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/></rdf:RDF></x:xmpmeta>'
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("writing")


@pytest.fixture(scope="module")
def catalogued(folder):
    """A sideways JPEG with EXIF, XMP, IPTC and a comment, as a cataloguing program leaves it."""
    exif = Image.Exif()
    exif.update({270: CAPTION.encode(), 274: 6})
    exif.get_ifd(34665)[36867] = DATE
    exif.get_ifd(34853).update({1: "N", 2: (50.0, 56.0, 0.0)})
    iptc = b"\x1c\x02\x19\0\x07" + KEYWORD.encode()
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(iptc).to_bytes(4) + iptc
    Image.fromarray(RGB).save(
        path := folder / "catalogued.jpeg",
        exif=exif,
        xmp=XMP,
        dpi=(300, 600),
        icc_profile=PROFILE,
        comment="Box 12",
        extra=b"\xff\xed" + (len(block) + 2).to_bytes(2) + block,
    )
    assert IptcImagePlugin.getiptcinfo(Image.open(path)) == {(2, 25): KEYWORD.encode()}
    return read_picture(path)


@pytest.mark.parametrize("format", ["png", "tiff"])
@given(
    arrays(
        st.sampled_from([np.uint8, np.uint16]),
        st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4)),
    )
)
def test_any_depth_and_channels_survive_exactly(folder, format, channels):
    write_picture(as_picture(channels), path := folder / f"any.{format}")
    np.testing.assert_array_equal(read_picture(path).channels(), channels, strict=True)


@pytest.mark.parametrize("format", ["png", "tiff"])
def test_opencv_reads_our_16_bit_ramp(format):
    ramp = np.arange(300 * 400 * 3).astype(np.uint16).reshape(300, 400, 3)
    data = np.frombuffer(encode_picture(Picture(ramp), format), np.uint8)
    np.testing.assert_array_equal(cv2.imdecode(data, cv2.IMREAD_UNCHANGED)[..., ::-1], ramp, strict=True)


@pytest.mark.parametrize("shape", [(600, 600, 4), (140_000, 1, 1), (3, 70_000, 2)])
def test_pillow_reads_a_png_of_many_strips(shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.testing.assert_array_equal(
        np.atleast_3d(Image.open(io.BytesIO(encode_picture(as_picture(noise))))), noise
    )


def test_webp_is_lossless_under_transparency_too():
    rgba = np.dstack([RGB, RGB[..., 0] // 128 * 255])
    np.testing.assert_array_equal(Image.open(io.BytesIO(encode_picture(as_picture(rgba), "webp"))), rgba)


@pytest.mark.parametrize("format", OUTPUTS)
def test_the_catalogue_entry_reaches_every_format(catalogued, format):
    data = encode_picture(catalogued, format)
    image = Image.open(io.BytesIO(data))
    exif = image.getexif()
    assert image.size == (24, 40) and exif[274] == 1
    assert (exif[282], exif[283]) == (600, 300)
    assert exif[270].encode("latin-1").decode() == CAPTION
    assert exif.get_ifd(34665)[36867] == DATE and exif.get_ifd(34853)[2] == (50, 56, 0)
    assert image.info["icc_profile"] == PROFILE
    assert b'Rating="4"' in data and b'Orientation="1"' in data and b"ImageWidth" not in data
    assert b"Box 12" in data


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is absent")
def test_exiftool_finds_every_field_and_no_fault(catalogued, folder):
    paths = [folder / f"entry.{format}" for format in OUTPUTS]
    for path in paths:
        write_picture(catalogued, path)
    for tags in json.loads(subprocess.check_output(["exiftool", "-json", *paths])):
        assert not {"Warning", "Error"} & tags.keys(), tags
        assert (tags["ImageDescription"], tags["DateTimeOriginal"], tags["Rating"]) == (CAPTION, DATE, 4)
        assert KEYWORD in (tags.get("Keywords"), tags.get("Subject"))
        assert "Box 12" in (tags.get("Comment"), tags.get("UserComment"))


@pytest.mark.parametrize("format", ["png", "tiff", "jpg"])
def test_a_second_pass_keeps_the_metadata(catalogued, folder, format):
    write_picture(catalogued, path := folder / f"again.{format}")
    again, first = read_picture(path).metadata, catalogued.metadata
    assert (again.icc, again.iptc, again.dpi) == (first.icc, first.iptc, (600, 300))
    assert again.exif.tags[34665].items() >= first.exif.tags[34665].items()


@pytest.mark.parametrize("format", OUTPUTS)
def test_stripping_leaves_only_the_profile(catalogued, format):
    data = encode_picture(replace(catalogued, metadata=catalogued.metadata.stripped()), format)
    for text in CAPTION, DATE, KEYWORD, KEYWORD.encode().hex(), "Box 12", "Rating":
        assert text.encode() not in data
    assert Image.open(io.BytesIO(data)).info["icc_profile"] == PROFILE


def test_png_texts_stay_texts_and_become_xmp_elsewhere(folder):
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Title", "<b>Anna</b>", zip=True)
    texts.add_itxt("Description", CAPTION, zip=True)
    Image.fromarray(RGB).save(path := folder / "texts.png", pnginfo=texts)
    picture = read_picture(path)
    assert Image.open(io.BytesIO(encode_picture(picture))).text.items() >= Image.open(path).text.items()
    assert b">&lt;b&gt;Anna&lt;/b&gt;<" in Image.open(io.BytesIO(encode_picture(picture, "jpg"))).info["xmp"]


def in_srgb(image, profile):
    srgb = ImageCms.createProfile("sRGB")
    return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))


@pytest.mark.parametrize("format", ["jpeg", "tiff"])
def test_cmyk_is_converted_through_its_profile(folder, format):
    profile = press_profile()
    inks = Image.fromarray(np.dstack([RGB, RGB[::-1, :, 0] // 3]), "CMYK")
    inks.save(path := folder / f"inks.{format}", icc_profile=profile)
    saved = Image.open(io.BytesIO(encode_picture(read_picture(path))))
    expected = rgb2lab(in_srgb(Image.open(path), profile))
    assert deltaE_cie76(rgb2lab(np.array(saved)), expected).max() < 2
    assert deltaE_cie76(rgb2lab(np.array(Image.open(path).convert("RGB"))), expected).mean() > 5
    assert "icc_profile" not in saved.info


def press_profile():
    """The smallest CMYK profile: a table from the 16 overprints to Lab."""
    overprints = np.indices((2, 2, 2, 2)).reshape(4, -1).T
    lab = [255, 128, 128] + overprints @ [[-50, -35, -45], [-60, 70, -5], [-15, -5, 85], [-120, 0, 0]]
    # As on a press, all inks together are neutral. Newer versions of Little CMS keep a black point's hue.
    lab[-2:, 1:] = 128
    identity, curve = (np.eye(3) * 65536).astype(">i4").tobytes(), bytes(range(256))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + curve * 4 + bytes(lab.flat) + curve * 3
    header = bytes(4) + b"\x02\x10\0\0prtrCMYKLab " + bytes(12) + b"acsp" + bytes(88)
    body = header + (1).to_bytes(4) + b"A2B0" + (144).to_bytes(4) + len(table).to_bytes(4) + table
    return (len(body) + 4).to_bytes(4) + body


def test_wide_gamut_given_by_number_becomes_a_profile(folder):
    p3 = np.uint8([[[200, 100, 50]]])
    (path := folder / "p3.avif").write_bytes(imagecodecs.avif_encode(p3, 100, primaries=12, transfer=13))
    saved = Image.open(io.BytesIO(encode_picture(read_picture(path), "tiff")))
    # Linear Display P3 to linear sRGB.
    matrix = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
    linear = matrix @ ((p3[0, 0] / 255 + 0.055) / 1.055) ** 2.4
    expected = 255 * (1.055 * linear ** (1 / 2.4) - 0.055)
    np.testing.assert_allclose(in_srgb(saved, saved.info["icc_profile"])[0, 0], expected, atol=1)


def test_hdr_is_declared_in_the_png(folder):
    (path := folder / "pq.avif").write_bytes(imagecodecs.avif_encode(RGB, primaries=9, transfer=16, speed=10))
    assert b"cICP\x09\x10\0\x01" in encode_picture(read_picture(path))


def test_a_format_refuses_what_it_cannot_hold_and_leaves_no_file(tmp_path, catalogued):
    wordy = replace(catalogued, metadata=replace(catalogued.metadata, iptc=bytes(70_000)))
    for picture, name, cause in [
        (as_picture(np.dstack([RGB, RGB[..., 0]])), "a.jpg", "transparency"),
        (wordy, "a.jpg", "metadata"),
        (as_picture(np.zeros((1, 16_384), np.uint8)), "a.webp", "16383 pixels a side"),
    ]:
        with pytest.raises(InputError, match=f"{cause}.*--format png"):
            write_picture(picture, tmp_path / name)
    with pytest.raises(SettingsError, match="must be png, tiff, webp or jpg"):
        write_picture(catalogued, tmp_path / "a.gif")
    assert not list(tmp_path.iterdir())


def test_a_foreign_file_in_the_way_is_never_lost(tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(OutputError, match="would be overwritten"):
        write_picture(Picture(RGB), path, "sample")
    for pixels in RGB, ~RGB:
        write_picture(Picture(pixels), path)
    assert {file.read_bytes() for file in tmp_path.iterdir()} == {b"old", encode_picture(Picture(~RGB))}


@pytest.mark.parametrize("format", ["png", "tiff"])
def test_writing_reports_its_rows(format):
    heard = []
    write_into(io.BytesIO(), Picture(np.zeros((900, 700, 3), np.uint8)), format, lambda *at: heard.append(at))
    assert len(heard) > 2 and heard == sorted(heard) and heard[-1] == (900, 900)
