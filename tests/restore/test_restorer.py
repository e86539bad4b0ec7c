from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import Restorer, Settings, face_heatmap, photo_heatmap
from codeformer_evidential.core.errors import InputError, SettingsError
from codeformer_evidential.media import read_picture
from codeformer_evidential.risk.heatmap import SCALES, colourise


@pytest.fixture(scope="module")
def restorer(tiny_weights):
    return Restorer(tiny_weights)


@pytest.fixture(scope="module")
def photo(portrait):
    return read_picture(portrait).pixels


@pytest.fixture(scope="module")
def couple(photo):
    """A small face on the left and a large one on the right."""
    small = np.asarray(Image.fromarray(photo).reduce(2))
    return np.hstack([np.pad(small, ((0, len(photo) - len(small)), (0, 0), (0, 0)), "edge"), photo])


def changed_share(result, box):
    left, top, right, bottom = map(int, box)
    return (result.image != result.source.pixels).any(-1)[top:bottom, left:right].mean()


def test_a_file_an_image_and_an_array_give_the_same(restorer, portrait, photo):
    with Image.open(portrait) as image:
        first, *others = (restorer.restore(source).image for source in (str(portrait), image, photo))
    assert first.shape == (2 * photo.shape[0], 2 * photo.shape[1], 3)
    assert all(np.array_equal(first, other) for other in others)


def test_strength_zero_returns_the_input(restorer, photo):
    result = restorer.restore(photo, upscale=1, strength=0)
    assert np.array_equal(result.image, photo)
    assert result.faces[0].untouched == "strength is 0"


def test_half_strength_lies_half_way(restorer, photo):
    full, half = (restorer.restore(photo, upscale=1, strength=s, keep_sharp=False).image for s in (1, 0.5))
    assert np.abs(half - (full / 2 + photo / 2)).mean() < 0.1 < np.abs(half - photo.astype(int)).mean()


@pytest.mark.parametrize(
    ("choice", "number"),
    [
        ({"only_faces": "0"}, 0),
        ({"skip_faces": "0"}, 1),
        ({"only_largest": 1}, 1),
        ({"only_center_face": True}, 1),
    ],
)
def test_only_the_chosen_face_changes(restorer, couple, choice, number):
    boxes = [face.box for face in restorer.pipeline.locate(couple, Settings()).detections]
    result = restorer.restore(couple, upscale=1, keep_sharp=False, **choice)
    assert [face.number for face in result.faces] == [number]
    assert changed_share(result, boxes[number]) > 0.5 and changed_share(result, boxes[1 - number]) == 0


def test_a_box_adds_a_face_that_the_detector_misses(restorer):
    flat = np.full((200, 200, 3), 90, np.uint8)
    assert restorer.restore(flat, upscale=1).faces == ()
    assert [face.box for face in restorer.restore(flat, box="50,40,130,150").faces] == [(50, 40, 130, 150)]
    with pytest.raises(InputError, match="outside the 200×200 photo"):
        restorer.restore(flat, box="500,40,630,150")


def test_a_mask_protects_its_pixels(restorer, photo, tmp_path):
    mask = np.zeros(photo.shape[:2], bool)
    mask[:, : photo.shape[1] // 2] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    image = restorer.restore(
        photo, upscale=1, keep_sharp=False, protect_mask=str(tmp_path / "mask.png")
    ).image
    assert np.array_equal(image[mask], photo[mask]) and not np.array_equal(image, photo)
    with pytest.raises(InputError, match="but the photo is"):
        restorer.restore(photo[1:], protect_mask=str(tmp_path / "mask.png"))


def test_limits_and_wrong_settings_are_named(restorer, couple):
    with pytest.raises(InputError, match="2 faces, above the limit of 1"):
        restorer.restore(couple, max_faces=1)
    with pytest.raises(InputError, match="an aligned face is square"):
        restorer.restore(couple[:100], has_aligned=True)
    with pytest.raises(SettingsError, match="fidelity is not a setting"):
        restorer.restore(couple, fidelity=1)
    with pytest.raises(SettingsError, match="is nan, but must be a number from 0 to 1"):
        restorer.restore(couple, fidelity_weight=float("nan"))


def test_threads_get_their_own_results(restorer, photo):
    photos = [np.ascontiguousarray(photo[shift:]) for shift in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(restorer.restore, photos))
    assert all(
        np.array_equal(r.image, restorer.restore(p).image) for r, p in zip(together, photos, strict=True)
    )


def test_an_uncalibrated_checkpoint_says_so(restorer, photo):
    face = restorer.restore(photo).faces[0]
    assert (face.calibrated, face.bound, face.grade) == (False, None, "uncalibrated")
    assert face.vacuity.shape == face.dissonance.shape == (16, 16)


def test_heatmaps_use_the_fixed_scale_and_lie_on_the_faces(restorer, couple):
    result = restorer.restore(couple, upscale=1)
    for face, risk in zip(result.faces, (3, 24), strict=True):
        face.risk[:] = risk
    whole = photo_heatmap(result, opacity=1, legend=False)
    for face in result.faces:
        colour = colourise(face.risk, SCALES["risk"])[0, 0]
        x, y = np.reshape(face.box, (2, 2)).mean(0).astype(int)
        assert np.array_equal(whole[y, x], colour)
        assert (face_heatmap(face, opacity=1)[:512] == colour).all()
    assert not np.ptp(whole[-1], axis=-1).any()


def test_the_scale_reads_without_colour():
    ramp = colourise(np.linspace(0, SCALES["risk"].top, 30)[None], SCALES["risk"])
    assert (np.diff(np.asarray(Image.fromarray(ramp).convert("L"), int)) > 0).all()
