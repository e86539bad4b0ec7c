"""An upscaler in tiles against the same upscaler on the whole picture.

Usage: python benchmarks/tiles.py [--upscaler FILE] [--scale N]. Exits with 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from codeformer_evidential.core.devices import choose_device
from codeformer_evidential.media import read_picture
from codeformer_evidential.runtime.upscaling import Upscaler

PHOTO = Path(__file__).parents[1] / "examples" / "grace-hopper.jpg"
SIDE, TILE = 160, 80
"""Four tiles meet in the middle. They are small, so that much of the picture is near a join."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upscaler", default="realesrgan", help="As --bg-upsampler.")
    parser.add_argument(
        "--scale", type=int, default=2, help="The upscaler's own, so that nothing is resized."
    )
    arguments = parser.parse_args()
    upscaler, photo = Upscaler(arguments.upscaler, choose_device("auto")), read_picture(PHOTO).pixels
    top, left = ((side - SIDE) // 2 for side in photo.shape[:2])
    middle, size = photo[top : top + SIDE, left : left + SIDE], (SIDE * arguments.scale,) * 2
    whole, tiled = (upscaler(middle, size, tile).astype(float) for tile in (0, TILE))
    error = tiled - whole
    # A seam is a step in the error along a whole row or column.
    seam = max(np.abs(np.diff(error, axis=axis)).mean((1 - axis, 2)).max() for axis in (0, 1))
    mean = np.abs(error).mean()
    print(f"Tiled against whole, in levels of 255: mean {mean:.3f}, largest {np.abs(error).max():.0f}")
    print(f"Mean step of that difference across the worst row or column: {seam:.3f}")
    return int(max(mean, seam) > 1)


if __name__ == "__main__":
    sys.exit(main())
