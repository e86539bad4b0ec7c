import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from skimage import metrics

from codeformer_evidential.core.errors import CheckpointError
from codeformer_evidential.evaluation.metrics import (
    auroc,
    ause,
    binned,
    pixel_metrics,
    sparsification,
    spearman,
)
from codeformer_evidential.evaluation.perceptual import load_identity, load_lpips

TIED = st.lists(st.integers(0, 6), min_size=12, max_size=12, unique=False).map(np.array).filter(np.ptp)


def noisy_pair(side):
    rng = np.random.default_rng(0)
    clean = rng.integers(256, size=(side // 4, side // 4, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    return np.clip(clean + rng.normal(0, 25, clean.shape), 0, 255).astype(np.uint8), clean


def test_pixel_metrics_equal_scikit_images():
    picture, clean = noisy_pair(64)
    assert pixel_metrics(picture, clean) == pytest.approx(
        {
            "psnr": metrics.peak_signal_noise_ratio(clean, picture),
            "mse": metrics.mean_squared_error(clean, picture),
            "l1": np.abs(picture - clean.astype(int)).mean(),
            "ssim": metrics.structural_similarity(
                clean, picture, channel_axis=-1, gaussian_weights=True, use_sample_covariance=False
            ),
        },
        rel=1e-5,
    )
    assert pixel_metrics(clean, clean) == pytest.approx({"psnr": 100, "mse": 0, "l1": 0, "ssim": 1})


@given(TIED, TIED)
def test_rank_measures_equal_scipys(one, other):
    assert spearman(one, other) == pytest.approx(stats.spearmanr(one, other).statistic, abs=1e-9)
    assert auroc(one, other[:7]) == pytest.approx(stats.mannwhitneyu(one, other[:7]).statistic / (12 * 7))


def test_sparsification_of_uniform_errors():
    """With a share s removed, the best order leaves (1 − s) / 2, no order 1 / 2 and the worst (1 + s) / 2."""
    error = (np.arange(1000) + 0.5) / 1000
    assert sparsification(error, error)[[0, 25]] == pytest.approx([0.5, 0.25])
    assert [ause(score, error) for score in (error, 0 * error, -error)] == pytest.approx([0, 0.49, 0.98])
    assert spearman(0 * error, error) is None
    assert np.ravel(binned(-error, error, 2)) == pytest.approx([-0.75, 0.75, -0.25, 0.25])


@pytest.mark.slow
def test_lpips_uses_the_given_weights(tmp_path):
    import lpips
    import torchvision

    torch.manual_seed(0)
    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    torch.save(features.state_dict(prefix="features."), tmp_path / "vgg.pth")
    with pytest.warns(UserWarning):
        oracle = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    for own, given_layer in zip(oracle.net.parameters(), features.parameters(), strict=True):
        own.data = given_layer.data
    pair = noisy_pair(32)
    expected = oracle(*map(lpips.im2tensor, pair)).item()
    assert load_lpips(tmp_path / "vgg.pth")(*pair) == pytest.approx(expected, rel=1e-3)
    with pytest.raises(CheckpointError, match=r"missing\.pth"):
        load_lpips(tmp_path / "missing.pth")


def test_identity_is_the_cosine_of_the_embeddings(tmp_path):
    """This network's embedding is the mean colour."""
    from onnx import parser

    graph = "g (float[1,3,112,112] x) => (float[1,3,1,1] y) { y = GlobalAveragePool(x) }"
    model = parser.parse_model('<ir_version: 8, opset_import: ["" : 13]> ' + graph)
    (tmp_path / "mean.onnx").write_bytes(model.SerializeToString())
    white, red = np.full((512, 512, 3), 255, np.uint8), np.full((512, 512, 3), (255, 0, 0), np.uint8)
    assert load_identity(tmp_path / "mean.onnx")(white, red) == pytest.approx(-1 / 3, abs=1e-4)
    with pytest.raises(CheckpointError, match=r"missing\.onnx"):
        load_identity(tmp_path / "missing.onnx")
