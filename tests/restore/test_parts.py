"""A user's own runtime and whole-photo step, and the pipeline as a whole."""

from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import CodeFormerError, Restorer, Settings, face_heatmap, photo_heatmap
from codeformer_evidential.batch import read_manifest, restore_folder
from codeformer_evidential.restore.pipeline import Step
from codeformer_evidential.restore.step import Change
from codeformer_evidential.runtime import Decoded, Runtime

PLAIN = Settings(upscale=1, keep_colour=False, keep_sharp=False, monochrome="no")
GREEN, BLUE = (0, 200, 0), (0, 0, 200)


class Painter(Runtime):
    def run(self, crops, decoding):
        return [Decoded(np.full_like(crop, GREEN)) for crop in crops]


class Stamp(Step):
    name = "stamp"

    def __call__(self, picture, settings):
        mask = np.zeros(picture.pixels.shape[:2], bool)
        mask[-16:, :16] = True
        return replace(picture, pixels=np.where(mask[..., None], np.uint8(BLUE), picture.pixels)), mask


@pytest.fixture(scope="module")
def photo(portrait):
    return cv2.resize(np.array(Image.open(portrait).convert("RGB")), (128, 160), interpolation=cv2.INTER_AREA)


def assert_painted_and_stamped(pixels, box, within=8):
    x, y = np.reshape(box, (2, 2)).mean(0).astype(int)
    np.testing.assert_allclose(pixels[[y, -8], [x, 8]], [GREEN, BLUE], atol=within)


def test_toy_parts_restore_a_photo(photo):
    result = Restorer(Painter(), steps=[Stamp()]).restore(photo, PLAIN)
    (face,) = result.faces
    assert_painted_and_stamped(result.image, face.box)
    assert result.invented.sum() == 256 and np.array_equal(result.source.pixels, photo)
    assert face.vacuity is None and face.risk.shape == (128, 128)
    with pytest.raises(CodeFormerError, match="give no vacuity"):
        face_heatmap(face, "vacuity")


def test_toy_parts_restore_a_folder_with_a_video(photo, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(photo).save(tmp_path / "in/a.png")
    with av.open(tmp_path / "in/b.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, width=128, height=160)
        for frame in [av.VideoFrame.from_ndarray(photo, "rgb24") for _ in range(2)] + [None]:
            file.mux(stream.encode(frame))

    def run(*steps):
        summary = restore_folder(Restorer(Painter(), steps=steps), tmp_path / "in", tmp_path / "out", PLAIN)
        return [outcome.status for outcome in summary.outcomes]

    assert run() == run(Stamp()) == ["restored"] * 2
    assert run(Stamp()) == ["skipped"] * 2
    still, film = read_manifest(tmp_path / "out")
    assert_painted_and_stamped(
        np.array(Image.open(tmp_path / "out" / still["result"])), still["faces"][0]["box"]
    )
    with av.open(tmp_path / "out" / film["result"]) as file:
        _, last = (frame.to_ndarray(format="rgb24") for frame in file.decode(video=0))
    assert_painted_and_stamped(last, film["faces"][0]["box"], within=8)


def test_a_step_leaves_protected_pixels_alone(photo, tmp_path):
    Image.fromarray(np.uint8(255) * (np.indices(photo.shape[:2])[1] < 8)).save(tmp_path / "mask.png")
    result = Restorer(Painter(), steps=[Stamp()]).restore(
        photo, PLAIN, protect_mask=str(tmp_path / "mask.png")
    )
    np.testing.assert_array_equal(result.image[:, :8], photo[:, :8])
    assert result.invented.sum() == 128 and tuple(result.image[-1, 8]) == BLUE


def test_a_step_that_resizes_is_named(photo):
    class Halve(Stamp):
        def __call__(self, picture, settings):
            return replace(picture, pixels=picture.pixels[::2]), None

    with pytest.raises(CodeFormerError, match="The step stamp changed the picture's size"):
        Restorer(Painter(), steps=[Halve()]).restore(photo)


def test_the_whole_pipeline_gives_the_reference_picture(photo, tmp_path):
    """After a deliberate change, look at the new picture and put it in the reference's place."""
    result = Restorer(device="cpu", precision="float32").restore(photo)
    picture = np.hstack([result.image, photo_heatmap(result, legend=False)])
    Image.fromarray(picture).save(new := tmp_path / "reference.png")
    reference = np.array(Image.open(Path(__file__).with_name("reference.png")))
    assert cv2.PSNR(picture, reference) > 48, f"it now gives {new}"


def test_a_fractional_scale_gives_that_size_with_the_face_in_place(photo):
    whole, half = (Restorer(Painter()).restore(photo[:159], PLAIN, upscale=scale) for scale in (3.0, 1.5))
    assert half.image.shape == (238, 192, 3) and whole.settings.upscale == 3
    assert cv2.PSNR(half.image, cv2.resize(whole.image, (192, 238), interpolation=cv2.INTER_AREA)) > 38


@pytest.mark.parametrize("text", ["all", "Fading, scratches;GRAIN,", "grain all"])
def test_repairs_are_read_as_people_type_them(text):
    assert Settings(repair=text).repairs == {"fading", "scratches", "grain"}
    with pytest.raises(CodeFormerError, match="no repair called 'dust'"):
        Settings(repair=f"{text},dust")


def test_one_small_class_and_one_argument_add_a_step_that_every_record_knows(photo, tmp_path):
    class Invert(Step):
        name = "invert"

        def apply(self, picture, settings, monitor):
            monitor.advance(self.name, 1, 1)
            return Change(replace(picture, pixels=~picture.pixels), retoned=True)

    Image.fromarray(photo[:40, :40]).save(tmp_path / "a.png")
    restore_folder(Restorer(Painter(), steps=[Invert()]), tmp_path / "a.png", tmp_path / "out", PLAIN)
    (line,) = read_manifest(tmp_path / "out")
    result = tmp_path / "out" / line["result"]
    np.testing.assert_array_equal(Image.open(result), ~photo[:40, :40])
    assert line["repairs"] == ["invert"] and b"its tones were changed" in Image.open(result).info["xmp"]
