"""The whole-print repairs: their quality, cost, seams and memory.

Usage: python benchmarks/repair.py [PART ...] [--photos DIR ...] [--count N] [--against DIR].
Exits with 1 if a target is missed. The photos must be clean, in colour, and none that the networks
were trained on.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import repair_damage as damage
import tifffile
from skimage import color, data
from speed_parts.earlier import ROOT, restore_in
from speed_parts.measuring import DATA, alone, machine, print_table, verdict

from codeformer_evidential import Settings
from codeformer_evidential.core.console import UNHEARD
from codeformer_evidential.data.pairs import list_pictures
from codeformer_evidential.media import Picture, read_picture, to_uint8
from codeformer_evidential.restore.repair import Repairs, tiles

REPAIRS = Repairs()

Sets = dict[str, list[np.ndarray]]
Measure = Callable[[np.ndarray, np.random.Generator], dict[str, float]]

UNCHANGED = 70.0
"""The PSNR that a photo counts with when it is as good as unchanged."""


def repaired(pixels: np.ndarray, repair: str) -> tuple[np.ndarray, np.ndarray | None]:
    picture, settings, filled = Picture(pixels), Settings(repair=repair), None
    for step in REPAIRS.steps:
        if step.recipe(settings):
            change = step.apply(picture, settings, UNHEARD)
            picture, filled = change.picture, filled if change.filled is None else change.filled
    return picture.pixels, filled


def needs(pixels: np.ndarray) -> set[str]:
    return {step.name for step in REPAIRS.steps if step.needed(Picture(pixels), Settings())}


def doubled(pixels: np.ndarray, repair: str = "") -> np.ndarray:
    """As `-s 2` gives the background: with this repair, or else by bicubic interpolation."""
    size = 2 * pixels.shape[1], 2 * pixels.shape[0]
    if repair:
        return REPAIRS.enlarge(repaired(pixels, repair)[0], size)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)


def psnr(result: np.ndarray, truth: np.ndarray) -> float:
    return min(UNCHANGED, cv2.PSNR(result, truth))


def delta_e(result: np.ndarray, truth: np.ndarray) -> float:
    return float(color.deltaE_cie76(*(color.rgb2lab(each[::2, ::2]) for each in (result, truth))).mean())


def table(title: str, sets: Sets, measure: Measure) -> dict[str, float]:
    """Prints each figure's mean over each set, and returns its mean over all photos."""
    rows = {
        name: [measure(photo, np.random.default_rng(seed)) for seed, photo in enumerate(photos)]
        for name, photos in sets.items()
    }
    rows["all"] = [row for each in rows.values() for row in each]
    means = {
        name: {key: float(np.mean([row[key] for row in each])) for key in each[0]}
        for name, each in rows.items()
    }
    lines = (
        [f"{name} ({len(rows[name])})", *(f"{x:.2f}" for x in each.values())] for name, each in means.items()
    )
    print_table(title, ["Photos", *means["all"]], lines)
    return means["all"]


def fading(sets: Sets) -> list[bool]:
    def measure(photo: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        faded = damage.faded(photo, rng)
        low, high = np.percentile(faded, (0.5, 99.5), (0, 1))
        return {
            "Faded": delta_e(faded, photo),
            "Auto-levels": delta_e(((faded - low) / (high - low)).clip(0, 1), photo),
            "Repaired": delta_e(repaired(faded, "fading")[0], photo),
            "Clean, repaired": delta_e(repaired(photo, "fading")[0], photo),
        }

    mean = table("Fading: mean ΔE (CIE 1976)", sets, measure)
    return [
        verdict("ΔE is at most 6.5", mean["Repaired"] <= 6.5),
        verdict("clean photos move by at most 1.5", mean["Clean, repaired"] <= 1.5),
    ]


def scratches(sets: Sets) -> list[bool]:
    def measure(photo: np.ndarray, rng: np.random.Generator, scale: int) -> dict[str, float]:
        photo = damage.resized(photo, scale)
        dusty, truth = damage.dusty(photo, rng, scale)
        result, filled = repaired(dusty, "scratches")
        before, clean = psnr(dusty, photo), psnr(repaired(photo, "scratches")[0], photo)
        return {
            "Dusty": before,
            "Gain": psnr(result, photo) - before,
            "Gain, true mask and Telea": psnr(cv2.inpaint(dusty, truth.view(np.uint8), 3, 1), photo) - before,
            "Clean, repaired": clean,
            "Share of clean above 50": clean > 50,
            "Changed outside the mask": float(((result != dusty).any(2) > filled).sum()),
        }

    few, verdicts = {name: photos[:10] for name, photos in sets.items()}, []
    for title, photos, scale in (("", sets, 1), (", a few", few, 1), (", the same at 4× the size", few, 4)):
        mean = table(f"Scratches{title}: PSNR", photos, partial(measure, scale=scale))
        verdicts += [
            verdict("at least 4.5 dB is gained", mean["Gain"] >= 4.5),
            verdict("clean photos stay above 50 dB", mean["Clean, repaired"] > 50),
            verdict("no pixel outside the mask changes", not mean["Changed outside the mask"]),
        ]
    return verdicts


def grain(sets: Sets) -> list[bool]:
    def measure(photo: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        grainy, small = damage.grainy(photo, rng), damage.resized(photo, 0.5)
        smoothed = (cv2.fastNlMeansDenoisingColored(grainy, None, h, h) for h in (3, 5, 8))
        return {
            "Bicubic": psnr(doubled(grainy), photo),
            "Non-local means, best h": max(psnr(doubled(each), photo) for each in smoothed),
            "Repaired": psnr(doubled(grainy, "grain"), photo),
            "No grain: bicubic": psnr(doubled(small), photo),
            "No grain: repaired": psnr(doubled(small, "grain"), photo),
            "Clean, repaired at -s 1": psnr(repaired(photo, "grain")[0], photo),
        }

    def dots(photo: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        dotted, grey = (
            damage.halftoned(photo, rng),
            photo.mean(2, keepdims=True).repeat(3, 2).astype(np.uint8),
        )
        return {
            "Halftone": psnr(dotted, grey),
            "Gaussian blur, best σ": max(
                psnr(cv2.GaussianBlur(dotted, (0, 0), s), grey) for s in (1.5, 2, 3, 4)
            ),
            "Repaired": psnr(repaired(dotted, "grain")[0], grey),
        }

    mean = table("Grain and JPEG at -s 2: PSNR", sets, measure)
    table("Halftone at -s 1: PSNR", {name: photos[:10] for name, photos in sets.items()}, dots)
    return [
        verdict("1.6 dB above bicubic", mean["Repaired"] >= mean["Bicubic"] + 1.6),
        verdict("1 dB above non-local means", mean["Repaired"] >= mean["Non-local means, best h"] + 1),
    ]


def advice(sets: Sets) -> list[bool]:
    def measure(photo: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
        damaged = {
            "fading": damage.faded(photo, rng),
            "scratches": damage.dusty(photo, rng)[0],
            "grain": damage.grainy(photo, rng),
        }
        wrongly = needs(photo)
        return {f"{name}, damaged": name in needs(each) for name, each in damaged.items()} | {
            f"{name}, clean": name in wrongly for name in damaged
        }

    table("Share of photos said to need a repair", sets, measure)
    return []


def worn_scan(megapixels: float) -> np.ndarray:
    """Needs all three repairs, all over."""
    rng = np.random.default_rng(0)
    part = damage.dusty(damage.faded(damage.grainy(damage.resized(data.coffee(), 2), rng), rng), rng)[0]
    side = round(1000 * megapixels**0.5)
    return cv2.copyMakeBorder(part, 0, side - part.shape[0], 0, side - part.shape[1], cv2.BORDER_REFLECT)


def cost(against: Path) -> list[bool]:
    """The whole command, in each checkout by turns."""
    with tempfile.TemporaryDirectory() as folder:
        scan, output = Path(folder, "scan.tif"), Path(folder, "out")
        tifffile.imwrite(scan, worn_scan(10))
        turns = [
            [restore_in(tree, scan, output, "--repair", "all", "-s", "1") for tree in (against, ROOT)]
            for _ in range(3)
        ]
    (_, old_seconds, old_memory), (_, seconds, memory) = np.median(turns, 0)
    rows = [
        ["Earlier", f"{old_seconds:.1f}", f"{old_memory:.2f}"],
        ["Now", f"{seconds:.1f}", f"{memory:.2f}"],
    ]
    print_table("--repair all -s 1 on 10 megapixels", ["", "CPU seconds", "Peak GB"], rows)
    return [
        verdict("half the CPU time", seconds <= old_seconds / 2),
        verdict("no more memory", memory <= old_memory),
    ]


def seams(sets: Sets) -> list[bool]:
    scan = worn_scan(1)
    tiled = doubled(scan, "all")
    with patch.object(tiles, "TILE", 10_000):
        error = tiled.astype(float) - doubled(scan, "all")
    # A seam is a step in the error along a whole row or column.
    seam = max(np.abs(np.diff(error, axis=axis)).mean((1 - axis, 2)).max() for axis in (0, 1))
    print(f"\nTiled against whole, of 255: mean {np.abs(error).mean():.3f}, worst row or column {seam:.3f}")
    return [verdict("no seam", seam < 0.5)]


def _hold(repair: str) -> None:
    scan = worn_scan(100)
    repaired(scan, repair)


def memory(sets: Sets) -> list[bool]:
    without, with_all = (alone(_hold, repair)[1] for repair in ("", "all"))
    print(f"\nPeak memory, 100 megapixels: {without:.2f} GB to hold it, {with_all:.2f} GB to repair it")
    return [verdict("at most 1 GB is added", with_all - without <= 1)]


def read_sets(folders: Sequence[Path], count: int) -> Sets:
    sets = {
        folder.name: [to_uint8(read_picture(folder / name).pixels) for name in list_pictures(folder)[:count]]
        for folder in folders
    }
    sets["scikit-image"] = [
        data.astronaut(),
        data.chelsea(),
        data.coffee(),
        data.rocket(),
        data.stereo_motorcycle()[0],
    ]
    return {
        name: [photo[: len(photo) // 2 * 2, : photo.shape[1] // 2 * 2].copy() for photo in photos]
        for name, photos in sets.items()
    }


def main() -> int:
    parts = {part.__name__: part for part in (fading, scratches, grain, advice, seams, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(parts)}. Default: all.")
    parser.add_argument("--photos", nargs="+", type=Path, default=[DATA / "ffhq" / "calibration"])
    parser.add_argument("--count", type=int, default=50, help="Photos to take from each folder.")
    parser.add_argument("--against", type=Path, help="A checkout of 0447c95: compare the cost, alone.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"There is no part called {unknown.pop()}.")
    print(machine("cpu"))
    if arguments.against:
        return int(not all(cost(arguments.against)))
    sets = read_sets(arguments.photos, arguments.count)
    verdicts = [met for name in arguments.parts or parts for met in parts[name](sets)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
