"""What the verifier learns from: the detector's own candidates, true and false, and heads found by DINOv2."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.devices import has_native_bfloat16
from ..core.tensors import to_batch
from ..faces import Detection, Detector
from ..faces.alignment import CROP_SIZE, TEMPLATE_BOX
from ..faces.geometry import chain, invert, reduce, reduce_to, shift, smoothstep, warp, zoom
from ..faces.verifier import SIDE, thumbnail
from .backbones import Backbone

_STORED = 80
_ALIGNED = Detection.upright_in(TEMPLATE_BOX)
_FAINTEST, _PERHAPS_PERSON, _PERSON, _CLEAR_FACE = 0.1, 0.3, 0.5, 0.75
"""The detector's scores."""

Generator = np.random.Generator


@dataclass(frozen=True, slots=True)
class Example:
    pixels: np.ndarray
    """(80, 80, 3) uint8: the aligned crop."""

    score: float
    """The detector's."""

    head: np.ndarray | None = None
    """(80, 80) uint8: 255 on the head."""


def in_portrait(
    face: np.ndarray, head: np.ndarray | None, detector: Detector, draw: Generator
) -> Iterator[Example]:
    """An aligned face as it is, and as the detector aligns it when it is large, small and tiny."""
    seen = [_ALIGNED]
    for side in draw.uniform((96, 32, 16), (160, 64, 32)):
        small, to_small = reduce(face, side / CROP_SIZE)
        found = detector(np.pad(_worn(small, draw), ((16, 16), (16, 16), (0, 0)), "edge"), _PERHAPS_PERSON)
        moved = (each.moved(invert(chain(to_small, shift(16, 16)))) for each in found)
        seen += [each for each in moved if _is(each, _ALIGNED)][:1]
    half = reduce(face, 0.5)[0]
    for each in seen:
        mask = None if head is None else thumbnail(head, each, _STORED)
        yield Example(thumbnail(half, each.moved(zoom(0.5)), _STORED), each.score, mask)


def in_photo(
    photo: np.ndarray, has_nobody: bool, views: int, detector: Detector, draw: Generator
) -> Iterator[tuple[Example, bool]]:
    """Candidates in turned, scaled and worn views, and whether each is a face.

    Unless the photo is known to have nobody in it, what the detector is sure of in the photo as it is counts
    as a face, and what it suspects there is left out.
    """
    photo = reduce_to(photo, 800)[0]
    larger = cv2.resize(photo, None, fx=2, fy=2)
    suspects = detector(photo, _PERHAPS_PERSON) + [
        f.moved(zoom(0.5)) for f in detector(larger, _PERHAPS_PERSON)
    ]
    people = [] if has_nobody or max((f.score for f in suspects), default=0) < _PERSON else suspects
    for number in range(views):
        # Every other view is a close one of a suspect: animals' faces are few, and the hardest.
        focus = suspects[draw.integers(len(suspects))] if suspects and number % 2 else None
        side, scale = (
            (128, draw.uniform(24, 96) / focus.size) if focus else (288, 2 ** draw.uniform(-1.5, 1.5))
        )
        centre = focus.centre if focus else draw.uniform(0.25, 0.75, 2) * photo.shape[1::-1]
        degrees = draw.normal(0, 15) if focus or draw.random() < 0.5 else draw.uniform(0, 360)
        to_view = chain(
            shift(*-centre), cv2.getRotationMatrix2D((0, 0), degrees, scale), shift(side / 2, side / 2)
        )
        view = _worn(cv2.warpAffine(photo, to_view, (side, side), borderMode=cv2.BORDER_REFLECT), draw)
        # One place that the detector did not choose adds variety.
        anywhere = Detection.upright_in((-0.75, -1, 0.75, 1), _FAINTEST)
        anywhere = anywhere.moved(
            chain(zoom(draw.uniform(12, 70)), shift(*draw.normal(side / 2, side / 8, 2)))
        )
        for candidate in (*detector(view, _FAINTEST), anywhere):
            placed = candidate.moved(invert(to_view))
            inside = (placed.centre > 0).all() and (placed.centre < photo.shape[1::-1]).all()
            real = abs(degrees) < 45 and any(f.score >= _CLEAR_FACE and _is(placed, f) for f in people)
            if inside and candidate.plausible and (real or not any(placed.overlap(f) > 0.3 for f in people)):
                worn = draw.random() < 0.3 and not focus
                pixels = thumbnail(*((view, candidate) if worn else (photo, placed)), _STORED)
                yield Example(pixels, candidate.score), real


def _is(candidate: Detection, face: Detection) -> bool:
    stray = np.linalg.norm(candidate.landmarks - face.landmarks, axis=1).mean()
    return bool(candidate.plausible and stray < 0.15 * face.size)


class HeadFinder:
    """Logistic regression on DINOv2's patches, taught only that an aligned crop has a head in its middle and
    none in its corners. The faces are moved about, so it has to go by what a patch shows."""

    def __init__(self, dino: Backbone, faces: Sequence[np.ndarray], draw: Generator) -> None:
        self._dino = dino
        y, x = np.mgrid[:CROP_SIZE, :CROP_SIZE]
        above = (np.hypot((x - 256) / 255, (y - 300) / 340) > 1) & (y < 330)
        known = 1.0 * (np.hypot((x - 256) / 155, (y - 235) / 215) < 1)
        known -= above | (np.hypot(x - 256, y - 256) > 290)
        patches, marks = [], []
        for face in faces:
            move = cv2.getRotationMatrix2D((256, 256), draw.uniform(-15, 15), draw.uniform(0.75, 1.05))
            move = chain(move, shift(*draw.uniform(-100, 100, 2)))
            patches.append(self._patches(warp(face, move, (504, 504))))
            marks.append(reduce(cv2.warpAffine(known, move, (504, 504)), 1 / 28)[0].ravel())
        every, mark = torch.cat(patches), torch.from_numpy(np.concatenate(marks))
        self._mean, self._deviation = every.mean(0), every.std(0)
        inputs, targets = self._standard(every[mark.abs() > 0.9]), (mark[mark.abs() > 0.9] > 0).float()
        weights = torch.zeros(inputs.shape[1], requires_grad=True)
        search = torch.optim.LBFGS([weights], max_iter=40)

        def loss() -> Tensor:
            search.zero_grad()
            value = (
                F.binary_cross_entropy_with_logits(inputs @ weights, targets) + 0.02 * weights.square().sum()
            )
            value.backward()
            return value

        search.step(loss)
        self._weights = weights.detach()

    def __call__(self, face: np.ndarray) -> np.ndarray:
        """(512, 512) uint8. Patches that look alike share their odds, which carries them down long hair."""
        patches = self._standard(self._patches(face[4:-4, 4:-4]))
        odds = own = (patches @ self._weights).clamp(-3, 3)
        directions = F.normalize(patches)
        likeness = (12 * directions @ directions.T).fill_diagonal_(-torch.inf).softmax(1)
        for _ in range(10):
            odds = 0.2 * own + 0.8 * likeness @ odds
        chance = F.interpolate(3 * odds.view(1, 1, 18, 18) + 0.7, 504, mode="bicubic").sigmoid()
        return np.pad((255 * chance[0, 0]).byte().numpy(), 4, "edge")

    @torch.no_grad()
    def _patches(self, face: np.ndarray) -> Tensor:
        """(324, 768)."""
        device = self._dino.statistics.device
        with torch.autocast(device.type, torch.bfloat16, has_native_bfloat16(device)):
            maps = self._dino(to_batch([face], device))
        return torch.cat(maps[1:], 1)[0].flatten(1).T.float().cpu()

    def _standard(self, patches: Tensor) -> Tensor:
        return F.pad((patches - self._mean) / self._deviation, (0, 1), value=1.0)


def muzzled(example: Example, portrait: Example, draw: Generator) -> Example:
    """A false face made more like an animal's: nearly symmetric, with round eyes and a dark nose."""
    levels: np.ndarray = example.pixels.astype(np.float32)
    levels[:, _STORED // 2 :] += draw.uniform(0.6, 1) * (levels[:, ::-1] - levels)[:, _STORED // 2 :]
    if draw.random() < 0.5:  # The light and shade of a head, without its features.
        shading = cv2.GaussianBlur(portrait.pixels.astype(np.float32), (0, 0), draw.uniform(3.5, 6))
        levels = shading + draw.uniform(0.5, 1.2) * (levels - cv2.GaussianBlur(levels, (0, 0), 6))
    y, x = np.indices((_STORED, _STORED)) + cv2.GaussianBlur(draw.normal(0, 4, (_STORED, _STORED)), (0, 0), 2)
    apart, eye, nose, aside, low = draw.uniform((8, 1.8, 3.5, -4, 47), (13, 3.8, 8, 4, 59))
    spots = [(40 - apart, 37, eye, eye), (40 + apart, 37, eye, eye), (40 + aside, low, nose, 0.75 * nose)]
    spots.append((40 + aside, low + nose + 3, draw.uniform(6, 12), draw.uniform(0.7, 2.5)))
    for across, down, width, height in spots:
        spot = 1 - smoothstep(
            np.hypot((x - across) / width, (y - down) / height), 0.6, draw.uniform(1.1, 1.8)
        )
        levels *= 1 - draw.uniform(0.65, 0.95) * spot[..., None]
    return Example(levels.clip(0, 255).astype(np.uint8), example.score)


def varied(example: Example, other: Example, turns: int, draw: Generator) -> tuple[np.ndarray, np.ndarray]:
    """(64, 64, 3) uint8 and the head (32, 32) in [0, 1]: misaligned, partly hidden by `other`, and damaged.

    Faces and false faces get the same treatment, so that none of it tells them apart.
    """
    pixels, head = example.pixels, example.head
    if head is not None and draw.random() < 0.3:
        behind = other.pixels if draw.random() < 0.6 else np.full_like(pixels, draw.integers(256))
        pixels = cv2.blendLinear(pixels, behind, head.astype(np.float32), 255 - head.astype(np.float32))
    if draw.random() < 0.25:
        cover = np.zeros(pixels.shape[:2], np.uint8)
        centre = _STORED / 2 + draw.uniform(22, 40) * np.exp(2j * np.pi * draw.random())
        cv2.ellipse(
            cover, ((centre.real, centre.imag), draw.uniform(25, 70, 2).tolist(), draw.uniform(0, 180)), 1, -1
        )
        pixels = cv2.copyTo(other.pixels, cover, pixels.copy())
    if draw.random() < 0.1:  # The frame cuts it.
        cut, side = int(draw.integers(8, 30)), int(draw.integers(4))
        pixels = np.rot90(np.pad(np.rot90(pixels, side)[cut:], ((cut, 0), (0, 0), (0, 0)), "edge"), -side)
    move = cv2.getRotationMatrix2D(
        (0, 0), 90 * turns + draw.normal(0, 6), SIDE / _STORED * draw.lognormal(0, 0.08)
    )
    squeeze = np.array([[draw.choice([-1, 1]) * draw.lognormal(0, 0.07), draw.normal(0, 0.05), 0], [0, 1, 0]])
    move = chain(shift(*[(1 - _STORED) / 2] * 2), squeeze, move, shift(*draw.normal((SIDE - 1) / 2, 1.3, 2)))
    pixels = cv2.warpAffine(pixels, move, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
    head = np.zeros((32, 32)) if head is None else warp(head, chain(move, zoom(0.5)), (32, 32))
    if draw.random() < 0.5:
        pixels = reduce(pixels, 4 ** -draw.random())[0]
    if draw.random() < 0.12:
        pixels = _screened(cv2.resize(pixels, (SIDE, SIDE)), draw)
    return cv2.resize(_worn(pixels, draw), (SIDE, SIDE)), head.astype(np.float32) / 255


def _worn(pixels: np.ndarray, draw: Generator) -> np.ndarray:
    """Grey or faded, unevenly lit, soft, scratched, grainy and compressed, each by chance."""
    levels: np.ndarray = pixels.astype(np.float32) / 255
    side = len(pixels)
    if draw.random() < 0.5:  # Early plates saw little but blue.
        levels = cv2.transform(levels, np.tile(draw.dirichlet((1.5, 2.5, 1)), (3, 1)))
    tint = draw.lognormal(0, 0.12, 3) if draw.random() < 0.5 else 1
    levels = levels ** np.float32(draw.lognormal(0, 0.35) * tint)
    if draw.random() < 0.4:
        levels *= cv2.resize(draw.lognormal(0, 0.35, (3, 3)).astype(np.float32), (side, side))[..., None]
    if draw.random() < 0.35:
        levels = cv2.GaussianBlur(levels, (0, 0), draw.uniform(0.4, max(0.7, min(1.8, side / 35))))
    for _ in range(draw.integers(1, 5) if draw.random() < 0.15 and side > 30 else 0):
        start, end = draw.integers(side, size=(2, 2)).tolist()
        levels = (levels + cv2.line(levels.copy(), start, end, [float(draw.random() < 0.8)] * 3)) / 2
    if draw.random() < 0.5:
        grain = draw.standard_normal((side, side, draw.choice([1, 3])), np.float32)
        levels += grain * np.float32(draw.uniform(0, 0.35) * levels.std())
    pixels = cv2.convertScaleAbs(levels.clip(0, 1), alpha=255 * draw.uniform(0.3, 1) ** draw.integers(2))
    if draw.random() < 0.25:
        packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(draw.integers(35, 95))])[1]
        pixels = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return pixels


def _screened(pixels: np.ndarray, draw: Generator) -> np.ndarray:
    """Printed in halftone dots, 20 to 50 to a side, in one ink or in three."""
    y, x = np.indices((3 * SIDE, 3 * SIDE), np.float32) * np.float32(
        2 * np.pi * draw.uniform(20, 50) / 3 / SIDE
    )
    angles = draw.uniform(0, np.pi) + np.pi / 6 * np.arange(draw.choice([1, 3]))
    turns = zip(np.cos(angles).tolist(), np.sin(angles).tolist(), strict=True)
    screen = np.dstack([np.cos(c * x + s * y) + np.cos(c * y - s * x) for c, s in turns])
    dots = cv2.resize(pixels, None, fx=3, fy=3) > 128 + 63 * screen
    return reduce(dots * np.uint8(255), 1 / 3)[0]
