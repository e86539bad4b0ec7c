import cv2
import numpy as np
import pytest
from skimage import color
from skimage import data as samples

from codeformer_evidential import Settings
from codeformer_evidential.core.console import UNHEARD
from codeformer_evidential.media import Picture, read_picture
from codeformer_evidential.restore.repair import Repairs
from codeformer_evidential.restore.repair.fading import Unfade

STEP = Unfade(Repairs().fading)


def as_bytes(values):
    return np.round(values).clip(0, 255).astype(np.uint8)


def reddened(photo):
    return as_bytes((95, 55, 50) + photo / 255 * (145, 150, 135))


def sepia(photo):
    return as_bytes((112, 90, 68) + 0.45 * photo.mean(2, keepdims=True))


def change_of(pixels, alpha=None, **settings):
    return STEP.apply(Picture(pixels, alpha), Settings(repair="fading", **settings), UNHEARD)


def unfaded(pixels, **settings):
    return change_of(pixels, **settings).picture.pixels


def needed(pixels):
    return STEP.needed(Picture(pixels), Settings())


def delta_e(one, other):
    return color.deltaE_cie76(color.rgb2lab(one), color.rgb2lab(other)).mean()


def cast(pixels):
    return complex(*np.median(color.rgb2lab(pixels[::3, ::3])[..., 1:], (0, 1)))


def hue_turn(after, before):
    return abs(np.angle(cast(after) / cast(before), deg=True))


def test_a_red_cast_goes(photo):
    faded = reddened(photo)
    assert needed(faded) and delta_e(faded, photo) > 18 and delta_e(unfaded(faded), photo) < 7


@pytest.mark.parametrize("name", ["astronaut", "coffee", "chelsea", "rocket"])
def test_a_sound_photo_is_left_alone(name):
    sound = getattr(samples, name)()
    assert not needed(sound) and np.array_equal(unfaded(sound), sound)


@pytest.mark.parametrize(("top", "side", "level"), [(3, 3, 6), (8, 8, 248), (0, 90, 6), (60, 60, 140)])
def test_a_border_or_a_mount_does_not_count(photo, top, side, level):
    faded = reddened(photo)
    framed = np.pad(faded, ((top, top), (side, side), (0, 0)), constant_values=level)
    assert delta_e(unfaded(framed)[top : top + 256, side : side + 256], unfaded(faded)) < 2.5


def test_a_white_border_takes_no_colour_from_the_curves(photo):
    framed = np.full((296, 296, 3), (244, 240, 232), np.uint8)
    framed[20:276, 20:276] = reddened(photo)
    assert abs(cast(unfaded(framed)[:18])) < 1.5


def test_what_is_transparent_does_not_count(photo):
    faded, alpha = reddened(photo), np.full((256, 256), 255, np.uint8)
    alpha[np.tri(256, k=-190, dtype=bool)] = 0
    result = unfaded(faded * (alpha[..., None] > 0), alpha=alpha)
    assert delta_e(result[:190], unfaded(faded)[:190]) < 3


def test_each_print_on_a_bed_is_repaired_as_if_alone_and_the_lid_stays(photo):
    bed, prints = np.full((340, 900, 3), 246, np.uint8), [reddened(photo), sepia(photo), photo]
    places = [np.s_[40:296, left : left + 256] for left in (30, 320, 610)]
    for place, each in zip(places, prints, strict=True):
        bed[place] = each
    result = unfaded(bed)
    assert all(delta_e(result[at], unfaded(each)) < 1.5 for at, each in zip(places, prints, strict=True))
    assert (result[:38] == 246).all() and (result[:, 288:318] == 246).all()


def test_a_stained_sepia_print_gets_contrast_and_keeps_its_tone(photo):
    stains = cv2.resize(np.random.default_rng(0).normal(0, 1, (6, 6)), (256, 256)).clip(0)
    faded = as_bytes(sepia(photo) + stains[..., None] * (2, -3, 6))
    result = unfaded(faded)
    assert result[..., 1].std() > 1.5 * faded[..., 1].std()
    assert hue_turn(result, faded) < 5 and abs(cast(result)) == pytest.approx(abs(cast(faded)), rel=0.2)


def test_deep_yellowing_is_lessened_unless_the_tone_is_to_be_kept(photo):
    yellowed = as_bytes((112, 104, 48) + 0.45 * photo.mean(2, keepdims=True))
    assert (
        abs(cast(unfaded(yellowed))) < 0.6 * abs(cast(yellowed)) < abs(cast(unfaded(yellowed, tone="keep")))
    )


@pytest.mark.parametrize("paper", [(255, 255, 255), (236, 226, 200), (0, 0, 0), (150, 140, 120)])
def test_blank_paper_is_left_alone(paper):
    card = as_bytes(
        paper + np.random.default_rng(0).normal(0, 2, (200, 300, 1)) - np.linspace(0, 9, 300)[:, None]
    )
    written = cv2.putText(card.copy(), "May 1931", (40, 90), 0, 1, (90, 80, 110), 2)
    assert all(not needed(each) and np.array_equal(unfaded(each), each) for each in (card, written))


def test_the_tone_can_be_chosen(photo):
    faded = reddened(photo)
    assert np.ptp(unfaded(faded, tone="neutral"), axis=2).max() == 0
    assert hue_turn(unfaded(faded, tone="keep"), faded) < 6
    assert abs(cast(unfaded(sepia(photo), tone="colour")) - cast(unfaded(sepia(photo)))) > 3


def test_the_strength_blends_with_the_print(photo):
    faded = reddened(photo)
    assert np.abs(unfaded(faded, fading_strength=0.25) - (0.75 * faded + 0.25 * unfaded(faded))).max() <= 1
    assert np.array_equal(unfaded(faded, fading_strength=0), faded)
    recipes = [Settings(repair="fading", **each) for each in ({}, {"tone": "keep"}, {"fading_strength": 0.5})]
    assert len({str(STEP.recipe(each)) for each in recipes}) == 3


@pytest.mark.parametrize("fade", [reddened, sepia])
def test_16_bits_stay_16_bits(photo, fade):
    fine = np.random.default_rng(0).integers(0, 257, photo.shape, np.uint16)
    result = unfaded(fade(photo) * np.uint16(257) + fine)
    assert len(np.unique(result)) > 20_000 and np.abs(result / 257 - unfaded(fade(photo))).mean() < 2


def test_a_print_too_faint_to_come_back_is_said_to_be(photo):
    assert "too far" in change_of(as_bytes(200 + 0.15 * photo.mean(2, keepdims=True).repeat(3, 2))).notes[0]


@pytest.mark.parametrize(
    "name",
    ["photos/whole/old-c.png", "photos/whole/scratched-d.png", "prints/damaged/sushmap-841.jpg"]
    + [f"prints/damaged/{name}.jpg" for name in ("izabelf-925", "sushmap-862", "kidpixo-950", "harrybh-894")],
)
def test_real_toned_and_tinted_prints_keep_their_hue(data, name):
    print_ = read_picture(data / name).pixels
    assert hue_turn(unfaded(print_), print_) < 15


def test_a_real_magenta_cast_goes_and_leaves_no_green(data):
    print_ = read_picture(data / "prints/damaged/izabelf-900.jpg").pixels
    after = cast(unfaded(print_))
    assert needed(print_) and cast(print_).real > 20 and 0 < after.real < 12 and after.imag > 4


def test_a_real_yellow_cast_goes(data):
    print_ = read_picture(data / "prints/damaged/somhath-965.png").pixels
    assert abs(cast(unfaded(print_))) < 0.65 * abs(cast(print_))


def test_a_cast_that_is_left_is_named_and_can_be_removed(data):
    autochrome = read_picture(data / "photos/whole/old-b.png").pixels
    assert "--tone colour" in change_of(autochrome).notes[0]
    assert abs(cast(unfaded(autochrome, tone="colour"))) < 0.6 * abs(cast(autochrome))
