"""The bundled repairs, on damage that is simple enough to be read off the test."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data as samples

from codeformer_evidential import CodeFormerError, Restorer, Settings
from codeformer_evidential.core.console import UNHEARD
from codeformer_evidential.core.files import shipped
from codeformer_evidential.media import Picture, read_picture, to_uint8
from codeformer_evidential.restore.repair import Repairs, tiles

REPAIRS = Repairs()


def as_bytes(values):
    return np.round(values).clip(0, 255).astype(np.uint8)


def needs(pixels):
    return tuple(step.name for step in REPAIRS.steps if step.needed(Picture(pixels), Settings()))


def grey_of(photo):
    return cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, 2)


def reddened(photo):
    return as_bytes((95, 55, 50) + (150, 175, 150) * (photo / 255) ** np.array([0.8, 1, 1]))


def cracked(photo):
    rng, canvas = np.random.default_rng(0), np.zeros(photo.shape[:2], np.uint8)
    for start, step in (((0, 30), (7, 2)), ((215, 0), (-1, 7)), ((20, 250), (6, -4))):
        points = start + (step + rng.normal(0, 2, (34, 2))).cumsum(0)
        cv2.polylines(canvas, [points.astype(np.int32)], False, 255, 1, cv2.LINE_AA)
    opacity = cv2.GaussianBlur(canvas / 255, (0, 0), 0.6)[..., None]
    return as_bytes(photo + (1.4 * opacity).clip(0, 1) * (np.array([250, 245, 230]) - photo))


def grainy(photo):
    return as_bytes(photo + np.random.default_rng(0).normal(0, 14, (*photo.shape[:2], 1)))


def saved_mask(path, shape, *part):
    mask = np.zeros(shape[:2], bool)
    mask[part] = True
    Image.fromarray(mask).save(path)
    return str(path), mask


# Scratches


@pytest.mark.parametrize("scale", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_cracks_are_filled_at_any_resolution_and_nothing_else_changes(photo, repaired, scale):
    clean, scan = (
        cv2.resize(x, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        for x in (photo, cracked(photo))
    )
    result, filled = repaired(scan, "scratches")
    before, after = (np.abs(x - clean.astype(int)).max(2) for x in (scan, result))
    assert filled[before > 40].mean() > 0.75 and after[before > 40].mean() < 0.5 * before[before > 40].mean()
    assert np.array_equal(result[~filled], scan[~filled]) and filled.mean() < 0.15


@pytest.mark.parametrize("name", ["chelsea", "page", "hubble_deep_field", "rocket"])
def test_whiskers_lettering_stars_and_wires_are_no_marks(repaired, name):
    clean = np.broadcast_to(
        np.atleast_3d(pixels := getattr(samples, name)()[:320, :448]), (*pixels.shape[:2], 3)
    ).copy()
    assert cv2.PSNR(repaired(clean, "scratches")[0], clean) > 50


def test_a_painted_mask_is_filled_whatever_lies_under_it(photo, repaired, tmp_path):
    path, mask = saved_mask(tmp_path / "mask.png", photo.shape, slice(150, 158), slice(40, 200))
    results = [
        repaired(np.where(mask[..., None], np.uint8(ink), photo), scratch_mask=path) for ink in (0, 255)
    ]
    (result, filled), (other, _) = results
    assert np.array_equal(filled, mask) and np.array_equal(result, other)
    assert np.array_equal(result[~mask], photo[~mask])
    assert cv2.PSNR(result, photo) > cv2.PSNR(
        cv2.inpaint(photo, mask.view(np.uint8), 3, cv2.INPAINT_TELEA), photo
    )


def test_a_wide_hole_is_filled_to_its_middle(repaired, tmp_path):
    ramp = as_bytes(np.linspace((60, 90, 200), (120, 150, 230), 301))[None].repeat(283, 0)
    path, mask = saved_mask(tmp_path / "mask.png", ramp.shape, slice(0, 200), slice(50, 250))
    result = repaired(ramp * ~mask[..., None], scratch_mask=path)[0]
    assert np.abs(result.astype(int) - ramp)[mask].mean() < 8 and np.array_equal(result[~mask], ramp[~mask])


def test_the_keep_mask_wins_over_what_is_found_and_what_is_painted(photo, repaired, tmp_path):
    scan = cracked(photo)
    painted, stripe = saved_mask(tmp_path / "fill.png", photo.shape, slice(100, 104))
    kept, left = saved_mask(tmp_path / "keep.png", photo.shape, slice(None), slice(128))
    found = repaired(scan, "scratches")[1]
    result, filled = repaired(scan, "scratches", scratch_mask=painted, keep_mask=kept)
    assert found[left].any() and np.array_equal(filled, (found | stripe) & ~left)
    assert np.array_equal(result[left], scan[left])


def test_a_brush_stroke_changes_the_recipe_of_the_fill_alone(photo, tmp_path):
    settings, recipes = Settings(repair="all", keep_mask=str(tmp_path / "keep.png")), []
    for rows in (1, 2):
        saved_mask(tmp_path / "keep.png", photo.shape, slice(rows))
        recipes.append({step.name: step.recipe(settings) for step in REPAIRS.steps})
    assert [name for name in recipes[0] if recipes[0][name] != recipes[1][name]] == ["inpainting"]
    assert [step.recipe(Settings()) for step in REPAIRS.steps] == [None] * 4


def test_transparent_pixels_are_no_marks(photo, repaired):
    alpha = np.full(photo.shape[:2], 255, np.uint8)
    alpha[:128] = 0
    filled = repaired(Picture(cracked(photo), alpha), "scratches")[1]
    assert filled[128:].any() and not filled[:128].any()


@pytest.mark.parametrize("data_name", ["scratched-b", "scratched-d"])
def test_real_cracks_are_gone(data, repaired, data_name):
    scan = read_picture(data / "photos" / "whole" / f"{data_name}.png").pixels

    def ridges(pixels):
        """Thin light lines in the top left corner, where both prints show only a backdrop."""
        return (cv2.morphologyEx(pixels[8:110, 20:70, 1], cv2.MORPH_TOPHAT, np.ones((7, 7))) > 35).sum()

    assert ridges(repaired(scan, "scratches")[0]) < 0.25 * ridges(scan)


# Grain


def test_grain_goes_and_the_enlargement_beats_bicubic(photo, repaired):
    small = cv2.resize(photo, (128, 128), interpolation=cv2.INTER_AREA)
    for scan, gain in ((grainy(small), 1.5), (small, 1)):
        result = REPAIRS.enlarge(repaired(scan, "grain")[0], (256, 256))
        bicubic = cv2.resize(scan, (256, 256), interpolation=cv2.INTER_CUBIC)
        assert cv2.PSNR(result, photo) > cv2.PSNR(bicubic, photo) + gain


def test_halftone_dots_go(photo, repaired):
    grey = cv2.resize(grey_of(photo)[:128, 48:176], (256, 256))
    y, x = np.indices((256, 256, 1))[:2] * 0.7
    ranks = (np.cos(x) * np.cos(y)).argsort(None).argsort().reshape(x.shape)
    dotted = as_bytes(cv2.GaussianBlur(255.0 * (grey > ranks / 256), (0, 0), 0.7))
    assert cv2.PSNR(dotted, grey) < 14 and cv2.PSNR(repaired(dotted, "grain")[0], grey) > 22


@pytest.mark.parametrize("size", [(40, 30), (80, 60), (120, 90), (60, 45), (20, 15)])
def test_the_enlarger_gives_a_new_array_of_any_size(photo, size):
    pixels = photo[:30, :40].astype(np.uint16) * 257
    result = REPAIRS.enlarge(pixels, size)
    assert result.dtype == np.uint16 and not np.shares_memory(result, pixels)
    assert cv2.PSNR(result, cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC), 65535) > 25


# All three


@pytest.fixture(scope="module")
def worn(photo):
    return grainy(cracked(reddened(photo)))


def test_a_clean_photo_is_left_as_it_is(photo, repaired):
    assert cv2.PSNR(repaired(photo, "all")[0], photo) > 50 and needs(photo) == ()


@pytest.mark.parametrize(
    ("damage", "name"), [(reddened, "fading"), (cracked, "scratches"), (grainy, "grain")]
)
def test_the_repair_that_a_photo_needs_is_named(photo, damage, name):
    assert needs(damage(photo)) == (name,)


def test_grey_stays_grey(worn, repaired):
    result = REPAIRS.enlarge(repaired(grey_of(worn), "all")[0], (512, 512))
    assert not np.ptp(result, axis=2).any()


def test_16_bits_give_what_8_do_and_use_their_depth(worn, repaired):
    deep = repaired(worn.astype(np.uint16) * 257, "all")[0]
    assert cv2.PSNR(to_uint8(deep), repaired(worn, "all")[0]) > 42 and len(np.unique(deep)) > 20_000


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (200, 2), (33, 65)])
def test_any_shape_is_taken(worn, repaired, shape):
    pixels = cv2.resize(worn, shape[::-1], interpolation=cv2.INTER_NEAREST)
    result = REPAIRS.enlarge(repaired(pixels, "all")[0], (2 * shape[1], 2 * shape[0]))
    assert result.shape == (2 * shape[0], 2 * shape[1], 3)
    assert set(needs(pixels)) <= {"fading", "scratches", "grain"}


def test_tiles_leave_no_seam(worn, repaired, monkeypatch):
    """The marks are given: the finders see a whole print in one tile of the real size."""
    marks = repaired(worn, "scratches")[1]
    monkeypatch.setattr(tiles, "choose_precision", lambda *_: torch.float32)

    def run():
        pixels = repaired(worn, "fading,grain", scratch_mask=marks)[0]
        return REPAIRS.enlarge(pixels, (512, 512)).astype(float)

    whole = run()
    monkeypatch.setattr(tiles, "TILE", 128)
    error = run() - whole
    assert max(np.abs(np.diff(error, axis=axis)).mean((1 - axis, 2)).max() for axis in (0, 1)) < 0.5


def test_threads_may_share_the_networks(worn, repaired):
    alone = repaired(worn, "all")[0]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(repaired, [worn] * 2, ["all"] * 2))
    assert all(np.array_equal(result, alone) for result, _ in results)


def test_the_pipeline_reports_what_was_filled_and_spares_what_is_protected(photo, tiny_weights, tmp_path):
    path, top = saved_mask(tmp_path / "protect.png", photo.shape, slice(64))
    scan, settings = (
        cracked(photo),
        Settings(repair="scratches", upscale=1, protect_mask=path, skip_faces="0"),
    )
    result = Restorer(tiny_weights).restore(scan, settings)
    changed = (result.image != scan).any(2)
    assert changed.any() and not changed[~result.invented].any() and not result.invented[top].any()
    assert type(result.picture) is Picture


def test_the_weights_are_small():
    assert sum(path.stat().st_size for path in (shipped("weights") / "repair").iterdir()) < 25e6


# Refusals


@pytest.mark.parametrize("setting", ["scratch_mask", "keep_mask"])
def test_a_mask_of_another_size_or_a_missing_one_is_refused_by_name(photo, repaired, tmp_path, setting):
    path, _ = saved_mask(tmp_path / "small.png", (20, 30), 0)
    with pytest.raises(CodeFormerError, match=r"small\.png is 30×20, but the photo is 64×64"):
        repaired(photo[:64, :64], "scratches", **{setting: path})
    with pytest.raises(CodeFormerError, match=r"Cannot use the mask .*absent\.png"):
        repaired(photo[:64, :64], "scratches", **{setting: str(tmp_path / "absent.png")})


def test_a_mask_that_is_white_all_over_is_refused(photo, repaired, tmp_path):
    with pytest.raises(CodeFormerError, match="looks inverted"):
        repaired(photo, scratch_mask=saved_mask(tmp_path / "white.png", photo.shape)[0])


def test_an_unknown_repair_is_refused_by_name():
    with pytest.raises(CodeFormerError, match="no repair called 'stains'"):
        replace(Settings(), repair="grain,stains")


def test_no_repair_takes_video():
    assert not any(step.takes_video for step in REPAIRS.steps)


def test_missing_or_wrong_weights_are_named(photo, tmp_path):
    _, _, fading, grain = Repairs(tmp_path).steps
    with pytest.raises(CodeFormerError, match=r"Cannot read .*grain\.safetensors"):
        grain.recipe(Settings(repair="all"))
    (tmp_path / "fading.safetensors").write_bytes(
        (shipped("weights") / "repair/grain.safetensors").read_bytes()
    )
    with pytest.raises(CodeFormerError, match=r"fading\.safetensors .* holds another network"):
        fading.apply(Picture(photo), Settings(repair="all"), UNHEARD)
