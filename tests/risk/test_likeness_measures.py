"""The measures that are blind to tone, the preparation, and maps that are carried over to another result."""

import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from skimage import data as samples

from codeformer_evidential.core.filters import as_planes, blurred, quantile
from codeformer_evidential.faces.preparation import Preparation, full_contrast
from codeformer_evidential.risk import Assessment
from codeformer_evidential.risk.conformal import enlarged
from codeformer_evidential.risk.draft import Draft, pixel_error
from codeformer_evidential.risk.features import head_inputs
from codeformer_evidential.risk.likeness import dissimilarity, distance, invention

FACE = cv2.resize(samples.astronaut()[20:230, 120:330], (512, 512))


def noise(seed):
    return torch.rand(1, 3, 512, 512, generator=torch.Generator().manual_seed(seed)) * 255


def test_the_filters_agree_with_scipy_and_numpy():
    x = noise(0)[:, :1, :64, :48]
    np.testing.assert_allclose(
        blurred(x, 2.0)[0, 0, 9:-9, 9:-9], gaussian_filter(x[0, 0], 2)[9:-9, 9:-9], atol=0.05
    )
    assert torch.equal(blurred(x, torch.zeros(1, 1, 1, 1)), x)
    assert quantile(x, 0.3).item() == np.quantile(x, 0.3, method="nearest")


def test_dissimilarity_is_0_for_a_faded_copy_and_near_1_for_unrelated_pictures():
    assert distance(dissimilarity(as_planes(FACE), 0.45 * as_planes(FACE) + 90)) < 1e-3
    # Two independent bands of variance 1 give 2 / (2 + 0.2).
    assert distance(dissimilarity(noise(0), noise(1))) == pytest.approx(1 / 1.1, abs=0.1)


def test_the_head_sees_a_faded_face_as_it_sees_the_original():
    crop, rest = blurred(as_planes(FACE), 3.0), (torch.ones(1, 1, 128, 128), torch.zeros(1), torch.ones(1, 3))
    for own, faded in zip(
        *(head_inputs(a * crop + b, a * as_planes(FACE) + b, *rest) for a, b in ((1, 0), (0.45, 90))),
        strict=True,
    ):
        torch.testing.assert_close(faded, own, atol=0.01, rtol=0)


def test_an_eye_drawn_into_a_socket_is_invented_and_a_sharpened_collar_is_not():
    result = np.full((512, 512, 3), 170, np.uint8)
    result[400:] = 20
    cv2.ellipse(result, (200, 240), (45, 30), 0, 0, 360, (90,) * 3, -1)
    crop = cv2.GaussianBlur(result, (0, 0), 8)
    cv2.ellipse(result, (200, 240), (28, 11), 0, 0, 360, (200,) * 3, -1)
    cv2.circle(result, (200, 240), 11, (20,) * 3, -1)
    invented = invention(as_planes(crop), as_planes(result))[0, 0]
    assert invented[58:62, 46:54].mean() > 0.4 and invented[90:110].max() < 0.15
    assert invention(as_planes(FACE), 0.5 * as_planes(FACE) + 30).max() < 0.01


def test_a_stretch_gives_an_ordinary_range_and_is_undone():
    faded = np.uint8(FACE * 0.3 + (150, 120, 100))
    stretch = Preparation(contrast=float(full_contrast(as_planes(faded))))
    shown = stretch.applied(faded)
    assert stretch.contrast > 2.5 and float(full_contrast(as_planes(shown))) == pytest.approx(1, abs=0.03)
    assert np.median(np.abs(stretch.undone(shown.astype(np.float32), faded) - faded)) < 0.2
    assert Preparation().applied(faded) is faded


def carried(own, other, bound):
    first = Assessment(np.full((128, 128), 4, np.float32), bound, 0.03)
    amount = np.ones((512, 512), np.float32)
    return first, first.carried_over(
        own, Draft(crop=own, full=np.float32(other), amount=amount, signals=None, fidelity=1, top_t=1)
    )


def test_a_carried_map_has_its_closed_form():
    own = FACE.clip(0, 240)
    first, same = carried(own, own, np.full((128, 128), 9, np.float32))
    assert same.likeness == first.likeness == pytest.approx(0.8) and np.array_equal(same.bound, first.bound)
    _, shifted = carried(own, own + 8, first.bound)
    np.testing.assert_allclose(
        [shifted.risk, shifted.bound], np.ones((2, 128, 128)) * [[[8 + 4 / np.e**2]], [[17]]], 1e-5
    )
    assert carried(own, own[:, ::-1], first.bound)[1].grade == "largely a guess"


@pytest.mark.parametrize("seed", range(3))
def test_a_carried_bound_covers_every_pixel_that_the_first_did(seed):
    rng = np.random.default_rng(seed)
    own, other = (
        np.uint8((FACE + rng.normal(0, rng.uniform(3, 20), FACE.shape)).clip(0, 255)) for _ in range(2)
    )
    first, second = carried(own, other, rng.uniform(0, 20, (128, 128)).astype(np.float32))
    covered = pixel_error(own, FACE) <= enlarged(first.bound, 512)
    assert covered.any() and (pixel_error(other, FACE) <= enlarged(second.bound, 512) + 1e-4)[covered].all()
