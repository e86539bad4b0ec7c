"""Video against restoring each frame as a photo: flicker, a talking head, cost and memory.

Usage: python benchmarks/video.py [PART ...]. Exits with 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import cv2
import numpy as np
import torch

from codeformer_evidential import Restorer, Settings
from codeformer_evidential.batch import restore_folder
from codeformer_evidential.batch.settings import VideoSettings
from codeformer_evidential.media.video.reading import read_clip
from codeformer_evidential.models import TINY, Checkpoint, CodeFormer, save_checkpoint
from codeformer_evidential.restore.video import restore_film

TALKING_HEAD = Path(__file__).parents[2] / "shared" / "data" / "video" / "grid-bbaf2n.mpg"
SPEECH = slice(38, 58)
"""The fusion's thresholds were chosen on the frames before these."""

Row = tuple[str, str, bool]
"""What was measured, the figures, and whether they meet the target."""


def damaged(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Blurred, halved, and with fresh noise of sigma 8 in each."""
    rng = np.random.default_rng(0)
    small = [
        cv2.resize(cv2.GaussianBlur(f, (0, 0), 1), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        for f in frames
    ]
    return [np.clip(f + rng.normal(0, 8, f.shape), 0, 255).round().astype(np.uint8) for f in small]


def write_clip(path: Path, frames: Sequence[np.ndarray]) -> Path:
    """Lossless."""
    with av.open(str(path), "w") as file:
        film = file.add_stream("ffv1", 25, width=frames[0].shape[1], height=len(frames[0]), pix_fmt="bgr0")
        for frame in frames:
            file.mux(film.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(film.encode())
    return path


def psnr(results: np.ndarray, clean: np.ndarray) -> float:
    return float(np.mean(10 * np.log10(255**2 / np.square(results - clean).mean((1, 2, 3)))))


def lag(results: np.ndarray, clean: np.ndarray) -> float:
    """In frames: the delay of `clean` that best explains the error, to first order."""
    speed, error = (clean[2:] - clean[:-2]) / 2, (results - clean)[1:-1]
    return float(-(speed * error).sum() / np.square(speed).sum())


def steadiness(clean: list[np.ndarray], folder: Path) -> Iterator[Row]:
    """Pictures are compared before encoding, at -s 2, which gives them the clean clip's size."""
    restorer, reach = Restorer(), VideoSettings().fuse_frames
    left, top, right, bottom = restorer.restore(clean[0]).faces[0].box

    def part(
        frames: Sequence[np.ndarray], x: Sequence[float] = (0, 1), y: Sequence[float] = (0, 1)
    ) -> np.ndarray:
        """Of the face's box."""
        rows, columns = (
            np.interp(*each).astype(int) for each in ((y, (0, 1), (top, bottom)), (x, (0, 1), (left, right)))
        )
        return np.array(frames)[:, slice(*rows), slice(*columns)].astype(float)

    def both_ways(source: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
        pictures = list(read_clip(source).pictures())
        fused = [result.image for result in restore_film(restorer.pipeline, pictures, Settings(), reach)]
        return [restorer.restore(picture).image for picture in pictures], fused

    still = write_clip(folder / "still.mkv", damaged([clean[0]] * 12))
    alone, fused = (np.abs(np.diff(part(frames), axis=0)).mean() for frames in both_ways(still))
    yield (
        "Change between frames of a still",
        f"{alone:.2f} to {fused:.2f} levels, {fused / alone - 1:+.0%}",
        fused <= alone / 2,
    )

    talking = both_ways(write_clip(folder / "talking.mkv", damaged(clean[SPEECH])))
    alone, fused = (psnr(part(frames), part(clean[SPEECH])) for frames in talking)
    yield "PSNR of the talking face", f"{alone:.2f} to {fused:.2f} dB", fused >= alone
    *mouths, true_mouth = (part(frames, (0.25, 0.75), (0.68, 0.92)) for frames in (*talking, clean[SPEECH]))
    alone, fused = (psnr(mouth, true_mouth) for mouth in mouths)
    yield "PSNR of its mouth", f"{alone:.2f} to {fused:.2f} dB", fused >= alone - 0.1
    alone, fused = (lag(mouth, true_mouth) for mouth in mouths)
    yield "Lag of its mouth", f"{alone:+.2f} to {fused:+.2f} frames", abs(fused) < 0.25


def cost(clean: list[np.ndarray], folder: Path) -> Iterator[Row]:
    """The video goes from file to file. The photos stay in memory, and so pay for no reading or writing."""
    restorer, frames = Restorer(), clean[:20]
    source = write_clip(folder / "cost.mkv", frames)
    restorer.restore(frames[0])
    marks = [(time.perf_counter(), time.process_time())]
    for frame in frames:
        restorer.restore(frame)
    marks.append((time.perf_counter(), time.process_time()))
    (outcome,) = restore_folder(restorer, source, folder / "cost").outcomes
    assert outcome.status == "restored", outcome.error
    marks.append((time.perf_counter(), time.process_time()))
    for clock, (photo, frame) in zip(
        ("Time", "CPU time"), np.diff(marks, axis=0).T / len(frames), strict=True
    ):
        yield (
            f"{clock} for a photo and a frame",
            f"{photo:.3f} and {frame:.3f} s, {frame / photo:.2f}×",
            frame <= 1.2 * photo,
        )


def memory(clean: list[np.ndarray], folder: Path) -> Iterator[Row]:
    """With the tiny network, which is quick, and whose small footprint hides less growth."""
    torch.manual_seed(0)
    save_checkpoint(
        Checkpoint(tensors=CodeFormer(TINY).state_dict(), architecture=TINY),
        weights := folder / "tiny.safetensors",
    )
    peaks = []
    for count in (25, 250):
        source = write_clip(folder / f"{count}.mkv", [clean[n % len(clean)] for n in range(count)])
        words = ["restore", "-i", source, "-o", folder / str(count), "--weights", weights]
        process = subprocess.Popen(
            [sys.executable, "-m", "codeformer_evidential", *map(str, words)], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peaks.append(usage.ru_maxrss / 1024)
    short, long = peaks
    yield (
        "Peak memory for 25 and 250 frames",
        f"{short:.0f} and {long:.0f} MB, {long / short:.2f}×",
        long <= 1.1 * short,
    )


def main() -> int:
    parts = {part.__name__: part for part in (memory, steadiness, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Some of {', '.join(parts)}. Default: all.")
    parser.add_argument("--clip", type=Path, default=TALKING_HEAD, help="One face, for at least 58 frames.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"{unknown.pop()} is not a part")
    clean, missed = [picture.pixels for picture in read_clip(arguments.clip).pictures()], False
    with tempfile.TemporaryDirectory() as folder:
        # Memory comes first: a child's peak starts from its parent's size.
        for name in filter(lambda name: name in (arguments.parts or parts), parts):
            for what, figures, met in parts[name](clean, Path(folder)):
                print(f"{what}: {figures}{'' if met else '  MISSED'}", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
