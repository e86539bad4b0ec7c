"""Whole commands, beside those of another checkout. The targets are set against release 0.1.0."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from codeformer_evidential.core.files import shipped

from .measuring import Run, print_table, verdict
from .photos import write_photos

ROOT = Path(__file__).parents[2]
_PHOTOS = 8


def report(run: Run) -> bool:
    if run.against is None:
        raise SystemExit("Give the other checkout as --against.")
    write_photos(photos := run.scratch / "twelve", _PHOTOS)
    jobs = {
        "One portrait": shipped("examples") / "grace-hopper.jpg",
        f"{_PHOTOS} photos of 12 megapixels": photos,
    }
    rows, ratios = [], {}
    for name, source in jobs.items():
        trees = run.against, ROOT
        turns = [
            [restore_in(tree, source, run.scratch / "out") for tree in trees] for _ in range(run.repeats)
        ]
        for at, unit in (0, "seconds"), (2, "GB"):
            earlier, now = (statistics.median(turn[side][at] for turn in turns) for side in (0, 1))
            ratios[source, unit] = now / earlier
            rows.append([f"{name}, {unit}", f"{earlier:.2f}", f"{now:.2f}", f"{now / earlier:.2f}"])
    print_table("`restore -s 2`, from start to exit", ["Job", "Earlier", "Now", "Ratio"], rows)
    verdicts = [
        verdict("the portrait a third sooner", ratios[jobs["One portrait"], "seconds"] <= 2 / 3),
        verdict("the folder in no more time", ratios[photos, "seconds"] <= 1),
        verdict("and in no more memory", ratios[photos, "GB"] <= 1),
    ]
    return all(verdicts)


def restore_in(tree: Path, source: Path, output: Path, *flags: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak GB."""
    shutil.rmtree(output, ignore_errors=True)
    command = [sys.executable, "-m", "codeformer_evidential", "restore", "-i", str(source), "-o", str(output)]
    start = time.perf_counter()
    process = subprocess.Popen([*command, *flags], cwd=tree, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak
