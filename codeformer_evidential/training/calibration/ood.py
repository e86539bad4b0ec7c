"""Training the out-of-distribution network. Its outliers are made from the faces, and from shapes."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...core.console import Track, untracked
from ...risk.ood import KINDS, THUMBNAIL_SIZE, OodNetwork
from .risk_map import optimise

SOURCE_SIZE = 128
_SIZE = THUMBNAIL_SIZE, THUMBNAIL_SIZE
_KIND_SHARES = 0.45, 0.13, 0.17, 0.25
_BATCH = 64


def fit_ood_network(
    faces: Sequence[np.ndarray], epochs: int, rng: np.random.Generator, track: Track = untracked
) -> OodNetwork:
    """`faces` are clean, aligned RGB uint8 pictures of `SOURCE_SIZE`."""
    network = OodNetwork()

    def loss() -> Tensor:
        kinds = rng.choice(len(KINDS), _BATCH, p=_KIND_SHARES)
        batch = np.stack(
            [_worn(_MAKERS[kind](faces[int(rng.integers(len(faces)))], rng), rng) for kind in kinds]
        )
        logits = network(torch.from_numpy(batch).permute(0, 3, 1, 2) / 255)
        return F.cross_entropy(logits, torch.from_numpy(kinds), label_smoothing=0.02)

    count = max(1, epochs * min(len(faces), 1000) // 6)
    optimise(network, loss, count, 3e-3, track, "Learning what a face is")
    return network


def _view(face: np.ndarray, centre: np.ndarray, degrees: float, zoom: float) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D(centre.tolist(), degrees, zoom)
    matrix[:, 2] += SOURCE_SIZE / 2 - centre
    view = cv2.warpAffine(face, matrix, (SOURCE_SIZE, SOURCE_SIZE), borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(view, _SIZE, interpolation=cv2.INTER_AREA)


def _plain(face: np.ndarray, rng: np.random.Generator, degrees: float = 0) -> np.ndarray:
    """As loosely aligned as a detector leaves it."""
    centre = rng.normal(SOURCE_SIZE / 2, 2.5, 2)
    view = _view(face, centre, degrees + rng.normal(0, 4), rng.lognormal(0, 0.07))
    return cv2.flip(view, 1) if rng.random() < 0.5 else view


def _turned(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _plain(face, rng, rng.choice([90, 180, 180, 270]))


def _covered(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    view, mask = _plain(face, rng), np.zeros(_SIZE, np.uint8)
    x, y, across, down = rng.integers((24, 27, 8, 4), (41, 48, 19, 11)).tolist()
    match rng.integers(3):
        case 0:
            cv2.rectangle(mask, (x - across, y - down), (x + across, y + down), 1, -1)
        case 1:
            cv2.ellipse(mask, (x, y), (across + 2, down + 2), rng.uniform(0, 180), 0, 360, 1, -1)
        case _:
            cv2.polylines(mask, [rng.integers(14, 54, (5, 2), np.int32)], False, 1, int(rng.integers(4, 9)))
    covers = 0, 255, rng.integers(256), rng.integers(256, size=3), _no_face(face, rng)
    return np.where(mask[..., None], covers[rng.integers(len(covers))], view).astype(np.uint8)


def _no_face(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A scrap of the picture, clouds or a flat colour, often under shapes filled with more of these."""

    def texture() -> np.ndarray:
        if rng.random() < 0.5:
            return _view(face, rng.uniform(16, 112, 2), rng.uniform(0, 360), rng.uniform(3, 6))
        cells = np.exp(rng.uniform(0, 3.5, 2)).astype(int)
        clouds = rng.uniform(0, 255, 3) + rng.normal(0, 40, (*cells, 1)) + rng.normal(0, 12, (*cells, 3))
        return cv2.resize(clouds.clip(0, 255).astype(np.uint8), _SIZE, interpolation=cv2.INTER_CUBIC)

    picture = texture()
    for _ in range(rng.integers(5)):
        mask = np.zeros(_SIZE, np.uint8)
        x, y, across, down = rng.integers((12, 12, 2, 2), (52, 52, 30, 30)).tolist()
        if rng.random() < 0.5:
            cv2.ellipse(mask, (x, y), (across, down), rng.uniform(0, 180), 0, 360, 1, -1)
        else:
            cv2.fillPoly(mask, [rng.integers(-8, 72, (4, 2), np.int32)], 1)
        cv2.copyTo(texture(), mask, picture)
    return picture


def _worn(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Damage of every kind and degree, as it looks in a thumbnail. None of it makes a face strange."""
    worn = (picture / np.float32(255)) ** np.float32(rng.lognormal(0, 0.25)) * 255
    if rng.random() < 0.25:
        worn = cv2.cvtColor(cv2.cvtColor(worn, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    worn *= rng.lognormal(0, 0.08, 3).astype(np.float32)
    if rng.random() < 0.7:
        side = int(THUMBNAIL_SIZE / rng.uniform(1, 3.8))
        small = cv2.resize(cv2.GaussianBlur(worn, (0, 0), rng.uniform(0.1, 2)), (side, side))
        small += rng.standard_normal((side, side, 1), np.float32) * rng.uniform(0, 14)
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 100))
        saved = cv2.imencode(".jpg", small.clip(0, 255).astype(np.uint8), quality)[1]
        worn = cv2.resize(np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR)), _SIZE)
    return worn.clip(0, 255).astype(np.uint8)


_MAKERS = _plain, _turned, _covered, _no_face
