import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from skimage.metrics import peak_signal_noise_ratio

from codeformer_evidential.core.distributed import join_processes
from codeformer_evidential.core.tensors import to_batch, to_pixels
from codeformer_evidential.data.pairs import read_face
from codeformer_evidential.evaluation.paired import paired_interval
from codeformer_evidential.experiments.table4 import as_markdown, compare
from codeformer_evidential.models import load_checkpoint
from codeformer_evidential.training.assembly import Sources
from codeformer_evidential.training.config import read_config
from codeformer_evidential.training.data import Batch
from codeformer_evidential.training.restorer_stage import EncoderCache
from codeformer_evidential.training.trainer import train_stage

TABLE = Path(__file__).parent / "fixtures" / "table-v1.json"
RESULTS = Path(__file__).parents[2] / "docs" / "results.md"


@pytest.mark.usefixtures("no_validation")
@pytest.mark.slow
def test_each_row_is_the_run_that_train_would_make(train, configs, trained, faces, tmp_path):
    clean, degraded, table = (tmp_path / name for name in ("clean", "degraded", "table"))
    clean.mkdir()
    degraded.mkdir()
    shutil.copy(faces / "00000" / "00000.png", clean / "a.png")
    Image.open(clean / "a.png").resize((16, 16)).save(degraded / "a.jpg")
    config, settings = (
        configs / "stage2.yaml",
        ("steps=3", "check_every=3", "batch=1", "samples=2", "learn=[transformer, head]"),
    )
    init = trained / "stage1"
    assert train(config, table, *settings, command="ablate", init=init, clean=clean, degraded=degraded) == 0
    # The last row takes the encoder's work from the first, and this run does its own.
    assert train(config, tmp_path / "alone", *settings, init=init) == 0
    row, alone = (load_checkpoint(x / "model.safetensors") for x in (table / "gred-exp", tmp_path / "alone"))
    assert all(torch.equal(row.tensors[name], tensor) for name, tensor in alone.tensors.items())

    with torch.no_grad():
        restored, _ = alone.network()(to_batch([read_face(degraded / "a.jpg")]), fidelity=0.0, top_t=10)
    expected = peak_signal_noise_ratio(
        read_face(clean / "a.png"), to_pixels(restored)[0].round().astype("uint8")
    )
    rows = json.loads((table / "table.json").read_text())["rows"]
    assert len(rows) == 12 and rows["GRED-exp, t = 10"]["psnr"] == pytest.approx(expected, abs=0.001)


@pytest.mark.usefixtures("no_validation")
def test_a_frozen_encoder_sees_each_sample_once(configs, trained, faces, tmp_path, monkeypatch):
    damaged, drawn = Batch.damaged, []

    def noted(self, *how):
        drawn.extend(self.numbers)
        return damaged(self, *how)

    monkeypatch.setattr(Batch, "damaged", noted)
    settings = "steps=2", "batch=2", "samples=3", "learn=[transformer, head]"
    config = read_config(configs / "stage2.yaml", settings)
    sources = Sources(data=faces, init=trained / "stage1" / "model.safetensors", encodings=EncoderCache())
    with join_processes("cpu") as processes:
        for name in ("first", "second"):
            train_stage(config, sources, tmp_path / name, processes)
    assert drawn == [0, 1, 2]


def test_the_interval_is_paired_and_agrees_with_students():
    generator = np.random.default_rng(1)
    others = generator.normal(22, 3, 100)
    ones = others + generator.normal(0.5, 0.2, 100)
    expected = np.mean(ones - others), *stats.ttest_rel(ones, others).confidence_interval()
    assert paired_interval(ones, others) == pytest.approx(expected, abs=0.003)


@pytest.mark.skipif(not RESULTS.exists(), reason="docs/results.md is absent")
def test_the_manual_shows_what_the_stored_scores_give():
    stored = json.loads(TABLE.read_text())
    manual = RESULTS.read_text(encoding="utf-8")
    assert stored["format_version"] == 1
    assert as_markdown(stored["rows"], compare(stored["rows"])) in manual
