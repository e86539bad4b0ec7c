import io
import math
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats
from skimage.data import astronaut

from codeformer_evidential.core.errors import SettingsError
from codeformer_evidential.data import PRESETS, degrade, tone
from codeformer_evidential.data.codecs import jpeg
from codeformer_evidential.data.degradation import _apply_together, apply_damage
from codeformer_evidential.data.presets import Damage, draw_damage
from codeformer_evidential.data.toning import tone_by
from codeformer_evidential.media.colour_guard import is_monochrome

PIXELS = astronaut()
FACE = torch.from_numpy(PIXELS).permute(2, 0, 1)[None] / 127.5 - 1


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def levels(images):
    return ((images[0] + 1) * 127.5).permute(1, 2, 0).numpy()


@pytest.mark.parametrize("quality", [10, 30, 50, 75, 95])
def test_jpeg_makes_the_same_errors_as_pillow(quality):
    file = io.BytesIO()
    Image.fromarray(PIXELS).save(file, "JPEG", quality=quality, subsampling="4:2:0")
    theirs = np.asarray(Image.open(file)).astype(float) - PIXELS
    ours = jpeg((FACE + 1) * 127.5, torch.tensor([quality]))[0].permute(1, 2, 0).numpy() - PIXELS
    assert np.abs(ours - theirs).mean() < 0.8
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.94
    assert ours.std() == pytest.approx(theirs.std(), rel=0.02)


def test_blur_shrink_and_enlarge_agree_with_scipy_and_opencv():
    rotation = np.array([[math.cos(0.5), -math.sin(0.5)], [math.sin(0.5), math.cos(0.5)]])
    gaussian = stats.multivariate_normal(cov=rotation @ np.diag([9.0**2, 2.0**2]) @ rotation.T)
    kernel = gaussian.pdf(np.dstack(np.meshgrid(np.arange(-20, 21), np.arange(-20, 21))))
    blurred = cv2.filter2D(PIXELS.astype(np.float32), -1, kernel / kernel.sum())
    expected = cv2.resize(cv2.resize(blurred, (93, 93)).round(), (512, 512))
    ours = apply_damage(FACE, [Damage(shrink=5.5, blur=(9.0, 2.0, 0.5))])[0]
    assert np.abs(levels(ours) - expected).mean() < 0.3


def test_plain_shrinking_is_pillows_bicubic():
    small = Image.fromarray(PIXELS).resize((128, 128), Image.Resampling.BICUBIC)
    expected = np.asarray(small.resize((512, 512), Image.Resampling.BILINEAR))
    assert np.abs(levels(apply_damage(FACE, [Damage(shrink=4, antialias=True)])[0]) - expected).mean() < 0.4


def test_noise_has_its_sigma_and_is_independent_by_channel_unless_it_is_grain():
    face = FACE / 2
    for grain, correlation in [(False, 0), (True, 1)]:
        noise = levels(apply_damage(face, [Damage(shrink=1, noise=10, grain=grain)])[0]) - levels(face)
        assert noise.std() == pytest.approx(10, rel=0.02)
        red, blue = noise[..., 0].ravel(), noise[..., 2].ravel()
        assert np.corrcoef(red, blue)[0, 1] == pytest.approx(correlation, abs=0.02)
        assert ndimage.uniform_filter(noise[..., 0], 10).std() == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_seed_gives_the_same_8_bit_damage_however_the_faces_are_batched(preset):
    faces, generator = torch.cat([FACE, FACE.flip(3)]), seeded()
    together = degrade(faces, preset, seeded())
    assert torch.equal(together, torch.cat([degrade(face[None], preset, generator) for face in faces]))
    assert not torch.equal(together, degrade(faces, preset, seeded(1)))
    assert together.shape == faces.shape and together.abs().max() <= 1
    np.testing.assert_allclose(levels(together), levels(together).round(), atol=1e-4)


def test_the_batched_path_of_accelerators_equals_one_face_at_a_time():
    kinds = *PRESETS, "fading", "halftone", "halftone", "sharpened", "sharpened", "shake", "shake", "cracks"
    damages = [draw_damage(name, seed, seed % 2) for seed, name in enumerate(kinds)]
    faces = FACE[..., :256, :256].expand(len(damages), -1, -1, -1)
    for together, alone in zip(_apply_together(faces, damages), apply_damage(faces, damages), strict=True):
        assert (together - alone).abs().mean((1, 2, 3)).max() * 127.5 < 0.05


def test_a_sepia_face_gets_no_coloured_noise():
    sepia = tone_by(FACE, 1, torch.tensor([[0.0, 1.0]]))
    assert all(is_monochrome(127.5 * (degrade(sepia, "mild", seeded(seed)) + 1)) for seed in range(3))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_grey_face_stays_grey(preset):
    damaged = degrade(FACE[:, 1:2].expand(2, 3, -1, -1), preset, seeded())
    assert torch.equal(damaged[:, 0], damaged[:, 1]) and torch.equal(damaged[:, 0], damaged[:, 2])


def test_draws_follow_codeformers_large_degradation():
    draws = [draw_damage("heavy", seed) for seed in range(2000)]
    for values, low, high in [
        ([d.blur[0] for d in draws], 1, 15),
        ([d.shrink for d in draws], 4, 30),
        ([d.noise for d in draws], 0, 20),
        ([d.qualities[0] + 0.5 for d in draws], 30, 80),
    ]:
        assert stats.kstest(values, stats.uniform(low, high - low).cdf).statistic < 0.04
    assert np.mean([d.blur[0] == d.blur[1] for d in draws]) == pytest.approx(0.5, abs=0.04)


def test_tone_makes_grey_and_sepia_at_the_given_rate_and_leaves_the_rest():
    faces = FACE[..., ::4, ::4].expand(200, -1, -1, -1)
    toned = tone(faces, 0.4, seeded())
    changed = (toned != faces).flatten(1).any(1)
    assert is_monochrome(127.5 * (toned + 1)).flatten().tolist() == changed.tolist()
    assert changed.float().mean() == pytest.approx(0.4, abs=0.1)
    warmth = (toned[changed, 0] - toned[changed, 2]).mean((1, 2))
    assert warmth.min() == 0 and (warmth > 0).float().mean() == pytest.approx(0.5, abs=0.15)
    assert torch.equal(tone(faces, 0, seeded()), faces)


def test_an_unknown_preset_is_refused_by_name():
    with pytest.raises(SettingsError, match=r"'awful'.*heavy, mild, light, old"):
        degrade(FACE, "awful", seeded())


@pytest.mark.parametrize("preset", PRESETS)
def test_a_seed_gives_what_it_gave_in_the_first_release(preset):
    expected = np.load(Path(__file__).with_name("presets-v1.npz"))[preset].transpose(1, 2, 0)
    assert np.abs(levels(degrade(FACE, preset, seeded(5)))[::16, ::16] - expected).mean() < 0.2
