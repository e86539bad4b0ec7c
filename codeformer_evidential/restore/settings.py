"""What to do with a photo, and what to do it with. Imports no torch, so that `--help` stays quick."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

from ..core.errors import InputError, SettingsError
from ..core.options import check_options, option
from ..core.print_size import parse_print_size

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels of the upright input."""

Precision = Literal["auto", "float32", "bfloat16", "int8"]

REPAIRS = "fading", "scratches", "grain"
MASKS = "protect_mask", "scratch_mask", "keep_mask"

_SMALLEST_TILE = 32


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelSettings:
    """Fixed when a `Restorer` is made."""

    weights: str = option(
        "bundled",
        "bundled, codeformer (the official file), hf://OWNER/REPO[/FILE], a file or a training folder.",
    )
    device: str = option("auto", "auto (CUDA if present, else the CPU), cpu, cuda, cuda:N or mps.")
    precision: Precision = option("auto", "auto takes the quickest that this hardware runs natively.")
    batch_size: int | None = option(None, "Faces per forward pass. Default: chosen by device.", low=1)
    detection_model: str = option(
        "auto",
        "auto or yunet (built in), retinaface_resnet50 or retinaface_mobile0.25 (each downloaded once), "
        "a YuNet .onnx file or a RetinaFace .pth file.",
    )
    reference: str = option(
        "bundled", "Calibrated weights that map the error of weights that are not, or none."
    )

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, kw_only=True, slots=True)
class FaceSettings:
    """One face's own values of `Settings`. None means the photo's."""

    skip: bool | None = None
    fidelity_weight: float | None = None
    strength: float | None = None
    top_t: int | None = None
    vacuity_threshold: float | None = None
    adain: bool | None = None
    keep_colour: bool | None = None
    keep_sharp: bool | None = None
    monochrome: Literal["auto", "yes", "no"] | None = None
    prepare: bool | None = None
    max_risk: float | None = None
    min_likeness: float | None = None
    cautious: bool | None = None
    alternatives: int | None = None
    seed: int | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """May change from photo to photo. None means the checkpoint's own default, or no limit.

    In Python, face numbers, boxes and repairs may also be lists, and a mask an array, a tensor or an image.
    """

    fidelity_weight: float | None = option(
        None,
        "0 relies on the codebook alone; 1 stays closest to the input. Default: the checkpoint's.",
        short="-w",
        low=0,
        high=1,
    )
    upscale: float = option(2, "Enlarge the whole photo this many times.", short="-s", low=1, high=16)
    print_size: str = option("", "Size the result for this print, such as 15x10cm or 6x4in, in place of -s.")
    dpi: int | None = option(
        None, "The result's pixels per inch. Default with --print-size: 300.", low=1, high=9600
    )
    strength: float = option(1.0, "How much of the restored face to use; 0 keeps the input.", low=0, high=1)
    has_aligned: bool = option(False, "The inputs are square, aligned faces: no detection or paste-back.")
    top_t: int | None = option(None, "Blend this many codes by belief. Default: the checkpoint's.", low=1)
    vacuity_threshold: float | None = option(
        None, "Blend only where vacuity is above this. Default: the checkpoint's.", low=0, high=1
    )
    adain: bool | None = option(None, "Match the codes' moments to the input. Default: the checkpoint's.")
    keep_colour: bool = option(True, "Take coarse colour, such as that of eyes and lips, from the input.")
    keep_sharp: bool = option(True, "Leave a face as it is to the extent that it is already sharp.")
    monochrome: Literal["auto", "yes", "no"] = option("auto", "Keep faces grey or toned, as in the input.")
    prepare: bool = option(True, "Blur or stretch a face for the network where that restores it better.")
    draw_box: bool = option(False, "Outline each face's crop in the result.")

    repair: str = option("", "Repair the whole photo first: some of fading,scratches,grain, all, or auto.")
    scratch_sensitivity: float = option(
        0.5, "Higher fills fainter marks, and more that are none.", low=0, high=1
    )
    fading_strength: float = option(1.0, "How much of the fading repair to use.", low=0, high=1)
    grain_strength: float = option(1.0, "How much of the grain to remove.", low=0, high=1)
    tone: Literal["auto", "keep", "neutral", "colour"] = option(
        "auto", "For the fading repair: keep the print's tone, make it neutral grey, or treat it as colour."
    )
    scratch_mask: str = option(
        "", "A picture of the input's size; what is white in it is filled as a scratch."
    )
    keep_mask: str = option("", "A picture of the input's size; what is white in it is never filled.")

    bg_upsampler: str = option(
        "none", "Enlarge the photo by a network: realesrgan (downloaded once) or a file that spandrel reads."
    )
    face_upsample: bool = option(False, "Enlarge restored faces by that network too, or else by realesrgan.")
    bg_tile: int = option(400, "Side of the upscaler's tiles; 0 takes the photo whole.", low=0)
    face_parsing: str = option("none", "Paste only what is head, by parsenet (downloaded once) or a file.")

    max_risk: float | None = option(None, "Leave a face untouched if its risk (0-255) is above this.", low=0)
    min_likeness: float | None = option(
        None, "Leave a face untouched if its likeness is below this.", low=0, high=1
    )
    cautious: bool = option(False, "Fade back to the input where the risk is high.")
    alternatives: int = option(0, "Also draw this many other plausible faces.", low=0, high=64)
    seed: int = option(0, "Seed of the alternatives.", low=0, high=2**32 - 1)

    min_score: float = option(0.7, "Least detector confidence for a face.", low=0.3, high=1)
    min_face: int | None = option(
        None,
        "Ignore faces smaller than this many pixels. Giving less than 48 searches large photos fully.",
        low=0,
    )
    only_center_face: bool = option(False, "Restore only the face nearest to the centre.")
    only_largest: int | None = option(None, "Restore only this many of the largest faces.", low=1)
    only_faces: str = option("", "Restore only these face numbers, such as 0,2. They count left to right.")
    skip_faces: str = option("", "Leave these face numbers untouched.")
    box: str = option("", "Add a face that was missed: LEFT,TOP,RIGHT,BOTTOM. Separate several with ';'.")
    protect_mask: str = option("", "A picture of the input's size; what is white in it stays untouched.")

    max_megapixels: float = option(400, "Refuse larger inputs, and results over four times that.", low=0)
    max_faces: int = option(1000, "Refuse a photo with more faces.", low=1)

    faces: dict[int, FaceSettings] = field(default_factory=dict, hash=False)
    """By number. In Python, a face's values may also be a dict."""

    def __post_init__(self) -> None:
        check_options(self)
        for name, as_text in _AS_TEXT.items():
            if not isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, "" if value is None else as_text(name, value))
        object.__setattr__(self, "faces", _by_number(self.faces))
        # 2 and 2.0 are one setting, in manifests and in commands.
        object.__setattr__(
            self, "upscale", int(self.upscale) if self.upscale % 1 == 0 else float(self.upscale)
        )
        if unknown := sorted(self.repairs - {*REPAIRS, "auto"}):
            raise SettingsError(
                f"There is no repair called {unknown[0]!r}. Choose from {', '.join(REPAIRS)}, all or auto."
            )
        _ = self.chosen, self.skipped, self.boxes, self.print_size and parse_print_size(self.print_size)
        if 0 < self.bg_tile < _SMALLEST_TILE:
            raise SettingsError(f"bg_tile is {self.bg_tile}, but must be 0 or at least {_SMALLEST_TILE}.")
        for name in ("bg_upsampler", "face_parsing"):
            if not isinstance(choice := getattr(self, name), str):
                raise SettingsError(f"{name} is {choice!r}, but must be text: none, a name or a path.")
        for number in self.faces:
            try:
                self.for_face(number)
            except SettingsError as error:
                raise SettingsError(f"faces.{number}.{error}") from error

    def for_face(self, number: int) -> "Settings":
        """With that face's own values in place of the photo's, and nothing of the other faces."""
        if not self.faces:
            return self
        own = asdict(self.faces.get(number, FaceSettings()))
        if not isinstance(skip := own.pop("skip"), bool | None):
            raise SettingsError(f"skip is {skip!r}, but must be true or false.")
        return replace(self, faces={}, **{name: value for name, value in own.items() if value is not None})

    @cached_property
    def chosen(self) -> set[int]:
        """Empty for every face."""
        return face_numbers("only_faces", self.only_faces)

    @cached_property
    def skipped(self) -> set[int]:
        return face_numbers("skip_faces", self.skip_faces) | {n for n, own in self.faces.items() if own.skip}

    @cached_property
    def boxes(self) -> list[Box]:
        return parse_boxes(self.box)

    @cached_property
    def repairs(self) -> frozenset[str]:
        """The pipeline replaces "auto" for each photo, before any step sees it."""
        names = set(re.findall(r"[^,;+\s]+", str(self.repair).lower())) - {"none"}
        return frozenset(names - {"all"} | set(REPAIRS) if "all" in names else names)


def own_values(settings: Settings) -> list[Any]:
    """All that bears on a face, once it is cut out."""
    return [getattr(settings, each.name, None) for each in fields(FaceSettings)]


def _by_number(faces: Any) -> dict[int, FaceSettings]:
    if not isinstance(faces, Mapping):
        raise SettingsError(f"faces is {faces!r}, but must give values by face number.")
    known, parsed = [each.name for each in fields(FaceSettings)], {}
    for number, own in faces.items():
        if not (str(number).isdecimal() and isinstance(own, FaceSettings | Mapping)):
            raise SettingsError(f"faces has {number!r}: {own!r}, but must look like 0: {{strength: 0.5}}.")
        if isinstance(own, Mapping) and (unknown := [name for name in own if name not in known]):
            raise SettingsError(
                f"faces.{number}.{unknown[0]} is not one of a face's own: {', '.join(known)}."
            )
        parsed[int(number)] = FaceSettings(**own) if isinstance(own, Mapping) else own
    return dict(sorted(parsed.items()))


def face_numbers(name: str, text: str) -> set[int]:
    if not (isinstance(text, str) and re.fullmatch(r"[0-9,; ]*", text)):
        raise SettingsError(f"{name} is {text!r}, but must be text with face numbers, such as '0,2'.")
    return {int(number) for number in re.findall(r"[0-9]+", text)}


def parse_boxes(text: str) -> list[Box]:
    boxes = []
    for part in filter(str.strip, str(text).split(";")):
        try:
            left, top, right, bottom = (int(n) for n in part.strip("()[] ").replace(",", " ").split())
            valid = left < right and top < bottom
        except ValueError:
            valid = False
        if not valid:
            raise SettingsError(f"box is {part!r}, but must be LEFT,TOP,RIGHT,BOTTOM, such as 40,30,120,140.")
        boxes.append((float(left), float(top), float(right), float(bottom)))
    return boxes


def _mask(name: str, value: Any) -> str:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    from ..media.masks import read_mask

    try:
        return read_mask(value)
    except InputError as error:
        raise SettingsError(f"{name} must be a file or a picture. {error}") from error


def _listed(name: str, value: Any) -> str:
    """What is wrong with it shows when the text is read."""
    items = list(value) if isinstance(value, Iterable) else [value]
    if name == "only_faces" and not items:
        raise SettingsError(
            "only_faces is empty, which would restore every face. Give a face number, or None."
        )
    return ",".join(map(str, items))


def _boxes(name: str, value: Any) -> str:
    try:
        boxes = [value] if len(value) and isinstance(value[0], Real) else value
        return ";".join(",".join(str(round(float(side))) for side in box) for box in boxes)
    except (OverflowError, TypeError, ValueError) as error:
        raise SettingsError(f"box is {value!r}, but must be a list of (left, top, right, bottom).") from error


_AS_TEXT: dict[str, Callable[[str, Any], str]] = {
    **dict.fromkeys(("only_faces", "skip_faces", "repair"), _listed),
    **dict.fromkeys(MASKS, _mask),
    "box": _boxes,
}
