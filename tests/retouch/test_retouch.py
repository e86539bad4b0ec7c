"""`inpaint` and `colorize`, on weights that are made here."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image

from codeformer_evidential import Settings
from codeformer_evidential.batch import read_manifest
from codeformer_evidential.cli import main
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.core.weights import CACHE_VARIABLE
from codeformer_evidential.data import degrade
from codeformer_evidential.media import read_picture
from codeformer_evidential.media.colour_guard import is_monochrome
from codeformer_evidential.models import TINY, Checkpoint, CodeFormer, InferenceDefaults, save_checkpoint
from codeformer_evidential.restore.retouching import in_colours_of
from codeformer_evidential.retouch import Colorizer, Inpainter
from codeformer_evidential.runtime.base import Decoded
from codeformer_evidential.runtime.pytorch import TorchRuntime

LUMA = np.array([0.299, 0.587, 0.114])
ORANGE = 170, 120, 90


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))


@pytest.fixture(scope="module")
def photo(portrait):
    return cv2.resize(np.array(Image.open(portrait).convert("RGB")), (128, 160), interpolation=cv2.INTER_AREA)


def orange(crops):
    return [
        Decoded(np.full((512, 512, 3), ORANGE, np.float32), np.ones((5, 16, 16), np.float32)) for _ in crops
    ]


def painting_orange(retoucher):
    """Stands in for the network, and keeps what it was shown."""
    shown = []

    def run(crops, *_, **__):
        shown.extend(crops)
        return orange(crops)

    retoucher.runtime.run = run
    return shown


def saved(name, pixels):
    Image.fromarray(pixels).save(name)
    return name


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_inpainting_fills_the_mask_and_changes_nothing_else(tiny_weights, photo, depth):
    unit, mask = np.iinfo(depth).max // 255, np.zeros((160, 400), bool)
    pixels = np.hstack([photo, photo, np.zeros((160, 144, 3), np.uint8)]).astype(depth) * unit
    mask[50:58, 55:75] = mask[150:, 390:] = True
    inpainter = Inpainter(tiny_weights, saved("mask.png", mask))
    shown, result = painting_orange(inpainter), inpainter.restore(pixels)
    expected = pixels.copy()
    expected[50:58, 55:75] = np.multiply(ORANGE, unit)
    np.testing.assert_array_equal(result.image, expected)
    (face,) = result.faces
    x, y = (face.to_crop @ (65, 54, 1)).astype(int)
    assert (shown[0][y, x] == 255).all() and shown[0].dtype == np.uint8
    assert face.risk[y // 4, x // 4] > 0 == face.risk[0, 0]
    assert "was not filled" in face.warnings[0]


def test_without_a_mask_only_an_aligned_face_s_white_is_filled(tiny_weights, photo):
    face = np.full((512, 512, 3), 254, np.uint8)
    face[:40, 500:] = 255
    painting_orange(inpainter := Inpainter(tiny_weights))
    result = inpainter.restore(face)
    np.testing.assert_array_equal(result.image, np.where(face == 255, ORANGE, face))
    assert "no --mask" in result.faces[0].warnings[0]
    with pytest.raises(InputError, match="must be given with --mask"):
        inpainter.restore(photo)


def test_colouring_keeps_the_luminance_and_the_background(tiny_weights, photo):
    grey = photo[..., 1:2].repeat(3, -1)
    painting_orange(colorizer := Colorizer(tiny_weights))
    result = colorizer.restore(grey)
    np.testing.assert_allclose(result.image @ LUMA, grey[..., 0], atol=0.51)
    np.testing.assert_array_equal(result.image[130:], grey[130:])
    x, y = np.reshape(result.faces[0].box, (2, 2)).mean(0).astype(int)
    assert np.median(
        np.diff(result.image[y - 9 : y + 9, x - 9 : x + 9].astype(int)), (0, 1)
    ) == pytest.approx((-50, -30), abs=1)


def test_a_512_picture_is_aligned_unless_its_face_is_elsewhere(tiny_weights, photo, clean_face):
    colorizer, elsewhere = Colorizer(tiny_weights), np.pad(photo, ((0, 352), (0, 384), (0, 0)))
    plans = [colorizer.pipeline.locate(pixels, Settings()) for pixels in (clean_face(0), elsewhere)]
    assert [plan.settings.has_aligned for plan in plans] == [True, False]


@given(arrays(np.uint8, (2, 1, 8, 3)))
def test_no_colour_moves_the_luminance(pair):
    picture, colours = pair
    np.testing.assert_allclose(in_colours_of(picture, colours, 255) @ LUMA, picture @ LUMA, atol=0.01)


@pytest.mark.parametrize(
    ("command", "job", "folder", "codes", "w", "adain"),
    [
        ("inpaint", "inpainting", "masked_faces", 512, 1, False),
        ("colorize", "colorization", "gray_faces", 1024, 0, True),
    ],
)
@pytest.mark.slow
def test_codeformer_s_own_call_takes_a_file_of_the_official_shape(
    tmp_path, monkeypatch, command, job, folder, codes, w, adain
):
    from spandrel_extra_arches.architectures.CodeFormer import CodeFormer as Oracle

    with torch.device("meta"):
        shapes = Oracle(codebook_size=codes, connect_list=["32", "64", "128"]).state_dict()
    # Views of one tensor, so that the file has 10 MB rather than 370.
    pool = 0.02 * torch.randn(max(map(torch.numel, shapes.values())), generator=torch.manual_seed(0))
    tensors = {name: pool[: tensor.numel()].view(tensor.shape) for name, tensor in shapes.items()}
    torch.save({"params_ema": tensors}, f"codeformer_{job}.pth")
    if command == "colorize":
        # The file is loaded but not run: that takes seconds, and inpainting runs all the same layers.
        monkeypatch.setattr(TorchRuntime, "run", lambda _, crops, *__, **___: orange(crops))
    (tmp_path / "inputs" / folder).mkdir(parents=True)
    face = np.full((512, 512, 3), 128, np.uint8)
    face[200:300] = 255
    saved(f"inputs/{folder}/a.png", face)
    assert main([command, "--suffix", "x"]) == 0
    (line,) = read_manifest(out := tmp_path / "results" / folder)
    assert (line["settings"]["fidelity_weight"], line["settings"]["adain"]) == (w, adain)
    changed = (read_picture(out / "final_results" / "a_x.png").pixels != face).any((1, 2))
    np.testing.assert_array_equal(changed, (face[:, 0, 0] == 255) == (command == "inpaint"))
    assert (out / "uncertainty" / "a_00_x.png").is_file() and not line["calibrated"]


def test_our_own_checkpoint_keeps_its_defaults(tmp_path):
    defaults = InferenceDefaults(fidelity_weight=0.5, top_t=1, adain=True)
    checkpoint = Checkpoint(tensors=CodeFormer(TINY).state_dict(), architecture=TINY)
    save_checkpoint(replace(checkpoint, defaults=defaults), tmp_path / "a.safetensors")
    assert Inpainter(tmp_path / "a.safetensors").pipeline.model.defaults == defaults


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("inpaint", "v0.1.0/codeformer_inpainting.pth"),
        ("colorize", "v0.1.0/codeformer_colorization.pth"),
        ("colorize --weights bundled", "cannot colorize"),
        ("inpaint --weights {weights} --mask gone.png", "gone.png"),
    ],
)
def test_a_wrong_call_names_what_is_missing(photo, tiny_weights, capsys, words, named):
    assert main([*words.format(weights=tiny_weights).split(), "-i", saved("a.png", photo)]) == 2
    assert named in capsys.readouterr().err


def test_strokes_are_white_and_are_the_only_damage():
    clean = torch.randint(0, 200, (4, 3, 512, 512), generator=torch.manual_seed(0)) / 127.5 - 1
    damaged = degrade(clean, "strokes", torch.manual_seed(0))
    painted = (damaged == 1).all(1, keepdim=True)
    torch.testing.assert_close(damaged, torch.where(painted, 1, clean))
    assert all(0.01 < share < 0.7 for share in painted.float().mean((1, 2, 3)))


def test_fading_leaves_some_faces_toned_and_some_in_colour():
    clean = torch.rand(1, 3, 4, 4, generator=torch.manual_seed(0)) * 2 - 1
    clean = torch.nn.functional.interpolate(clean, 512).expand(10, -1, -1, -1)
    assert 2 <= is_monochrome((degrade(clean, "faded", torch.manual_seed(0)) + 1) * 127.5).sum() <= 8


@pytest.mark.parametrize("command", ["inpaint", "colorize"])
@pytest.mark.slow
def test_each_config_trains_weights_that_its_command_runs(tmp_path, tiny_weights, photo, command):
    (tmp_path / "faces").mkdir()
    for number in range(2):
        saved(f"faces/{number}.png", cv2.resize(photo[number : number + 128], (512, 512)))
    small = ["steps=1", "batch=1", "precision=float32", "picture.lpips=0", "picture.adversarial=0"]
    overrides = [word for setting in small for word in ("--set", setting)]
    assert (
        main(["train", command, "--data", "faces", "--init", str(tiny_weights), "-o", "run", *overrides]) == 0
    )
    assert main([command, "-i", "faces/0.png", "--weights", "run", "-o", "out"]) == 0
    assert read_manifest("out")[0]["settings"]["task"] == command
