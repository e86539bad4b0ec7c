import numpy as np
import pytest
from PIL import Image, ImageCms

from codeformer_evidential import Restorer, face_heatmap
from codeformer_evidential.batch.report import preview_files, write_previews
from codeformer_evidential.batch.report.previews import close_pair, reduced
from codeformer_evidential.media import Picture
from codeformer_evidential.restore.results import Result
from codeformer_evidential.restore.settings import Settings


def test_previews_are_small_copies_that_keep_the_colour_profile(tiny_weights, portrait, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.open(portrait).save(tmp_path / "photo.png", icc_profile=profile)
    result = Restorer(tiny_weights).restore(tmp_path / "photo.png", upscale=3)
    previews = write_previews(result, tmp_path / "out", "album/" + "long" * 100)

    assert {tmp_path / "out" / file for file in preview_files(previews)} == set(tmp_path.rglob("*.jpg"))
    views = {name: Image.open(tmp_path / "out" / file) for name, file in previews["photo"].items()}
    assert views["after"].size == views["heatmap"].size == (614, 720)
    assert [view.info.get("icc_profile") for view in views.values()] == [profile, profile, None, None]

    [face], [strip] = result.faces, previews["faces"]
    panes = np.hsplit(np.array(Image.open(tmp_path / "out" / strip), float), 4)
    maps = (face_heatmap(face, layer, legend=False) for layer in ("risk", "invented"))
    originals = [np.array(Image.fromarray(pixels).reduce(2)) for pixels in (face.crop, face.restored, *maps)]
    nearest = [np.argmin([abs(pane - original).mean() for pane in panes]) for original in originals]
    assert nearest == [0, 1, 2, 3]


@pytest.mark.parametrize("box", [(0, 0, 10, 10), (140, 60, 160, 90), (5, 95, 295, 100)])
def test_a_close_pair_shows_the_same_place_in_the_users_pixels_and_in_the_result(box):
    before, after = np.full((100, 300, 3), 90, np.uint8), np.full((200, 600, 3), 90 * 257, np.uint16)
    left, top, right, bottom = box
    before[top:bottom, left:right] = 255, 0, 0
    after[2 * top : 2 * bottom, 2 * left : 2 * right] = 0, 0, 65535
    result = Result(picture=Picture(after), source=Picture(before), faces=(), settings=Settings())
    old, new = np.hsplit(close_pair(result, box, 240).astype(int), 2)
    red, blue = (
        np.argwhere(np.abs(x - colour).max(-1) < 60) for x, colour in ((old, (255, 0, 0)), (new, (0, 0, 255)))
    )
    np.testing.assert_allclose(red.mean(0), blue.mean(0), atol=1)


def test_what_is_transparent_shows_a_chequerboard():
    alpha = np.zeros((40, 40), np.uint8)
    alpha[20:] = 255
    small = reduced(Picture(np.zeros((40, 40, 3), np.uint8), alpha), 40)
    assert set(small[:20].flat) == {205, 255} and not small[20:].any()
