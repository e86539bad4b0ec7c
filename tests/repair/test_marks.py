"""Which marks are filled, which are doubted, and what the fill looks like."""

import cv2
import numpy as np
import pytest
import torch
from skimage import data as samples

from codeformer_evidential import Settings
from codeformer_evidential.core.console import Monitor
from codeformer_evidential.core.files import shipped
from codeformer_evidential.media import Picture, read_picture, to_uint8
from codeformer_evidential.models.repair import ScratchFinder, save_network
from codeformer_evidential.restore.repair import Repairs, scratches
from codeformer_evidential.restore.repair.lines import feed_lines

REPAIRS = Repairs()
GREY = np.full((512, 512, 3), 100, np.uint8)


def as_bytes(values):
    return np.round(values).clip(0, 255).astype(np.uint8)


def odds_of(*marks):
    odds = np.full((512, 512), -8, np.float32)
    for place, value in marks:
        odds[place] = value
    return odds


def fate(odds, point, sensitivity=0.5, pixels=GREY):
    filled, doubtful = scratches.sort_marks(odds, pixels, sensitivity)
    assert not (doubtful & (filled > 0)).any()
    return "filled" if filled[point] else "doubtful" if doubtful[point] else "left"


def test_sensitivity_moves_a_mark_from_left_through_doubtful_to_filled():
    odds = odds_of((np.s_[100:102, 100:110], 1.0))
    fates = [fate(odds, (100, 105), each) for each in np.linspace(0, 1, 11)]
    assert list(dict.fromkeys(fates)) == ["left", "doubtful", "filled"] and fates[5] == "doubtful"


def test_a_worn_print_is_doubted_less_and_a_medal_more():
    faint, medal = (np.s_[100:102, 100:130], 1.0), (np.s_[200:216, 200:216], 1.0)
    worn = odds_of(faint, medal, (np.s_[300:500:20], 4))
    assert (fate(worn, (100, 105)), fate(worn, (208, 208))) == ("filled", "doubtful")
    assert fate(odds_of(faint), (100, 105)) == "doubtful"


def test_a_crack_is_filled_without_the_buckle_that_it_crosses_or_a_glint_nearby():
    buckle, crack, glint = np.s_[120:140, 120:140], np.s_[130:132, 60:200], np.s_[50:54, 50:54]
    odds = odds_of((np.s_[300:500:20], 4), (buckle, -0.2), (crack, 3), (glint, 0.5))
    assert [fate(odds, at) for at in ((130, 130), (123, 130), (52, 52))] == ["filled", "doubtful", "doubtful"]


def test_a_wide_loss_is_filled_whole_or_doubted():
    torn = GREY.copy()
    torn[:120, :120] = 245
    whole, half = (odds_of((np.s_[:rows, :120], 6)) for rows in (120, 40))
    half[:120, 80:120] = 6
    assert (fate(whole, (20, 20), pixels=torn), fate(half, (20, 20), pixels=torn)) == ("filled", "doubtful")


@pytest.mark.parametrize("turned", [False, True])
def test_a_feed_scanners_lines_are_found_and_filled(repaired, turned):
    clean = samples.coffee()
    scan = clean.astype(float)
    lines = {60: (-60, 50, -60), 250: 60, 380: -60, 381: -60, 520: (70, -40, 70), 521: (70, -40, 70)}
    for column, change in lines.items():
        scan[:, column] += change
    clean, scan = (np.ascontiguousarray(x.swapaxes(0, int(turned))) for x in (clean, as_bytes(scan)))
    assert list(np.flatnonzero(feed_lines(scan).all(int(turned)))) == list(lines)
    assert not feed_lines(clean).any()
    assert cv2.PSNR(repaired(scan, "scratches")[0], clean) > cv2.PSNR(scan, clean) + 6


def test_a_fill_gets_the_grain_around_it(repaired):
    grainy = as_bytes(GREY[:192, :192] + np.random.default_rng(0).normal(0, 8, (192, 192, 1)))
    mask = np.zeros((192, 192), bool)
    mask[84:108, 20:170] = True
    inside = repaired(grainy, scratch_mask=mask)[0][90:102, 30:160]
    assert inside.mean() == pytest.approx(100, abs=2) and inside.std() == pytest.approx(8, rel=0.3)


@pytest.mark.parametrize("name", ["grace-hopper.jpg", "eileen-collins-sepia.jpg"])
def test_nothing_is_filled_or_advised_in_the_unscratched_examples(repaired, name):
    picture = read_picture(shipped("examples") / name)
    assert not repaired(picture, "scratches")[1].any() and not REPAIRS.steps[0].needed(picture, Settings())


def test_the_cracked_example_keeps_its_buckles_and_stars(repaired):
    filled = repaired(read_picture(shipped("examples") / "worn-print.jpg"), "scratches")[1]
    assert filled.mean() > 0.04 and not filled[[306, 466, 444], [241, 248, 311]].any()
    assert not filled[:150, :70].any()


@pytest.mark.parametrize("name", ["old-b", "old-d"])
def test_real_daisies_and_wires_are_kept(data, repaired, name):
    assert repaired(read_picture(data / f"photos/whole/{name}.png"), "scratches")[1].mean() < 5e-4


@pytest.mark.slow
def test_the_same_real_cracks_are_found_at_any_size(data, repaired):
    scan = to_uint8(read_picture(data / "photos/whole/scratched-d.png").pixels)
    own, *larger = (
        repaired(cv2.resize(scan, None, fx=n, fy=n, interpolation=cv2.INTER_CUBIC), "scratches")[1][
            n // 2 :: n, n // 2 :: n
        ]
        for n in (1, 2, 4)
    )
    assert own.mean() > 0.1 and all((own & each).sum() > 0.8 * (own | each).sum() for each in larger)


def test_finding_reports_progress_and_stops_there(photo):
    class Impatient(Monitor):
        def advance(self, stage, done, total):
            raise LookupError(stage)

    with pytest.raises(LookupError, match="scratches"):
        REPAIRS.steps[0].apply(Picture(photo), Settings(repair="scratches"), Impatient())


def test_a_finder_of_format_1_still_runs(photo, tmp_path):
    network = ScratchFinder()
    torch.nn.init.zeros_(network.head.weight)
    torch.nn.init.constant_(network.head.bias, 3)
    save_network(network, tmp_path / "scratches.safetensors", {"format_version": 1, "config": {"steps": 1}})
    odds = scratches.log_odds(Repairs(tmp_path).finders, photo, lambda *_: None)
    np.testing.assert_allclose(odds, 2 * 3 - 3 - 1, atol=1e-4)
