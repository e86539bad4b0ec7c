"""What `--repair scratches` fills on real prints, against their labels.

Usage: python benchmarks/real_prints.py FOLDER [--enlarged] [--sheets DIR]. FOLDER holds prints, each with
its `<stem>.mask.png` (255: damage, 128: unsure), and `validation.txt`, which names those to measure.
Exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
from speed_parts.measuring import print_table, verdict

from codeformer_evidential import Settings
from codeformer_evidential.core.console import UNHEARD
from codeformer_evidential.media import Picture, read_picture, to_uint8
from codeformer_evidential.restore.repair import Repairs
from codeformer_evidential.restore.step import Change

FIND, FILL = Repairs().steps[:2]
SENSITIVITIES = 0.3, 0.5, 0.7

WORN = 0.002
"""The least share of labelled damage on a print that counts as damaged. A sound one has no label."""

MENDED = Path(__file__).with_name("labels")
"""Real marks that a print's label lacks (model-labelled). To fill them is no fault."""

RIM = np.ones((9, 9), np.uint8)
"""What lies this near a label is not beside it."""


def changes(pixels: np.ndarray, sensitivities: tuple[float, ...]) -> list[Change]:
    marked = FIND.apply(Picture(pixels), Settings(repair="scratches"), UNHEARD).picture
    settings = (Settings(repair="scratches", scratch_sensitivity=each) for each in sensitivities)
    return [FILL.apply(marked, each, UNHEARD) for each in settings]


def shares(label: np.ndarray, missed: np.ndarray, change: Change) -> list[float]:
    """Of the damage: filled, and filled or listed. Of the print: filled beside it, if worn and if sound."""
    assert change.filled is not None and change.doubtful is not None
    filled, listed = (
        cv2.resize(mask * np.uint8(255), label.shape[::-1], interpolation=cv2.INTER_AREA) > 127
        for mask in (change.filled, change.filled | change.doubtful)
    )
    damage, beside = label == 255, float((filled & (cv2.dilate(np.maximum(label, missed), RIM) == 0)).mean())
    if damage.mean() > WORN:
        return [filled[damage].mean(), listed[damage].mean(), beside, np.nan]
    return [np.nan, np.nan, np.nan, np.nan if label.any() else beside]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--enlarged", action="store_true", help="Also at three times the size.")
    parser.add_argument("--sheets", type=Path, help="Write each print beside its marks and its repair.")
    given = parser.parse_args()
    rows: dict[str, list[list[float]]] = {}
    for stem in (given.folder / "validation.txt").read_text().split():
        path = next(x for x in given.folder.glob(f"{stem}.*") if x.stem == stem)
        pixels, label = (to_uint8(read_picture(x).pixels) for x in (path, path.with_suffix(".mask.png")))
        found = dict(zip(map(str, SENSITIVITIES), changes(pixels, SENSITIVITIES), strict=True))
        if given.enlarged:
            larger = cv2.resize(pixels, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
            found["0.5, enlarged"] = changes(larger, (0.5,))[0]
        mended = MENDED / f"{stem}.mask.png"
        missed = read_picture(mended).pixels if mended.exists() else label
        for name, change in found.items():
            rows.setdefault(name, []).append(shares(label[..., 0].copy(), missed[..., 0], change))
        if given.sheets:
            marks, usual = pixels.copy(), found["0.5"]
            marks[usual.filled], marks[usual.doubtful] = (255, 0, 0), (0, 120, 255)
            sheet = np.hstack([pixels, marks, usual.picture.pixels])
            cv2.imwrite(str(given.sheets / f"{stem}.png"), sheet[..., ::-1])
    means = {name: np.nanmean(each, 0) for name, each in rows.items()}
    worn, sound = np.isfinite(rows["0.5"]).sum(0)[[0, 3]]
    print_table(
        f"Means over {worn} damaged and {sound} sound prints",
        ["Sensitivity", "Damage filled", "Filled or listed", "Filled beside it", "Filled on a sound print"],
        (
            [name, *(f"{x:.0%}" for x in row[:2]), *(f"{x:.3%}" for x in row[2:])]
            for name, row in means.items()
        ),
    )
    filled, _, beside, on_sound = means["0.5"]
    met = [
        verdict("65% is filled", filled >= 0.65),
        verdict("at most 0.8% beside it", beside <= 0.008),
        verdict("at most 0.05% of a sound print", on_sound <= 0.0005),
    ]
    if given.enlarged:
        met.append(
            verdict("enlarging moves it by under 10 points", abs(means["0.5, enlarged"][0] - filled) < 0.1)
        )
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
