"""Splitting: how well prints are found on drawn beds of real prints, and what it costs.

Usage: python benchmarks/split.py [PART ...] [--seeds FIRST COUNT]. Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from speed_parts.measuring import DATA, alone, print_table, verdict

from codeformer_evidential.media import Picture, read_picture, to_uint8, write_picture
from codeformer_evidential.prints import Outline, find_prints

FILES = sorted(file for kind in ("damaged", "sound") for file in (DATA / "prints" / kind).glob("*"))


@dataclass
class Laid:
    paper: Outline
    picture: Outline
    edge: str


@cache
def real_print(file: Path) -> np.ndarray:
    pixels = to_uint8(read_picture(file).pixels)
    scale = min(1, 800 / max(pixels.shape))
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _cloud(rng: Generator, size: tuple[int, int], cells: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), size, interpolation=cv2.INTER_CUBIC)


def _ground(rng: Generator, kind: str, size: tuple[int, int]) -> np.ndarray:
    if kind == "album page":
        colour = np.array([(35, 32, 30), (225, 212, 180), (120, 95, 70), (150, 150, 145)][rng.integers(4)])
        shade = rng.uniform(0.5, 3) * _cloud(rng, size, 500) + rng.uniform(0, 1.5) * _cloud(rng, size, 7)
    else:
        colour = rng.uniform(*((228, 256) if kind == "white lid" else (4, 40))) + rng.normal(0, 1.5, 3)
        shade = rng.uniform(0, 3) * _cloud(rng, size, 3)
    return cv2.merge([shade + float(level) for level in colour])


def _pairs(outline: Outline) -> np.ndarray:
    return outline.corners.view(float).reshape(4, 2).astype(np.float32)


def _place(
    rng: Generator, shape: np.ndarray, size: tuple[int, int], laid: list[Laid], gap: float, tilt: float
) -> Outline | None:
    """Somewhere free. Half of the prints are then pushed up to `gap` from a neighbour."""

    def free(outline: Outline) -> bool:
        corners, wide = _pairs(outline), _pairs(outline.grown(*[gap] * 4))
        inside = corners.min() >= 0 and (corners.max(0) <= size).all()
        return inside and not any(cv2.intersectConvexConvex(wide, _pairs(each.paper))[0] for each in laid)

    for attempt in range(300):
        width, height = (shape * 0.997**attempt).round()
        paper = Outline(complex(*rng.uniform(0, size)), width, height, rng.uniform(-tilt, tilt))
        if free(paper):
            push = np.exp(1j * np.angle(laid[-1].paper.centre - paper.centre)) if laid else 0
            for _ in range(2000 * int(bool(laid) and rng.random() < 0.5)):
                if not free(moved := Outline(paper.centre + push, paper.width, paper.height, paper.angle)):
                    break
                paper = moved
            return paper
    return None


def draw_bed(seed: int, length: int | None = None) -> tuple[np.ndarray, list[Laid], tuple[str, ...]]:
    """An A4 bed with 1 to 8 prints, their shadows, dust and noise."""
    rng = np.random.default_rng(seed)
    length = length or int(rng.choice([1170, 1754, 2340]))
    size, mm = (round(length / 2**0.5), length), length / 297
    kind = str(rng.choice(["white lid", "black lid", "album page"], p=[0.5, 0.3, 0.2]))
    bed, count, laid = _ground(rng, kind, size), rng.integers(1, 9), list[Laid]()
    gap, tilt = rng.choice([1, 2, 5]) * mm, rng.choice([0.3, 4, 15, 15])
    dark, soft, fall = rng.uniform(0.08, 0.45), rng.uniform(0.25, 0.9) * mm, rng.uniform(-0.7, 0.7, 2) * mm
    layers = []
    for index in rng.choice(len(FILES), count, replace=False):
        photo = real_print(FILES[index])
        shape = np.array(photo.shape[1::-1]) / np.sqrt(photo[..., 0].size)
        paper = _place(
            rng, shape * rng.uniform(0.7, 1.1) * min(130, 165 / count**0.5) * mm, size, laid, gap, tilt
        )
        if not paper:
            continue
        edge = str(rng.choice(["no border", "white border", "deckled"], p=[0.5, 0.35, 0.15]))
        width, height = int(paper.width), int(paper.height)
        rim = 0 if edge == "no border" else round(rng.uniform(3, 7) * mm)
        white = rng.uniform(238, 255) - rng.choice([0, 1]) * rng.uniform(0, 1) * np.array([0, 5, 18])
        photo = cv2.resize(photo, (width - 2 * rim, height - 2 * rim), interpolation=cv2.INTER_AREA)
        sheet = cv2.copyMakeBorder(photo, rim, rim, rim, rim, cv2.BORDER_CONSTANT, value=white.tolist())
        y, x = np.indices((height, width), np.float32)
        bite, period = (edge == "deckled") * rng.uniform(0.4, 1) * mm, rng.uniform(0.6, 1.5) * mm
        depth = np.minimum(
            np.minimum(y, height - 1 - y) - bite * np.abs(np.sin(x / period)),
            np.minimum(x, width - 1 - x) - bite * np.abs(np.sin(y / period)),
        )
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -paper.angle, 1)
        matrix[:, 2] += np.array([paper.centre.real - width / 2, paper.centre.imag - height / 2])
        cover = cv2.warpAffine((depth + 1).clip(0, 1).astype(np.float32), matrix, size)
        layers.append((cv2.warpAffine(sheet, matrix, size, borderMode=cv2.BORDER_REPLICATE), cover))
        laid.append(Laid(paper, paper.grown(*[-rim] * 4), edge))
    shadow = cv2.warpAffine(np.asarray(sum(cover for _, cover in layers)), np.c_[np.eye(2), fall], size)
    bed *= cv2.merge([1 - float(dark) * cv2.GaussianBlur(shadow, (0, 0), soft)] * 3)
    bed = cv2.convertScaleAbs(bed.clip(0))
    for sheet, cover in layers:
        bed = cv2.blendLinear(sheet, bed, cover, 1 - cover)
    for at in rng.uniform(0, size, (rng.integers(20, 300), 2)):
        hair = rng.random() < 0.04
        path = at + np.cumsum(rng.normal(rng.normal(0, mm, 2), 0.6 * mm, (14, 2)), 0) * (1 if hair else 0.02)
        thickness = max(1, round(mm * (0.15 if hair else rng.uniform(0.1, 0.7))))
        cv2.polylines(bed, [path.astype(np.int32)], False, [rng.uniform(30, 230)] * 3, thickness, cv2.LINE_AA)
    bed = cv2.GaussianBlur(bed, (0, 0), rng.uniform(0.2, 0.7))
    noise = np.resize(rng.normal(0, rng.uniform(0.3, 3), 1_000_003).round().astype(np.int16), bed.shape)
    bed = cv2.add(bed, noise, dtype=cv2.CV_8U)
    if rng.random() < 0.4:
        saved = cv2.imencode(".jpg", bed, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        bed = np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR))
    return bed, laid, (kind, f"{length / 11.7:.0f} dpi", f"{gap / mm:.0f} mm apart or more")


def judge(laid: Laid, found: list[Outline]) -> tuple[bool, bool]:
    """Whether it is within 0.3° and 1% of its size, and whether over 0.5% of its picture's side is lost."""
    paper = laid.paper
    match = min(found, key=lambda each: abs(each.centre - paper.centre))
    sizes = np.array([match.width / paper.width, match.height / paper.height])
    exact = abs(match.angle - paper.angle) <= 0.3 and np.abs(sizes - 1).max() <= 0.01
    corners = (laid.picture.corners - match.centre) / match.across
    beyond = max(np.abs(corners.real).max() / match.width, np.abs(corners.imag).max() / match.height) - 0.5
    return bool(exact and abs(match.centre - paper.centre) < 0.02 * paper.width), bool(beyond > 0.005)


def beds(seeds: range) -> list[bool]:
    results, counted = defaultdict(list), 0
    for seed in seeds:
        bed, laid, kinds = draw_bed(seed)
        found = find_prints(bed)
        counted += len(found) == len(laid)
        for each in laid:
            for group in (*kinds, each.edge, "all"):
                results[group].append(judge(each, found))
    rows = [
        [name, len(each), f"{np.mean(each, 0)[0]:.1%}", np.sum(each, 0)[1]]
        for name, each in sorted(results.items())
    ]
    title = f"{len(seeds)} beds, {counted} with the right count"
    print_table(title, ["Bed", "Prints", "Within 0.3° and 1%", "Cut into"], rows)
    exact, cut = np.mean(results["all"], 0)
    return [verdict("95% are found", exact >= 0.95), verdict("no picture is cut into", not cut)]


def singles(seeds: range) -> list[bool]:
    files = [*FILES, *sorted((DATA / "photos" / "whole").iterdir())]
    several, trimmed = list[str](), list[str]()
    for file in files:
        found = find_prints(pixels := read_picture(file).pixels)
        if found != [Outline.whole(pixels)]:
            (several if len(found) > 1 else trimmed).append(file.stem)
    print(f"\nOf {len(files)} single photos, in several parts: {several}; trimmed: {trimmed}")
    return [verdict("one photo comes back as one", not several)]


def _timed(scan: Path, split: bool) -> float:
    from codeformer_evidential.faces.detectors import load_detector
    from codeformer_evidential.prints.cutting import split_picture

    start = time.process_time()
    picture = read_picture(scan)
    for number, each in enumerate(split_picture(picture, load_detector()) if split else [picture]):
        write_picture(each, scan.with_stem(str(number)))
    return time.process_time() - start


def _save_bed(folder: Path) -> None:
    bed = cv2.resize(draw_bed(3, 2340)[0], (4961, 7016), interpolation=cv2.INTER_CUBIC)
    bed = cv2.add(bed, np.resize(np.random.default_rng(0).integers(0, 4, 1_000_003, np.uint8), bed.shape))
    write_picture(Picture(bed), folder / "8-bit.png")
    write_picture(Picture(bed), folder / "8-bit.tif")
    write_picture(Picture(bed * np.uint16(257)), folder / "16-bit.tif")


def cost(seeds: range) -> list[bool]:
    rows, verdicts = [], []
    with tempfile.TemporaryDirectory() as folder:
        alone(_save_bed, Path(folder))
        for scan in sorted(Path(folder).iterdir()):
            (copying, _), (splitting, peak) = (alone(_timed, scan, split) for split in (False, True))
            rows.append([scan.name, f"{copying:.1f}", f"{splitting / copying:.1f}", f"{peak:.2f}"])
            verdicts.append(splitting <= 3 * copying and peak < 1.5)
    print_table("A4 at 600 dpi", ["Scan", "Read and write, CPU s", "Split, times that", "Peak GB"], rows)
    return [verdict("at most three times, in under 1.5 GB", all(verdicts))]


def main() -> int:
    parts = {part.__name__: part for part in (beds, singles, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(parts)}. Default: all.")
    parser.add_argument("--seeds", nargs=2, type=int, default=(1000, 100), metavar=("FIRST", "COUNT"))
    arguments = parser.parse_args()
    seeds = range(arguments.seeds[0], sum(arguments.seeds))
    verdicts = [met for name in arguments.parts or parts for met in parts[name](seeds)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
