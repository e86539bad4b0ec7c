"""The fading repair on real prints, and on photos that need none.

Usage: python benchmarks/tone.py [--portraits DIR] [--sheet FILE]. Exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import cv2
import numpy as np
from skimage import color
from speed_parts.measuring import DATA, print_table, verdict

from codeformer_evidential import Settings
from codeformer_evidential.core.console import UNHEARD
from codeformer_evidential.media import Picture, read_picture, to_uint8
from codeformer_evidential.restore.repair import Repairs
from codeformer_evidential.restore.repair.fading import Unfade

STEP = Unfade(Repairs().fading)

IN_COLOUR = {
    *("alirzaj-883", "harrybh-891", "izabelf-900", "izabelf-909", "izabelf-929", "nachike-822"),
    *("somhath-963", "somhath-964", "somhath-965", "somhath-966"),
}
"""Model-labelled. All other real prints are grey, toned or tinted."""


def small(file: Path) -> np.ndarray:
    pixels = to_uint8(read_picture(file).pixels)
    scale = min(1, 400 / max(pixels.shape))
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def measured(pixels: np.ndarray) -> tuple[bool, bool, bool, np.ndarray]:
    """Whether it is advised, altered by over 1 ΔE, and given another hue; and the result.

    Its hue is another if its median colour turns by over 20°, or if it was grey and is no longer.
    """
    result = STEP.apply(Picture(pixels), Settings(repair="fading"), UNHEARD).picture.pixels
    before, after = (color.rgb2lab(each[::2, ::2]) for each in (pixels, result))
    old, new = (complex(*np.median(each[..., 1:], (0, 1))) for each in (before, after))
    turned = abs(np.angle(new / old, deg=True)) > 20 if abs(old) > 4 else abs(new - old) > 4
    return (
        STEP.needed(Picture(pixels), Settings()),
        color.deltaE_cie76(before, after).mean() > 1,
        bool(turned),
        result,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portraits", type=Path, default=DATA / "celeba" / "clean", help="Unfaded ones.")
    parser.add_argument(
        "--sheet", type=Path, help="Draw the advised prints, before and after, into this PNG."
    )
    arguments = parser.parse_args()
    prints = sorted(file for kind in ("damaged", "sound") for file in (DATA / "prints" / kind).iterdir())
    sets = {
        "Toned prints": [file for file in prints if file.stem not in IN_COLOUR],
        "Colour prints": [file for file in prints if file.stem in IN_COLOUR],
        "Unfaded portraits": sorted(arguments.portraits.iterdir())[:100],
    }
    counts, pairs = {}, []
    for name, files in sets.items():
        counts[name] = np.zeros(3, int)
        for pixels in map(small, files):
            *facts, result = measured(pixels)
            counts[name] += facts
            pairs += [
                cv2.resize(np.hstack([pixels, result]), (300, 180), interpolation=cv2.INTER_AREA)
            ] * facts[0]
    rows = ([name, len(sets[name]), *each] for name, each in counts.items())
    print_table("The fading repair", ["Photos", "Count", "Advised", "Altered", "Another hue"], rows)
    if arguments.sheet:
        pairs += [0 * pairs[0]] * (-len(pairs) % 5)
        sheet = np.vstack([np.hstack(pairs[start : start + 5]) for start in range(0, len(pairs), 5)])
        cv2.imwrite(str(arguments.sheet), sheet[..., ::-1])
    verdicts = [
        verdict("no toned print changes its hue", not counts["Toned prints"][2]),
        verdict("no unfaded portrait is altered", not counts["Unfaded portraits"][1]),
    ]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
