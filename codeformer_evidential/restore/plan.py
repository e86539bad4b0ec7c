"""Which faces of a photo to restore, cut out and aligned."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.console import Monitor
from ..core.errors import InputError
from ..core.files import sha256_of
from ..faces import Detection, Detector, crop_face, find_faces, fit_alignment
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import zoom
from ..faces.preparation import Preparation
from ..faces.search import face_in_box
from ..media import Picture, read_picture, to_uint8
from ..media.picture import aligned_crop
from ..media.reading import stored_size
from .settings import HeldMask, Settings, face_numbers, parse_boxes

_LARGEST_RESULT = 4
"""In multiples of `max_megapixels`, so that the default scale of 2 fits every accepted input."""


@dataclass(frozen=True, slots=True)
class AlignedFace:
    number: int
    detection: Detection
    to_crop: np.ndarray
    crop: np.ndarray
    """After the whole-photo steps."""

    monochrome: bool = False
    preparation: Preparation = field(default_factory=Preparation)


@dataclass(frozen=True, kw_only=True, slots=True)
class Plan:
    """One photo on its way to the network. Each stage fills in more."""

    source: Picture
    settings: Settings

    picture: Picture
    """`source` after the whole-photo steps."""

    protected: np.ndarray | None = None
    invented: np.ndarray | None = None
    doubtful: np.ndarray | None = None
    repairs: tuple[str, ...] = ()
    retoned: bool = False
    notes: tuple[str, ...] = ()

    frame: bool = False
    """The picture is one of a film's."""

    found: Mapping[int, Detection] = field(default_factory=dict)
    """Every face in the photo by number, chosen or not."""

    faces: tuple[AlignedFace, ...] = ()

    @property
    def detections(self) -> tuple[Detection, ...]:
        return tuple(self.found.values())


def result_size(size: tuple[int, int], settings: Settings) -> tuple[int, int]:
    """Of a whole photo's result."""
    return round(size[0] * settings.upscale), round(size[1] * settings.upscale)


def check_result_size(size: tuple[int, int], settings: Settings) -> None:
    megapixels = math.prod(result_size(size, settings)) / 1e6
    if not settings.has_aligned and megapixels > _LARGEST_RESULT * settings.max_megapixels:
        raise InputError(
            f"The result would have {megapixels:.0f} megapixels, above the limit of "
            f"{_LARGEST_RESULT * settings.max_megapixels:g}. Lower the scale (-s) or raise --max-megapixels."
        )


class FaceSearch:
    """A detector that is loaded on first use: aligned faces need none."""

    def __init__(self, load: Callable[[], Detector]) -> None:
        self._load = load

    @cached_property
    def detector(self) -> Detector:
        return self._load()

    def __call__(self, picture: Picture, settings: Settings, monitor: Monitor) -> Sequence[Detection]:
        """The detector's faces from left to right, then those of the user's boxes that it missed."""
        found = find_faces(picture.pixels, self.detector, settings.min_score, settings.min_face, monitor)
        width, height = picture.size
        for box in parse_boxes(settings.box):
            if not (0 <= box[0] + box[2] <= 2 * width and 0 <= box[1] + box[3] <= 2 * height):
                raise InputError(
                    f"The box {','.join(f'{n:g}' for n in box)} lies outside the {width}×{height} photo."
                )
            face = face_in_box(picture.pixels, self.detector, box)
            if all(face.overlap(other) < 0.7 for other in found):
                found.append(face)
        return found


class GivenFaces(FaceSearch):
    def __init__(self, detections: Sequence[Detection]) -> None:
        self._detections = detections

    def __call__(self, picture: Picture, settings: Settings, monitor: Monitor) -> Sequence[Detection]:
        return self._detections


def aligned(plan: Plan, robust: bool = False) -> Plan:
    """With the chosen faces cut out. In a film, a `robust` fit would jump between sets of landmarks."""
    picture, settings = plan.picture, plan.settings
    if settings.has_aligned:
        number, whole = next(iter(plan.found), 0), Detection.upright_in((0, 0, *picture.size))
        face = AlignedFace(number, whole, zoom(CROP_SIZE / picture.size[0]), aligned_crop(picture))
        return replace(plan, found={number: whole}, faces=(face,))
    if len(numbers := _chosen(plan)) > settings.max_faces:
        raise InputError(
            f"It has {len(numbers)} faces, above the limit of {settings.max_faces} (--max-faces)."
        )
    faces = []
    for number in numbers:
        to_crop = fit_alignment(plan.found[number].landmarks, robust and not plan.frame)
        faces.append(AlignedFace(number, plan.found[number], to_crop, crop_face(picture.pixels, to_crop)))
    return replace(plan, faces=tuple(faces))


def _chosen(plan: Plan) -> list[int]:
    settings, detections = plan.settings, plan.found
    only, skipped = (face_numbers(name, getattr(settings, name)) for name in ("only_faces", "skip_faces"))
    skipped |= {number for number, own in settings.faces.items() if own.skip}
    numbers = [number for number in detections if (not only or number in only) and number not in skipped]
    if settings.only_largest:
        numbers = sorted(sorted(numbers, key=lambda n: -detections[n].area)[: settings.only_largest])
    if settings.only_center_face:
        middle = np.divide(plan.picture.size, 2)
        numbers = sorted(numbers, key=lambda n: float(np.linalg.norm(detections[n].centre - middle)))[:1]
    return numbers


def read_mask(path: str, picture: Picture, settings: Settings) -> np.ndarray:
    """(H, W) bool: what is white in a mask of the picture's size."""
    mask = path.picture if isinstance(path, HeldMask) else read_picture(path, settings.max_megapixels)
    if mask.size != picture.size:
        sizes = ("×".join(map(str, each.size)) for each in (mask, picture))
        raise InputError("The mask {} is {}, but the photo is {}.".format(path, *sizes))
    white = to_uint8(mask.pixels).max(-1) > 127
    return white if mask.alpha is None else white & (to_uint8(mask.alpha) > 127)


def mask_hash(path: str, settings: Settings) -> str:
    """What stands for a mask in a recipe. A file that cannot be read is refused."""
    if not path or isinstance(path, HeldMask):
        return str(path)
    stored_size(Path(path), settings.max_megapixels)
    return f"sha256:{sha256_of(Path(path))}"
