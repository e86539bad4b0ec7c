"""What the repair networks learn from: clean photos, and real prints whose damage is labelled."""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.random import Generator

from ..core.errors import InputError, MissingExtraError
from ..data.pairs import list_pictures
from ..data.scans import Labelled
from ..media import read_picture, to_uint8
from ..media.picture import resize

_MAX_MEGAPIXELS = 70
_LONGEST_SIDE = 1024
_LABEL, _HELD_OUT = ".mask.png", "validation.txt"


@dataclass(frozen=True, slots=True)
class Photos:
    folder: Path
    groups: tuple[tuple[str, ...], ...]
    """The clean photos' names, by subfolder. Each is drawn from equally often."""

    prints: tuple[str, ...]
    fingerprint: str
    read: Callable[[Path], np.ndarray | str]
    skipped: dict[str, str]

    def clean(self, rng: Generator) -> np.ndarray:
        """The next usable photo stands in for one that is not."""
        group = self.groups[rng.integers(len(self.groups))]
        start = rng.integers(len(group))
        for name in group[start:] + group[:start]:
            if isinstance(photo := self.read(self.folder / name), np.ndarray):
                return photo
            self.skipped[name] = photo
        raise InputError(f"{self.folder} has too few usable photos. {name}: {photo}")

    def real(self, rng: Generator) -> Labelled | None:
        return (
            read_labelled(self.folder / self.prints[rng.integers(len(self.prints))]) if self.prints else None
        )


def find_photos(folder: Path, in_memory: int) -> tuple[Photos, Photos]:
    """To train on and to validate: each subfolder's last fiftieth, and the prints that its list names."""
    names, groups, prints = list_pictures(folder), defaultdict(list), defaultdict(list)
    labels = {name for name in names if name.endswith(_LABEL)}
    held_out = {
        line.strip() for path in folder.rglob(_HELD_OUT) for line in path.read_text("utf-8-sig").splitlines()
    }
    for name in names:
        if str(PurePosixPath(name).with_suffix(_LABEL)) in labels and name not in labels:
            prints[PurePosixPath(name).stem in held_out].append(name)
        elif name not in labels:
            groups[name.partition("/")[0] if "/" in name else ""].append(name)
    if not groups:
        raise InputError(f"{folder} has no clean photos, which are those with no {_LABEL} beside them.")
    cuts = [(tuple(group), -math.ceil(len(group) / 50)) for group in groups.values()]
    fingerprint = hashlib.sha256(os.fsencode("\n".join([*names, *prints[True]]))).hexdigest()
    training = tuple(group[:cut] or group for group, cut in cuts)
    photos = Photos(folder, training, tuple(prints[False]), fingerprint, lru_cache(in_memory)(_read), {})
    return photos, replace(
        photos, groups=tuple(group[cut:] for group, cut in cuts), prints=tuple(prints[True])
    )


def _read(path: Path) -> np.ndarray | str:
    """Its pixels, or why it has none."""
    try:
        picture = read_picture(path, _MAX_MEGAPIXELS)
    except (InputError, MissingExtraError) as error:
        return str(error)
    scale = min(1, _LONGEST_SIDE / max(picture.size))
    width, height = (math.ceil(scale * length) for length in picture.size)
    return resize(to_uint8(picture.pixels), (width, height))


@lru_cache(512)
def read_labelled(path: Path) -> Labelled:
    """At the label's size."""
    label = to_uint8(read_picture(path.with_suffix(_LABEL), _MAX_MEGAPIXELS).pixels)[..., 0].copy()
    pixels = to_uint8(read_picture(path, _MAX_MEGAPIXELS).pixels)
    return Labelled(resize(pixels, (label.shape[1], label.shape[0])), label)
