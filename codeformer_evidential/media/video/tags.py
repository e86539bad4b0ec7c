"""What a film says of itself: its tags, date, chapters and XMP."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Any

from av.container import InputContainer
from pymediainfo import MediaInfo

from .. import Metadata, xmp
from ..captions import DATE, iso_date, place_in
from ..sidecars import read_sidecars

# What describes the old container, and the parts of a phone's film that the result lacks.
_STALE = re.compile(
    r"major_brand|minor_version|compatible_brands|encoder|software|xmp|duration|wmfsdk|isvbr|deviceconformance"
    r"|has[a-z]+$|canseek|last(keyframe|timestamp)|(data|file|video|audio)size|com\.android\.video\."
    r"|com\.apple\.quicktime\.(content\.identifier|live-photo|still-image|spatial|cinematic|full-frame-rate)",
    re.IGNORECASE,
)
_UNSET_CLOCKS = "1601-01-01", "1904-01-01", "1970-01-01"
_FROM_XMP = {"title": "dc:title", "description": "dc:description", "copyright": "dc:rights"}


def read_tags(container: InputContainer, path: Path) -> tuple[dict[str, str], Metadata]:
    """With the sidecars' corrections. The metadata holds the XMP, and notes."""
    tags = _as_texts(container.metadata)
    own_xmp, date = tags.get("xmp", "").encode(), _recorded(path, tags.get("creation_time", ""))
    packet, notes = read_sidecars(path, date)
    later = {tag: text for tag, name in _FROM_XMP.items() if (text := xmp.value(packet, name))}
    if corrected := xmp.value(packet, DATE):
        date = later["date"] = later["com.apple.quicktime.creationdate"] = corrected
    if place := place_in(packet):
        position = "{:+08.4f}{:+09.4f}/".format(*place)
        later |= dict.fromkeys(("location", "location-eng", "com.apple.quicktime.location.ISO6709"), position)
    later = {tag: text for tag, text in later.items() if tag in tags or ("." not in tag and "-" not in tag)}
    tags = {tag: text for tag, text in tags.items() if not _STALE.match(tag) and tag.lower() not in later}
    tags.pop("creation_time", None)
    # Readers take an MP4's time before 1970 for a wrong one. A time with no zone is written as it reads.
    if len(date) >= 10 and date >= "1970":
        tags["creation_time"] = f"{date[:10]}T{date[11:19] or '00:00:00'}{date[19:] or 'Z'}"
    return tags | later, Metadata(xmp=xmp.merged(packet, under=own_xmp), notes=tuple(notes))


def _recorded(path: Path, created: str) -> str:
    """DV, HDV and AVCHD keep the time within their frames, where FFmpeg does not look."""
    # Given a name, MediaInfo would open the files that follow it.
    with path.open("rb") as file:
        general = MediaInfo.parse(file).general_tracks[0]
    found = (
        iso_date(str(date))
        for date in (general.recorded_date, created, general.encoded_date, general.mastered_date)
    )
    dates = [date for date in found if len(date) >= 10 and not date.startswith(_UNSET_CLOCKS)]
    return max(dates, key=lambda date: "T" in date, default="")


def read_chapters(container: InputContainer, origin: Fraction) -> list[Any]:
    """On a clock that starts at `origin`."""
    chapters = []
    for number, chapter in enumerate(container.chapters()):
        start, end = (
            round(1000 * (chapter[at] * (chapter["time_base"] or 0) - origin)) for at in ("start", "end")
        )
        times = {"start": max(0, start), "end": end, "time_base": Fraction(1, 1000)}
        if end > 0:
            chapters.append({"id": number, **times, "metadata": _as_texts(chapter["metadata"])})
    return chapters


def _as_texts(tags: dict[str, str]) -> dict[str, str]:
    pairs = ([xmp.as_text(text.encode(errors="surrogateescape")) for text in pair] for pair in tags.items())
    return dict(pairs)
