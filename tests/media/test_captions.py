"""What describes a picture reaches other programs. ExifTool and Exempi, Adobe's toolkit, are the readers."""

import io
import json
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from codeformer_evidential.media import Picture, Provenance, encode_picture, read_picture, write_picture, xmp
from codeformer_evidential.media.captions import iso_date, place_in, placed
from codeformer_evidential.media.exif import Exif

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is absent")]
OUTPUTS = ["png", "tiff", "webp", "jpg"]
TYPES = "http://cv.iptc.org/newscodes/digitalsourcetype/"
ENTRY = {
    "Caption-Abstract": ("description", "Zoë & “Köln”"),
    "ObjectName": ("title", "The wedding"),
    "Keywords": ("subject", "bride"),
    "By-line": ("creator", "A. Sander"),
    "CopyrightNotice": ("rights", "The archive"),
    "Headline": ("Headline", "Married at last"),
    "City": ("City", "Köln"),
    "Sub-location": ("Location", "The cathedral"),
    "Province-State": ("State", "Rheinland"),
    "Country-PrimaryLocationName": ("Country", "Germany"),
    "Credit": ("Credit", "City museum"),
    "Source": ("Source", "Box 12"),
    "SpecialInstructions": ("Instructions", "Do not crop"),
}
OLD = [
    *("-EXIF:ImageDescription=Old", "-IPTC:Caption-Abstract=Old", "-XPSubject=Old", "-IPTC:City=Köln"),
    *("-EXIF:DateTimeOriginal=2020:01:02 03:04:05", "-SubSecTimeOriginal=12", "-OffsetTimeOriginal=+09:00"),
    *("-IPTC:DateCreated=2020:01:02", "-IPTC:TimeCreated=03:04:05+09:00", "-IPTC:Keywords=Old"),
    *("-GPSLatitude=1", "-GPSLatitudeRef=N", "-GPSLongitude=2", "-GPSLongitudeRef=E"),
]


def tagged(path, *tags):
    if path.suffix != ".xmp":
        Image.new("RGB", (16, 8), (40, 160, 90)).save(path)
    if tags:
        subprocess.run(["exiftool", "-q", "-overwrite_original", *tags, path], check=True)
    return path


def results(source, strip=False):
    picture = read_picture(source)
    metadata = picture.metadata.with_provenance(Provenance(version="1.2", weights_sha256="ab", settings={}))
    paths = [source.with_name(f"result.{format}") for format in OUTPUTS]
    for path in paths:
        write_picture(replace(picture, metadata=metadata.stripped() if strip else metadata), path)
    return paths


def exiftool(paths, *words):
    return json.loads(subprocess.check_output(["exiftool", "-json", "-n", *words, *paths]))


def exempi(path):
    """The texts of each property, by its local name."""
    if not shutil.which("exempi"):
        pytest.skip("exempi is absent")
    # It expects a JPEG's prefix before a WebP's EXIF, which that format's specification does not have.
    if path.suffix == ".webp":
        packet, path = Image.open(path).info["xmp"], path.with_suffix(".xmp")
        path.write_bytes(packet)
    found, dump = {}, subprocess.check_output(["exempi", "-x", path])
    for description in ElementTree.fromstring(dump.partition(b"\n")[2])[0]:
        texts = {node.tag: "|".join(" ".join(node.itertext()).split("\n")) for node in description}
        for name, text in (description.attrib | texts).items():
            found[name.rpartition("}")[2]] = "|".join(filter(None, map(str.strip, text.split("|"))))
    return found


@pytest.mark.parametrize("charset", [[], ["-charset", "iptc=UTF8", "-CodedCharacterSet=UTF8"]])
def test_iptc_and_exif_reach_adobes_reader_in_every_format(tmp_path, charset):
    tags = [f"-IPTC:{name}={text}" for name, (_, text) in ENTRY.items()]
    dates = "-IPTC:DateCreated=1931:06:14", "-EXIF:DateTimeOriginal=1931:06:14 10:30:00"
    source = tagged(tmp_path / "a.jpg", *charset, *tags, *dates, *OLD[-4:])
    for path in results(source):
        found = exempi(path)
        assert {name: found.get(name) for name, _ in ENTRY.values()} == dict(ENTRY.values()), path
        assert found["DateCreated"].startswith("1931-06-14T10:30") and "date" not in found
        assert found["GPSLongitude"].startswith("2,0")


def test_exif_alone_and_windows_tags_reach_it_too(tmp_path):
    tags = "-ImageDescription=Бабушка", "-Artist=A; B", "-XPKeywords=one;two", "-XPTitle=Zoë"
    tags += ("-EXIF:UserComment=Früh",)
    found = exempi(results(tagged(tmp_path / "a.tif", *tags, *OLD[4:7]))[0])
    assert found["UserComment"] == "Früh"
    expected = "Бабушка", "A|B", "one|two", "Zoë", "2020-01-02T03:04:05+09:00"
    assert (
        tuple(found[name] for name in ("description", "creator", "subject", "title", "DateCreated"))
        == expected
    )


def test_iptc_that_was_edited_after_the_xmp_wins(tmp_path):
    source = tagged(
        tmp_path / "a.jpg", "-XMP:Description=Old", "-IPTC:Caption-Abstract=Old", "-IPTCDigest=new"
    )
    source.write_bytes(source.read_bytes().replace(b"\x78\0\x03Old", b"\x78\0\x03New"))
    assert {tags["Description"] for tags in exiftool([source, *results(source)], "-use", "MWG")} == {"New"}


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["-XMP-photoshop:DateCreated=1931:06:14 10:30:00"], "1931:06:14 10:30:00"),
        (["-XMP-exif:DateTimeOriginal=1931:06:14 10:30:00+01:00"], "1931:06:14 10:30:00+01:00"),
        (
            ["-XMP:DateCreated=2020:01:02 03:04:05", "-XMP:DateTimeOriginal=1931:06:14 10:30"],
            "1931:06:14 10:30:00",
        ),
        (["-XMP-photoshop:DateCreated=1931"], "1931"),
    ],
)
def test_a_sidecars_corrections_reach_every_reader(tmp_path, dates, expected):
    source = tagged(tmp_path / "a.jpg", *OLD)
    place = "-XMP:GPSLatitude=33.5 S", "-XMP:GPSLongitude=70.25 W"
    tagged(tmp_path / "a.xmp", "-Description=Zoë", "-Subject=x", "-Subject=y", *place, *dates)
    paths = results(source)
    for tags in exiftool(paths, "-use", "MWG"):
        assert (tags["Description"], tags["Keywords"], tags["City"]) == ("Zoë", ["x", "y"], "Köln")
        assert str(tags["DateTimeOriginal"]) == expected
    for tags in exiftool(paths, "-a", "-G1", "--File:all", "--ICC_Profile:all"):
        assert "Old" not in str(tags) and "2020" not in str(tags) and tags["IFD0:ImageDescription"] == "Zoë"
        assert (tags["Composite:GPSLatitude"], tags["Composite:GPSLongitude"]) == (-33.5, -70.25)


def test_only_what_describes_the_picture_leaves_a_sidecar(tmp_path):
    private = "CreatorAddress", "CreatorWorkTelephone", "Instructions", "SerialNumber", "UserComment", "Notes"
    private += (
        "XMP-crs:RawFileName",
        "PreservedFileName",
        "HistoryParameters",
        "ModelReleaseID",
        "AdditionalModelInformation",
    )
    kept = "Title", "PersonInImage", "UsageTerms", "LocationShownCity", "HierarchicalSubject", "RegionName"
    tagged(
        tmp_path / "a.xmp", *(f"-{name}=secret" for name in private), *(f"-{name}=public" for name in kept)
    )
    assert (tmp_path / "a.xmp").read_text().count("secret") == len(private)
    paths = results(tagged(tmp_path / "a.jpg"))
    assert not any(b"secret" in path.read_bytes() for path in paths)
    assert {tags[name] for tags in exiftool(paths) for name in kept} == {"public"}


def test_a_blank_in_a_sidecar_erases_nothing(tmp_path):
    blank = '<rdf:Alt><rdf:li xml:lang="x-default"> </rdf:li></rdf:Alt>'
    (tmp_path / "a.xmp").write_bytes(xmp.packet(dc_description=blank))
    picture = read_picture(tagged(tmp_path / "a.jpg", "-XMP:Description=Anna"))
    assert b"Anna" in picture.metadata.xmp and not picture.notes


GOOGLE = {
    "description": "At the lake",
    "photoTakenTime": {"timestamp": "-1216560600"},
    "geoData": {"latitude": 48.0, "longitude": -11.5},
    "people": [{"name": "Aunt May"}],
    "url": "https://photos.example/secret",
}


def test_googles_export_gives_date_place_caption_and_name(tmp_path):
    (tmp_path / "a.jpg.supplemental-metadata.json").write_text(json.dumps(GOOGLE))
    for tags in exiftool(results(tagged(tmp_path / "a.jpg")), "-G", "-a"):
        assert (tags["EXIF:DateTimeOriginal"], tags["EXIF:OffsetTimeOriginal"]) == (
            "1931:06:14 10:30:00",
            "+00:00",
        )
        assert (tags["Composite:GPSLatitude"], tags["Composite:GPSLongitude"]) == (48, -11.5)
        assert (tags["XMP:Description"], tags["XMP:PersonInImage"]) == ("At the lake", "Aunt May")
        assert "secret" not in str(tags)


@pytest.mark.parametrize(
    ("photo", "sidecar"),
    [
        ("a.jpg", "a.jpg.json"),
        ("a-edited.jpg", "a.jpg.supplemental-metadata.json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a-bearbeitet(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a(1).jpg.json"),
        ("PXL_20240614_103000123.PORTRAIT.jpg", "PXL_20240614_103000123.PORTRAIT.jpg.supplement.json"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_googles_names_are_found(tmp_path, photo, sidecar, encoding):
    (tmp_path / sidecar).write_text(json.dumps(GOOGLE), encoding)
    assert b"Aunt May" in read_picture(tagged(tmp_path / photo)).metadata.xmp


def test_a_long_names_neighbour_does_not_get_its_caption(tmp_path):
    (tmp_path / f"{'x' * 46}.json").write_text(json.dumps(GOOGLE | {"title": f"{'x' * 46}1 and more.jpg"}))
    own, other = (read_picture(tagged(tmp_path / f"{'x' * 46}{number}.jpg")) for number in (1, 2))
    assert b"At the lake" in own.metadata.xmp and not other.metadata.xmp


def test_googles_utc_and_its_empty_place_do_not_replace_the_cameras(tmp_path):
    nowhere = {"geoData": {"latitude": 0.0, "longitude": 0.0}}
    (tmp_path / "a.jpg.json").write_text(json.dumps(GOOGLE | nowhere))
    source = tagged(tmp_path / "a.jpg", "-EXIF:DateTimeOriginal=1931:06:14 16:00:00", *OLD[-4:])
    (tags,) = exiftool(results(source)[:1], "-use", "MWG")
    assert (tags["DateTimeOriginal"], tags["GPSLatitude"]) == ("1931:06:14 16:00:00", 1)


@pytest.mark.parametrize(
    ("text", "noted"),
    [("[1]", False), ('{"description": "x"}', False), ('{"photoTakenTime": 1}', True), ("{", True)],
)
def test_other_json_is_not_taken(tmp_path, text, noted):
    (tmp_path / "a.jpg.json").write_text(text)
    picture = read_picture(tagged(tmp_path / "a.jpg"))
    assert not picture.metadata.xmp and bool(picture.notes) == noted


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize(
    "form", ["<e:DigitalSourceType>{}</e:DigitalSourceType>", '<e:DigitalSourceType rdf:resource="{}"/>']
)
def test_a_generated_picture_stays_called_so_with_its_tool(tmp_path, form, strip):
    marked = form.format(TYPES + "trainedAlgorithmicMedia").replace("e:D", "Iptc4xmpExt:D")
    packet = xmp.packet(Iptc4xmpExt_AISystemUsed="Painter", Iptc4xmpExt_AIPromptInformation="secret")
    packet = packet.replace(b"</rdf:Description>", marked.encode() + b"</rdf:Description>")
    Image.new("RGB", (8, 8)).save(source := tmp_path / "a.jpg", xmp=packet)
    shutil.copy(results(source, strip)[-1], source)
    for tags in exiftool(results(source, strip)):
        assert tags["DigitalSourceType"] == TYPES + "trainedAlgorithmicMedia"
        assert (tags["AISystemUsed"], tags["AISystemVersionUsed"]) == (
            "Painter; codeformer-evidential",
            "unknown; 1.2",
        )
        assert ("secret" in str(tags)) != strip


@pytest.mark.parametrize("tags", [["-ColorSpace#=65535", "-InteropIndex#=R03"], ["-ColorSpace#=2"]])
def test_a_cameras_adobe_rgb_becomes_a_profile(tmp_path, tags):
    source = tagged(tmp_path / "a.jpg", *tags)
    # Linear Adobe RGB to linear sRGB.
    matrix = np.array([[1.3983, -0.3983, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
    expected = 255 * (1.055 * (matrix @ (np.array([200, 100, 50]) / 255) ** (563 / 256)) ** (1 / 2.4) - 0.055)
    for path in results(source):
        profile, orange = (
            io.BytesIO(Image.open(path).info["icc_profile"]),
            Image.new("RGB", (1, 1), (200, 100, 50)),
        )
        shown = ImageCms.profileToProfile(orange, profile, ImageCms.createProfile("sRGB"))
        np.testing.assert_allclose(shown.getpixel((0, 0)), expected, atol=1)
    assert not read_picture(tagged(source, "-ColorSpace#=1", "-InteropIndex#=R98")).profile


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.png"])
@pytest.mark.parametrize("sidecar", [False, True])
def test_exiftool_validates_every_result(tmp_path, name, sidecar):
    source = tagged(
        tmp_path / name,
        *(
            []
            if sidecar
            else [*OLD, "-GPSProcessingMethod=GPS", "-DocumentID=xmp.did:1", "-InstanceID=xmp.iid:2"]
        ),
    )
    if sidecar:
        (tmp_path / f"{name}.json").write_text(json.dumps(GOOGLE))
    paths = results(source)
    assert [tags.get("Warning") for tags in exiftool(paths, "-validate", "-warning")] == [None] * 4
    for tags in [] if sidecar else exiftool(paths):
        assert tags["DerivedFromDocumentID"] == tags["OriginalDocumentID"] == "xmp.did:1"
        assert not {"DocumentID", "InstanceID"} & tags.keys()


@pytest.mark.parametrize("format", OUTPUTS)
def test_a_resolution_is_tagged_only_if_it_is_known(tmp_path, format):
    picture = Picture(np.zeros((4, 4, 3), np.uint8))
    for metadata in picture.metadata, replace(picture.metadata, exif=Exif().with_text(270, "a")):
        for dpi, given_metadata in (None, metadata), ((360, 360), metadata.with_dpi(360)):
            (path := tmp_path / "a").write_bytes(
                encode_picture(replace(picture, metadata=given_metadata), format)
            )
            assert read_picture(path).metadata.dpi == dpi


def test_a_cut_out_keeps_the_caption_and_no_region(tmp_path):
    source = tagged(tmp_path / "a.jpg", "-XMP:Title=Album", "-RegionName=Anna", "-EXIF:SubjectArea=3 4")
    picture = read_picture(source)
    write_picture(replace(picture, metadata=picture.metadata.cut_out()), tmp_path / "b.tiff")
    (tags,) = exiftool([tmp_path / "b.tiff"])
    assert tags["Title"] == "Album" and not {"RegionName", "SubjectArea"} & tags.keys()


@given(st.floats(-90, 90), st.floats(0.001, 180), st.sampled_from([-1, 1]), st.sampled_from("<>"))
def test_any_place_survives_both_spellings(north, east, side, order):
    place = pytest.approx((north, side * east), abs=1e-7)
    assert place_in(xmp.listing(placed(north, side * east))) == place
    assert Exif.parse(Exif(order).with_place(north, side * east).tobytes()).place == place


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "19310600": "1931-06",
        "19310000T103000": "1931",
        "19310614T103000-0330": "1931-06-14T10:30:00-03:30",
        "1931:06:14 10:30:00.250": "1931-06-14T10:30:00",
        "1931-06-14T10:30Z": "1931-06-14T10:30:00+00:00",
        "0000:00:00 00:00:00": "",
        "    :  :     :  :  ": "",
    }.items(),
)
def test_a_date_is_as_exact_as_it_was_given(text, expected):
    assert iso_date(text) == expected
