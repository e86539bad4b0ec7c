"""Whether likeness, the bound and an audit tell the truth: python benchmarks/truth.py [PART ...]

The damage here is written apart from that of the training and the calibration, which have no counterpart to
the last three kinds of `OTHER`.
`likeness` needs `pip install dlib-bin face-recognition-models`, whose embedder is only the judge.
"""

import argparse
import io
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from PIL import Image
from speed_parts.measuring import DATA, print_table, verdict

from codeformer_evidential import Face, Restorer
from codeformer_evidential.data.pairs import damaged, list_faces, read_face
from codeformer_evidential.evaluation.metrics import psnr, spearman
from codeformer_evidential.risk.conformal import enlarged
from codeformer_evidential.risk.draft import pixel_error, pooled

Damage = Callable[[np.ndarray, np.random.Generator], np.ndarray]
Pair = tuple[np.ndarray, np.ndarray]


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    return pixels.round().clip(0, 255).astype(np.uint8)


def through(
    face: np.ndarray, side: int, down: int = cv2.INTER_AREA, up: int = cv2.INTER_LINEAR
) -> np.ndarray:
    return cv2.resize(cv2.resize(face, (side, side), interpolation=down), (512, 512), interpolation=up)


def convolved(face: np.ndarray, kernel: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return as_bytes(cv2.filter2D(face, cv2.CV_32F, kernel / kernel.sum()) + rng.normal(0, 2, face.shape))


def shake(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    end = rng.uniform(10, 22) * np.exp(1j * rng.uniform(0, np.pi))
    x, y = round(end.real), round(end.imag)
    return convolved(
        face, cv2.line(np.zeros((49, 49), np.float32), (24 - x, 24 - y), (24 + x, 24 + y), 1), rng
    )


def defocus(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return convolved(
        face, cv2.circle(np.zeros((41, 41), np.float32), (20, 20), int(rng.integers(8, 19)), 1, -1), rng
    )


def oversharpen(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    soft = through(face, int(rng.integers(96, 170))).astype(np.float32)
    return as_bytes(soft + rng.uniform(1.5, 3) * (soft - cv2.GaussianBlur(soft, (0, 0), rng.uniform(3, 5))))


def halftone(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    y, x = np.indices((512, 512)) * 2 * np.pi / rng.uniform(8, 15)
    screen = (np.cos(x + y) + np.cos(x - y)).ravel().argsort().argsort().reshape(512, 512, 1) / 512**2
    return as_bytes(cv2.GaussianBlur(255.0 * (face / 255 > screen), (0, 0), 1.2))


def zoom_blur(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    scales = 1 + np.linspace(-1, 1, 15) * rng.uniform(0.03, 0.08)
    views = [cv2.getRotationMatrix2D((256, 256), 0, scale) for scale in scales]
    return as_bytes(
        np.mean([cv2.warpAffine(face, m, (512, 512), borderMode=cv2.BORDER_REFLECT) for m in views], 0)
    )


def specks(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    small, draw = cv2.resize(face, (192, 192), interpolation=cv2.INTER_AREA), rng.random((192, 192, 1))
    return cv2.resize(
        as_bytes(np.where(draw < rng.uniform(0.01, 0.06), 255 * (draw * 1e4 % 1 > 0.5), small)), (512, 512)
    )


def saved_as(kind: str, **options: Any) -> Damage:
    def save(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        side = int(rng.integers(96, 200))
        Image.fromarray(face).resize((side, side)).save(file := io.BytesIO(), kind, **options)
        return cv2.resize(np.array(Image.open(file).convert("RGB")), (512, 512))

    return save


NAMED: dict[str, Damage] = {
    "camera shake": shake,
    "lens defocus": defocus,
    "blocky": lambda face, rng: through(face, int(rng.integers(32, 64)), up=cv2.INTER_NEAREST_EXACT),
    "over-sharpened": oversharpen,
    "halftone": halftone,
}
OTHER: dict[str, Damage] = {
    "zoom blur": zoom_blur,
    "median filter": lambda face, rng: cv2.medianBlur(face, 2 * int(rng.integers(4, 11)) + 1),
    "WebP": saved_as("WEBP", quality=8),
    "salt and pepper": specks,
    "aliasing": lambda face, rng: through(
        face, int(rng.integers(56, 128)), cv2.INTER_NEAREST_EXACT, cv2.INTER_LANCZOS4
    ),
    "AVIF": saved_as("AVIF", quality=20),
}

EYES, MOUTH = [(193, 240, 36, 23), (319, 240, 36, 23)], (257, 372, 62, 28)
LOSSES = {"one eye": EYES[:1], "both eyes": EYES, "eyes and mouth": [*EYES, MOUTH]}


def flakes(parts: list[tuple[int, int, int, int]], rng: np.random.Generator) -> np.ndarray:
    mask, angles = np.zeros((512, 512), np.uint8), np.linspace(0, 2 * np.pi, 11)[:-1]
    for x, y, across, down in parts:
        outline = np.stack([across * np.cos(angles), down * np.sin(angles)], 1) * rng.uniform(
            0.85, 1.3, (10, 1)
        )
        cv2.fillPoly(mask, [(outline + (x, y)).astype(np.int32)], 1)  # noqa: RUF005
    return mask.view(bool)


class Study:
    def __init__(self, restorer: Restorer, folder: Path, count: int) -> None:
        self.restorer, self.folder, self.count = restorer, folder, count
        self.faces = cache(self._faces)

    def pairs(self, kind: str) -> Iterator[Pair]:
        """`mild` and `heavy` are read if the folder has them, with three times as many faces."""
        stored = (self.folder / kind).is_dir()
        paths = list_faces(self.folder / "clean" if (self.folder / "clean").is_dir() else self.folder)
        for number, path in enumerate(paths[: self.count * (3 if stored else 1)]):
            clean, rng = read_face(path), np.random.default_rng([number, len(kind)])
            if stored:
                yield read_face(next((self.folder / kind).glob(f"{path.stem}.*"))), clean
            else:
                make = (NAMED | OTHER).get(kind)
                yield make(clean, rng) if make else damaged(clean, kind, number), clean

    def restore(self, crop: np.ndarray, **changes: Any) -> Face:
        return self.restorer.restore(crop, has_aligned=True, **changes).faces[0]

    def _faces(self, kind: str) -> list[tuple[Face, np.ndarray]]:
        if kind in LOSSES:
            return list(self._flaked(kind))
        return [(self.restore(crop), clean) for crop, clean in self.pairs(kind)]

    def _flaked(self, kind: str) -> Iterator[tuple[Face, np.ndarray]]:
        """Sharp and mildly damaged faces in turn."""
        for number, (crop, clean) in enumerate(islice(self.pairs("mild"), self.count)):
            mask = flakes(LOSSES[kind], np.random.default_rng(number))
            given = np.where(
                mask[..., None], np.array([238, 232, 220], np.uint8), crop if number % 2 else clean
            )
            yield self.restore(given, scratch_mask=mask), clean


def coverage(face: Face, clean: np.ndarray) -> float:
    """Of the fills, if it has any."""
    assert face.bound is not None
    covered = pixel_error(face.restored, clean) <= enlarged(face.bound, 512)
    return float(np.average(covered, weights=None if face.fills is None else enlarged(face.fills, 512)))


def fills(study: Study) -> bool:
    covered = {kind: fmean(coverage(*each) for each in study.faces(kind)) for kind in LOSSES}
    found = {kind: [face.likeness or 0 for face, _ in study.faces(kind)] for kind in LOSSES}
    rows = [[kind, f"{covered[kind]:.1%}", f"{fmean(x):.2f}", f"{max(x):.2f}"] for kind, x in found.items()]
    print_table("Lost features", ["Lost", "Coverage in fills", "Mean likeness", "Highest"], rows)
    return all(
        [
            verdict("87% of fills covered", min(covered.values()) >= 0.87),
            verdict("no likeness of 0.75 without eyes", max(found["both eyes"]) < 0.75),
        ]
    )


def kinds(study: Study) -> bool:
    """Coverage, and what the preparation gains."""
    figures = {}
    for kind in ("mild", "heavy", *NAMED, *OTHER):
        faces = study.faces(kind)
        changed = [(f, clean) for f, clean in faces if (f.preparation.blur, f.preparation.contrast) != (0, 1)]
        gains = (
            psnr(f.restored, c) - psnr(study.restore(f.crop, prepare=False).restored, c) for f, c in changed
        )
        figures[kind] = (
            fmean(coverage(*each) for each in faces),
            sum(gains) / len(faces),
            len(changed) / len(faces),
        )
    rows = [[kind, f"{a:.1%}", f"{b:+.2f}", f"{c:.0%}"] for kind, (a, b, c) in figures.items()]
    print_table("By kind of damage", ["Damage", "Coverage", "Gain of preparing, dB", "Prepared"], rows)
    usual = [figures[kind] for kind in ("mild", "heavy")]
    return all(
        [
            verdict("mild and heavy covered by 87 to 93%", all(0.87 <= each[0] <= 0.93 for each in usual)),
            verdict("every kind covered by 87%", all(each[0] >= 0.87 for each in figures.values())),
            verdict("five kinds gain 0.8 dB", fmean(figures[kind][1] for kind in NAMED) >= 0.8),
            verdict("mild and heavy lose at most 0.05 dB", all(each[1] >= -0.05 for each in usual)),
        ]
    )


def likeness(study: Study) -> bool:
    import dlib

    spec = find_spec("face_recognition_models")
    assert spec and spec.origin
    models = Path(spec.origin).with_name("models")
    landmarks = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))
    embedder = dlib.face_recognition_model_v1(str(models / "dlib_face_recognition_resnet_model_v1.dat"))

    def apart(face: Face, clean: np.ndarray) -> float:
        shape = landmarks(clean, dlib.rectangle(110, 150, 400, 440))
        one, other = (np.array(embedder.compute_face_descriptor(x, shape)) for x in (face.restored, clean))
        return float(np.linalg.norm(one - other))

    scored = {
        kind: [(face, apart(face, clean)) for face, clean in study.faces(kind)]
        for kind in ("mild", "heavy", *NAMED, *LOSSES)
    }
    groups = {"all": [each for faces in scored.values() for each in faces], "heavy": scored["heavy"]}
    groups["no fills"] = [each for each in groups["all"] if each[0].fills is None]
    signals: dict[str, Callable[[Any], float]] = {
        "Likeness": lambda face: -face.likeness,
        "Mean vacuity": lambda face: face.vacuity.mean(),
        "Risk score": lambda face: face.risk_score,
    }
    ranks = {
        name: [
            spearman(np.array([signal(f) for f, _ in g]), np.array([d for _, d in g])) or 0
            for g in groups.values()
        ]
        for name, signal in signals.items()
    }
    print_table(
        "Against dlib's distance",
        ["Signal", *groups],
        [[n, *(f"{r:.3f}" for r in v)] for n, v in ranks.items()],
    )
    by_grade = {
        f.grade: [d for other, d in groups["all"] if other.grade == f.grade] for f, _ in groups["all"]
    }
    rows = [[grade, len(d), f"{fmean(each > 0.6 for each in d):.0%}"] for grade, d in by_grade.items()]
    print_table("By grade", ["Grade", "Faces", "Someone else to dlib"], rows)
    moved = {
        kind: fmean(
            study.restore(as_bytes((f.crop - 128.0) * 0.45 + 128)).grade != f.grade for f, _ in scored[kind]
        )
        for kind in ("mild", "heavy")
    }
    print_table(
        "Faded to 45% contrast", ["Damage", "Grades changed"], [[k, f"{v:.0%}"] for k, v in moved.items()]
    )
    return all(
        [
            verdict("0.90 over all", ranks["Likeness"][0] >= 0.9),
            verdict("0.75 within heavy damage", ranks["Likeness"][1] >= 0.75),
            verdict("fading changes at most 10% of grades", max(moved.values()) <= 0.1),
        ]
    )


def audit(study: Study) -> bool:
    def unsharp(crop: np.ndarray) -> np.ndarray:
        return cv2.addWeighted(crop, 2.5, cv2.GaussianBlur(crop, (0, 0), 2.5), -1.5, 0)

    tools: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "Unsharp mask": unsharp,
        "Non-local means": lambda crop: cv2.fastNlMeansDenoisingColored(crop, None, 6, 6, 5, 11),
        "Codebook alone": lambda crop: (
            study.restore(crop, fidelity_weight=0, top_t=1, keep_colour=False).restored
        ),
    }
    pairs, figures = list(study.pairs("mild"))[: study.count], {}
    for name, tool in tools.items():
        faces = [
            (study.restorer.audit(crop, tool(crop), has_aligned=True).faces[0], clean)
            for crop, clean in pairs
        ]
        risk, error = (
            np.array([pooled(face.risk, 16) for face, _ in faces]),
            np.array([pooled(pixel_error(face.restored, clean), 16) for face, clean in faces]),
        )
        figures[name] = (
            spearman(risk, error) or 0,
            fmean(coverage(*each) for each in faces),
            risk.mean() / error.mean(),
        )
    rows = [[name, f"{a:.3f}", f"{b:.1%}", f"{c:.2f}"] for name, (a, b, c) in figures.items()]
    print_table("Audits of mild damage", ["Tool", "Spearman by cell", "Coverage", "Risk over error"], rows)
    found = []
    for (crop, clean), (_, donor) in pairwise(pairs):
        eyes = cv2.ellipse(np.zeros((512, 512), np.float32), (256, 240), (110, 30), 0, 0, 360, 1, -1)
        soft = cv2.GaussianBlur(eyes, (0, 0), 4)
        swapped = cv2.blendLinear(donor, clean, soft, 1 - soft)
        risk = study.restorer.audit(crop, swapped, has_aligned=True).faces[0].risk
        found.append(pooled(eyes, 16).flat[pooled(risk, 16).argmax()] > 0)
    print(f"\nSwapped eyes hold the brightest cell in {sum(found)} of {len(found)} faces.")
    return all(
        [
            verdict("0.85 by cell", all(each[0] >= 0.85 for each in figures.values())),
            verdict("coverage of 88 to 97%", all(0.88 <= each[1] <= 0.97 for each in figures.values())),
        ]
    )


PARTS = {"kinds": kinds, "fills": fills, "likeness": likeness, "audit": audit}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"By default {', '.join(PARTS)}.")
    parser.add_argument(
        "--faces", type=Path, default=DATA / "celeba", help="Aligned faces, or clean/ and damaged copies."
    )
    parser.add_argument(
        "--count", type=int, default=40, help="Faces for each kind of damage that is made here."
    )
    parser.add_argument("--weights", default="bundled")
    arguments = parser.parse_args()
    study = Study(Restorer(arguments.weights), arguments.faces, arguments.count)
    print(study.restorer.description)
    return 0 if all([PARTS[name](study) for name in arguments.parts or PARTS]) else 1  # noqa: C419 (all must run)


if __name__ == "__main__":
    sys.exit(main())
