"""The nodes, with stand-ins for the three modules of ComfyUI that they call."""

import importlib.util
import json
import runpy
import subprocess
import sys
import tomllib
import weakref
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from PIL import Image

from codeformer_evidential.runtime import pytorch

FOLDER = Path(__file__).parents[1] / "comfyui"


@pytest.fixture(scope="module")
def nodes(tiny_weights):
    comfy, paths = MagicMock(), MagicMock()
    comfy.model_management.get_torch_device.return_value = torch.device("cpu")
    paths.get_filename_list.return_value, paths.get_full_path_or_raise.return_value = ["tiny"], tiny_weights
    stand_ins = dict.fromkeys(["comfy", "comfy.model_management", "comfy.utils"], comfy) | {
        "folder_paths": paths
    }
    sys.modules.update(stand_ins)
    yield runpy.run_path(str(FOLDER / "__init__.py"))["NODE_CLASS_MAPPINGS"]
    for name in stand_ins:
        del sys.modules[name]


def test_the_example_workflow_s_values_restore_a_batch_and_no_network_stays(nodes, portrait, monkeypatch):
    workflow = json.loads((FOLDER / "example_workflows/restore-and-audit.json").read_text())
    stored = {node["type"]: node.get("widgets_values") for node in workflow["nodes"]}
    values = {
        kind: dict(
            zip(
                (n for n, (t, *_) in node.INPUT_TYPES()["required"].items() if t != "IMAGE"),
                stored[kind],
                strict=True,
            )
        )
        for kind, node in nodes.items()
    }
    photo = torch.tensor(np.array(Image.open(portrait).convert("RGB"))) / 255
    networks, tune = weakref.WeakSet(), pytorch.tune
    monkeypatch.setattr(pytorch, "tune", lambda network, *rest: networks.add(network) or tune(network, *rest))
    with torch.inference_mode():
        image, risk, grades = nodes["EvidentialRestore"]().run(
            torch.stack([photo, 0 * photo]), **values["EvidentialRestore"] | {"weights": "tiny"}
        )
    assert not networks and sys.modules["comfy"].model_management.free_memory.called
    assert image.shape == (2, *photo.shape) and risk.shape == image.shape[:3]
    assert 0 < risk[0].max() <= 1 and not risk[1].any() and torch.equal(image[0, -1], photo[-1])
    first, face, second = grades.splitlines()
    assert first.startswith("Image 0: 1 face was restored") and second == "Image 1: No face was restored."
    assert face.startswith("Image 0, face 0: uncalibrated. Compare it with the original")


@pytest.mark.parametrize("present", [{"torch"}, {"torch", "cv2", "onnxruntime"}])
def test_installing_replaces_no_build_that_comfyui_has(monkeypatch, present):
    needs, calls = (
        tomllib.loads((FOLDER.parent / "pyproject.toml").read_text())["project"]["dependencies"],
        [],
    )
    monkeypatch.setattr(subprocess, "run", lambda words, check: calls.append(words[4:]))
    monkeypatch.setattr(importlib.util, "find_spec", present.__contains__)
    monkeypatch.setattr("importlib.metadata.requires", lambda _: [*needs, "spandrel; extra == 'upscale'"])
    runpy.run_path(str(FOLDER / "install.py"))["main"]()
    kept = ("torch", "onnxruntime", "opencv") if "cv2" in present else "torch"
    assert calls == [["--no-deps", str(FOLDER.parent)], [need for need in needs if not need.startswith(kept)]]
    assert tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]["dependencies"] == []
