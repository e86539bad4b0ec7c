"""The Python interface, as people call it."""

import copy
import io
import pickle
from dataclasses import asdict

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from codeformer_evidential import CodeFormerError, Restorer, Settings
from codeformer_evidential.core import weights
from codeformer_evidential.faces.alignment import BORDER, TEMPLATE, fit_alignment
from codeformer_evidential.faces.geometry import transform
from codeformer_evidential.models.checkpoint import OFFICIAL_DEFAULTS
from codeformer_evidential.retouch import Inpainter
from codeformer_evidential.runtime import Decoded, ModelInfo, Runtime

PLAIN = Settings(upscale=1, keep_sharp=False)


@pytest.fixture(scope="module")
def restorer(tiny_weights):
    return Restorer(tiny_weights, device="cpu", precision="float32")


@pytest.fixture(scope="module")
def photo(portrait):
    return cv2.resize(np.array(Image.open(portrait).convert("RGB")), (128, 160), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def expected(restorer, photo):
    return restorer.restore(photo, PLAIN)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


FORMS = {
    "bytes": png,
    "file": lambda pixels: io.BytesIO(png(pixels)),
    "floats": lambda pixels: pixels / 255,
    "tensor": lambda pixels: (torch.tensor(pixels).permute(2, 0, 1) / 255).requires_grad_(),
    "batch of one": lambda pixels: torch.tensor(pixels).permute(2, 0, 1)[None],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gives_the_same_result(restorer, photo, expected, form):
    np.testing.assert_array_equal(
        restorer.restore(FORMS[form](photo), PLAIN).image, expected.image, strict=True
    )


def test_a_batch_gives_tensors_with_the_risk_in_place(restorer, photo, expected):
    images = torch.tensor(np.stack([photo, photo * 0])).permute(0, 3, 1, 2) / 255
    batch = restorer.restore_batch(images, PLAIN)
    np.testing.assert_array_equal((batch.images[0] * 255).round().movedim(0, -1), expected.image)
    assert batch.risk.shape == (2, 1, 160, 128) and [len(faces) for faces in batch.faces] == [1, 0]
    (face,) = expected.faces
    x, y = np.reshape(face.box, (2, 2)).mean(0).astype(int)
    column, row = (transform(face.to_crop, np.array([x, y])) / 4).astype(int)
    assert (
        batch.risk[0, 0, y, x] == pytest.approx(face.risk[row, column], rel=0.05) and not batch.risk[1].any()
    )


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (torch.zeros(1, 32, 32, 3), r"\(1, 32, 32, 3\), but must be a tensor \(B, 3, H, W\)"),
        (np.zeros((1, 3, 32, 32)), "is a ndarray"),
        (torch.full((1, 3, 32, 32), -1.0), r"from -1 to -1, but floats must lie in \[0, 1\]"),
        (torch.full((1, 3, 32, 32), torch.nan), r"must lie in \[0, 1\]"),
    ],
)
def test_a_wrong_tensor_is_refused_with_the_one_expected(restorer, images, message):
    with pytest.raises(CodeFormerError, match=message):
        restorer.restore_batch(images)


def test_lists_mean_what_the_text_does():
    text = Settings(only_faces="0,2", skip_faces="1", box="1,2,30,40;5,6,70,80", repair="fading,grain")
    boxes = [(1, 2, 30, 40), np.array([5.2, 6, 70, 80])]
    assert Settings(only_faces=[0, 2], skip_faces=1, box=boxes, repair=("fading", "grain")) == text
    assert Settings(box=(1, 2, 30, 40)).box == "1,2,30,40"
    for wrong in (
        {"only_faces": [-1]},
        {"only_faces": []},
        {"box": [(1, 2)]},
        {"box": 7},
        {"protect_mask": 7},
    ):
        with pytest.raises(CodeFormerError, match=next(iter(wrong))):
            Settings(**wrong)


@pytest.mark.parametrize("form", [bool, np.uint8, float])
def test_a_mask_in_memory_protects_as_its_file_does(restorer, photo, tmp_path, form):
    mask = np.indices(photo.shape[:2])[1] < 64
    Image.fromarray(mask).save(tmp_path / "mask.png")
    held = pickle.loads(pickle.dumps(Settings(**asdict(PLAIN) | {"protect_mask": mask.astype(form)})))
    from_file = restorer.restore(photo, PLAIN, protect_mask=tmp_path / "mask.png")
    np.testing.assert_array_equal(restorer.restore(photo, held).image, from_file.image)
    assert (from_file.image != photo).any() and held != Settings(**asdict(held) | {"protect_mask": ~mask})


def test_a_used_restorer_travels_to_another_process(restorer, photo, expected, tiny_weights):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(restorer)).restore(photo, PLAIN).image, expected.image
    )
    assert pickle.loads(pickle.dumps(Inpainter(tiny_weights, "m.png"))).pipeline.task.mask == "m.png"
    assert pickle.loads(pickle.dumps(expected)).faces[0].record() == expected.faces[0].record()


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        ("hf://a/b", ("a/b", "model.safetensors", None)),
        ("hf://a/b@v2/c/d.pth", ("a/b", "c/d.pth", "v2")),
        ("https://huggingface.co/a/b/blob/main/d.onnx?download=true", ("a/b", "d.onnx", "main")),
    ],
)
def test_weights_come_from_the_hub_by_any_of_its_addresses(monkeypatch, tiny_weights, address, asked):
    def download(repository, file, revision):
        if (repository, file, revision) != asked:
            raise OSError("404")
        return str(tiny_weights)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert weights.resolve_weights(address) == tiny_weights
    with pytest.raises(CodeFormerError, match=r"Cannot get hf://x/y \(404"):
        weights.resolve_weights("hf://x/y")


@pytest.mark.parametrize("as_codeformer", [True, False])
def test_only_other_people_s_weights_see_codeformer_s_grey_border(photo, as_codeformer):
    class Spy(Runtime):
        info = ModelInfo(as_codeformer=as_codeformer)

        def run(self, crops, decoding):
            seen.extend(crops)
            return map(Decoded, crops)

    seen = []
    (face,) = Restorer(Spy()).restore(photo[:, 30:], PLAIN).faces
    assert np.array_equal(seen[0][256, 0], BORDER) == as_codeformer
    assert cv2.PSNR(face.restored, face.crop) > 45


def test_codeformer_s_alignment_passes_over_a_stray_landmark():
    landmarks = TEMPLATE / 2 + (np.arange(5) == 2)[:, None] * 20
    robust, plain = (transform(fit_alignment(landmarks, each), landmarks)[0] for each in (True, False))
    assert np.abs(robust - TEMPLATE[0]).max() < 0.01 < 2 < np.abs(plain - TEMPLATE[0]).max()


def test_exported_inpainting_weights_keep_their_own_defaults():
    class Exported(Runtime):
        info = ModelInfo(defaults=copy.deepcopy(OFFICIAL_DEFAULTS))
        run = None

    defaults = Inpainter(Exported()).pipeline.model.defaults
    assert (defaults.fidelity_weight, defaults.adain) == (1, False)
