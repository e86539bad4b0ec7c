import cv2
import pytest
import torch

from codeformer_evidential.models import Architecture, Checkpoint, CodeFormer, InferenceDefaults


@pytest.fixture(scope="package")
def small():
    """The fewest layers that have every part. Its codes matter, and its vacuity varies about a half."""
    torch.manual_seed(0)
    sizes = Architecture(
        patch=16, widths=(32, 32), codes=64, code_dim=8, dim=16, heads=2, layers=1, fusion=(32,)
    )
    tensors = CodeFormer(sizes).state_dict()
    tensors["quantize.embedding.weight"].normal_()
    tensors["position_emb"].normal_()
    defaults = InferenceDefaults(fidelity_weight=0.7, top_t=3, adain=True)
    return Checkpoint(tensors=tensors, architecture=sizes, defaults=defaults)


@pytest.fixture(scope="package")
def crops(portrait):
    picture = cv2.resize(cv2.imread(str(portrait), cv2.IMREAD_COLOR_RGB), (512, 512))
    return [picture, picture[::-1].copy(), 255 - picture]
