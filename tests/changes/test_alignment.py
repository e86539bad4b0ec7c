import cv2
import numpy as np
import pytest
from skimage import data as samples

from codeformer_evidential.changes.alignment import align
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.faces.geometry import corners, invert, transform

SHARP = samples.astronaut()[:300, 60:400]
SOFT = cv2.GaussianBlur(SHARP, (0, 0), 1.2)


@pytest.mark.parametrize(
    ("left", "top", "share", "scale", "turn"),
    [
        (0, 0, 1, 0.5, 0),
        (3, 0, 0.99, 2, 0),
        (30, 25, 0.85, 1.5, 0),
        (20, 30, 0.8, 1, 4),
        (90, 40, 0.5, 2, -8),
    ],
)
def test_a_crop_a_turn_and_another_size_are_found_to_a_fraction_of_a_pixel(left, top, share, scale, turn):
    to_after = cv2.getRotationMatrix2D((0, 0), turn, scale)
    to_after[:, 2] = (scale - 1) / 2 - to_after[:, :2] @ (left, top)
    size = round(340 * share * scale), round(300 * share * scale)
    after = cv2.warpAffine(SHARP, to_after, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    ends = corners(0, 0, *size)
    found = align(SOFT, np.uint8(255 * (after / 255) ** 0.7))
    np.testing.assert_allclose(transform(found, ends), transform(invert(to_after), ends), atol=0.4)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (samples.coffee(), "not show the same picture"),
        (SHARP[:, ::-1], "mirror image"),
        (np.rot90(SHARP), "turned by 90°"),
        (SHARP[::-1, ::-1], "turned by 180°"),
        (SHARP * 0, "the result is blank"),
        (SHARP[:1, :1], "too small"),
    ],
    ids=range(6),
)
def test_a_pair_that_does_not_belong_together_is_refused_with_the_cause(other, cause):
    with pytest.raises(InputError, match=cause):
        align(SOFT, np.ascontiguousarray(other))


def test_a_picture_of_which_half_was_replaced_still_belongs():
    after = SHARP.copy()
    after[:, :170] = samples.coffee()[:300, :170]
    np.testing.assert_allclose(align(SHARP, after), np.eye(2, 3), atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("number", range(4))
def test_an_aligned_face_belongs_with_its_ruin_but_with_no_stranger_and_no_mirror_image(clean_face, number):
    face = cv2.resize(clean_face(number), (192, 192), interpolation=cv2.INTER_AREA)
    align(cv2.resize(face, (24, 24), interpolation=cv2.INTER_AREA), face)
    for other in face[:, ::-1], clean_face(number + 1)[::2, ::2]:
        with pytest.raises(InputError):
            align(cv2.GaussianBlur(face, (0, 0), 1.5), np.ascontiguousarray(other))
