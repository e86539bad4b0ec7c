from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from codeformer_evidential.core.errors import RestorationError
from codeformer_evidential.core.tensors import to_batch, to_pixels
from codeformer_evidential.models import load_checkpoint, resolve_weights
from codeformer_evidential.runtime import Decoding
from codeformer_evidential.runtime.kernels import onednn
from codeformer_evidential.runtime.pytorch import TorchRuntime
from codeformer_evidential.runtime.wrappers import Cached

PRECISIONS = [
    "float32",
    pytest.param(
        "bfloat16", marks=pytest.mark.skipif(not onednn.is_usable(torch.bfloat16), reason="needs AVX-512")
    ),
]
DECODING = Decoding()
OWN = Decoding(fidelity_weight=0.7, top_t=3, adain=True)


@pytest.fixture(scope="module")
def bundled():
    return load_checkpoint(resolve_weights())


def faces(runtime, crops, decoding=DECODING):
    return np.stack([decoded.face for decoded in runtime.run(crops, decoding)])


def plainly(checkpoint, crops, decoding=DECODING):
    settings = decoding.fidelity_weight, decoding.top_t, decoding.vacuity_threshold, decoding.adain
    with torch.inference_mode():
        return to_pixels(checkpoint.network()(to_batch(crops), *settings)[0])


@pytest.fixture(scope="module")
def reference(bundled, crops):
    return plainly(bundled, crops[:1])[0]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.slow
def test_the_tuned_network_matches_the_plain_one_and_ignores_the_batch(bundled, crops, reference, precision):
    runtime = TorchRuntime(bundled, "cpu", precision, 2)
    (alone,) = runtime.run(crops[:1], DECODING)
    _, second = runtime.run([crops[1], crops[0]], DECODING)
    assert cv2.PSNR(alone.face, reference) > {"float32": 100, "bfloat16": 52}[precision]
    assert alone.face.dtype == alone.signals.dtype == np.float32
    np.testing.assert_array_equal(second.face, alone.face)
    np.testing.assert_array_equal(second.signals, alone.signals)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_face_gives_the_same_pixels_whatever_the_batch_run_or_caller(small, crops, precision):
    expected = faces(TorchRuntime(small, "cpu", precision, 1), crops)
    runtime = TorchRuntime(small, "cpu", precision, 3)
    np.testing.assert_array_equal(faces(runtime, crops[::-1])[::-1], expected)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda crop: faces(runtime, [crop])[0], crops)), expected)


def test_the_path_for_other_processors_matches_too(small, crops, monkeypatch):
    monkeypatch.setattr(onednn, "is_usable", lambda _: False)
    result = faces(TorchRuntime(small, "cpu", "float32", 2), crops, OWN)
    np.testing.assert_allclose(result, plainly(small, crops, OWN), atol=0.01)


def test_bfloat16_without_onednn_stays_near_float32(small, crops, monkeypatch):
    """These are the layers that CUDA runs."""
    monkeypatch.setattr(onednn, "is_usable", lambda _: False)
    every_code = replace(DECODING, top_t=64)  # Rounding would reorder the top few of an untrained network.
    result = faces(TorchRuntime(small, "cpu", "bfloat16", 1), crops[:1], every_code)
    assert 40 < cv2.PSNR(result[0], plainly(small, crops[:1], every_code)[0]) < 100


def test_the_cache_saves_the_encoding_and_changes_nothing(small, crops):
    runtime, encoded = TorchRuntime(small, "cpu", "float32", 2), []
    lower = replace(DECODING, fidelity_weight=0.3)
    expected = faces(runtime, crops, lower)
    runtime.network.encoder.register_forward_pre_hook(lambda _, inputs: encoded.append(len(inputs[0])))
    faces(cached := Cached(runtime), crops[:1])
    np.testing.assert_array_equal(faces(cached, crops, lower), expected)
    assert sum(encoded) == len(cached.encodings) == 3


def test_alternatives_follow_the_seed_and_not_the_batch(small, crops):
    runtime = TorchRuntime(small, "cpu", "float32", 2)
    _, second = runtime.run(crops[:2], Decoding(alternatives=2, seed=1))
    (alone,), (reseeded,) = (runtime.run(crops[1:2], Decoding(alternatives=2, seed=seed)) for seed in (1, 2))
    np.testing.assert_array_equal(second.alternatives, alone.alternatives)
    assert not np.array_equal(*alone.alternatives)
    assert not np.array_equal(alone.alternatives, reseeded.alternatives)


def spoil(part, value):
    def hook(_, __, output):
        (output[0] if isinstance(output, tuple) else output)[-1, 0, 3, 3] = value

    part.register_forward_hook(hook)


@pytest.mark.parametrize("part", ["encoder", "generator"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_non_finite_result_is_retried_in_float32_or_refused(small, crops, part, value):
    exact, quick = (TorchRuntime(small, "cpu", precision, 1) for precision in ("float32", "bfloat16"))
    spoil(getattr(quick.network, part), value)
    np.testing.assert_array_equal(faces(quick, crops[:1]), faces(exact, crops[:1]))
    spoil(getattr(exact.network, part), value)
    with pytest.raises(RestorationError, match="not finite"):
        faces(exact, crops[:1])


def test_finite_weights_that_overflow_give_an_error_in_both_precisions(small, crops):
    huge = {"generator.blocks.0.weight": small.tensors["generator.blocks.0.weight"].sign() * 3e38}
    with pytest.raises(RestorationError, match="not finite"):
        faces(TorchRuntime(replace(small, tensors=small.tensors | huge), "cpu", "bfloat16", 1), crops[:1])


def with_room_for(count, runtime, error=torch.OutOfMemoryError):
    """The sizes of the batches that are tried."""
    tried = []

    def hook(_, inputs):
        tried.append(len(inputs[0]))
        if tried[-1] > count:
            raise error

    runtime.network.generator.register_forward_pre_hook(hook)
    return tried


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError,
        RuntimeError("MPS backend out of memory (MPS allocated"),
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_the_batch_halves_until_it_fits_and_no_face_is_lost(small, crops, error):
    runtime, many = TorchRuntime(small, "cpu", "float32", 4), [*crops, *crops[:2]]
    expected = faces(runtime, many)
    tried = with_room_for(1, runtime, error)
    np.testing.assert_array_equal(faces(runtime, many), expected)
    assert tried == [4, 2, 1, 1, 1, 1, 1]


def test_no_room_for_one_face_is_an_error(small, crops):
    with_room_for(0, runtime := TorchRuntime(small, "cpu", "float32", 2))
    with pytest.raises(RestorationError, match="too little memory"):
        faces(runtime, crops)


def test_the_private_operators_can_be_turned_off_and_are_dropped_if_they_break(monkeypatch):
    if not onednn.is_usable(torch.float32):
        pytest.skip("needs AVX2")
    monkeypatch.setenv(onednn.OFF_VARIABLE, "1")
    assert not onednn.is_usable(torch.float32)
    for broken in (None, lambda x, *_: x[..., :2] * 0):
        monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", broken)
        assert not onednn._works.__wrapped__(torch.float32)
