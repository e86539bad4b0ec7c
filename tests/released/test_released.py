"""What 2aa9e01 stored. That commit wrote the files beside this one."""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from codeformer_evidential import Restorer
from codeformer_evidential.cli import main

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Its weights repeat, so that they pack small."""
    path = tmp_path_factory.mktemp("released") / "calibrated.safetensors"
    path.write_bytes(lzma.decompress((HERE / "calibrated.safetensors.xz").read_bytes()))
    return path


RAMP = (np.indices((512, 512, 3)).sum(0) % 256).astype(np.uint8)


def test_a_calibration_of_format_1_gives_the_same_maps(calibrated):
    (face,) = (
        Restorer(calibrated, precision="float32").restore(RAMP, has_aligned=True, keep_sharp=False).faces
    )
    expected = json.loads((HERE / "calibrated.json").read_text())
    assert face.grade == expected.pop("grade")
    for name, values in expected.items():
        np.testing.assert_allclose(np.ravel(getattr(face, name))[::1001], values, rtol=2e-3)


def keys_of(value, path=""):
    if isinstance(value, dict):
        return {key for name, each in value.items() for key in keys_of(each, f"{path}/{name}")} | {path}
    return keys_of(value[0], path) if isinstance(value, list) and value else {path}


def test_an_evaluation_still_has_every_key(calibrated, tmp_path):
    (tmp_path / "faces").mkdir()
    Image.fromarray(RAMP).save(tmp_path / "faces/a.png")
    arguments = "--clean", tmp_path / "faces", "--weights", calibrated, "--json", tmp_path / "new.json"
    assert main(["evaluate", *map(str, arguments), "--probes"]) == 0
    released = set((HERE / "evaluation-keys.txt").read_text().split())
    assert released - keys_of(json.loads((tmp_path / "new.json").read_text())) == set()
