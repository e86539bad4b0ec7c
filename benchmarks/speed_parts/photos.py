"""Whole photos: how busy the network is, and what paste-back costs."""

from pathlib import Path

import cv2
import numpy as np

from codeformer_evidential import Restorer, Settings
from codeformer_evidential.batch import restore_folder
from codeformer_evidential.core.files import shipped
from codeformer_evidential.faces.paste import Canvas, head_mask

from .measuring import Run, Stopwatch, alone, median_seconds, print_table, seconds, verdict
from .networks import official_file

STAGES = ("read", "detect", "restore", "paste", "write")


def report_folder(run: Run) -> bool:
    jobs = [
        ("bundled", "bundled", 2, 4),
        ("bundled", "bundled", 1, 4),
        ("official size", official_file(run), 2, 2),
    ]
    rows, shares = [], {}
    for name, weights, scale, count in jobs:
        source = run.scratch / f"photos-{name}-{scale}"
        write_photos(source, count)
        (total, busy, stages), memory = alone(_restore, run, weights, source, scale, 4 * count)
        shares[f"{name} at -s {scale}"] = busy / total
        times = (f"{stages[stage] / count:.2f}" for stage in STAGES)
        rows.append([name, scale, f"{total / count:.2f}", f"{busy / total:.0%}", *times, f"{memory:.2f}"])
    print_table(
        "A folder of 12-megapixel photos with four faces each, in seconds a photo. Stages overlap",
        ["Weights", "-s", "In all", "Network busy", *map(str.capitalize, STAGES), "Peak GB"],
        rows,
    )
    verdicts = [verdict(f"{job}: network busy half the time", share >= 0.5) for job, share in shares.items()]
    return all(verdicts)


def report_paste(run: Run) -> bool:
    face, weight = np.full((512, 512, 3), 200, np.uint8), np.ones((512, 512), np.float32)

    def cost(photo_side: int, face_side: int) -> float:
        canvas = Canvas(np.full((photo_side, photo_side, 3), 100, np.uint8), (photo_side, photo_side))
        to_crop = np.array([[1.0, 0, -10], [0, 1, -10]]) * 512 / face_side
        return median_seconds(
            lambda: canvas.paste(face, weight, to_crop, shape=head_mask(face), with_grain=True),
            4 * run.repeats,
        )

    costs = {sides: cost(*sides) for sides in ((1100, 500), (3500, 500), (10000, 500), (10000, 1000))}
    print_table(
        "Pasting one face",
        ["Photo, megapixels", "Face, pixels a side", "Milliseconds"],
        [[f"{photo**2 / 1e6:.0f}", side, f"{taken * 1e3:.1f}"] for (photo, side), taken in costs.items()],
    )
    return verdict(
        "80 times the photo's area costs under 1.5 times as much", costs[10000, 500] < 1.5 * costs[1100, 500]
    )


def write_photos(folder: Path, count: int) -> None:
    """Four soft portraits on a wall with a camera's grain. A plain wall would compress too quickly."""
    folder.mkdir()
    generator = np.random.default_rng(0)
    wall = cv2.resize(
        generator.integers(60, 200, (75, 100, 3), np.uint8), (4000, 3000), None, 0, 0, cv2.INTER_CUBIC
    )
    portrait = cv2.resize(np.asarray(cv2.imread(str(shipped("examples") / "grace-hopper.jpg"))), (800, 940))
    grainy = wall + generator.integers(0, 8, wall.shape, np.uint8)
    for left in range(150, 4000, 980):
        grainy[900:1840, left : left + 800] = portrait
    for index in range(count):
        cv2.imwrite(
            str(folder / f"{index}.jpg"), np.roll(grainy, 40 * index, 0), [cv2.IMWRITE_JPEG_QUALITY, 92]
        )


def _restore(
    run: Run, weights: str | Path, source: Path, scale: int, least_faces: int
) -> tuple[float, float, dict[str, float]]:
    """Seconds in all, in the network, and by stage. The network runs one batch at a time."""
    restorer, summaries = Restorer(weights, device=run.device), []
    watches = [Stopwatch(restorer.runtime, method, run.device) for method in ("encode", "decode")]
    output, settings = run.scratch / f"from-{source.name}", Settings(upscale=scale, keep_sharp=False)
    total = seconds(lambda: summaries.append(restore_folder(restorer, source, output, settings)))
    (summary,) = summaries
    if summary.having("failed") or sum(outcome.faces for outcome in summary.outcomes) < least_faces:
        raise RuntimeError(f"The job did not restore {least_faces} faces: {summary.outcomes}")
    return total, sum(sum(watch.laps) for watch in watches), summary.seconds
