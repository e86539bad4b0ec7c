"""A paste that does not show. The clean face stands in for the network's, so the right grain is known."""

import cv2
import numpy as np
import pytest

from codeformer_evidential.faces import paste
from codeformer_evidential.faces.geometry import zoom
from codeformer_evidential.faces.paste import Canvas, head_mask
from codeformer_evidential.media import read_picture

EVERYWHERE = np.ones((512, 512), np.float32)
SKIN, RIM = np.s_[230:350, 200:310], np.s_[200:330, 62:92]


@pytest.fixture(scope="module")
def face():
    """Smooth shading, and two sharp eyes."""
    y, x = np.mgrid[:512, :512]
    levels = np.uint8(110 + 40 * np.sin(x / 150) * np.sin(y / 170))
    for across in (192, 320):
        cv2.circle(levels, (across, 170), 14, 40, -1)
    return np.dstack([levels + 30, levels, levels - 20])


def noise(side, size, channels=1):
    values = np.random.default_rng(0).normal(size=(side, side, channels))
    values = np.atleast_3d(cv2.GaussianBlur(values, (0, 0), size))
    return 8 * values / values.std()


def dots(side):
    y, x = np.indices((side, side, 1))[:2] * 2 * np.pi / 7
    return 20 * (np.cos(x + y) + np.cos(x - y))


def soft(face, side):
    return cv2.resize(cv2.GaussianBlur(face, (0, 0), 4), (side, side), interpolation=cv2.INTER_AREA)


def pasted(face, photo, scale=1, **options):
    canvas = Canvas(
        cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), photo.shape[:2]
    )
    before = canvas.pixels.copy()
    assert canvas.paste(face, EVERYWHERE, zoom(512 / len(photo)), **{"with_grain": True} | options)
    return before.astype(float), canvas.pixels.astype(float)


def at(part, pixels):
    return pixels[tuple(slice(s.start * len(pixels) // 512, s.stop * len(pixels) // 512) for s in part)]


GRAINS = {
    "fine": noise(256, 0.3),
    "coarse": noise(512, 2),
    "colour": noise(256, 0.8, 3),
    "halftone": dots(512),
    "small face": noise(96, 0.5),
    "large face": noise(1000, 1),
}


@pytest.mark.parametrize(("scale", "depth"), [(1, np.uint8), (2, np.uint16)])
@pytest.mark.parametrize("kind", GRAINS)
def test_the_face_gets_the_photo_s_own_grain(face, kind, scale, depth):
    grain, unit = GRAINS[kind], np.iinfo(depth).max // 255
    clean, photo = (np.rint((soft(face, len(grain)) + each) * unit).astype(depth) for each in (0.0, grain))
    (before, after), (plain_before, plain_after) = pasted(face, photo, scale), pasted(face, clean, scale)
    had, has = before - plain_before, after - plain_after
    assert np.corrcoef(at(SKIN, had).ravel(), at(SKIN, has).ravel())[0, 1] > 0.9
    assert 0.5 < at(SKIN, has).std() / at(SKIN, had).std() < 0.9
    assert at(RIM, has).std() / at(RIM, had).std() == pytest.approx(0.97, abs=0.07)


def test_grain_does_not_undo_the_restoration(face):
    before, after = pasted(face, np.uint8(soft(face, 512) + noise(512, 0.8) / 2))
    eye = np.s_[150:190, 172:212]
    assert np.abs(after - face)[eye].mean() < 0.5 * np.abs(before - face)[eye].mean()


@pytest.mark.parametrize("noise_on_the_face", [0, 1])
def test_clean_surroundings_give_no_grain(face, noise_on_the_face):
    photo = soft(face, 256) + noise_on_the_face * noise(256, 0.5) * (paste.face_mask()[::2, ::2, None] > 0.9)
    photo = np.uint8(np.rint(photo))
    np.testing.assert_array_equal(pasted(face, photo)[1], pasted(face, photo, with_grain=False)[1])


def test_a_scratch_is_not_taken_for_grain(face):
    photo = np.uint8(soft(face, 512) + noise(512, 0.5) / 2)
    photo[200:380, 255:257] = 255
    before, after = pasted(face, photo)
    scratch = np.s_[220:360, 255:257]
    assert (after - face)[scratch].mean() < 0.2 * (before - face)[scratch].mean()


@pytest.mark.parametrize("scale", [1, 1.5, 3])
def test_grey_stays_exactly_grey(face, scale):
    grey = face[..., [1, 1, 1]]
    before, after = pasted(grey, np.uint8(soft(grey, 301) + noise(301, 0.6)), scale)
    assert (before != after).any() and not np.ptp(after, axis=-1).any()


def test_strips_leave_no_seam(face, monkeypatch):
    photo = soft(face, 467)
    whole = pasted(face, photo, 3)[1]
    monkeypatch.setattr(paste, "_STRIP_PIXELS", 100 * len(whole))
    np.testing.assert_allclose(pasted(face, photo, 3)[1], whole, atol=1)


def test_a_large_face_lies_where_its_crop_was(face):
    after = pasted(face, soft(face, 700), 2, with_grain=False)[1]
    eye = np.argwhere(after[..., 1][:, :700] < 85).mean(0)
    assert eye == pytest.approx(np.add((170, 192), 0.5) * 1400 / 512 - 0.5, abs=0.2)


@pytest.mark.parametrize(
    ("number", "head", "background"),
    [
        (1109, [(256, 55), (75, 250), (100, 150), (256, 440)], [(465, 130), (465, 400), (25, 60)]),
        (1025, [(256, 70), (100, 270), (400, 270), (256, 440)], [(50, 90), (465, 90), (465, 420)]),
    ],
)
def test_the_mask_covers_hair_and_ears_but_no_background(data, number, head, background):
    mask = head_mask(read_picture(data / "ffhq" / "calibration" / f"0{number}.webp").pixels)
    assert min(mask[y, x] for x, y in head) > 0.8
    assert max(mask[y, x] for x, y in background) < 0.05


def test_any_crop_s_mask_has_the_features_and_not_the_edges():
    mask = head_mask(np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8))
    assert mask[230:380, 190:320].min() == 1
    assert not mask[[0, -1]].any() and not mask[:, [0, -1]].any()


def test_a_grainy_portrait_keeps_its_grain_and_its_face_record_has_none(bundled, data):
    clean = read_picture(data / "ffhq" / "calibration" / "01109.webp").pixels
    result = bundled.restore(cv2.convertScaleAbs(soft(clean, 512) + noise(512, 0.8)), upscale=1)

    def grain(pixels, part):
        return (pixels[..., 1] - cv2.GaussianBlur(pixels[..., 1].astype(float), (0, 0), 2))[part].std()

    forehead, backdrop = np.s_[140:180, 200:300], grain(result.image, np.s_[140:240, 460:505])
    assert 0.6 * backdrop < grain(result.image, forehead) < 1.1 * backdrop
    assert grain(result.faces[0].restored, forehead) < 0.3 * backdrop
