import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import codeformer_evidential
from codeformer_evidential import Restorer
from codeformer_evidential.cli import main
from codeformer_evidential.core.errors import (
    CheckpointError,
    MissingExtraError,
    RestorationError,
    SettingsError,
)
from codeformer_evidential.core.tensors import to_batch, to_pixels
from codeformer_evidential.faces.preparation import PreparationNetwork
from codeformer_evidential.models import save_checkpoint
from codeformer_evidential.risk import Calibration
from codeformer_evidential.risk.head import RiskHead
from codeformer_evidential.risk.ood import OodNetwork
from codeformer_evidential.runtime import Decoding
from codeformer_evidential.runtime.onnx import OnnxRuntime
from codeformer_evidential.runtime.pytorch import TorchRuntime

pytestmark = pytest.mark.slow
onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def weights(small, tmp_path_factory):
    torch.manual_seed(0)
    preparation = PreparationNetwork()
    # It stretches whatever can be stretched, and blurs by 3.
    preparation.contrast[-1].bias.data += 5
    preparation.blurs[-1].bias.data[1] += 5
    calibration = Calibration(
        head=RiskHead(), familiarity=OodNetwork(), preparation=preparation, bound_factor=1.5
    )
    save_checkpoint(
        calibration.stored_in(small), path := tmp_path_factory.mktemp("onnx") / "small.safetensors"
    )
    return path


def export(weights, name, *flags):
    path = weights.parent / name
    assert main(["export", "--weights", str(weights), "-o", str(path), *flags]) == 0
    return path


@pytest.fixture(scope="module")
def standard(weights):
    return export(weights, "modèle 1.onnx")


@pytest.fixture(scope="module")
def for_scripts(weights):
    return export(weights, "scripts.onnx", "--variant", "codeformer")


@pytest.fixture(scope="module")
def in_torch(small):
    return TorchRuntime(small, "cpu", "float32", None)


@pytest.fixture(scope="module")
def in_onnx(standard):
    return OnnxRuntime(standard, "cpu", "auto", 2)


def test_it_matches_torch_at_every_setting_and_batch_size(in_torch, in_onnx, crops):
    plain = Decoding()
    vacuity = np.sort([decoded.signals[0] for decoded in in_torch.run(crops, plain)], None)[256:512]
    widest_gap = np.diff(vacuity).argmax()
    changes = [
        *({"fidelity_weight": w} for w in (0.0, 0.5, 1.0)),
        *({"top_t": count} for count in (1, 10**30)),
        {"vacuity_threshold": float(vacuity[widest_gap : widest_gap + 2].mean())},
        {"adain": True},
    ]
    seen = []
    for decoding in (replace(plain, **change) for change in changes):
        for expected, found in zip(in_torch.run(crops, decoding), in_onnx.run(crops, decoding), strict=True):
            np.testing.assert_allclose(found.face, expected.face, atol=0.02)
            np.testing.assert_allclose(found.signals, expected.signals, atol=1e-4)
        assert all(np.abs(found.face - other).max() > 1 for other in seen), "This setting has no effect."
        seen.append(found.face)


def test_the_calibration_and_defaults_travel_with_the_file(weights, standard, crops):
    expected, found = (
        Restorer(path, device="cpu", precision="float32").restore(
            crops[0], has_aligned=True, keep_sharp=False
        )
        for path in (weights, standard)
    )
    assert (found.settings, found.faces[0].bound_level) == (expected.settings, 0.9)
    np.testing.assert_allclose(found.faces[0].restored, expected.faces[0].restored, atol=1)
    np.testing.assert_allclose(found.faces[0].bound, expected.faces[0].bound, rtol=1e-3)


SCRIPT = """
import sys, numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
inputs = dict(np.load(sys.argv[2]))
outputs = [each.name for each in session.get_outputs()]
np.savez(sys.argv[2], **dict(zip(outputs, session.run(None, inputs))))
assert not {"torch", "cv2", "codeformer_evidential"} & set(sys.modules)
"""


def test_the_file_alone_gives_the_maps_of_restore(weights, standard, crops, tmp_path):
    sepia = np.uint8(crops[0].mean(-1, keepdims=True) * (0.4, 0.35, 0.3) + (120, 100, 80))
    faces, file = [crops[0], sepia], tmp_path / "values.npz"
    settings = {"w": np.float32(0.7), "vacuity_threshold": np.float32(0), "top_t": np.int64(3), "adain": True}
    np.savez(
        file,
        image=to_batch(faces).contiguous().numpy(),
        **settings,
    )
    subprocess.run([sys.executable, "-c", SCRIPT, standard, file], check=True)
    found, restorer = np.load(file), Restorer(weights, device="cpu", precision="float32")
    for number, crop in enumerate(faces):
        (face,) = restorer.restore(crop, has_aligned=True).faces
        assert (face.preparation.blur, face.preparation.contrast > 2) == (3, number == 1)
        np.testing.assert_allclose(to_pixels(torch.tensor(found["face"]))[number], face.restored, atol=1.01)
        for name in ("risk", "bound", "likeness"):
            np.testing.assert_allclose(found[name][number], getattr(face, name), rtol=0.01)
        np.testing.assert_allclose(found["invented"][number], face.invented, atol=0.005)


def test_the_files_are_valid_and_name_no_path_of_this_machine(standard, for_scripts):
    for path in (standard, for_scripts):
        onnx.checker.check_model(path, full_check=True)
        for module in (codeformer_evidential, torch):
            assert bytes(Path(module.__file__).parent) not in path.read_bytes()


def test_the_variant_takes_what_codeformer_scripts_feed(for_scripts, in_torch, small, crops):
    session = onnxruntime.InferenceSession(for_scripts, providers=["CPUExecutionProvider"])
    inputs = [(one.name, one.type, one.shape) for one in session.get_inputs()]
    assert inputs == [("x", "tensor(float)", [1, 3, 512, 512]), ("w", "tensor(double)", [])]
    for w in (0.0, 0.5, 1.0):
        (expected,) = in_torch.run(crops[:1], Decoding(fidelity_weight=w, top_t=3, adain=True))
        for fed in (np.array(w), np.array([w])):
            image, vacuity, *_ = session.run(None, {"x": to_batch(crops[:1]).numpy(), "w": fed})
            np.testing.assert_allclose(to_pixels(torch.from_numpy(image))[0], expected.face, atol=0.02)
            np.testing.assert_allclose(vacuity[0], expected.signals[0], atol=1e-4)


def test_restore_refuses_the_variant(for_scripts):
    with pytest.raises(CheckpointError, match="without --variant"):
        Restorer(for_scripts)


@pytest.mark.parametrize("length", [0, 5000])
def test_a_damaged_file_is_named(standard, tmp_path, length):
    (path := tmp_path / "cut.onnx").write_bytes(standard.read_bytes()[:length])
    with pytest.raises(CheckpointError, match=r"cut\.onnx is damaged"):
        Restorer(path)


@pytest.mark.parametrize(
    ("key", "value", "message"), [("version", "3", "Upgrade"), ("tensors", "AAAA", "damaged metadata")]
)
def test_unusable_metadata_is_refused(standard, tmp_path, key, value, message):
    model = onnx.load(standard)
    next(entry for entry in model.metadata_props if entry.key.endswith(key)).value = value
    onnx.save(model, path := tmp_path / "changed.onnx")
    with pytest.raises(CheckpointError, match=message):
        Restorer(path)


def test_a_non_finite_result_is_refused(standard, tmp_path, crops):
    model = onnx.load(standard)
    last = next(tensor for tensor in model.graph.initializer if list(tensor.dims) == [3 * 16**2])
    last.raw_data = np.float32("inf").tobytes() + last.raw_data[4:]
    onnx.save(model, path := tmp_path / "spoilt.onnx")
    with pytest.raises(RestorationError, match="not finite"):
        Restorer(path).restore(crops[0], has_aligned=True)


def test_a_failure_inside_onnx_runtime_is_one_line(in_onnx, crops):
    with pytest.raises(RestorationError, match=r"^ONNX Runtime failed .*$"):
        list(in_onnx.run([crops[0][:256]], Decoding()))


def test_what_it_cannot_do_is_refused(standard, in_onnx, crops, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    for hardware, message in [
        ({"device": "cuda"}, "onnxruntime-gpu"),
        ({"device": "mps"}, "cpu or cuda only"),
        ({"precision": "bfloat16"}, "float32 only"),
    ]:
        with pytest.raises(SettingsError, match=message):
            Restorer(standard, **hardware)
    with pytest.raises(SettingsError, match="cannot draw alternatives"):
        Restorer(standard).restore(crops[0], alternatives=1)


def test_a_missing_extra_is_named(standard, tmp_path, monkeypatch, capsys):
    for name in ("onnxruntime", "onnxscript"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(MissingExtraError, match=r"\[onnx\]"):
        Restorer(standard)
    assert main(["export", "-o", str(tmp_path / "model.onnx")]) == 2
    assert "[onnx]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("weights", "weights", "ends in .onnx"),
        ("standard", "standard", "among the inputs"),
        ("weights", "below a file", "Cannot write"),
    ],
)
def test_export_never_overwrites_its_input(weights, standard, capsys, source, target, message):
    paths = {"weights": weights, "standard": standard, "below a file": weights / "model.onnx"}
    before = paths[source].read_bytes()
    assert main(["export", "--weights", str(paths[source]), "-o", str(paths[target])]) == 2
    assert message in capsys.readouterr().err
    assert paths[source].read_bytes() == before
