import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import SimilarityTransform

from codeformer_evidential.core.errors import RestorationError
from codeformer_evidential.faces import Detection, fit_alignment
from codeformer_evidential.faces.alignment import TEMPLATE
from codeformer_evidential.faces.geometry import quarter_turns, transform, warp, zoom
from codeformer_evidential.faces.paste import Canvas

EVERYWHERE = np.ones((512, 512), np.float32)
WHITE = np.full((512, 512, 3), 255, np.uint8)


def to_crop_of(box):
    return fit_alignment(Detection.upright_in(box).landmarks)


@given(st.integers(0, 999), st.floats(-180, 180), st.floats(0.05, 8))
def test_alignment_equals_scikit_images_least_squares(seed, degrees, scale):
    noisy = TEMPLATE + np.random.default_rng(seed).normal(0, 10, (5, 2))
    landmarks = transform(cv2.getRotationMatrix2D((40, 900), degrees, scale), noisy)
    expected = SimilarityTransform.from_estimate(landmarks, TEMPLATE).params[:2]
    np.testing.assert_allclose(fit_alignment(landmarks), expected, atol=1e-6)


def test_coinciding_landmarks_are_refused():
    with pytest.raises(RestorationError, match="coincide"):
        fit_alignment(np.ones((5, 2)))


@given(st.integers(1, 9), st.integers(1, 9), st.integers(-4, 7))
def test_quarter_turns_follow_numpy(width, height, turns):
    picture = np.arange(width * height).reshape(height, width)
    y, x = np.indices(picture.shape).reshape(2, -1)
    new_x, new_y = transform(quarter_turns(turns, width, height), np.stack([x, y], 1)).astype(int).T
    assert (np.rot90(picture, turns)[new_y, new_x] == picture[y, x]).all()


def test_shrinking_does_not_alias():
    stripes = np.tile(np.uint8([0, 255, 0]), (600, 200))
    assert np.abs(warp(stripes, zoom(1 / 7), (80, 80)).astype(int) - 85).max() < 20


@given(st.integers(-60, 230), st.integers(-60, 230), st.integers(20, 150), st.sampled_from([1, 2]))
def test_pasting_changes_nothing_far_from_the_face_wherever_the_frame_cuts_it(left, top, side, scale):
    box = left, top, left + 0.75 * side, top + side
    canvas = Canvas(np.full((250 * scale, 250 * scale, 3), 1000, np.uint16), (250, 250))
    canvas.paste(WHITE, EVERYWHERE, to_crop_of(box))
    y, x = (np.indices(canvas.pixels.shape[:2]) + 0.5) / scale
    distance = np.hypot(x - (box[0] + box[2]) / 2, y - (box[1] + box[3]) / 2) / side
    assert (canvas.pixels[distance > 0.8] == 1000).all()
    assert (canvas.pixels[distance < 0.25] == 65535).all()


def test_the_edge_of_a_darker_face_has_no_step():
    canvas = Canvas(np.full((300, 300, 3), 200, np.uint8), (300, 300))
    canvas.paste(WHITE - 70, EVERYWHERE, to_crop_of((105, 90, 195, 210)))
    grey = canvas.pixels[..., 0].astype(int)
    assert grey.min() == 185
    assert max(np.abs(np.diff(grey, axis=axis)).max() for axis in (0, 1)) <= 2


def test_protected_pixels_and_bystanders_stay():
    protected = np.zeros((300, 300), bool)
    protected[170:200] = True
    canvas = Canvas(np.zeros((300, 300, 3), np.uint8), (300, 300), protected)
    bystander = Detection.upright_in((180, 90, 260, 160))
    canvas.paste(WHITE, EVERYWHERE, to_crop_of((105, 90, 195, 210)), bystanders=[bystander])
    assert not canvas.pixels[170:200].any() and not canvas.pixels[90:160, 180:260].any()
    assert canvas.pixels[140, 140, 0] == 255


def test_a_face_outside_the_picture_is_not_called_pasted():
    assert not Canvas(WHITE.copy(), WHITE.shape[1::-1]).paste(
        WHITE, EVERYWHERE, to_crop_of((900, 900, 990, 1020))
    )
