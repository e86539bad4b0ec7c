"""Time and memory of folder jobs: `python benchmarks/archive.py [--only CASE...]`.

The photos are made from `examples/`. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import timeit
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
import tifffile
from PIL import Image

ROOT = Path(__file__).parents[1]
PORTRAIT = ROOT / "examples" / "grace-hopper.jpg"
SOLVAY = ROOT.parent / "shared" / "data" / "photos" / "whole" / "solvay-1927.png"

Row = tuple[str, bool]
"""A line of the table, and whether it meets its target."""


@dataclass(frozen=True)
class Run:
    seconds: float
    """Of the whole process, start-up included."""

    job_seconds: float
    """CPU time."""

    gigabytes: float
    faces: int
    errors: list[str]


def run(source: Path, output: Path, upscale: int = 2) -> Run:
    start = time.perf_counter()
    answer = subprocess.check_output([sys.executable, __file__, "--job", source, output, str(upscale)])
    return Run(seconds=time.perf_counter() - start, **json.loads(answer))


def job(source: str, output: str, upscale: str) -> None:
    from codeformer_evidential import Restorer, Settings
    from codeformer_evidential.batch import restore_folder

    restorer, start = Restorer(device="cpu"), time.process_time()
    summary = restore_folder(restorer, source, output, Settings(upscale=int(upscale)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    answer = {
        "job_seconds": time.process_time() - start,
        "gigabytes": peak / 1e9,
        "faces": sum(outcome.faces for outcome in summary.outcomes),
        "errors": [outcome.error for outcome in summary.having("failed")],
    }
    print(json.dumps(answer))


def scaling(folder: Path, photo: Image.Image, count: int, faces: int) -> Iterator[Row]:
    runs = []
    for photos in count, 10 * count:
        for number in range(photos):
            (path := folder / f"{photos}/{number // 50}/{number}.jpg").parent.mkdir(
                parents=True, exist_ok=True
            )
            photo.save(path)
        runs.append(run(folder / str(photos), folder / f"{photos}-out"))
        assert (runs[-1].faces, runs[-1].errors) == (faces * photos, [])
    few, many = runs
    name = f"{10 * count} against {count} {'portraits' if faces else 'faceless thumbnails'}"
    slower, larger = many.seconds / few.seconds, many.gigabytes / few.gigabytes
    without = f"{many.job_seconds / few.job_seconds:.1f}× without start-up"
    yield f"{name}: {slower:.1f}× the time ({many.seconds:.0f} s; {without}); at most 10.5×", slower <= 10.5
    yield f"{name}: {larger:.2f}× the memory ({many.gigabytes:.2f} GB); at most 1.1×", larger <= 1.1


def portraits(folder: Path) -> Iterator[Row]:
    return scaling(folder, Image.open(PORTRAIT), 8, faces=1)


def thumbnails(folder: Path) -> Iterator[Row]:
    """With no network to wait for, the cost of names, journal, manifest and report shows."""
    return scaling(folder, Image.new("RGB", (32, 32)), 200, faces=0)


def write_scan(path: Path) -> None:
    """10,000 pixels square at 16 bits, with grain that no encoder can pack, and 100 portraits."""
    chance = np.random.default_rng(0)
    pixels = chance.integers(45_000, 46_000, (10_000, 10_000, 3), np.uint16)
    portrait = Image.open(PORTRAIT).convert("RGB")
    for cell in range(100):
        side = int(chance.integers(150, 900))
        face = np.array(portrait.resize((side * portrait.width // portrait.height, side)), np.uint16) * 257
        pixels[cell // 10 * 1000 + 50 :, cell % 10 * 1000 + 50 :][: len(face), : face.shape[1]] = face
    tifffile.imwrite(path, pixels, photometric="rgb")


def scan(folder: Path) -> Iterator[Row]:
    # On Linux a child's peak memory starts at its parent's, so this process has to stay small.
    with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
        elsewhere.submit(write_scan, folder / "scan.tif").result()
    done = run(folder / "scan.tif", folder / "out", upscale=1)
    line = f"100-megapixel 16-bit scan at -s 1: {done.faces} of 100 faces, {done.seconds:.0f} s"
    yield f"{line}, {done.gigabytes:.2f} GB; under 3 GB", done.faces == 100 and done.gigabytes < 3


def crowd(folder: Path) -> Iterator[Row]:
    if not SOLVAY.is_file():
        print("skipped  Solvay photo: ../shared/data is absent")
        return
    done = run(SOLVAY, folder / "out")
    line = f"Solvay photo at -s 2: {done.faces} of 29 faces, {done.seconds:.0f} s"
    yield f"{line}, {done.gigabytes:.2f} GB; under 2 GB", done.faces >= 28 and done.gigabytes < 2


def refusal(folder: Path) -> Iterator[Row]:
    header = b"IHDR" + struct.pack(">LL5B", 50_000, 40_000, 8, 2, 0, 0, 0)
    with (folder / "huge.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">L", zlib.crc32(header)))
        file.truncate(4 * 10**9)
    done = run(folder / "huge.png", folder / "out")
    assert "above the limit" in done.errors[0]
    line = f"2,000-megapixel file of 4 GB: refused in {done.job_seconds:.2f} s"
    yield f"{line} ({done.seconds:.1f} s with start-up); under 1 s", done.job_seconds < 1


def repeat(folder: Path) -> Iterator[Row]:
    """One finished portrait is copied a thousand times. The baseline only asks whether each file exists."""
    from codeformer_evidential import Restorer
    from codeformer_evidential.batch import entry, read_manifest, restore_folder

    restorer, photos, out = Restorer(device="cpu"), folder / "photos", folder / "out"
    photos.mkdir()
    restore_folder(restorer, shutil.copy(PORTRAIT, photos / "first.jpg"), out)
    (line,) = read_manifest(out)
    with (out / "manifest.jsonl").open("a") as manifest:
        for number in range(999):
            os.link(photos / "first.jpg", photos / f"{number}.jpg")
            copy = json.loads(json.dumps(line).replace("first", str(number)))
            for file, twin in zip(line["files"], copy["files"], strict=True):
                if twin != file:
                    os.link(out / file, out / twin)
            print(json.dumps(copy), file=manifest)

    def seconds(check: Callable[..., bool]) -> float:
        with mock.patch.object(entry, "intact", check):
            start = time.process_time()
            assert len(restore_folder(restorer, photos, out).having("skipped")) == 1000
            return time.process_time() - start

    checks = entry.intact, lambda path, *_: os.path.isfile(path)  # noqa: PTH113
    ours, plain = np.transpose([list(map(seconds, checks)) for _ in range(31)])
    ratio = np.median(ours / plain)
    said = f"A repeated run on 1,000 photos: {ours.min():.2f} s, {ratio:.2f}× that with no ownership check"
    yield f"{said}; at most 1.1×", ratio <= 1.1


def png(folder: Path) -> Iterator[Row]:
    """Against libpng's quickest settings that pack as well."""
    import imagecodecs

    from codeformer_evidential.media import Picture, encode_picture

    portrait = Image.open(PORTRAIT).convert("RGB")
    doubled, codes = np.array(portrait.resize((2 * portrait.width, 2 * portrait.height))), imagecodecs.PNG
    # Repeated downwards only, which is too far for deflate to notice.
    pixels = np.tile(doubled, (round(36e6 / doubled.size), 1, 1))

    def timed(encode: Callable[[], bytes | bytearray]) -> tuple[float, int]:
        return min(timeit.repeat(encode, timer=time.process_time, number=1)), len(encode())

    ours = timed(lambda: encode_picture(Picture(pixels)))
    theirs = timed(
        lambda: imagecodecs.png_encode(pixels, 1, strategy=codes.STRATEGY.RLE, filter=codes.FILTER.PAETH)
    )
    longer, larger = np.divide(ours, theirs)
    line = f"A 12-megapixel PNG: {ours[0]:.2f} s, {longer:.2f}× libpng's time and {larger:.2f}× its size"
    yield f"{line}; at most 0.5× and 1.15×", longer <= 0.5 and larger <= 1.15


def formats(folder: Path) -> Iterator[Row]:
    from codeformer_evidential import Restorer
    from codeformer_evidential.batch import OutputSettings, restore_folder
    from codeformer_evidential.media import encode_picture

    restorer = Restorer(device="cpu")
    picture = restorer.restore(PORTRAIT).picture

    def deliver(format: str) -> None:
        restore_folder(restorer, PORTRAIT, tempfile.mkdtemp(dir=folder), saving=OutputSettings(format=format))

    works = lambda: deliver("tiff"), lambda: deliver("tiff,jpg"), lambda: encode_picture(picture, "jpg")
    times = [[timeit.timeit(work, timer=time.process_time, number=1) for work in works] for _ in range(3)]
    one, both, encoding = np.min(times, 0)
    ratio = both / (one + encoding)
    yield (
        f"tiff,jpg: {both:.2f} s, {ratio:.2f}× tiff alone plus a JPEG's encoding; at most 1.05×",
        ratio <= 1.05,
    )


CASES = {case.__name__: case for case in (portraits, thumbnails, scan, crowd, refusal, repeat, png, formats)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    arguments, missed = parser.parse_args(), False
    if arguments.job:
        job(*arguments.job)
        return 0
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            for line, met in CASES[name](Path(folder)):
                print(f"{'met' if met else 'MISSED':8} {line}", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
