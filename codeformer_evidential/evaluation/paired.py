"""Comparing two models on the same faces."""

from collections.abc import Mapping, Sequence

import numpy as np

Scores = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By kind of damage, by face and by metric."""

FEWEST_FACES = 30
MOST_PSNR_LOSS = 0.3
_RESAMPLES = 2000


def paired_interval(ones: Sequence[float], others: Sequence[float]) -> tuple[float, float, float]:
    """The mean difference, and its 95% percentile-bootstrap interval over faces."""
    differences, generator = np.subtract(ones, others), np.random.default_rng(0)
    means = [generator.choice(differences, len(differences)).mean() for _ in range(_RESAMPLES)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(differences.mean()), float(low), float(high)


def judge(new: Scores, old: Scores) -> tuple[bool, list[str]]:
    """Whether `new` is a clear gain, and the findings.

    It is judged by LPIPS, or by SSIM where that was not measured. Over all kinds of damage the gain's
    interval must lie above 0, and on no kind may it lie below, or PSNR fall by over `MOST_PSNR_LOSS`.
    """
    faces = sorted(set.intersection(*(set(each) for each in (*new.values(), *old.values()))))
    if len(faces) < FEWEST_FACES:
        return False, [f"Faces compared: {len(faces)}. A verdict needs {FEWEST_FACES}."]

    def table(scores: Scores, metric: str) -> list[list[float]]:
        return [[scores[kind][face][metric] for face in faces] for kind in new]

    metric, sign = ("lpips", -1) if "lpips" in next(iter(new.values()))[faces[0]] else ("ssim", 1)
    ones, others = (sign * np.array(table(scores, metric)) for scores in (new, old))
    decibels = np.subtract(table(new, "psnr"), table(old, "psnr")).mean(1)
    rows = zip(
        [*new, f"all, on {len(faces)} faces"],
        [*ones, ones.mean(0)],
        [*others, others.mean(0)],
        [*decibels, decibels.mean()],
        strict=True,
    )
    findings, never_worse = [], True
    for kind, one, other, psnr in rows:
        gain, low, high = paired_interval(one, other)
        never_worse &= bool(high >= 0 and psnr >= -MOST_PSNR_LOSS)
        findings.append(
            f"{kind}: {metric.upper()} better by {gain:+.4f} ({low:+.4f} to {high:+.4f}), PSNR {psnr:+.2f} dB"
        )
    return never_worse and low > 0, findings
