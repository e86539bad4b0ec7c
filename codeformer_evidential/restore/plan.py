"""Which faces of a photo to restore, cut out and aligned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..faces import Detection, Detector, crop_face, find_faces, fit_alignment
from ..faces.alignment import CROP_SIZE
from ..faces.geometry import zoom
from ..faces.search import face_in_box
from ..media import Picture, read_picture, to_uint8
from ..media.picture import aligned_crop
from .settings import Settings, face_numbers, parse_boxes

_LARGEST_RESULT = 4
"""In multiples of `max_megapixels`, so that the default scale of 2 fits every accepted input."""


@dataclass(frozen=True, slots=True)
class PlannedFace:
    number: int
    detection: Detection
    to_crop: np.ndarray
    crop: np.ndarray


@dataclass(frozen=True, slots=True)
class Plan:
    picture: Picture
    settings: Settings
    faces: tuple[PlannedFace, ...]

    detections: tuple[Detection, ...] = ()
    """Every face in the photo by number, chosen or not."""

    protected: np.ndarray | None = None


def check_result_size(picture: Picture, settings: Settings) -> None:
    megapixels = picture.size[0] * picture.size[1] * settings.upscale**2 / 1e6
    if not settings.has_aligned and megapixels > _LARGEST_RESULT * settings.max_megapixels:
        raise InputError(
            f"The result would have {megapixels:.0f} megapixels, above the limit of "
            f"{_LARGEST_RESULT * settings.max_megapixels:g}. Lower the scale (-s) or raise --max-megapixels."
        )


def detect(picture: Picture, detector: Detector, settings: Settings) -> tuple[Detection, ...]:
    """The detector's faces from left to right, then those of the user's boxes that it missed."""
    found = find_faces(picture.pixels, detector, settings.min_score, settings.min_face)
    width, height = picture.size
    for box in parse_boxes(settings.box):
        if not (0 <= box[0] + box[2] <= 2 * width and 0 <= box[1] + box[3] <= 2 * height):
            raise InputError(
                f"The box {','.join(f'{n:g}' for n in box)} lies outside the {width}×{height} photo."
            )
        face = face_in_box(picture.pixels, detector, box)
        if all(face.overlap(other) < 0.7 for other in found):
            found.append(face)
    return tuple(found)


def plan_photo(picture: Picture, detections: Sequence[Detection], settings: Settings) -> Plan:
    numbers = _choose(detections, picture.size, settings)
    if len(numbers) > settings.max_faces:
        raise InputError(
            f"It has {len(numbers)} faces, above the limit of {settings.max_faces} (--max-faces)."
        )
    faces = []
    for number in numbers:
        to_crop = fit_alignment(detections[number].landmarks)
        faces.append(PlannedFace(number, detections[number], to_crop, crop_face(picture.pixels, to_crop)))
    return Plan(picture, settings, tuple(faces), tuple(detections), protected_area(picture, settings))


def plan_aligned(picture: Picture, settings: Settings) -> Plan:
    whole = Detection.upright_in((0, 0, *picture.size))
    face = PlannedFace(0, whole, zoom(CROP_SIZE / picture.size[0]), aligned_crop(picture))
    return Plan(picture, settings, (face,), (whole,), protected_area(picture, settings))


def is_wanted(number: int, settings: Settings) -> bool:
    only = face_numbers("only_faces", settings.only_faces)
    return (not only or number in only) and number not in face_numbers("skip_faces", settings.skip_faces)


def _choose(detections: Sequence[Detection], size: tuple[int, int], settings: Settings) -> list[int]:
    numbers = [number for number in range(len(detections)) if is_wanted(number, settings)]
    if settings.only_largest:
        numbers = sorted(sorted(numbers, key=lambda n: -detections[n].area)[: settings.only_largest])
    if settings.only_center_face:
        middle = np.divide(size, 2)
        numbers = sorted(numbers, key=lambda n: float(np.linalg.norm(detections[n].centre - middle)))[:1]
    return numbers


def protected_area(picture: Picture, settings: Settings) -> np.ndarray | None:
    return read_mask(settings.protect_mask, picture, settings) if settings.protect_mask else None


def read_mask(path: str, picture: Picture, settings: Settings) -> np.ndarray:
    """(H, W) bool: what is white in a file of the picture's size."""
    mask = read_picture(path, settings.max_megapixels)
    if mask.size != picture.size:
        sizes = ("×".join(map(str, each.size)) for each in (mask, picture))
        raise InputError("The mask {} is {}, but the photo is {}.".format(path, *sizes))
    white = to_uint8(mask.pixels).max(-1) > 127
    return white if mask.alpha is None else white & (to_uint8(mask.alpha) > 127)
