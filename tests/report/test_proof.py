import io
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import typst
from PIL import Image

from codeformer_evidential import Restorer
from codeformer_evidential.batch import proof as module
from codeformer_evidential.batch.proof import proof
from codeformer_evidential.media import Metadata, Picture, xmp
from codeformer_evidential.restore.results import Result
from codeformer_evidential.restore.settings import Settings

pytestmark = pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")


def poppler(tool, pdf, *arguments):
    return subprocess.run([tool, *arguments], input=pdf, capture_output=True, check=True).stdout


def words(pdf):
    (page,) = poppler("pdftotext", pdf, "-raw", "-", "-").decode().removesuffix("\f").split("\f")
    return " ".join(page.split())


def result(caption="", size=(300, 200), **more):
    """A red photo that came back blue."""
    metadata = Metadata(xmp=xmp.listing({"dc:description": [caption]}))
    red, blue = (np.full((*size[::-1], 3), colour, np.uint8) for colour in ((200, 0, 0), (0, 0, 200)))
    return Result(
        picture=Picture(blue), source=Picture(red, metadata=metadata), faces=(), settings=Settings(), **more
    )


def test_it_says_what_was_done_and_shows_the_users_own_photo_first():
    filled = np.zeros((200, 300), bool)
    filled[:38] = True
    pdf = proof(made := result("At the fair", invented=filled, repairs=("fading", "inpainting")), "a.tif")
    for said in "a.tif At the fair", "filled in: 19% of the photo", "Faded tones", "had to guess", "with AI":
        assert said in words(pdf)
    assert "Grain" not in words(pdf) and "fair" not in words(proof(made, "a.tif", caption=False))
    page = np.array(
        Image.open(io.BytesIO(poppler("pdftoppm", pdf, "-r", "30", "-png", "-"))).convert("RGB"), int
    )
    red, blue = (np.argwhere(np.abs(page - colour).max(-1) < 9) for colour in ((200, 0, 0), (0, 0, 200)))
    assert (
        len(red) == pytest.approx(len(blue), rel=0.1)
        and len(red) > 5000
        and red.mean(0).sum() < blue.mean(0).sum()
    )
    assert pdf == proof(made, "a.tif")


def test_a_photo_that_was_left_alone_claims_no_guess():
    text = words(proof(result(), "a.jpg"))
    assert "Nothing was filled in" in text and "AI" not in text


def test_names_and_captions_stay_text_in_embedded_fonts():
    name, caption = 'Łódź #read("proof.typ") *Бабушка*.jpg', "$x^2$ <b>Γιαγιά</b> \\ // ] @a"
    pdf = proof(result(caption), name)
    assert f"{name} {caption}" in words(pdf)
    fonts = poppler("pdffonts", pdf, "-").decode().splitlines()[2:]
    assert fonts and all(re.search(r" yes +yes +yes ", font) for font in fonts)


def test_it_says_which_letters_it_cannot_show(monkeypatch):
    monkeypatch.setattr(module, "_fonts", lambda: typst.Fonts(include_system_fonts=False))
    monkeypatch.setattr(module, "_can_show", module._can_show.__wrapped__)
    text = words(proof(result(), "李 é\udce9\x1b.jpg"))
    assert text.startswith("□ é") and re.search(
        r"no font on this computer can show \(Chinese or Japanese", text
    )


@pytest.mark.parametrize("size", [(2000, 20), (20, 2000), (1, 1)])
def test_any_shape_and_any_length_of_text_fit_one_page(size):
    text = words(proof(result("Wide words. " * 900, size), "W" * 255))
    assert text.count("(shortened)") == 2 and text.endswith("keep the original.")


def test_the_least_certain_faces_come_first(tiny_weights, portrait):
    made = Restorer(tiny_weights).restore(portrait, upscale=1)
    grades = ["close to the photo"] * 3 + ["largely a guess"]
    faces = tuple(replace(made.faces[0], grade=grade, untouched=None) for grade in grades)
    text = words(proof(replace(made, faces=faces), "a.jpg"))
    assert re.search(
        "4 faces were restored.*Largely a guess.*Close to the photo.*3 least certain of the 4", text
    )
