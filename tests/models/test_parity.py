"""The official-size network, as `restore` loads and runs it, against an independent CodeFormer.

Every layer runs, but on a quarter of the face's height. WHOLE_FACE=1 takes all of it, and a minute.
"""

import os
from dataclasses import asdict

import numpy as np
import pytest
import torch

from codeformer_evidential import Restorer
from codeformer_evidential.core.tensors import to_batch
from codeformer_evidential.models import OFFICIAL
from codeformer_evidential.runtime import Decoding

architectures = pytest.importorskip("spandrel_extra_arches.architectures.CodeFormer")

ROWS = 16 if os.environ.get("WHOLE_FACE") == "1" else 4
CROP = np.random.default_rng(0).integers(0, 256, (ROWS, 16, 3), np.uint8).repeat(32, 0).repeat(32, 1)


def fit_to_crop(network):
    """The transformer needs 16 rows of codes, so repeat the crop's for it and drop the repeats after it."""
    network.encoder.blocks[-1].register_forward_hook(lambda _, __, x: x.repeat(1, 1, 16 // ROWS, 1))
    network.generator.blocks[0].register_forward_pre_hook(lambda _, inputs: inputs[0][:, :, :ROWS])


def once(forward):
    """The oracle only ever sees `CROP`, so its encoder need not run again for each w."""
    answers = []

    def remembered(x):
        if not answers:
            answers.append(forward(x))
        return answers[0]

    return remembered


@pytest.fixture(scope="module")
def oracle():
    torch.manual_seed(0)
    network = architectures.CodeFormer().eval().requires_grad_(False)
    for tensor in network.parameters():
        if tensor.min() == tensor.max():  # Fresh positions, norms and biases would hide a mix-up.
            tensor.add_(torch.randn_like(tensor), alpha=0.2)
    network.quantize.embedding.weight.normal_()
    network.feat_emb.weight.normal_()  # Or the biases would choose the same code everywhere.
    for block in network.encoder.blocks:
        block.forward = once(block.forward)
    fit_to_crop(network)
    return network


@pytest.fixture(scope="module")
def official_file(oracle, tmp_path_factory):
    path = tmp_path_factory.mktemp("official") / "codeformer.pth"
    torch.save({"params_ema": oracle.state_dict()}, path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def model(official_file):
    loaded = Restorer(official_file, device="cpu", precision="float32")
    fit_to_crop(loaded.runtime.network)
    return loaded


@pytest.fixture(scope="module")
def prediction(model):
    return model.runtime.encode([CROP])


def test_the_official_file_is_recognised(model):
    assert model.runtime.network.architecture == OFFICIAL
    assert not model.vacuity_trained


@pytest.mark.parametrize("w", [0.0, 0.5, 1.0])
def test_logits_and_image_match_the_oracle(oracle, model, prediction, w):
    with torch.inference_mode():
        image, logits = oracle(to_batch([CROP]).contiguous(), weight=w)
    (ours,) = model.runtime.decode(
        prediction, Decoding(**asdict(model.runtime.info.defaults) | {"fidelity_weight": w})
    )
    assert (image.abs() < 1).float().mean() > 0.8, "Clamping would hide most of the picture."
    assert len(logits.argmax(-1).unique()) > 10, "AdaIN would magnify the rounding of a flat grid."
    torch.testing.assert_close(prediction.logits, logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(to_batch([ours.face]), image.clamp(-1, 1), atol=1e-3, rtol=0)
