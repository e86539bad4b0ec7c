"""Missed and false faces: python benchmarks/faces.py --faces ALIGNED_DIR [--photos DIR --sheet FILE]

Each aligned face is damaged in several ways, and sought. Whatever is found in the photos, as they are and as
old prints, goes on a contact sheet, where the false faces can be counted.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from codeformer_evidential.faces import Detection, crop_face, find_faces, fit_alignment, load_detector

_FACE_IN_CROP = 379 / 512
_TILE, _COLUMNS = 64, 22


def sized(face: np.ndarray, pixels: int) -> np.ndarray:
    side = round(pixels / _FACE_IN_CROP)
    return cv2.resize(face, (side, side), interpolation=cv2.INTER_AREA)


def aged(pixels: np.ndarray, blur: float = 1.2, grain: float = 8, contrast: float = 0.6) -> np.ndarray:
    grey = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), blur)
    noise = cv2.GaussianBlur(
        np.random.default_rng(0).standard_normal((len(grey), grey.shape[1])), (0, 0), 0.7
    )
    levels = 140 + contrast * (grey - 128) + grain * noise / noise.std()
    return (levels[..., None] * (1.05, 0.95, 0.8)).clip(0, 255).astype(np.uint8)


def halftone(face: np.ndarray, pitch: float, angles: tuple[float, ...]) -> np.ndarray:
    """Round dots, `pitch` pixels apart: black for one angle, and cyan, magenta and yellow for three."""
    fine = cv2.resize(face if len(angles) == 3 else cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), None, fx=2, fy=2)
    y, x = np.indices(fine.shape[:2], np.float32) * np.float32(np.pi / pitch)
    turns = [(float(np.cos(angle)), float(np.sin(angle))) for angle in np.radians(angles)]
    screen = np.dstack([np.cos(c * x + s * y) + np.cos(c * y - s * x) for c, s in turns])
    dots = (np.atleast_3d(fine) > 128 + 63 * screen) * np.full(3, 255, np.uint8)
    return cv2.GaussianBlur(cv2.resize(dots, face.shape[1::-1], interpolation=cv2.INTER_AREA), (0, 0), 0.7)


def covered(face: np.ndarray, part: tuple[slice, slice]) -> np.ndarray:
    face = face.copy()
    face[part] = 170, 190, 210
    return sized(face, 120)


DAMAGE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "None": partial(sized, pixels=200),
    "24 pixels high": partial(sized, pixels=24),
    "16 pixels high": partial(sized, pixels=16),
    "Old print, 40 pixels high": lambda face: aged(sized(face, 40)),
    "Nearly faded away": lambda face: aged(sized(face, 100), 2, 8, 0.2),
    "Coarse grain": lambda face: aged(sized(face, 200), 3, 40),
    "Four stops too dark": lambda face: aged(sized(face, 80) // 4, 0.7, 3, 1),
    "Mouth and nose covered": partial(covered, part=np.s_[300:480, 130:390]),
    "One side covered": partial(covered, part=np.s_[:, 290:]),
    "Old print on its side": lambda face: np.rot90(aged(sized(face, 80))),
    "Halftone, 9 pixels at 45°": partial(halftone, pitch=9, angles=(45,)),
    "Halftone, 14 pixels at 0°": partial(halftone, pitch=14, angles=(0,)),
    "Colour halftone, 11 pixels": partial(halftone, pitch=11, angles=(15, 75, 0)),
}


def read_all(folder: Path) -> list[np.ndarray]:
    return [np.asarray(cv2.imread(str(path)))[..., ::-1].copy() for path in sorted(folder.iterdir())]


def tile(pixels: np.ndarray, face: Detection) -> np.ndarray:
    crop = crop_face(pixels, fit_alignment(face.landmarks))
    return cv2.resize(crop, (_TILE, _TILE), interpolation=cv2.INTER_AREA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--faces", "--photos"):
        parser.add_argument(name, type=Path, metavar="DIR")
    parser.add_argument("--sheet", default="faces.png", metavar="FILE")
    arguments, detector = parser.parse_args(), load_detector()
    faces = read_all(arguments.faces) if arguments.faces else []
    for name, damage in DAMAGE.items() if faces else ():
        hits = 0
        for damaged in map(damage, faces):
            scene = np.pad(damaged, ((32, 32), (32, 32), (0, 0)), "mean")
            middle = Detection.upright_in(tuple(32 + len(damaged) * np.array([0.22, 0.18, 0.78, 0.92])))
            found = (face for face in find_faces(scene, detector) if face.size > middle.size / 2)
            hits += any(
                face.overlap(middle) > 0.6 and face.turns == ("its side" in name) * 3 for face in found
            )
        print(f"| {name} | {hits} of {len(faces)} |", flush=True)
    if arguments.photos:
        photos = read_all(arguments.photos)
        tiles = [tile(x, face) for x in (*photos, *map(aged, photos)) for face in find_faces(x, detector)]
        print(f"{len(tiles)} faces in {len(photos)} photos and their old prints: see {arguments.sheet}")
        tiles += [np.zeros((_TILE, _TILE, 3), np.uint8)] * (_COLUMNS - len(tiles) % _COLUMNS)
        rows = [np.hstack(tiles[start : start + _COLUMNS]) for start in range(0, len(tiles), _COLUMNS)]
        cv2.imwrite(arguments.sheet, np.vstack(rows)[..., ::-1])


if __name__ == "__main__":
    main()
