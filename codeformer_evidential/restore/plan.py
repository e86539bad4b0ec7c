"""Which faces of a photo to restore, cut out and aligned."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..core.console import Monitor
from ..core.errors import InputError
from ..core.print_size import print_pixels
from ..faces import Detection, Detector, crop_face, find_faces, fit_alignment
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import warp, zoom
from ..faces.preparation import Preparation
from ..faces.search import face_in_box
from ..media import Picture
from ..media.picture import aligned_crop
from ..prints import find_prints
from .settings import Settings

_LARGEST_RESULT = 4
"""In multiples of `max_megapixels`, so that the default scale of 2 fits every accepted input."""


@dataclass(frozen=True, slots=True)
class AlignedFace:
    number: int
    detection: Detection
    to_crop: np.ndarray
    crop: np.ndarray
    """After the whole-photo steps."""

    original: np.ndarray | None = None
    """The user's own pixels, where those steps changed any."""

    filled: np.ndarray | None = None
    """(512, 512) float32: the share of each pixel that they made up, if any."""

    holes: np.ndarray | None = None
    """(512, 512) bool: the fills that the network is to draw again."""

    mended: np.ndarray | None = None
    """`crop` with a first drawing in its holes."""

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
    doubted: np.ndarray | None = None
    repairs: tuple[str, ...] = ()
    retoned: bool = False
    notes: tuple[str, ...] = ()
    """These five are the steps' record, as `Result` has it."""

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
    if settings.print_size:
        return print_pixels(size, settings.print_size, settings.dpi)
    return round(size[0] * settings.upscale), round(size[1] * settings.upscale)


def check_result_size(size: tuple[int, int], settings: Settings) -> None:
    megapixels = math.prod(result_size(size, settings)) / 1e6
    if not settings.has_aligned and megapixels > _LARGEST_RESULT * settings.max_megapixels:
        raise InputError(
            f"The result would have {megapixels:.0f} megapixels, above the limit of "
            f"{_LARGEST_RESULT * settings.max_megapixels:g}. Make it smaller, or raise --max-megapixels."
        )


class FaceSearch:
    """A detector that is loaded on first use: aligned faces need none."""

    def __init__(self, load: Callable[[], Detector]) -> None:
        self._load = load

    @cached_property
    def detector(self) -> Detector:
        return self._load()

    def count_prints(self, picture: Picture) -> int:
        return len(find_prints(picture.pixels))

    def __call__(self, picture: Picture, settings: Settings, monitor: Monitor) -> Sequence[Detection]:
        """The detector's faces from left to right, then those of the user's boxes that it missed."""
        found = find_faces(picture.pixels, self.detector, settings.min_score, settings.min_face, monitor)
        width, height = picture.size
        for box in settings.boxes:
            if not (0 <= box[0] + box[2] <= 2 * width and 0 <= box[1] + box[3] <= 2 * height):
                raise InputError(
                    f"The box {','.join(f'{n:g}' for n in box)} lies outside the {width}×{height} photo."
                )
            face = face_in_box(picture.pixels, self.detector, box)
            if all(face.overlap(other) < 0.7 for other in found):
                found.append(face)
        return found


def aligned(plan: Plan, robust: bool = False) -> Plan:
    """With the chosen faces cut out. In a film, a `robust` fit would jump between sets of landmarks."""
    picture, settings = plan.picture, plan.settings
    if settings.has_aligned:
        number, whole = next(iter(plan.found), 0), Detection.upright_in((0, 0, *picture.size))
        face = _cut_out(plan, number, whole, zoom(CROP_SIZE / picture.size[0]))
        return replace(plan, found={number: whole}, faces=(face,))
    if len(numbers := _chosen(plan)) > settings.max_faces:
        raise InputError(
            f"It has {len(numbers)} faces, above the limit of {settings.max_faces} (--max-faces)."
        )
    maps = {n: fit_alignment(plan.found[n].landmarks, robust and not plan.frame) for n in numbers}
    return replace(plan, faces=tuple(_cut_out(plan, n, plan.found[n], maps[n]) for n in numbers))


def _cut_out(plan: Plan, number: int, detection: Detection, to_crop: np.ndarray) -> AlignedFace:
    def crop_of(picture: Picture) -> np.ndarray:
        return aligned_crop(picture) if plan.settings.has_aligned else crop_face(picture.pixels, to_crop)

    face = AlignedFace(number, detection, to_crop, crop_of(plan.picture))
    if plan.repairs and not np.array_equal(original := crop_of(plan.source), face.crop):
        face = replace(face, original=original)
    if plan.invented is not None:
        filled = warp(plan.invented.view(np.uint8) * np.uint8(255), to_crop, (CROP_SIZE, CROP_SIZE))
        face = replace(face, filled=filled / np.float32(255) if filled.any() else None)
    return face


def _chosen(plan: Plan) -> list[int]:
    settings, detections = plan.settings, plan.found
    numbers = [n for n in detections if n in (settings.chosen or detections) and n not in settings.skipped]
    if settings.only_largest:
        numbers = sorted(sorted(numbers, key=lambda n: -detections[n].area)[: settings.only_largest])
    if settings.only_center_face:
        middle = np.divide(plan.picture.size, 2)
        numbers = sorted(numbers, key=lambda n: float(np.linalg.norm(detections[n].centre - middle)))[:1]
    return numbers
