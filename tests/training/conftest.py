import json
import shutil
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image

from codeformer_evidential.cli import main
from codeformer_evidential.training.trainer import Trainer

# The smallest network that has every part.
COMMON = """
architecture: {patch: 16, widths: [32, 32], codes: 24, code_dim: 8, dim: 32, heads: 2, layers: 1, fusion: 32}
steps: 4
batch: 2
micro_batch: 1
precision: float32
check_every: 2
validation_faces: 1
optimiser: {rate: 3e-3, final_rate: 1e-3, clip: 1}
augment: {jitter: 0.2, monochrome: 0.3}
"""
PICTURE = "picture: {adversarial: 0.5, adversarial_from: 0.25, discriminator: [2, 2, 2, 2]}\n"
STAGES = {
    1: PICTURE,
    2: "objective: {kl_weight: 0.1}\ndefaults: {fidelity_weight: 0}\nphases: [{damage: [heavy, old]}]",
    3: PICTURE + "objective: {tracking: true}\nphases: [{damage: light, fidelity: [0.5, 1], top_t: [1, 3]}]",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Training the three stages takes seconds, whichever test asks for it first."""
    for item in items:
        if "killed" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def faces(tmp_path_factory, portrait):
    """Five different squares, laid out as FFHQ is."""
    folder, photo = tmp_path_factory.mktemp("faces"), Image.open(portrait).convert("RGB")
    for index in range(5):
        square = photo.crop((4 * index, 0, 4 * index + min(photo.size) - 20, min(photo.size) - 20))
        pixels = np.asarray(square.resize((64, 64))) * [1, 1 - index / 10, 0.6 + index / 10]
        path = folder / f"0{index // 3}000" / f"{index:05d}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return folder


@pytest.fixture(scope="session")
def configs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")
    for stage, text in STAGES.items():
        (folder / f"stage{stage}.yaml").write_text(f"stage: {stage}{COMMON}{text}\n")
    return folder


@pytest.fixture(scope="session")
def train(faces):
    """The exit status of `train` in this process. Positional extras are values for --set."""

    def run(config, output, *settings, command="train", **flags):
        words = [command, str(config), "-o", str(output), "--device", "cpu"]
        words += [f"--{name}={value}" for name, value in ({"data": faces} | flags).items()]
        threads = torch.get_num_threads()
        # Sums depend on how many threads share them, and some tests compare processes bit for bit.
        torch.set_num_threads(1)
        try:
            return main([*words, *(f"--set={setting}" for setting in settings)])
        finally:
            torch.set_num_threads(threads)

    return run


@pytest.fixture(scope="session")
def killed(tmp_path_factory):
    """`trained` fills its subfolder 1, 2 and 3 with what a kill in that stage's last step would leave."""
    return tmp_path_factory.mktemp("killed")


@pytest.fixture(scope="session")
def trained(tmp_path_factory, train, configs, killed):
    """An unbroken run of all three stages."""
    folder, step = tmp_path_factory.mktemp("trained"), Trainer.step

    def copied(self, faces, clock):
        if clock.step == 3:
            shutil.copytree(folder, killed / str(self.config.stage))
        return step(self, faces, clock)

    with patch.object(Trainer, "step", copied):
        assert train(configs, folder) == 0
    return folder


@pytest.fixture
def no_pictures(trained, monkeypatch):
    """Sample sheets and TensorBoard cost more than the steps of so small a network."""
    monkeypatch.setattr("codeformer_evidential.training.logger.encode_picture", lambda *_: b"")
    monkeypatch.setattr("torch.utils.tensorboard.SummaryWriter", lambda *_, **__: nullcontext())


@pytest.fixture
def no_validation(no_pictures, monkeypatch):
    monkeypatch.setattr(
        "codeformer_evidential.training.trainer.validate",
        lambda *_: ({"psnr": 0.0}, np.zeros((1, 1, 3), np.uint8)),
    )


@pytest.fixture(scope="session")
def log_of():
    return lambda folder: [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
