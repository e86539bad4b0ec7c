"""A run that version 0.1.0 began, and that this version finishes.

That version wrote both fixtures, from `CONFIG` and `write_start`: the state after 2 steps and after 4.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from safetensors.torch import load_file

from codeformer_evidential.models import Architecture, CodeFormer

FIXTURES = Path(__file__).parent / "fixtures"
SIZES = {"patch": 16, "widths": [32, 32], "codes": 32, "code_dim": 8}
SIZES |= {"dim": 32, "heads": 2, "layers": 1, "fusion": [32]}
CONFIG = """
{stage: 3, learn: [head], batch: 2, precision: float32, check_every: 2, validation_faces: 1,
 objective: {tracking: true}, picture: {adversarial: 0.5, discriminator: [2, 2, 2, 2]},
 optimiser: {kind: muon, rate: 3e-3, clip: 1}, discriminator_optimiser: {rate: 1e-2},
 augment: {jitter: 0.5, monochrome: 0.3}, phases: [{damage: [light, old], fidelity: [0.5, 1], top_t: [1, 3]}]}
"""


def write_start(path):
    """The same bytes on any machine, since a run knows its --init by its hash."""
    rng, tensors = np.random.RandomState(0), {}
    for name, tensor in sorted(CodeFormer(Architecture(**SIZES)).state_dict().items()):
        values = rng.randint(-64, 65, tensor.shape) / 64 / int(tensor[0].numel() ** 0.5 + 0.01)
        tensors[name] = values.astype(np.float32)
    metadata = {"format_version": 1, "architecture": SIZES, "evidential": {"read_out": "exp"}}
    metadata |= {"defaults": {}, "calibration": None, "provenance": {}}
    save_file(tensors, path, {"codeformer_evidential": json.dumps(metadata)})


@pytest.mark.usefixtures("no_validation")
def test_it_resumes_and_ends_where_that_version_would_have(train, log_of, tmp_path):
    write_start(init := tmp_path / "start.safetensors")
    (config := tmp_path / "config.yaml").write_text(CONFIG)
    (run := tmp_path / "run").mkdir()
    shutil.copy(FIXTURES / "state-v1-step-2.safetensors", run / "state.safetensors")
    assert train(config, run, "steps=4", init=init) == 0
    assert [line["step"] for line in log_of(run)] == [0, 2, 4]
    start, expected = (load_file(FIXTURES / f"state-v1-step-{step}.safetensors") for step in (2, 4))
    found = load_file(run / "state.safetensors")
    for group in ("network/", "average/", "discriminator/weights/"):
        a, b, c = (
            torch.cat([x[n].flatten() for n in start if n.startswith(group)])
            for x in (start, expected, found)
        )
        assert (c - b).norm() < 0.02 * (b - a).norm()
