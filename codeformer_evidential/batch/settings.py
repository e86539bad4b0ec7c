"""How results are saved, and what is particular to video. Imports no torch, to keep `--help` quick."""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from ..core.errors import SettingsError
from ..core.options import check_options, option

_FORMATS = {"png": "png", "tiff": "tiff", "tif": "tiff", "webp": "webp", "jpg": "jpg", "jpeg": "jpg"}


@dataclass(frozen=True, kw_only=True, slots=True)
class OutputSettings:
    format: str = option(
        "png",
        "png, tiff, webp or jpg, or several, as in tiff,jpg. png and tiff keep 16 bits; only jpg is lossy.",
    )
    proof: bool = option(False, "Also write a PDF page for the client: before, after, and what is a guess.")
    strip_metadata: bool = option(
        False, "Leave out dates, captions, places and all else but the colour profile and the mark of AI."
    )
    suffix: str = option("", "Add _SUFFIX to the results' names. Results with another suffix are kept.")
    redo_older: bool = option(False, "Also make the results of earlier releases again. Theirs are kept.")

    @property
    def formats(self) -> list[str]:
        return self.format.split(",")

    def __post_init__(self) -> None:
        check_options(self)
        text = ",".join(self.format) if isinstance(self.format, list | tuple) else str(self.format)
        names = [_FORMATS.get(name, "") for name in re.findall(r"[^,;+.\s]+", text.lower())]
        if not names or not all(names):
            raise SettingsError(f"format is {self.format!r}, but must be some of png, tiff, webp and jpg.")
        object.__setattr__(self, "format", ",".join(dict.fromkeys(names)))
        plain = isinstance(self.suffix, str) and not re.search(r'[\x00-\x1f/\\:*?"<>|]', self.suffix)
        if not plain or len(os.fsencode(self.suffix)) > 100:
            raise SettingsError(
                f'suffix is {self.suffix!r}, but must have at most 100 bytes and none of /\\:*?"<>|.'
            )


_VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".3g2", ".asf", ".m2t", ".m2v", ".mod", ".mpe", ".qt", ".tod", ".ts", ".vob", ".vro", ".webm", ".wmv"}
)


def is_video(name: str | PurePath) -> bool:
    return PurePath(name).suffix.lower() in _VIDEO_SUFFIXES


@dataclass(frozen=True, kw_only=True, slots=True)
class VideoSettings:
    fuse_frames: int = option(
        2, "Fuse each face's evidence with this many frames before and after; 0 turns it off.", low=0, high=8
    )
    heatmap_video: bool = option(False, "Also write the heatmap as a video.")
    save_video_fps: float | None = option(
        None, "Repeat or drop frames to reach this rate. Default: keep every timestamp.", low=1, high=240
    )
    video_crf: int = option(17, "Rate factor: lower is better and larger.", low=1, high=51)
    deinterlace: Literal["auto", "yes", "no"] = option(
        "auto", "Deinterlace. auto does so if the file or the picture shows fields."
    )

    def __post_init__(self) -> None:
        check_options(self)
