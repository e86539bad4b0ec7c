"""The networks are real, and their weights are made here."""

import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from codeformer_evidential import Settings
from codeformer_evidential.core.errors import CheckpointError, MissingExtraError
from codeformer_evidential.faces import load_detector

HAIR, HAT = 13, 14

needs_facexlib = pytest.mark.skipif(
    not (os.environ.get("CI") or find_spec("facexlib")), reason="run pip install --no-deps facexlib"
)


@needs_facexlib
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("backbone", ["resnet50", "mobile0.25"])
def test_retinaface_gives_the_boxes_and_landmarks_that_its_heads_encode(tmp_path, backbone):
    from facexlib.detection.retinaface import RetinaFace

    tensors = RetinaFace(backbone, device="cpu").state_dict()
    for name, tensor in tensors.items():
        if "Head" in name:
            tensor.zero_()
        if name.startswith("ClassHead") and name.endswith("bias"):
            tensor[::2] = 9
    # Only the 256-pixel anchor at stride 32 sees a face, and a 32×32 picture has one, centred at (16, 16).
    tensors["ClassHead.2.conv1x1.bias"][1] = 9 + np.log(9)
    tensors["LandmarkHead.2.conv1x1.bias"][:10] = torch.arange(10) / 25.6
    torch.save({f"module.{name}": tensor for name, tensor in tensors.items()}, tmp_path / "a.pth")
    detector = load_detector(str(tmp_path / "a.pth"), "cpu")
    (face,) = detector(np.zeros((32, 32, 3), np.uint8), 0.8)
    assert (face.box, face.score) == (pytest.approx((-112, -112, 144, 144)), pytest.approx(0.9))
    np.testing.assert_allclose(face.landmarks, 16 + np.arange(10).reshape(5, 2), atol=1e-4)
    assert detector(np.zeros((32, 32, 3), np.uint8), 0.95) == []


@needs_facexlib
def test_parsing_decides_what_is_pasted(restorer, photo, tmp_path, monkeypatch):
    from facexlib.parsing.parsenet import ParseNet

    tensors = ParseNet(in_size=512, out_size=512, parsing_ch=19).state_dict()
    tensors["out_mask_conv.conv2d.weight"].zero_()
    tensors["out_mask_conv.conv2d.bias"][HAT] = 9
    torch.save(tensors, tmp_path / "a.pth")
    forward = ParseNet.forward

    def on_a_thumbnail(network, face):
        """The same layers for a sixty-fourth of the work."""
        return torch.nn.functional.interpolate(forward(network, face[..., ::8, ::8])[0], 512), None

    monkeypatch.setattr(ParseNet, "forward", on_a_thumbnail)
    plain = restorer.restore(photo, upscale=1).image
    parsing = Settings(upscale=1, face_parsing=str(tmp_path / "a.pth"))
    assert np.abs(plain - photo.astype(int)).max() > 20
    np.testing.assert_array_equal(restorer.restore(photo, parsing).image, photo)
    hair = torch.eye(19)[HAIR, :, None, None].expand(1, -1, 512, 512)
    monkeypatch.setattr(ParseNet, "forward", lambda *_: (hair, None))
    np.testing.assert_allclose(restorer.restore(photo, parsing).image, plain.astype(int), atol=1)


@needs_facexlib
def test_a_missing_or_wrong_file_is_named(restorer, photo, tmp_path):
    with pytest.raises(CheckpointError, match=r"save it as .*detection_Resnet50_Final\.pth"):
        load_detector("retinaface_resnet50")
    with pytest.raises(CheckpointError, match=r"save it as .*parsing_parsenet\.pth"):
        restorer.restore(photo, face_parsing="parsenet")
    torch.save({"a": torch.zeros(1)}, tmp_path / "a.pth")
    with pytest.raises(CheckpointError, match="not a RetinaFace"):
        load_detector(str(tmp_path / "a.pth"))


@pytest.mark.parametrize("missing", ["facexlib", "torchvision"])
def test_without_the_extra_it_is_named(restorer, photo, monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(MissingExtraError, match=r"'facexlib' extra: .*--no-deps facexlib"):
        load_detector("retinaface_mobile0.25")
    with pytest.raises(MissingExtraError, match="'facexlib' extra"):
        restorer.restore(photo, face_parsing="parsenet")
