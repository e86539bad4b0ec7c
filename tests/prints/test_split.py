import argparse

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms
from skimage import data as samples

from codeformer_evidential.cli import split as command
from codeformer_evidential.core.errors import CodeFormerError
from codeformer_evidential.media import Metadata, Picture, read_picture, write_picture
from codeformer_evidential.prints import Outline, find_prints, picture_in

PORTRAIT = cv2.resize(samples.astronaut()[:, 50:434], (240, 320), interpolation=cv2.INTER_AREA)
SCENE = cv2.resize(samples.coffee(), (300, 200), interpolation=cv2.INTER_AREA)


def bordered(photo, level, width=16):
    return np.pad(photo, ((width, width), (width, width), (0, 0)), constant_values=level)


def bed(lid, *laid, shadow=0.3, size=(700, 900)):
    """Pillow turns and lays each (pixels, x, y, degrees clockwise), at twice the size."""
    page = Image.new("RGB", (2 * size[0], 2 * size[1]), lid)
    layer = Image.new("RGBA", page.size)
    for pixels, x, y, angle in laid:
        sheet = Image.fromarray(pixels.repeat(2, 0).repeat(2, 1)).convert("RGBA")
        sheet = sheet.rotate(-angle, Image.Resampling.BILINEAR, expand=True)
        layer.alpha_composite(sheet, (2 * x - sheet.width // 2, 2 * y - sheet.height // 2))
    shade = cv2.GaussianBlur(np.roll(np.array(layer)[..., 3], (4, 3), (0, 1)), (0, 0), 5) / 255
    page = Image.fromarray((np.array(page) * (1 - shadow * shade[..., None])).astype(np.uint8))
    page.paste(layer, mask=layer)
    scan = np.array(page.reduce(2)) + np.random.default_rng(0).normal(0, 1.2, (*size[::-1], 3))
    scan[::97, ::83] = 120
    return scan.round().clip(0, 255).astype(np.uint8)


def assert_found(scan, *laid):
    found = find_prints(scan)
    assert len(found) == len(laid)
    for outline, (pixels, x, y, angle) in zip(found, laid, strict=True):
        assert outline.angle == pytest.approx(angle, abs=0.3)
        assert (outline.height, outline.width) == pytest.approx(pixels.shape[:2], rel=0.01)
        assert abs(outline.centre - complex(x, y)) < 1.5


def split(source, output):
    command.configure(parser := argparse.ArgumentParser())
    return command.run(parser.parse_args(["-i", str(source), "-o", str(output)]))


@pytest.mark.parametrize("lid", [(246, 246, 244), (14, 15, 18), (150, 120, 90)])
def test_prints_are_found_in_reading_order_without_their_shadows(lid):
    laid = (PORTRAIT, 170, 230, -12), (bordered(SCENE, 246), 505, 200, 4), (SCENE, 300, 680, 15)
    assert_found(bed(lid, *laid), *laid)


@pytest.mark.parametrize("photo", [SCENE, bordered(SCENE, 252)])
def test_prints_that_nearly_touch_are_parted(photo):
    laid = (photo, 350, 200, 0), (photo, 350, 205 + len(photo), 0)
    assert_found(bed((240,) * 3, *laid), *laid)


def test_prints_that_touch_are_parted():
    laid = (SCENE, 300, 200, 0), (PORTRAIT, 420, 460, 0)
    assert_found(bed((240,) * 3, *laid), *laid)


def test_a_print_in_the_corner_of_the_bed_is_found():
    laid = (PORTRAIT, 120, 160, 0), (SCENE, 450, 600, 3)
    assert_found(bed((240,) * 3, *laid), *laid)


def test_the_prints_of_a_page_that_lies_on_the_lid_are_found():
    page = bed((45, 40, 38), (SCENE, 290, 160, 2), (PORTRAIT, 280, 540, -3), size=(580, 760))
    assert_found(bed((245,) * 3, (page, 350, 450, 0)), (SCENE, 350, 230, 2), (PORTRAIT, 340, 610, -3))


@pytest.mark.parametrize(
    "photo",
    [PORTRAIT, bordered(PORTRAIT, 250), samples.rocket(), np.full((200, 300, 3), 236, np.uint8)]
    + [np.zeros((*shape, 3), np.uint16) for shape in ((1, 1), (1, 5000), (70, 4000))],
)
def test_one_photo_is_the_whole_scan(photo):
    assert find_prints(photo) == [Outline.whole(photo)]


def test_round_things_on_a_plain_ground_are_no_prints():
    photo = np.full((400, 600, 3), 240, np.uint8)
    for x in (150, 430):
        cv2.circle(photo, (x, 200), 100, (150, 60, 40), -1)
    assert find_prints(photo) == [Outline.whole(photo)]


def test_a_band_between_a_plain_sky_and_plain_snow_is_no_print():
    photo = np.pad(SCENE, ((90, 90), (0, 0), (0, 0)), constant_values=240)
    assert find_prints(photo) == [Outline.whole(photo)]


def test_the_picture_lies_inside_a_border_and_a_mount():
    framed = bordered(bordered(PORTRAIT, 245, 14), 90, 40)
    picture = picture_in(framed, Outline.whole(framed))
    assert 0.92 * 240 < picture.width < 240 and 0.92 * 320 < picture.height < 320
    assert abs(picture.centre - Outline.whole(framed).centre) < 3


@pytest.mark.parametrize("quarters", range(4))
def test_a_cut_is_turned_as_numpy_turns(quarters):
    outline = Outline(110 + 70j, 100, 60).turned(quarters)
    assert np.array_equal(outline.cut(SCENE), np.rot90(SCENE[40:100, 60:160], quarters))


@pytest.mark.slow
def test_split_turns_prints_upright_and_keeps_depth_profile_dpi_and_caption(tmp_path):
    scan = bed((240,) * 3, (PORTRAIT, 220, 200, 96), (PORTRAIT, 450, 620, 173)).astype(np.uint16) * 257
    icc = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    metadata = Metadata(icc=icc, dpi=(600, 600), text=(("Description", "Box 7"),))
    write_picture(Picture(scan, metadata=metadata), tmp_path / "bed.tif")
    assert split(tmp_path / "bed.tif", tmp_path / "out") == 0
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["bed_00.tif", "bed_01.tif"]
    for file in (tmp_path / "out").iterdir():
        picture = read_picture(file)
        assert picture.pixels.dtype == np.uint16 and picture.size == pytest.approx((240, 320), abs=2)
        assert cv2.PSNR(cv2.resize((picture.pixels // 257).astype(np.uint8), (240, 320)), PORTRAIT) > 22
        assert (picture.metadata.icc, picture.metadata.dpi) == (icc, (600, 600))
        assert b"Box 7" in file.read_bytes()


@pytest.mark.slow
def test_a_straight_print_keeps_its_pixels(tmp_path):
    scan = np.full((600, 500, 3), 250, np.uint8)
    scan[50:370, 100:340] = PORTRAIT
    write_picture(Picture(scan), tmp_path / "bed.png")
    split(tmp_path / "bed.png", tmp_path)
    assert np.array_equal(read_picture(tmp_path / "bed_00.png").pixels, PORTRAIT)


@pytest.mark.slow
def test_a_folder_is_split_again_without_loss(tmp_path, capsys):
    output = tmp_path / "prints"
    for name in ("a.jpg", "a.png", "b.png"):
        write_picture(Picture(SCENE), tmp_path / name)
    assert split(tmp_path, output) == split(tmp_path, output) == 0
    assert sorted(file.name for file in output.iterdir()) == ["a_jpg_00.png", "a_png_00.png", "b_00.png"]
    Image.fromarray(PORTRAIT).save(tmp_path / "b.png")
    (tmp_path / "c.png").write_bytes(b"nothing")
    assert split(tmp_path, output) == 1
    assert np.array_equal(read_picture(output / "b_00.png").pixels, SCENE)
    errors = capsys.readouterr().err
    assert "b_00.png would be overwritten" in errors and "c.png: failed" in errors
    with pytest.raises(CodeFormerError, match="among the scans"):
        split(tmp_path, tmp_path)
