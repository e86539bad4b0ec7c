import numpy as np
import pytest
import torch

from codeformer_evidential.experiments.classify.config import Experiment, Network
from codeformer_evidential.experiments.classify.job import Job
from codeformer_evidential.training.config import Optimisation


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """A folder with bars.npz: noisy 12×12 pictures, whose class is the place of a bright bar."""
    rng, arrays = np.random.default_rng(0), {}
    for part, count in (("train", 96), ("test", 30)):
        labels = np.arange(count) % 3
        pictures = rng.integers(0, 100, (count, 12, 12), np.uint8)
        pictures[np.arange(count), 2 + 4 * labels] += 120
        arrays |= {f"x_{part}": pictures, f"y_{part}": labels}
    folder = tmp_path_factory.mktemp("data")
    np.savez(folder / "bars.npz", **arrays)
    return folder


@pytest.fixture(scope="session")
def job(bars):
    def make(folder=bars, rate=0.01, **changes):
        usual = {"dataset": "bars", "network": Network(widths=(6,), kernel=3), "epochs": 4, "batch": 24}
        experiment = Experiment(**usual | changes, optimiser=Optimisation(rate=rate), draws=3)
        return Job(experiment, [folder], torch.device("cpu"))

    return make
