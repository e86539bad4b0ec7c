"""The faults of real photos, on a small picture."""

import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from skimage.data import astronaut

from codeformer_evidential.data.codecs import wavelet_coded
from codeformer_evidential.data.degradation import apply_damage
from codeformer_evidential.data.effects import OF_THE_FILE, OF_THE_PRINT, OF_TONE
from codeformer_evidential.data.pairs import damaged, damaged_pair
from codeformer_evidential.data.presets import FAULTS, Damage, Effect, draw_damage

PIXELS = astronaut()[48:176, 160:288].copy()
EFFECTS = [*OF_TONE, *OF_THE_PRINT, *OF_THE_FILE]


def through(pixels, damage):
    pair = apply_damage(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 127.5 - 1, [damage])
    return [((x[0] + 1) * 127.5).round().permute(1, 2, 0).numpy() for x in pair]


def alone(name, severity, seed=0, pixels=PIXELS):
    return through(pixels, Damage(shrink=1, effects={name: Effect(severity, seed)}))[0]


def test_every_fault_is_implemented_and_drawn_into_the_mix():
    assert set(FAULTS) == {*EFFECTS, "pixelated", "jpeg"}
    stacks = [draw_damage("mixed", seed) for seed in range(200)]
    assert {name for damage in stacks for name in damage.effects} == set(EFFECTS)
    assert max(len(damage.effects) for damage in stacks) == 4


@pytest.mark.parametrize("name", EFFECTS)
def test_a_fault_grows_from_slight_to_severe(name):
    def error(severity):
        found = [alone(name, severity, seed) for seed in range(4)]
        if name == "halftone":  # Its dots grow, and the eye merges small ones.
            return np.abs(ndimage.gaussian_filter(found - PIXELS.astype(float), (0, 2, 2, 0))).mean()
        return np.abs(found - PIXELS.astype(float)).mean()

    assert 0 < 1.2 * error(0) < error(0.5) < error(1) / 1.2


@pytest.mark.parametrize("kind", ["mixed", *FAULTS])
def test_the_target_changes_with_tone_alone_and_the_input_keeps_that_tone(kind):
    crop, target = damaged_pair(PIXELS, kind, 1)
    assert np.array_equal(crop, damaged(PIXELS, kind, 1)) and not np.array_equal(crop, target)
    assert np.array_equal(target, PIXELS) == (kind not in OF_TONE) or kind == "mixed"
    assert np.abs(crop.mean((0, 1)) - target.mean((0, 1))).max() < (30 if kind in ("dust", "cracks") else 7)


@pytest.mark.parametrize("name", OF_TONE)
def test_a_change_of_tone_alone_is_no_damage(name):
    crop, target = through(PIXELS, Damage(shrink=1, effects={name: Effect(1, 0)}))
    assert np.array_equal(crop, target) and np.abs(target - PIXELS).mean() > 10


@pytest.mark.parametrize("kind", [kind for kind in FAULTS if kind != "fading"])
def test_a_grey_face_stays_grey(kind):
    assert not np.ptp(damaged(PIXELS[..., [1, 1, 1]], kind, 2), axis=-1).any()


@pytest.mark.parametrize("name", ["shake", "defocus"])
def test_a_blur_spreads_a_point_of_light_and_does_not_move_it(name):
    spot = np.zeros_like(PIXELS)
    spot[60:69, 60:69] = 255
    for seed in range(5):
        spread = alone(name, 0.8, seed, spot)
        assert spread.sum() == pytest.approx(spot.sum(), rel=0.02) and spread.max() < 200
        assert ndimage.center_of_mass(spread[..., 0]) == pytest.approx((64, 64), abs=0.2)


@pytest.mark.parametrize("level", [30, 80, 128, 220])
def test_halftone_dots_keep_a_flat_tone(level):
    dots = alone("halftone", 0.7, pixels=np.full_like(PIXELS, level))
    assert dots.mean() == pytest.approx(level, abs=6) and dots.std() > 10


def test_pixelated_is_pillows_nearest_neighbour():
    damage = replace(draw_damage("pixelated", 0), shrink=8, noise=0, qualities=())
    expected = Image.fromarray(PIXELS).resize((16, 16)).resize((128, 128), Image.Resampling.NEAREST)
    assert np.abs(through(PIXELS, damage)[0] - expected).mean() < 0.5


def test_the_wavelet_transform_itself_loses_nothing():
    picture = torch.from_numpy(PIXELS).permute(2, 0, 1)[None].float().contiguous()
    torch.testing.assert_close(wavelet_coded(picture, torch.tensor(1e-3)), picture, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("wavelet", {"format": "JPEG2000", "quality_layers": [50], "mct": 1}),
        ("video", {"format": "WEBP", "quality": 5}),
    ],
)
def test_a_codecs_errors_are_like_the_real_ones(name, options):
    Image.fromarray(PIXELS).save(file := io.BytesIO(), **options)
    theirs = np.asarray(Image.open(file)) - PIXELS.astype(float)
    ours = min((alone(name, x / 10) - PIXELS for x in range(11)), key=lambda x: abs(x.std() - theirs.std()))
    assert ours.std() == pytest.approx(theirs.std(), rel=0.1)
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.5


def test_the_list_of_kinds_needs_no_torch():
    code = "import sys, codeformer_evidential.data.presets; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
