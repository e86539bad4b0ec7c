import cv2
import pytest
from skimage import data as samples

from codeformer_evidential import Settings
from codeformer_evidential.core.console import UNHEARD
from codeformer_evidential.media import Picture
from codeformer_evidential.restore.repair import Repairs

REPAIRS = Repairs()


@pytest.fixture(scope="session")
def photo():
    """A clean colour portrait that no repair network was trained on."""
    pixels = cv2.resize(samples.astronaut(), (256, 256), interpolation=cv2.INTER_AREA)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def repaired():
    """Runs the steps alone, and gives the pixels and the mask of what was filled."""

    def run(pixels, repair="", **settings):
        picture = pixels if isinstance(pixels, Picture) else Picture(pixels)
        settings, filled = Settings(repair=repair, **settings), None
        for step in REPAIRS.steps:
            if step.recipe(settings) is not None:
                change = step.apply(picture, settings, UNHEARD)
                picture, filled = change.picture, filled if change.filled is None else change.filled
        return picture.pixels, filled

    return run
