"""The one loop and the run in a folder, with a line to fit; and the verifier, which has no other test."""

import json
import shutil
import sys

import cv2
import pytest
import torch
from safetensors.torch import load_file
from skimage import data as samples
from torch import nn

from codeformer_evidential.core.console import untracked
from codeformer_evidential.core.errors import OutputError
from codeformer_evidential.faces.verifier import Verifier
from codeformer_evidential.training import verifier
from codeformer_evidential.training.loop import Budget, DivergedError, fit, stretches
from codeformer_evidential.training.optimiser import Optimisation
from codeformer_evidential.training.run import Course, run
from codeformer_evidential.training.state import run_file


class Slope(Course):
    """The loss is the weight, so each of Adam's steps takes the rate from it."""

    title, results = "A slope", ("weight.txt",)

    def __init__(self, steps=4, broken=(), during=lambda step: None):
        self.layer, self.broken, self.during, self.identity = nn.Linear(1, 1, bias=False), broken, during, {}
        nn.init.zeros_(self.layer.weight)
        super().__init__(self.layer, Optimisation(rate=1), Budget(steps, check_every=2))

    def backward(self, batch, clock):
        self.during(batch)
        (loss := self.layer.weight.sum() * (torch.nan if batch in self.broken else 1)).backward()
        return {"loss": loss}

    def tensors(self):
        return self.layer.state_dict() | self.optimisers["network"].state

    def save(self, folder, progress):
        with run_file(folder / "weight.txt") as partial:
            partial.write_text(f"{self.layer.weight.item():.3f}")


@pytest.fixture(autouse=True)
def no_tensorboard(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)


def test_each_stretch_gives_the_mean_of_its_own_steps():
    assert [means["loss"] for means in stretches(Slope(5))] == pytest.approx([-0.5, -2.5, -4])


def test_only_a_patient_lesson_outlives_a_loss_that_is_not_finite():
    with pytest.raises(DivergedError, match="at step 2"):
        list(stretches(Slope(broken=[1])))
    (lesson := Slope(broken=[1])).patience = 2
    assert len(list(stretches(lesson))) == 1 and lesson.layer.weight.isfinite()


@pytest.mark.parametrize("steps", [0, 3])
def test_fit_takes_just_its_steps(steps):
    layer = Slope().layer
    fit(layer, layer.weight.sum, steps, Optimisation(rate=1), untracked, "")
    assert layer.weight.item() == pytest.approx(-steps) and not layer.training


def test_a_run_resumes_from_its_last_check_and_writes_a_lost_result_again(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run(Slope(during=lambda step: 1 / (step - 3)), tmp_path)
    weights = run(Slope(during=(taken := []).append), tmp_path)
    weights.unlink()
    assert run(Slope(during=taken.append), tmp_path).read_text() == "-4.000" and taken == [2, 3]
    log = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    assert [line["step"] for line in log] == [0, 2, 4]


def test_a_second_run_into_one_folder_is_refused(tmp_path):
    with pytest.raises(OutputError, match="Another run is writing"):
        run(Slope(during=lambda _: run(Slope(), tmp_path)), tmp_path)


@pytest.mark.parametrize("name", ["weight.txt", "log.jsonl"])
def test_a_users_file_stops_a_new_run_and_is_kept_by_a_resumed_one(tmp_path, name, capsys):
    (path := tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match="is not of a run that can resume"):
        run(Slope(), tmp_path)
    assert list(tmp_path.iterdir()) == [path]
    path.unlink()
    run(Slope(2), tmp_path)
    path.write_text("mine")
    assert run(Slope(), tmp_path).read_text() == "-4.000"
    assert [kept.read_text() for kept in tmp_path.glob("*_kept-*")] == ["mine"]
    assert f"kept as {path.stem}_kept" in capsys.readouterr().err


@pytest.mark.slow
def test_the_verifier_resumes_to_the_same_weights(train, portrait, tmp_path, monkeypatch):
    for name in ("faces", "photos"):
        (tmp_path / "data" / name).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "data/faces/a.png"), samples.astronaut()[20:220, 125:325, ::-1])
    shutil.copy(portrait, tmp_path / "data/photos")
    monkeypatch.setattr(verifier, "_CHECK_EVERY", 2)
    for name, steps in (("whole", 4), ("cut", 2), ("cut", 4)):
        settings = f"steps={steps}", "batch=16", "heads=0", "views=4", "optimiser.final_rate=null"
        settings = (f"verifier.{each}" for each in settings)
        assert train("faces/verifier", tmp_path / name, *settings, data=tmp_path / "data") == 0
    whole, cut = (load_file(tmp_path / name / "verifier.safetensors") for name in ("whole", "cut"))
    torch.testing.assert_close(whole, cut, rtol=0, atol=0)
    Verifier().load_state_dict(whole)
    assert whole["down.0.halve.1.num_batches_tracked"] == 4
