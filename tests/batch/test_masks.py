import io

import cv2
import numpy as np
import pytest
from PIL import Image

from codeformer_evidential.core.errors import InputError
from codeformer_evidential.media.masks import read_mask

SIZE = 160, 120
STROKES = np.zeros(SIZE[::-1], bool)
STROKES[20:50, 30:60] = STROKES[80, 10:150] = True


def painted(paint, ground, dtype=np.uint8):
    return np.where(STROKES[..., None], paint, ground).astype(dtype)


def saved(pixels, format, mode=None, **options):
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def two_strengths():
    layer = painted((0, 0, 255, 255), 0)
    layer[80, 10:150, 3] = 77
    return layer


FORMS = {
    "white on black": painted(255, 0),
    "one bit": saved(STROKES, "PNG"),
    "palette": saved(painted((255, 0, 0), 0), "GIF"),
    "jpeg": saved(painted((255, 255, 255), 0), "JPEG", quality=75),
    "zeros and ones": painted(1, 0),
    "16 bits": painted(65535, 0, np.uint16),
    "255 in 16 bits": painted(255, 0, np.uint16),
    "grey on black": painted(100, 0),
    "white on dark grey": painted(255, 30),
    "dark red on black": painted((120, 0, 0), 0),
    "red on white": painted((237, 28, 36), 255),
    "black on clear": painted((0, 0, 0, 255), 0),
    "black on clear white": painted((0, 0, 0, 255), (255, 255, 255, 0)),
    "faint on clear": painted((255, 0, 0, 40), 0),
    "two strengths": two_strengths(),
    "half-opaque layer": painted((255, 255, 255, 128), (0, 0, 0, 128)),
    "on the result": painted(255, 0).repeat(3, 0).repeat(3, 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mask_is_what_was_painted(form):
    mask = read_mask(FORMS[form])
    mask.check_fillable()
    assert np.array_equal(mask.at(SIZE), STROKES)
    assert mask.notes == ()


def test_a_feathered_mask_holds_its_core():
    core = np.zeros((400, 400), np.uint8)
    core[100:300, 100:300] = 255
    found = read_mask(cv2.GaussianBlur(core, (0, 0), 15)).painted
    assert found[110:290, 110:290].all()
    assert found.sum() == found[85:315, 85:315].sum()


def test_a_hairline_on_the_result_survives():
    large = np.zeros((480, 640), bool)
    large[201] = True
    assert np.flatnonzero(read_mask(large).at(SIZE).all(1)).tolist() == [50]


@pytest.mark.parametrize("gain", [1, 0.3])
def test_paint_on_a_copy_of_the_photo_is_refused(portrait, gain):
    photo = (np.array(Image.open(portrait).convert("RGB").resize(SIZE)) * gain).astype(np.uint8)
    with pytest.raises(InputError, match="copy of the photo"):
        read_mask(painted(255, photo))
    with pytest.raises(InputError, match="parts erased"):
        read_mask(np.dstack([photo, painted(0, 255)]))


def test_what_is_ambiguous_is_named():
    with pytest.raises(InputError, match=r"covers 95%.*inverted"):
        read_mask(painted(0, 255)).check_fillable()
    assert "inverted" in read_mask(painted(0, 255)).notes[0]
    assert "Nothing is painted" in read_mask(painted(0, 0)).notes[0]
    with pytest.raises(InputError, match="neither black nor clear"):
        read_mask(painted(255, 128))
    both = painted((0, 0, 0, 255), 0)
    both[80, 10:150] = 255
    with pytest.raises(InputError, match="both black and white"):
        read_mask(both)
    with pytest.raises(InputError, match="is 120×160, but the photo is 160×120"):
        read_mask(STROKES.T).at(SIZE)


def test_a_mask_is_read_once(tmp_path):
    (path := tmp_path / "mask.png").write_bytes(FORMS["one bit"])
    mask = read_mask(path)
    path.unlink()
    assert mask == str(path)
    assert np.array_equal(read_mask(mask).painted, STROKES)
    with pytest.raises(InputError, match=r"mask.*mask\.png"):
        read_mask(path)
