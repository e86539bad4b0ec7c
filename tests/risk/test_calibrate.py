import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from codeformer_evidential import Restorer, Settings
from codeformer_evidential.cli import main
from codeformer_evidential.core.console import untracked
from codeformer_evidential.core.devices import choose_precision
from codeformer_evidential.data.pairs import damaged, read_face, seed_of
from codeformer_evidential.models import load_checkpoint
from codeformer_evidential.risk.draft import SIGNALS
from codeformer_evidential.training.calibration.job import choose_threshold
from codeformer_evidential.training.calibration.split import split_faces


@pytest.fixture
def faces(tmp_path, portrait, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faces").mkdir()
    with Image.open(portrait) as photo:
        for number in range(6):
            photo.rotate(4 * number).resize((128, 128)).save(f"faces/{number}.png")
    return tmp_path / "faces"


@pytest.mark.parametrize("flags", [[], ["--fresh", "--no-signals"]], ids=["from-bundled", "fresh"])
@pytest.mark.slow
def test_an_official_file_gets_a_bound_that_meets_the_conformal_rule(faces, tiny_weights, flags):
    tensors = load_checkpoint(tiny_weights).tensors
    torch.save({"params_ema": tensors}, "official.pth")
    small = ["--level", "0.6", "--damage", "mild", "--examples", "4", "--epochs", "4", "-w", "0.7"]
    command = ["calibrate", "--clean", "faces", "--weights", "official.pth", "-o", "new.safetensors"]
    assert main([*command, *small, *flags]) == 0
    # The rule is exact in the precision that set the bound, which had no ranges for int8.
    unranged = str(choose_precision("auto", torch.device("cpu"))).removeprefix("torch.")

    saved, restorer = load_checkpoint("new.safetensors"), Restorer("new.safetensors", precision=unranged)
    assert all(torch.equal(tensor, saved.tensors[name]) for name, tensor in tensors.items())
    assert (saved.defaults.fidelity_weight, restorer.vacuity_trained) == (0.7, False)
    missed = 0
    for number, path in enumerate(split_faces(faces, None, 0.6, 0, untracked).bounding):
        clean = read_face(path)
        face = restorer.restore(damaged(clean, "mild", seed_of(0, "mild", number)), has_aligned=True).faces[0]
        missed += (
            np.abs(face.restored - clean.astype(float)).mean(-1) > np.kron(face.bound, np.ones((4, 4)))
        ).mean()
    assert face.bound_level == 0.6
    assert 0.39 < (missed + 1) / (3 + 1) <= 0.4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "needs at least 20 different faces"),
        (["--level", "0.99", "--fit", "faces"], "needs at least 100 different faces"),
        (["--level", "0.6", "--fit", "faces"], "no usable face that is not also in"),
        (["--damage", "soot"], "'soot', but must be some of heavy,mild"),
        (["--level", "90"], "from 0.5 to 0.999"),
        ([], "would be overwritten"),
        (["--weights", "new.safetensors"], "would be overwritten"),
    ],
)
def test_refusals(faces, capsys, flags, cause):
    output = faces.with_name("new.safetensors")
    output.write_text(kept := "mine" * ("overwritten" in cause))
    assert main(["calibrate", "--clean", "faces", "-o", output.name, *flags]) == 2
    assert cause in capsys.readouterr().err and output.read_text() == kept


def test_copies_and_broken_files_do_not_count(faces):
    shutil.copy(faces / "0.png", faces / "0 copy.png")
    (faces / "empty.png").touch()
    split = split_faces(faces, None, 0.6, 0, untracked)
    assert (len(split.fitting), len(split.bounding), len(split.skipped)) == (3, 3, 2)
    assert len({path.read_bytes() for path in split.fitting + split.bounding}) == 6


def test_the_threshold_that_made_the_clean_face_is_found(faces, tiny_weights):
    restorer, crop = Restorer(tiny_weights), read_face(faces / "0.png")
    settings = Settings(fidelity_weight=0, top_t=10, keep_sharp=False)
    vacuity = restorer.pipeline.draft(crop, settings).signals[SIGNALS.index("vacuity")]
    for threshold in (0.0, np.quantile(vacuity, [0.5]).item()):
        clean = restorer.pipeline.draft(crop, replace(settings, vacuity_threshold=threshold)).blended()
        assert choose_threshold(restorer, [(crop, clean)], Settings()) == threshold
