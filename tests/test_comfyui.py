"""The nodes, with stand-ins for the three modules of ComfyUI that they call."""

import json
import runpy
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from PIL import Image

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


def test_the_example_workflow_s_values_restore_a_batch(nodes, portrait):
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
    image, risk, grades = nodes["EvidentialRestore"]().run(
        torch.stack([photo, 0 * photo]), **values["EvidentialRestore"] | {"weights": "tiny"}
    )
    assert image.shape == (2, *photo.shape) and risk.shape == image.shape[:3]
    assert 0 < risk[0].max() <= 1 and not risk[1].any() and torch.equal(image[0, -1], photo[-1])
    assert grades.startswith("Image 0, face 0: ") and grades.endswith("\nImage 1: no face")
