"""What the bundled model must keep of a photo."""

import cv2
import numpy as np
import pytest
from skimage.color import deltaE_cie76, rgb2lab

from codeformer_evidential import Restorer
from codeformer_evidential.data.pairs import damaged
from codeformer_evidential.evaluation.metrics import psnr
from codeformer_evidential.faces.alignment import TEMPLATE
from codeformer_evidential.media import read_picture


def quartered(face):
    return cv2.resize(face, (128, 128), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def grey(portrait):
    return np.repeat(cv2.cvtColor(read_picture(portrait).pixels, cv2.COLOR_RGB2GRAY)[..., None], 3, -1)


@pytest.mark.parametrize("kind", ["mild", "heavy"])
@pytest.mark.parametrize(("precision", "allowance"), [("float32", 0), ("int8", 0.1)])
def test_restoring_beats_the_damaged_input(clean_face, kind, precision, allowance):
    bundled, gains = Restorer(device="cpu", precision=precision), []
    for number in range(3):
        clean = clean_face(number)
        crop = damaged(clean, kind, number)
        gains.append(psnr(bundled.restore(crop, has_aligned=True).image, clean) - psnr(crop, clean))
    assert np.mean(gains) > 1 - allowance


@pytest.mark.parametrize(
    "exposed",
    [lambda x: x, lambda x: 255 - (255 - x) // 3, lambda x: x.astype(np.uint16) * 100],
    ids=["plain", "near-white", "dark-16-bit"],
)
def test_grey_stays_grey_at_its_own_brightness(bundled, grey, exposed):
    photo = exposed(grey)
    result = bundled.restore(photo, upscale=1)
    changed = (result.image != photo).any(-1)
    assert result.image.dtype == photo.dtype and changed.sum() > 1000
    assert not np.ptp(result.image, axis=-1).any()
    assert result.image[changed].mean() == pytest.approx(photo[changed].mean(), rel=0.02)


def test_sepia_keeps_its_tone(bundled, grey):
    def sepia(level):
        return np.rint(255 * (level / 255) ** np.array([0.8, 1.0, 1.35])).astype(np.uint8)

    face = bundled.restore(sepia(grey), upscale=1).faces[0].restored
    assert np.percentile(deltaE_cie76(rgb2lab(face), rgb2lab(sepia(face[..., 1:2]))), 99) < 3


def test_irises_and_lips_keep_their_colour(bundled, clean_face):
    for number in range(3):
        face = bundled.restore(quartered(clean_face(number)), has_aligned=True).faces[0]
        for x, y in np.array([*TEMPLATE[:2], TEMPLATE[3:].mean(0) + np.array([0, 16])]).astype(int):
            patches = (
                each[y - 12 : y + 12, x - 12 : x + 12].mean((0, 1)) for each in (face.crop, face.restored)
            )
            assert deltaE_cie76(*(rgb2lab(patch / 255) for patch in patches)) < 5


def test_a_mole_survives(bundled, clean_face):
    plain = clean_face(0)
    marked = cv2.circle(plain.copy(), (175, 320), 5, (70, 45, 35), -1)
    without, with_mole = (bundled.restore(quartered(x), has_aligned=True).image for x in (plain, marked))
    spot = np.s_[317:324, 172:179]
    assert without[spot].mean() - with_mole[spot].mean() > 0.7 * (plain[spot].mean() - marked[spot].mean())


@pytest.mark.parametrize("side", [512, 2000])
def test_a_sharp_face_keeps_its_fine_detail(bundled, clean_face, side):
    photo = cv2.resize(clean_face(1), (side, side), interpolation=cv2.INTER_LANCZOS4)
    if side > 512:  # Pores that 512 pixels cannot hold.
        photo = np.clip(photo + np.random.default_rng(0).normal(0, 2, (side, side, 1)), 0, 255).astype(
            np.uint8
        )

    def fine_energy(picture):
        middle = picture[side // 3 : -side // 5, side // 3 : -side // 3].astype(np.float32)
        return np.square(middle - cv2.GaussianBlur(middle, (0, 0), 1.5)).mean()

    result = bundled.restore(photo, upscale=1)
    assert len(result.faces) == 1
    assert fine_energy(result.image) >= 0.9 * fine_energy(photo)
