"""What an audit finds, what it invents, and what it costs: python benchmarks/audit.py [PART ...]"""

import argparse
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import audit_tools as tools
import cv2
import numpy as np
from skimage import data as samples
from speed_parts.measuring import DATA, alone, print_table, verdict

from codeformer_evidential import CodeFormerError, Restorer
from codeformer_evidential.changes.alignment import align
from codeformer_evidential.data.pairs import list_faces, read_face
from codeformer_evidential.faces.geometry import reduce_to
from codeformer_evidential.media import PICTURE_SUFFIXES, read_picture, to_uint8

NO_FACE = {"only_faces": "999"}
"""Faces are found, and none is graded: that takes most of the time, and lists no change."""


def photos_in(folder: Path, count: int) -> list[np.ndarray]:
    paths = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in PICTURE_SUFFIXES]
    photos = (reduce_to(to_uint8(read_picture(path).pixels), 1000)[0] for path in paths[:count])
    return [photo for photo in photos if min(photo.shape[:2]) >= 200]


def overlap(one: tools.Box, other: tools.Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def patches(arguments: argparse.Namespace) -> list[bool]:
    """A patch that is listed as a repair is missed. Any change away from the patches is false."""
    restorer, rows, verdicts = Restorer(), [], []
    for folder in arguments.photos:
        photos, made, found, false = photos_in(folder, arguments.count), Counter[str](), Counter[str](), 0
        for number, photo in enumerate(photos):
            rng = np.random.default_rng([1, number])
            before = tools.aged(photo, rng)
            forged, boxes = tools.forge(before, photos[number - 1], rng) if number % 7 else (before, [])
            tone, denoiser = (list(each)[number % len(each)] for each in (tools.TONES, tools.DENOISERS))
            changes = restorer.audit(before, tools.tool(forged, rng, tone, denoiser), None, **NO_FACE).changes
            for kind, box in boxes:
                hit = any(overlap(change.box, box) and change.kind != "repaired" for change in changes)
                for key in "all", kind, *["18 px"] * (box[2] - box[0] == 18):
                    made[key], found[key] = made[key] + 1, found[key] + hit
            false += sum(not any(overlap(change.box, box) for _, box in boxes) for change in changes)
        shares = (f"{found[key]} of {made[key]}" for key in ("all", "18 px", *tools.PATCHES))
        rows.append([folder.name, len(photos), *shares, false])
        verdicts.append((found["all"] >= 0.9 * made["all"], false <= len(photos) / 4))
    print_table("Patches found", ["Set", "Photos", "All", "18 px", *tools.PATCHES, "False changes"], rows)
    enough, few = np.all(verdicts, 0)
    return [verdict("90% are found", enough), verdict("at most one false change in four photos", few)]


def levels(arguments: argparse.Namespace) -> list[bool]:
    restorer, rises, changes, rng = Restorer(), [], 0, np.random.default_rng(0)
    for number, path in enumerate(list_faces(arguments.faces)[:10]):
        side = (64, 128, 256)[number % 3]
        before = tools.aged(cv2.resize(read_face(path), (side, side), interpolation=cv2.INTER_AREA), rng)
        same, toned = (
            restorer.audit(before, after, has_aligned=True)
            for after in (before, tools.byte(tools.levels(before, rng)))
        )
        rises.append(toned.faces[0].risk_score / same.faces[0].risk_score - 1)
        changes += len(toned.changes)
    print(f"\nLevels alone, {len(rises)} faces: risk rises by at most {max(rises):.0%}; {changes} changes.")
    return [verdict("by at most a third", max(rises) <= 1 / 3)]


def refusals(arguments: argparse.Namespace) -> list[bool]:
    def refused(before: np.ndarray, after: np.ndarray) -> bool:
        try:
            align(before, np.ascontiguousarray(after))
        except CodeFormerError:
            return True
        return False

    faces, counts = [read_face(path)[::2, ::2] for path in list_faces(arguments.faces)[:41]], Counter[str]()
    for number, (face, other) in enumerate(pairwise(faces)):
        side = (32, 64, 128, 256)[number % 4]
        before = tools.jpeg(cv2.resize(face, (side, side), interpolation=cv2.INTER_AREA), 50)
        for name, after in ("Itself", face), ("Its mirror image", face[:, ::-1]), ("A stranger", other):
            counts[name] += refused(before, after)
    print_table("Aligned faces refused, of 40", list(counts), [list(counts.values())])
    return [verdict("all the wrong pairs, and no other", list(counts.values()) == [0, 40, 40])]


def _cpu_seconds(task: str) -> float:
    rng, restorer = np.random.default_rng(0), Restorer()
    scan = cv2.resize(np.hstack([samples.astronaut()[:400], samples.coffee()]), (4200, 2400))
    scan = cv2.add(scan, np.asarray(rng.integers(12, size=scan.shape, dtype=np.uint8)))
    after = cv2.convertScaleAbs(scan, alpha=1.2, beta=-15)
    after[900:930, 900:930] = 255
    for top in range(100, 2400, 400):
        cv2.line(scan, (0, top), (4200, top + 300), (240, 240, 240), 5)
    if task == "repair":
        del after
    start = time.process_time()
    restorer.restore(scan, repair="all", upscale=1) if task == "repair" else restorer.audit(scan, after)
    return time.process_time() - start


def cost(arguments: argparse.Namespace) -> list[bool]:
    repair, audit = (alone(_cpu_seconds, task) for task in ("repair", "audit"))
    rows = [
        [name, f"{s:.1f}", f"{gb:.2f}"] for name, (s, gb) in (("--repair all -s 1", repair), ("audit", audit))
    ]
    print_table("A scratched scan of 10 megapixels, with one face", ["", "CPU seconds", "Peak GB"], rows)
    return [verdict("no more time", audit[0] <= repair[0]), verdict("no more memory", audit[1] <= repair[1])]


PARTS = {part.__name__: part for part in (patches, levels, refusals, cost)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"By default {', '.join(PARTS)}.")
    parser.add_argument("--photos", type=Path, nargs="+", default=[DATA / "prints" / "sound"])
    parser.add_argument("--count", type=int, default=40, help="Photos from each folder.")
    parser.add_argument("--faces", type=Path, default=DATA / "ffhq" / "calibration", help="Aligned faces.")
    arguments = parser.parse_args()
    verdicts = [met for name in arguments.parts or PARTS for met in PARTS[name](arguments)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
