"""Files of format version 1 must restore the same for ever. Their weights repeat, so that they pack small."""

import lzma
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from codeformer_evidential import Restorer
from codeformer_evidential.models import InferenceDefaults
from codeformer_evidential.runtime import Decoding

RAMP = (np.indices((512, 512, 3)).sum(0) % 256).astype(np.uint8)


@pytest.mark.parametrize("name", ["version-1.safetensors", "version-1.onnx"])
def test_version_1_still_gives_the_same_face(tmp_path, name):
    if name.endswith(".onnx"):
        pytest.importorskip("onnxruntime")
    packed = Path(__file__).parent / "fixtures" / f"{name}.xz"
    (path := tmp_path / name).write_bytes(lzma.decompress(packed.read_bytes()))
    model = Restorer(path, device="cpu", precision="float32")
    assert model.runtime.info.defaults == InferenceDefaults(
        fidelity_weight=0.75, top_t=3, vacuity_threshold=0.25, adain=True
    )
    assert model.vacuity_trained and not model.calibrated
    (decoded,) = model.runtime.run([RAMP], Decoding(**asdict(model.runtime.info.defaults)))
    expected = [[163.24, 217.76, 210.10], [0, 69.12, 0], [166.41, 110.83, 159.75]]
    np.testing.assert_allclose(decoded.face[[10, 200, 400], [300, 100, 500]], expected, atol=0.1)
    assert decoded.signals[0].mean() == pytest.approx(0.5744, abs=1e-3)
