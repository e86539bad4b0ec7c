"""What lies beside a picture or film and describes it: XMP, and the JSON of a Google Photos export."""

import json
import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from ..core.errors import first_line
from . import xmp
from .captions import DATE, EXIF_DATE, iso_date, placed

_LARGEST, _GOOGLE_NAME = 2**24, 46
_EDITED = re.compile(r"-(edited|bearbeitet|modifié|editado|modificato|bewerkt|edytowane)(?=(\(\d+\))?$)")
"""Google's edited copy shares the original's JSON."""

# What describes the picture, by the start of the name. The rest is the catalogue's own: notes, addresses,
# serial numbers, paths, edits.
_DESCRIBING = {
    "dc": "",
    "xmpRights": "",
    "cc": "",
    "xmp": "CreateDate Rating Label Nickname",
    "tiff": "Orientation Make Model",
    "exif": "DateTimeOriginal GPSLatitude GPSLongitude GPSAltitude",
    "photoshop": "DateCreated Headline City State Country Credit Source AuthorsPosition CaptionWriter",
    "Iptc4xmpCore": "Location CountryCode Scene SubjectCode IntellectualGenre AltText ExtDescr",
    "Iptc4xmpExt": "PersonInImage Organisation Location Event Artwork ImageRegion DigitalSourceType AISystem",
    "lr": "hierarchicalSubject",
    "digiKam": "TagsList",
    "mwg-rs": "Regions",
    "MP": "RegionInfo",
}
_TAKEN = tuple(
    xmp.full_name(f"{prefix}:{name}") for prefix, names in _DESCRIBING.items() for name in names.split(" ")
)


def sidecars_of(path: Path) -> list[Path]:
    """`a.jpg.xmp` as digiKam and darktable name it, `a.xmp` as Adobe does, and Google's. The first wins."""
    # With strings: a repeated run asks this of every input.
    folder, stem = str(path).removesuffix(path.name), _EDITED.sub("", path.stem)
    kinds = [[f"{base}.xmp", f"{base}.XMP"] for base in dict.fromkeys((path.name, path.stem))]
    # Google cuts a long name, and puts the number of a second `a(1).jpg` after that.
    stems = [(stem, ""), *re.findall(r"(.+)(\(\d+\))$", stem)]
    ends = ".supplemental-metadata", ""
    kinds.append(
        [f"{(one + path.suffix + end)[:_GOOGLE_NAME]}{number}.json" for one, number in stems for end in ends]
    )
    found = (next(filter(os.path.isfile, (folder + name for name in names)), None) for names in kinds)
    return [Path(name) for name in found if name]


def read_sidecars(path: Path, own_date: str = "") -> tuple[bytes, list[str]]:
    """All that they say as one packet, and notes. `own_date` is the file's own, in ISO 8601."""
    packet, notes = b"", []
    for sidecar in sidecars_of(path):
        try:
            with sidecar.open("rb") as file:
                data = file.read(_LARGEST)
            said = (
                _from_google(json.loads(data), path, own_date)
                if sidecar.suffix == ".json"
                else _from_xmp(data, path)
            )
        except (
            OSError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            notes.append(f"{sidecar.name} is unreadable ({first_line(error)}), and was left out.")
        else:
            packet = xmp.merged(packet, under=_with_one_date(said, own_date))
    return packet, notes


def _from_xmp(data: bytes, path: Path) -> bytes:
    if not (descriptions := xmp.parse(data)):
        raise ValueError("it holds no well-formed XMP")
    # `a.xmp` beside `a.cr2` and `a.jpg` may say that it is the raw file's.
    for owner in xmp.values(descriptions, "photoshop:SidecarForExtension"):
        if owner[:2].lower() != path.suffix[1:3].lower():
            return b""
    xmp.remove_where(
        descriptions, lambda node: not xmp.name_of(node).startswith(_TAKEN) or xmp.is_blank(node)
    )
    return xmp.serialise(descriptions)


def _with_one_date(packet: bytes, own_date: str) -> bytes:
    """Programs correct one of two properties, and the other may repeat the file's date."""
    dates = [date for name in (DATE, EXIF_DATE) if (date := iso_date(xmp.value(packet, name)))]
    dates.sort(key=lambda date: date[:19] == own_date[:19])
    return xmp.merged(xmp.listing(dict.fromkeys((DATE, EXIF_DATE), dates[:1])), under=packet)


def _from_google(record: Any, path: Path, own_date: str) -> bytes:
    if not (isinstance(record, dict) and record.keys() & {"photoTakenTime", "geoData", "googlePhotosOrigin"}):
        return b""
    # Long names that start alike lead to one file.
    start = _EDITED.sub("", path.stem).partition("(")[0]
    if len(start) > _GOOGLE_NAME and not record.get("title", start).startswith(start):
        return b""
    found = {
        "dc:description": [record.get("description") or ""],
        "Iptc4xmpExt:PersonInImage": [person["name"] for person in record.get("people") or ()],
    }
    if seconds := int(record.get("photoTakenTime", {}).get("timestamp") or 0):
        taken = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
        found[DATE] = [taken.isoformat()]
        # Google counts in UTC. A camera's date that differs by a time zone is the same one, in local time.
        with suppress(ValueError):
            apart = abs(datetime.fromisoformat(own_date[:19]).replace(tzinfo=UTC) - taken).total_seconds()
            if apart <= 14 * 3600 and (apart + 2) % 900 <= 4:
                del found[DATE]
    for place in record.get("geoDataExif", {}), record.get("geoData", {}):
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            angles = float(place["latitude"]), float(place["longitude"])
            found |= placed(*angles) if any(angles) else {}
    return xmp.listing(found)
