"""The repairs through the command: its files, its advice and its refusals."""

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

from codeformer_evidential import Restorer
from codeformer_evidential.batch import read_manifest
from codeformer_evidential.cli import main


@pytest.fixture
def restore(tiny_weights, tmp_path, capsys):
    """Of a faded photo with no face."""
    pixels = cv2.resize(samples.coffee(), (192, 128), interpolation=cv2.INTER_AREA)
    Image.fromarray(cv2.convertScaleAbs(pixels, alpha=0.4, beta=110)).save(tmp_path / "cup.png")

    def run(*flags):
        words = ["-i", tmp_path / "cup.png", "-o", tmp_path / "out", "--weights", tiny_weights, *flags]
        assert main(["restore", *map(str, words)]) == 0
        return capsys.readouterr().out

    return run


def test_a_repair_is_advised_until_it_is_made(restore, tmp_path):
    out = tmp_path / "out"
    assert "cup.png: --repair fading" in restore("-s", "1")
    assert "The print looks faded." in (out / "report.html").read_text(encoding="utf-8")
    before = np.array(Image.open(out / "final_results/cup.png"))
    np.testing.assert_array_equal(before, Image.open(tmp_path / "cup.png"))
    assert "--repair" not in restore("-s", "1", "--repair", "fading")
    assert read_manifest(out)[0]["needs"] == []
    assert np.array(Image.open(out / "final_results/cup.png")).std() > 1.5 * before.std()


def test_what_is_filled_is_written_as_a_mask_and_lit_in_the_heatmap(restore, tmp_path):
    mask = np.zeros((128, 192), bool)
    mask[40:44, 30:120] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    restore("-s", "1", "--scratch-mask", tmp_path / "mask.png")
    np.testing.assert_array_equal(np.array(Image.open(tmp_path / "out/repairs/cup.png")) > 0, mask)
    heatmap = np.array(Image.open(tmp_path / "out/photo_heatmaps/cup.png"))[:128, 160:352]
    np.testing.assert_array_equal(np.ptp(heatmap, axis=2) > 0, mask)


def test_with_grain_the_network_enlarges_the_photo(tiny_weights):
    large = samples.coffee()[:256, :384]
    small, restorer = cv2.resize(large, (192, 128), interpolation=cv2.INTER_AREA), Restorer(tiny_weights)
    plain, learnt = (cv2.PSNR(restorer.restore(small, repair=name).image, large) for name in ("", "grain"))
    assert learnt > plain + 0.5
