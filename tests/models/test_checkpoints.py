import json
import os
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from codeformer_evidential.core.errors import CheckpointError, SettingsError
from codeformer_evidential.models import (
    BUNDLED,
    OFFICIAL,
    TINY,
    VQGAN,
    Architecture,
    CodeFormer,
    InferenceDefaults,
    load_checkpoint,
    resolve_weights,
    save_checkpoint,
)

INPAINTING = Architecture(codes=512, fusion=(32, 64, 128))
COLORIZATION = Architecture(fusion=(32, 64, 128))


@pytest.fixture
def checkpoint(tiny_weights):
    return load_checkpoint(tiny_weights)


def refusal(path):
    with pytest.raises(CheckpointError) as caught:
        load_checkpoint(path).network()
    message = str(caught.value)
    assert str(path) in message and "\n" not in message
    return message


@pytest.mark.parametrize(
    ("architecture", "parameters"),
    [(OFFICIAL, 94_112_707), (INPAINTING, 92_652_867), (COLORIZATION, 93_046_083), (BUNDLED, 23_555_856)],
)
def test_sizes_are_read_from_the_tensors(architecture, parameters):
    with torch.device("meta"):
        tensors = CodeFormer(architecture).state_dict()
    assert sum(tensor.numel() for tensor in tensors.values()) == parameters
    assert Architecture.infer(tensors) == architecture


@pytest.mark.parametrize(
    ("sizes", "named"),
    [
        ({"patch": 2}, "patch"),
        ({"widths": [48] * 6}, "widths"),
        ({"heads": 7}, "heads"),
        ({"fusion": [16]}, "fusion"),
    ],
)
def test_impossible_sizes_are_refused(sizes, named):
    with pytest.raises(SettingsError, match=named):
        Architecture(**sizes)


def test_saving_keeps_everything(checkpoint, tmp_path):
    saved = replace(
        checkpoint,
        tensors={name: tensor.half() for name, tensor in checkpoint.tensors.items()},
        read_out="softplus",
        defaults=InferenceDefaults(fidelity_weight=0.25, top_t=3, vacuity_threshold=0.5, adain=True),
        calibration={"level": 0.9},
        calibration_tensors={"scale": torch.arange(3)},
        provenance={"données": [1, 2]},
    )
    save_checkpoint(saved, path := tmp_path / "modèle 1.SAFETENSORS")
    loaded = load_checkpoint(path)
    for field in ("tensors", "calibration_tensors"):
        torch.testing.assert_close(getattr(loaded, field), getattr(saved, field), atol=0, rtol=0)
    for field in ("architecture", "read_out", "defaults", "calibration", "provenance"):
        assert getattr(loaded, field) == getattr(saved, field)
    assert loaded.network().codebook.dtype == torch.float32


@pytest.mark.parametrize("container", ["params_ema", "params", "bare", "legacy", "safetensors"])
def test_codeformers_containers_load_as_softmax(checkpoint, tmp_path, container):
    tensors, path = checkpoint.tensors, tmp_path / "weights.pth"
    if container == "safetensors":
        save_file(tensors, path := path.with_suffix(".safetensors"))
    else:
        raw = {name: tensor + 1 for name, tensor in tensors.items()}
        stored = {"params_ema": {"params": raw, "params_ema": tensors}, "params": {"params": tensors}}
        torch.save(stored.get(container, tensors), path, _use_new_zipfile_serialization=container != "legacy")
    loaded = load_checkpoint(path)
    torch.testing.assert_close(loaded.network().state_dict(), tensors, atol=0, rtol=0)
    assert loaded.read_out == "softmax"
    assert loaded.defaults == InferenceDefaults(fidelity_weight=0.5, top_t=1, adain=True)


@pytest.mark.parametrize("suffix", [".safetensors", ".pth"])
@pytest.mark.parametrize("damage", ["empty", "cut short", "web page"])
def test_a_damaged_file_is_named(checkpoint, tmp_path, suffix, damage):
    path = tmp_path / f"weights{suffix}"
    torch.save(checkpoint.tensors, path) if suffix == ".pth" else save_checkpoint(checkpoint, path)
    path.write_bytes({"empty": b"", "cut short": path.read_bytes()[:-999], "web page": b"<html>404"}[damage])
    assert "damaged or is not a checkpoint" in refusal(path)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"params_ema": MakesFolder()}, path := tmp_path / "weights.pth")
    assert "not a checkpoint" in refusal(path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "stored",
    [{"conv.weight": torch.ones(1)}, {"epoch": 3}, {"state_dict": {}}, {"a": torch.ones(0)}, {}, [1]],
)
def test_another_networks_file_is_refused(tmp_path, stored):
    torch.save(stored, path := tmp_path / "other.pth")
    assert "is not a" in refusal(path)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_non_finite_weights_are_neither_saved_nor_loaded(checkpoint, tmp_path, value):
    tensors = checkpoint.tensors | {
        "feat_emb.bias": torch.zeros(TINY.dim).index_fill(0, torch.tensor(5), value)
    }
    with pytest.raises(CheckpointError, match=r"feat_emb\.bias holds NaN"):
        save_checkpoint(replace(checkpoint, tensors=tensors), tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())
    torch.save(tensors, path := tmp_path / "model.pth")
    assert "feat_emb.bias holds NaN" in refusal(path)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"feat_emb.bias": None}, "feat_emb.bias is missing"),
        ({"feat_emb.bias": torch.ones(3)}, "feat_emb.bias is (3,), but should be (64,)"),
        ({"extra": torch.ones(3)}, "extra is (3,), but should be absent"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(checkpoint, tmp_path, change, expected):
    tensors = {name: t for name, t in (checkpoint.tensors | change).items() if t is not None}
    save_checkpoint(replace(checkpoint, tensors=tensors), path := tmp_path / "model.safetensors")
    assert expected in refusal(path)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"evidential": {"read_out": "tanh"}}, "tanh"),
        ({"defaults": {"top_t": 0}}, "top_t"),
    ],
)
def test_unusable_metadata_is_refused(checkpoint, tiny_weights, tmp_path, change, expected):
    with safe_open(tiny_weights, "pt") as file:
        ((key, text),) = file.metadata().items()
    path = tmp_path / "model.safetensors"
    save_file(checkpoint.tensors, path, {key: json.dumps(json.loads(text) | change)})
    assert expected in refusal(path)


def test_a_stage_one_file_gives_a_vqgan_but_cannot_restore(tmp_path):
    tensors = VQGAN(TINY).state_dict()
    torch.save({"params_ema": tensors}, path := tmp_path / "vqgan.pth")
    torch.testing.assert_close(load_checkpoint(path).vqgan().state_dict(), tensors)
    assert "Stage I" in refusal(path)


def test_an_onnx_file_is_no_checkpoint(tmp_path):
    (path := tmp_path / "model.onnx").touch()
    assert "can only restore" in refusal(path)


def test_weights_by_name_by_folder_and_missing(checkpoint, tmp_path):
    assert load_checkpoint(resolve_weights("bundled")).read_out == "exp"
    save_checkpoint(checkpoint, tmp_path / "model.safetensors")
    assert resolve_weights(str(tmp_path)) == tmp_path / "model.safetensors"
    with pytest.raises(CheckpointError, match=r"bundeld does not exist.*bundled, codeformer"):
        resolve_weights("bundeld")
    assert "does not exist" in refusal(tmp_path / "absent.pth")
