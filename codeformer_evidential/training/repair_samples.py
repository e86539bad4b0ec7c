"""Each repair network's sample, whose first array is the damaged picture, and its loss on a batch.

A loss also gives the terms to log, and a picture of the result.
"""

from collections.abc import Callable

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from ..data import prints, scans, wear
from ..models import repair as networks
from .repair_photos import Photos

Sample = tuple[np.ndarray, ...]
Loss = tuple[Tensor, dict[str, Tensor], Tensor]


def _grown(mask: np.ndarray, width: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)))


def _scratches_sample(photos: Photos, side: int, rng: Generator) -> Sample:
    """A third are real prints. The rest are clean photos with real marks, drawn ones or none."""
    kind, real = rng.random(), photos.real(rng)
    if real and kind < 0.33:
        under, labelled, unsure = real.window(side, rng, on_damage=rng.random() < 0.6)
        scan, clean, change = scans.worn_pair(under, None, int(rng.random() < 0.2), rng)
        # A label's rim is rough, and faint dust often has none.
        unsure, exact = unsure | (_grown(labelled, 3) > 0), 0
    else:
        layers = rng.choice([0, 0, 1] if real and kind < 0.55 else [0, 0, 0, 1, 1, 2, 2, 3, 4])
        under = scans.clean_print(photos.clean(rng), side, rng, details=0.2 if layers else 0.35)
        scan, clean, change = scans.worn_pair(under, real if kind < 0.55 else None, layers, rng)
        labelled = unsure = np.zeros((side, side), bool)
        exact = 1
    # Closed, since a loss has spots that happen to match what it hides.
    damaged = labelled | (cv2.morphologyEx(change, cv2.MORPH_CLOSE, np.ones((3, 3))) > 0.035)
    # Either mistake costs as much as it shows: a missed mark its contrast, a false one the detail it wipes.
    grey = cv2.cvtColor(clean, cv2.COLOR_RGB2GRAY)
    detail = np.abs(grey - cv2.blur(grey, (9, 9)))
    missed = np.where(labelled, 1.5 + 10 * detail, 1 + 4 * change)
    # A wide loss counts for less than its area, or thin marks would go unlearnt.
    crowd = cv2.blur(damaged.astype(np.float32), (17, 17))
    weight = np.where(damaged, missed / (1 + 2 * crowd**2), (1 + 10 * detail) * (change < 0.012) * ~unsure)
    return scan, damaged.astype(np.float32), weight, np.array([exact], np.float32)


def _scratches_loss(
    network: networks.ScratchFinder, scan: Tensor, damaged: Tensor, weight: Tensor, exact: Tensor
) -> Loss:
    logits = network(2 * scan - 1)
    # Where it is known that there is no damage, its own false marks are the examples that count most.
    weight = weight * (1 + 2 * exact[..., None, None] * (1 - damaged) * logits.detach().sigmoid())
    loss, found = F.binary_cross_entropy_with_logits(logits, damaged, weight), (logits > 0) * weight
    hits = (found * damaged).sum()
    terms = {"precision": hits / (found.sum() + 1), "recall": hits / ((weight * damaged).sum() + 1)}
    return loss, terms, logits.sigmoid().expand_as(scan)


def _inpainting_sample(photos: Photos, side: int, rng: Generator) -> Sample:
    clean = scans.clean_print(photos.clean(rng), side, rng, details=0.05)
    if rng.random() < 0.2 and (real := photos.real(rng)):
        # A real print's grain and paper, where little of it is damaged.
        part, damaged, unsure = real.window(side, rng, on_damage=False)
        clean = part if (damaged | unsure).mean() < 0.004 else clean
    source = photos.real(rng) if rng.random() < 0.55 else None
    scan, clean, change = scans.worn_pair(clean, source, int(rng.integers(1, 3)) - bool(source), rng)
    marks = _grown(change > rng.uniform(0.02, 0.07), rng.choice([3, 3, 5, 5, 7, 9]))
    brushed = wear.lay_sheet(wear.some_sheet(rng), side, rng) > 0.3
    holes = _grown(
        wear.lost_area(side, rng) > 0 if rng.random() < 0.3 else brushed, rng.choice([1, 3, 7, 13])
    )
    holes = np.maximum(holes * (rng.random() < 0.5), marks * (rng.random() < 0.25))
    marks = np.maximum(marks, holes)
    return np.where(marks[..., None], scan, clean), clean, marks, holes


def _inpainting_loss(
    network: networks.Filler, scan: Tensor, clean: Tensor, marks: Tensor, holes: Tensor
) -> Loss:
    filled = (network(2 * scan - 1, marks, holes) + 1) / 2
    error = (filled - clean) * marks
    # The slopes' error keeps edges running through a mark, where the values' alone would blur them.
    slopes = sum(error.diff(dim=axis).abs().mean() for axis in (2, 3))
    squared = error.square().mean((1, 2, 3))
    loss = error.abs().mean() + slopes / 2 + (squared + 1e-6).sqrt().mean() / 2
    return loss, {"psnr": -10 * (squared.mean() / (marks.mean() + 1e-6) + 1e-9).log10()}, filled


def _grain_sample(photos: Photos, side: int, rng: Generator) -> Sample:
    zoom = rng.choice([1, rng.uniform(0.45, 1), rng.uniform(1, 3)], p=[0.35, 0.45, 0.2])
    large = prints.window(photos.clean(rng), 2 * side, zoom, rng)
    large = prints.with_details(large, rng) if rng.random() < 0.08 else large
    large = prints.restyled(large, rng) if rng.random() < 0.5 else large
    return *prints.add_grain(large, rng), large, np.array([rng.random()], np.float32)


def _grain_loss(
    network: networks.GrainNetworks, scan: Tensor, clean: Tensor, levels: Tensor, large: Tensor, trust: Tensor
) -> Loss:
    estimate = network.estimator(2 * scan - 1)
    # A whole photo's estimate is better than one patch's, and worse than the truth.
    denoised = network.denoise(2 * scan - 1, torch.lerp(levels, estimate.detach().clamp(min=0), trust))
    enlarged = F.interpolate(denoised.contiguous(), scale_factor=2.0, mode="bicubic") + network.detail(
        denoised
    )
    psnr, enlarged_psnr = (
        -10 * (((result + 1) / 2 - target).square().mean((1, 2, 3)) + 5e-5).log10().mean()
        for result, target in ((denoised, clean), (enlarged, large))
    )
    level_error = F.smooth_l1_loss(estimate, levels, beta=0.02)
    terms = {"psnr": psnr, "enlarged_psnr": enlarged_psnr, "level_error": level_error}
    return level_error - (psnr + 2 * enlarged_psnr) / 30, terms, (denoised + 1) / 2


def _fading_sample(photos: Photos, side: int, rng: Generator) -> Sample:
    return prints.faded_pair(photos.clean(rng), photos.clean(rng), side, rng)


def _lab(colours: Tensor) -> Tensor:
    """(B, 3, N) sRGB to CIELAB under D65."""
    linear = torch.where(colours > 0.04045, ((colours.clamp(min=0) + 0.055) / 1.055) ** 2.4, colours / 12.92)
    to_xyz = linear.new_tensor([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8727]])
    xyz = (to_xyz[..., None] * linear[:, None]).sum(2)
    x, y, z = torch.where(xyz > 0.008856, xyz.clamp(min=0.008) ** (1 / 3), 7.787 * xyz + 4 / 29).unbind(1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], 1)


def _fading_loss(network: networks.FadingEstimator, scan: Tensor, clean: Tensor, facts: Tensor) -> Loss:
    knots, logits = network(2 * scan - 1)
    faded, monochrome = facts.unbind(1)
    before, target = (picture.flatten(2)[..., ::11] for picture in (scan, clean))
    grey = before.mean(1, keepdim=True)
    curved = (networks.apply_curves(knots, 2 * torch.cat([before, grey], 1) - 1) + 1) / 2
    after = torch.where(
        monochrome[:, None, None] > 0, target + curved[:, 3:] - target.mean(1, True), curved[:, :3]
    )
    delta_e = ((_lab(after) - _lab(target)).square().sum(1) + 0.01).sqrt().mean(1)
    doubt = F.binary_cross_entropy_with_logits(logits, facts)
    terms = {"delta_e": (delta_e * faded).sum() / faded.sum().clamp(min=1), "cross_entropy": doubt}
    shown = networks.apply_curves(knots[:8, :3].detach(), 2 * scan[:8].flatten(2) - 1).view_as(scan[:8])
    return (delta_e * (0.2 + 0.8 * faded)).mean() / 10 + doubt / 2, terms, (shown + 1) / 2


NETWORKS: dict[str | None, tuple[type[nn.Module], Callable[..., Sample], Callable[..., Loss]]] = {
    "fading": (networks.FadingEstimator, _fading_sample, _fading_loss),
    "scratches": (networks.ScratchFinder, _scratches_sample, _scratches_loss),
    "inpainting": (networks.Filler, _inpainting_sample, _inpainting_loss),
    "grain": (networks.GrainNetworks, _grain_sample, _grain_loss),
}
