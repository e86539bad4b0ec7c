"""From five landmarks to the 512×512 crop that the network expects."""

import cv2
import numpy as np

from ..core.errors import RestorationError
from ..media import to_uint8
from .geometry import invert, scale_of, transform, warp

CROP_SIZE = 512

TEMPLATE = np.array(
    [
        (192.98138, 239.94708),
        (318.90277, 240.1936),
        (256.63416, 314.01935),
        (201.26117, 371.41043),
        (313.08905, 371.15118),
    ]
)
"""Eyes, nose and mouth corners of an FFHQ crop, left before right as the viewer sees them."""

TEMPLATE_BOX = (114.0, 93.0, 398.0, 472.0)
"""Where a detector's box lies in that crop."""


BORDER = np.array([132, 133, 135], np.uint8)
"""What CodeFormer's weights were shown where a crop reaches beyond the photo. Ours see its edge repeated."""


def fit_alignment(landmarks: np.ndarray, robust: bool = False) -> np.ndarray:
    """The similarity (2, 3) that takes `landmarks` (5, 2) to the template, by least squares.

    `robust` takes the least median of squares, as CodeFormer does.
    """
    source, target = landmarks @ (1, 1j), TEMPLATE @ (1, 1j)
    centred = source - source.mean()
    spread = np.vdot(centred, centred).real
    if not spread > 0:
        raise RestorationError("A face cannot be aligned: its landmarks coincide.")
    if (
        robust
        and (fitted := cv2.estimateAffinePartial2D(landmarks, TEMPLATE, method=cv2.LMEDS)[0]) is not None
    ):
        return fitted
    turn = np.vdot(centred, target - target.mean()) / spread
    offset = target.mean() - turn * source.mean()
    return np.array([[turn.real, -turn.imag, offset.real], [turn.imag, turn.real, offset.imag]])


def crop_face(pixels: np.ndarray, to_crop: np.ndarray) -> np.ndarray:
    """(512, 512, 3) uint8. Small faces are enlarged bilinearly, as in training."""
    interpolation = cv2.INTER_LINEAR if scale_of(to_crop) > 1.5 else cv2.INTER_CUBIC
    return to_uint8(warp(pixels, to_crop, (CROP_SIZE, CROP_SIZE), interpolation))


def beyond_photo(to_crop: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(512, 512, 1) bool: where the crop of a photo of this size shows none of it."""
    x, y = transform(invert(to_crop), np.indices((CROP_SIZE, CROP_SIZE)).T).transpose(2, 0, 1)
    return ((x < -0.5) | (y < -0.5) | (x > size[0] - 0.5) | (y > size[1] - 0.5))[..., None]
