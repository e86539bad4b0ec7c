import cv2
import numpy as np
import pytest

from codeformer_evidential import Settings
from codeformer_evidential.core.console import UNHEARD, Monitor
from codeformer_evidential.media import Picture
from codeformer_evidential.restore.repair import Repairs, grain, paper
from codeformer_evidential.restore.repair.grain import Denoise

STEP = Denoise(Repairs().grain)


def as_bytes(values):
    return np.round(values).clip(0, 255).astype(np.uint8)


def grainy(photo):
    return as_bytes(photo + np.random.default_rng(0).normal(0, 12, (*photo.shape[:2], 1)))


def weave(side, period, count):
    y, x = np.indices((side, side))
    angles = 0.3 + np.arange(count) * np.pi / count
    return sum(np.cos(2 * np.pi * (x * np.cos(a) + y * np.sin(a)) / period) for a in angles)[..., None]


def cleaned(pixels, monitor=UNHEARD, **settings):
    return STEP.apply(Picture(pixels), Settings(repair="grain", **settings), monitor).picture.pixels


@pytest.mark.slow
@pytest.mark.parametrize(("side", "period", "count"), [(300, 7, 2), (512, 16, 3), (900, 27, 3)])
def test_the_pattern_of_embossed_paper_goes(photo, side, period, count):
    plain = as_bytes(30 + 0.75 * cv2.resize(photo, (side, side), interpolation=cv2.INTER_CUBIC))
    pattern = weave(side, period, count)
    embossed = as_bytes(plain + 7 * pattern)
    error = cleaned(embossed) - plain.astype(float)
    assert STEP.needed(Picture(embossed), Settings())
    assert abs((error * pattern).mean() / (pattern**2).mean()) < 1 and error.std() < 4


def test_stripes_in_a_part_of_the_picture_are_no_paper(photo):
    striped = cv2.resize(photo, (512, 512))
    striped[200:] = as_bytes(120 + 12 * weave(512, 16, 1))[200:]
    assert not paper.find_waves(striped)


def test_the_strength_blends_with_the_print(photo):
    scan = grainy(photo)
    assert cv2.PSNR(cleaned(scan), photo) > cv2.PSNR(scan, photo) + 3
    assert np.abs(cleaned(scan, grain_strength=0.25) - (0.75 * scan + 0.25 * cleaned(scan))).max() <= 1
    assert np.array_equal(cleaned(scan, grain_strength=0), scan)


def test_a_grainy_print_on_a_bed_is_cleaned_as_if_alone(photo):
    bed = np.full((500, 700, 3), 246, np.uint8)
    bed[40:296, 30:286], bed[200:456, 400:656] = grainy(photo), photo
    result = cleaned(bed)
    assert cv2.PSNR(result[40:296, 30:286], cleaned(grainy(photo))) > 38
    assert cv2.PSNR(result[:, 300:], bed[:, 300:]) > 45


def test_it_can_be_stopped_between_tiles(photo):
    class Impatient(Monitor):
        def advance(self, stage, done, total):
            raise LookupError(stage, done, total)

    with pytest.raises(LookupError) as stopped:
        cleaned(grainy(np.tile(photo[:96], (1, 4, 1))), Impatient())
    assert stopped.value.args == ("grain", 1, 2)


@pytest.mark.parametrize("scale", [1, 257])
def test_a_large_scan_is_cleaned_nearly_as_well_at_half_its_size(photo, monkeypatch, scale):
    soft = cv2.resize(photo[:151, :151], (301, 301), interpolation=cv2.INTER_CUBIC)
    scan = grainy(soft) if scale == 1 else grainy(soft) * np.uint16(scale)
    thorough = cleaned(scan)
    monkeypatch.setattr(grain, "_LARGE", 0)
    quick = cleaned(scan)
    errors = [np.std(each / scale - soft) for each in (thorough, quick, scan)]
    assert not np.array_equal(quick, thorough) and errors[1] < 1.2 * errors[0] < 0.6 * errors[2]
