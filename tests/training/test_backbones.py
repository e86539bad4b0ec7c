"""The feature networks against torchvision's and torch's own layers, with random weights."""

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

from codeformer_evidential.core.files import sha256_of
from codeformer_evidential.training.backbones import _FILES, load_backbone

pytestmark = pytest.mark.slow
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """From a folder laid out as the manual says."""

    def through_a_folder(name, subfolder, tensors):
        (path := tmp_path / subfolder / "model.safetensors").parent.mkdir()
        save_file({key: tensor.clone() for key, tensor in tensors.items()}, path)
        monkeypatch.setitem(_FILES, name, (_FILES[name][0], sha256_of(path)))
        return load_backbone(name, tmp_path, torch.device("cpu"))

    torch.manual_seed(0)
    return through_a_folder


@torch.no_grad()
def test_resnet_equals_torchvisions(load):
    oracle, levels = pytest.importorskip("torchvision").models.resnet18(), torch.rand(2, 3, 64, 64)
    oracle(levels * 5)  # So that batch norm has statistics to fold in.
    expected = nn.Sequential(*list(oracle.eval().children())[:7])((levels - MEAN) / DEVIATION)
    resnet = load("resnet", "resnet18.a1_in1k", oracle.state_dict())
    features = resnet(levels * 2 - 1)
    assert tuple(x.shape[1] for x in features) == resnet.widths
    assert torch.allclose(features[-1], expected, atol=1e-4)


@torch.no_grad()
def test_dino_is_a_pre_norm_transformer_on_patches_that_know_their_place(load):
    patches, levels, token = nn.Conv2d(3, 384, 14, 14), torch.rand(1, 3, 512, 512), torch.randn(2, 384)
    layer = nn.TransformerEncoderLayer(384, 6, 1536, 0, "gelu", 1e-6, batch_first=True, norm_first=True)
    parts = {"norm1": layer.norm1, "norm2": layer.norm2, "mlp.fc1": layer.linear1, "mlp.fc2": layer.linear2}
    block = {f"{name}.{kind}": x for name, part in parts.items() for kind, x in part.state_dict().items()}
    for kind in ("weight", "bias"):
        thirds = getattr(layer.self_attn, f"in_proj_{kind}").chunk(3)
        names = (f"attention.attention.{name}.{kind}" for name in ("query", "key", "value"))
        block |= zip(names, thirds, strict=True)
        block[f"attention.output.dense.{kind}"] = 2 * getattr(layer.self_attn.out_proj, kind)
    block |= {"layer_scale1.lambda1": torch.full((384,), 0.5), "layer_scale2.lambda1": torch.ones(384)}
    tensors = {f"encoder.layer.{index}.{name}": x for index in range(8) for name, x in block.items()}
    tensors |= patches.state_dict(prefix="embeddings.patch_embeddings.projection.")
    tensors |= layer.norm1.state_dict(prefix="layernorm.")
    places = torch.randn(37, 37, 384)
    tensors["embeddings.position_embeddings"] = torch.cat([token[:1], places.flatten(0, 1)])[None]
    tensors["embeddings.cls_token"] = token[None, 1:]

    tokens = patches((F.avg_pool2d(levels, 2) - MEAN) / DEVIATION)[0].permute(1, 2, 0)
    tokens += torch.from_numpy(
        np.dstack(
            [cv2.resize(x, (18, 18), None, 0, 0, cv2.INTER_CUBIC) for x in places.movedim(2, 0).numpy()]
        )
    )
    expected = torch.cat([token.sum(0, keepdim=True), tokens.flatten(0, 1)])[None]
    features = load("dino", "dinov2-small", tensors)(levels * 2 - 1)
    for blocks, found in zip((2, 3, 3), features, strict=True):
        expected = nn.Sequential(*[layer] * blocks)(expected)
        assert torch.allclose(found.flatten(2).mT, expected[:, 1:], atol=1e-3)
