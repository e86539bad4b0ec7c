import pytest

from codeformer_evidential.core.errors import SettingsError
from codeformer_evidential.core.print_size import print_pixels


@pytest.mark.parametrize(
    "text", ["6x4in", "4 X 6 inches", '6"x4"', "15.24x10.16cm", "10,16 × 15,24 cm", "152.4mm*4in"]
)
def test_a_picture_fits_inside_either_way_up(text):
    assert print_pixels((900, 600), text, None) == (1800, 1200)
    assert print_pixels((600, 900), text, 100) == (400, 600)
    assert print_pixels((5000, 5000), text, 300) == (1200, 1200)
    assert print_pixels((100, 400), text, 300) == (450, 1800)


def test_a4_has_its_usual_pixels():
    assert print_pixels((210, 297), "A4", 300)[0] == 2480


@pytest.mark.parametrize("text", ["15x10", "15cm", "0x10cm", "1500x1000in", "-6x4in", "6x4ft"])
def test_a_wrong_size_is_named(text):
    with pytest.raises(SettingsError, match="print_size is"):
        print_pixels((9, 6), text, None)
