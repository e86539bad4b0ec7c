"""Metadata stays true, and says what was done. ExifTool writes the inputs and reads the results."""

import io
import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from codeformer_evidential.media import Picture, Provenance, encode_picture, read_picture, write_picture

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is absent")
OUTPUTS = ["png", "tiff", "webp", "jpg"]
GREY = np.full((40, 80, 3), 120, np.uint8)
FACE = {"number": 0, "box": [8, 4, 24, 28], "grade": "fair", "risk": 7.5, "likeness": None, "untouched": None}
RECORD = Provenance(
    version="1.2", weights_sha256="ab" * 32, settings={"upscale": 1.5}, faces=[FACE], size=(80, 40)
)


def packet(attributes="", body=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF '
        'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmlns:a="http://ns.adobe.com/xap/1.0/">'
        f'<rdf:Description rdf:about="" {attributes}>{body}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def saved(path, pixels=GREY, orientation=None, **options):
    exif = Image.Exif()
    exif.update({274: orientation} if orientation else {})
    Image.fromarray(pixels).save(path, exif=exif, **options)
    return path


def exiftool(*words):
    tags = json.loads(subprocess.check_output(["exiftool", "-json", "-struct", "-n", *words]))
    assert not any({"Warning", "Error"} & one.keys() for one in tags), tags
    return tags


def marked(pixels):
    """Left, top, width and height of what is bright."""
    rows, columns = np.nonzero(np.asarray(pixels)[..., 0] > 200)
    return np.array([columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1])


@needs_exiftool
@pytest.mark.parametrize("source", ["jpg", "tif"])
def test_every_kind_of_region_follows_the_pixels(tmp_path, source):
    pixels = GREY.copy()
    pixels[8:16, 16:40] = 255
    # Pillow itself turns a TIFF that has a palette.
    image = Image.fromarray(pixels).quantize(2) if source == "tif" else Image.fromarray(pixels)
    paths = [tmp_path / f"{orientation}.{source}" for orientation in range(1, 9)]
    for orientation, path in enumerate(paths, 1):
        (exif := Image.Exif())[274] = orientation
        image.save(path, exif=exif)
    boundaries = (
        "{RbShape=rectangle,RbUnit=relative,RbX=0.2,RbY=0.2,RbW=0.3,RbH=0.2}",
        "{RbShape=rectangle,RbUnit=pixel,RbX=16,RbY=8,RbW=24,RbH=8}",
        "{RbShape=circle,RbUnit=relative,RbX=0.35,RbY=0.3,RbRx=0.05}",
        "{RbShape=polygon,RbUnit=pixel,RbVertices=[{RbX=16,RbY=8},{RbX=40,RbY=16}]}",
    )
    tags = [
        "-RegionInfo={AppliedToDimensions={W=80,H=40,Unit=pixel},"
        "RegionList=[{Name=Zoë,Type=Face,Area={X=0.35,Y=0.3,W=0.3,H=0.2,Unit=normalized}}]}",
        "-RegionInfoMP={Regions=[{PersonDisplayName=Zoë,Rectangle=0.2|, 0.2|, 0.3|, 0.2}]}",
        *(f"-ImageRegion={{RegionBoundary={boundary}}}" for boundary in boundaries),
        "-EXIF:SubjectArea=28 12 24 8",
        *(f"-XMP:SubjectLocation={number}" for number in (28, 12)),
    ]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *tags, *paths], check=True)
    results = []
    for path in paths:
        picture = read_picture(path)
        doubled = Picture(picture.pixels.repeat(2, 0).repeat(2, 1), metadata=picture.metadata.scaled(2))
        write_picture(doubled, path.with_suffix(".png"))
        results.append(doubled)
    for result, found in zip(results, exiftool(*(path.with_suffix(".png") for path in paths)), strict=True):
        box, size = marked(result.pixels), np.array(2 * result.size)
        centred = np.r_[box[:2] + box[2:] / 2, box[2:]]
        mwg, (microsoft,) = found["RegionInfo"], found["RegionInfoMP"]["Regions"]
        relative, in_pixels, circle, polygon = (region["RegionBoundary"] for region in found["ImageRegion"])
        assert (mwg["AppliedToDimensions"]["W"], mwg["AppliedToDimensions"]["H"]) == result.size
        assert mwg["RegionList"][0]["Name"] == microsoft["PersonDisplayName"] == "Zoë"
        assert [mwg["RegionList"][0]["Area"][name] for name in "XYWH"] == pytest.approx(centred / size)
        assert list(map(float, microsoft["Rectangle"].split(","))) == pytest.approx(box / size)
        assert [relative[f"Rb{name}"] for name in "XYWH"] == pytest.approx(box / size)
        assert [in_pixels[f"Rb{name}"] for name in "XYWH"] == list(box)
        assert [circle["RbX"], circle["RbY"], circle["RbRx"]] == pytest.approx([*centred[:2], 8] / size[:3])
        corners = np.array([[vertex["RbX"], vertex["RbY"]] for vertex in polygon["RbVertices"]])
        assert [*corners.min(0), *np.ptp(corners, 0)] == list(box)
        assert list(map(int, found["SubjectArea"].split())) == list(centred)
        assert found["SubjectLocation"] == list(centred[:2])


def test_a_panorama_grows_with_the_picture_and_a_crop_does_not_survive_a_turn(tmp_path):
    xmp = packet(
        'xmlns:p="http://ns.google.com/photos/1.0/panorama/" p:FullPanoWidthPixels="80" '
        'p:FullPanoHeightPixels="40" '
        'xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" crs:CropTop="0.1"'
    )
    grown = read_picture(saved(tmp_path / "a.jpg", xmp=xmp)).metadata.scaled(1.5).xmp
    assert b'WidthPixels="120"' in grown and b'HeightPixels="60"' in grown and b"CropTop" in grown
    assert read_picture(saved(tmp_path / "a.jpg", orientation=6, xmp=xmp)).metadata.xmp == b""


@pytest.mark.parametrize(
    ("namespace", "name"),
    [
        ("http://ns.google.com/photos/1.0/camera/", "MotionPhoto"),
        ("http://ns.google.com/photos/1.0/camera/", "MicroVideoOffset"),
        ("http://ns.google.com/photos/1.0/container/", "Directory"),
        ("http://ns.google.com/photos/1.0/depthmap/", "Format"),
        ("http://ns.google.com/photos/dd/1.0/device/", "Container"),
        ("http://ns.adobe.com/hdr-gain-map/1.0/", "Version"),
        ("http://ns.apple.com/HDRGainMap/1.0/", "HDRGainMapVersion"),
        ("http://ns.adobe.com/xmp/note/", "HasExtendedXMP"),
        ("http://purl.org/dc/elements/1.1/", "format"),
    ],
)
def test_nothing_points_to_a_part_that_is_gone(tmp_path, namespace, name):
    for attribute, element in (f'n:{name}="1"', ""), ("", f"<n:{name}>1</n:{name}>"):
        xmp = packet(f'xmlns:n="{namespace}" a:Rating="4" {attribute}', element)
        written = encode_picture(read_picture(saved(tmp_path / "a.jpg", xmp=xmp)), "jpg")
        assert b'Rating="4"' in written and name.encode() not in written and namespace.encode() not in written


@pytest.mark.parametrize("name", ["a.b.jpg.xmp", "a.b.xmp", "a.b.XMP"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("embedded_turn", [None, 1])
def test_a_sidecar_is_the_later_word(tmp_path, name, encoding, embedded_turn):
    pixels = GREY.copy()
    pixels[:8, :16] = 255
    path = saved(tmp_path / "a.b.jpg", pixels, embedded_turn, xmp=packet('a:Rating="1" a:Label="Red"'))
    sidecar = packet('tiff:Orientation="6" a:Rating="5" a:Nickname="Zoë&#xA;1931"').decode()
    (tmp_path / name).write_text(f'<?xml version="1.0"?>\r\n{sidecar}\r\n', encoding)
    picture = read_picture(path)
    assert list(marked(picture.pixels)) == list(marked(np.rot90(pixels, -1)))
    result = Image.open(io.BytesIO(encode_picture(picture)))
    assert ImageOps.exif_transpose(result).size == (40, 80)
    for kept in 'Rating="5"', 'Label="Red"', 'Nickname="Zoë&#xA;1931"':
        assert kept.encode() in result.info["xmp"]
    assert b'Rating="1"' not in result.info["xmp"]


def test_a_raw_files_sidecar_is_not_taken_and_a_damaged_one_is_named(tmp_path):
    path = saved(tmp_path / "a.jpg")
    owner = 'xmlns:ps="http://ns.adobe.com/photoshop/1.0/" ps:SidecarForExtension="CR2"'
    (tmp_path / "a.xmp").write_bytes(packet(f'{owner} a:Rating="5"'))
    (tmp_path / "a.jpg.xmp").write_bytes(packet('a:Rating="5"')[:-30])
    picture = read_picture(path)
    assert picture.metadata.xmp == b"" and picture.notes[0].startswith("a.jpg.xmp is")


@pytest.mark.parametrize(
    "body", ["<a:Label>R&D</a:Label>", "<a:b>" * 2000 + "</a:b>" * 2000, "<a:Label>&lol;</a:Label>"]
)
def test_damaged_xmp_costs_no_photo_and_no_provenance(tmp_path, body):
    picture = read_picture(
        saved(tmp_path / "a.jpg", xmp=b'<!DOCTYPE x [<!ENTITY lol "a">]>' + packet("", body))
    )
    assert "XMP is damaged" in picture.notes[0]
    assert b"compositeWith" in encode_picture(altered(picture))


@given(st.dictionaries(st.integers(0, 420), st.binary(max_size=2), min_size=1, max_size=3))
def test_any_xmp_can_be_turned_scaled_and_written(changes):
    whole = bytearray(RECORD.added_to(packet('tiff:Orientation="6"')))
    for at, text in changes.items():
        whole[3 * at : 3 * at + 1] = text
    picture = Picture.from_channels(GREY, replace(Picture(GREY).metadata, xmp=bytes(whole)))
    assert b"compositeWith" in picture.metadata.scaled(2).with_provenance(RECORD).xmp_packet()


def altered(picture, record=RECORD):
    return replace(picture, metadata=picture.metadata.with_provenance(record))


@needs_exiftool
def test_exiftool_reads_the_provenance_of_every_format_however_many_faces(tmp_path):
    scan = 'xmlns:e="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" e:DigitalSourceType="print" a:Rating="4"'
    picture = read_picture(saved(tmp_path / "in.jpg", xmp=packet(scan)))
    crowd = replace(
        RECORD, faces=[FACE | {"number": n, "likeness": 0.5} for n in range(300)], repairs=["grain"]
    )
    paths = [tmp_path / f"a.{format}" for format in OUTPUTS]
    for path in paths:
        write_picture(altered(picture), path)
    write_picture(altered(picture, crowd), tmp_path / "crowd.jpg")
    *found, many = exiftool(*paths, tmp_path / "crowd.jpg")
    area = {"X": 0.2, "Y": 0.4, "W": 0.2, "H": 0.6, "Unit": "normalized"}
    for tags in *found, many:
        assert (
            tags["DigitalSourceType"].endswith("/compositeWithTrainedAlgorithmicMedia")
            and tags["Rating"] == 4
        )
    for tags in found:
        assert tags["Restorations"] == [
            {
                "Software": "codeformer-evidential",
                "Version": 1.2,
                "WeightsSHA256": "ab" * 32,
                "Settings": '{"upscale": 1.5}',
                "InputSourceType": "print",
                "Faces": [{"Number": 0, "Grade": "fair", "Risk": 7.5, "Area": area}],
            }
        ]
    (record,) = many["Restorations"]
    assert record["Repairs"] == ["grain"] and [face["Likeness"] for face in record["Faces"]] == [0.5] * 300
    assert read_picture(tmp_path / "crowd.jpg").metadata.xmp.count(b"<codeformer:Grade>") == 300


@pytest.mark.parametrize("format", OUTPUTS)
def test_provenance_is_reproducible_kept_by_a_second_pass_and_stripped(tmp_path, format):
    first = altered(Picture(GREY))
    write_picture(first, path := tmp_path / f"a.{format}")
    assert path.read_bytes() == encode_picture(altered(Picture(GREY)), format)
    for again in first, read_picture(path):
        twice = encode_picture(altered(again, replace(RECORD, weights_sha256="cd" * 32)), format)
        assert twice.index(b"ab" * 32) < twice.index(b"cd" * 32)
        assert twice.count(b"<Iptc4xmpExt:DigitalSourceType>") == 1
    stripped = encode_picture(replace(first, metadata=first.metadata.stripped()), format)
    assert b"composite" in stripped and b"codeformer-evidential" in stripped and b"ab" * 32 not in stripped
