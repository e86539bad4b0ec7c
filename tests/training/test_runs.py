"""Whole runs, through the command line."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from codeformer_evidential import Restorer
from codeformer_evidential.models import load_checkpoint, save_checkpoint
from codeformer_evidential.training.restorer_stage import RestorerStage
from codeformer_evidential.training.trainer import Trainer, train_stage

MODEL = "model.safetensors"
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def changed_parts(before, after):
    old, new = (load_checkpoint(folder / MODEL).tensors for folder in (before, after))
    return {name.partition(".")[0] for name in old if not torch.equal(old[name], new[name])}


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.slow
def test_the_tiny_stages_learn_and_their_result_restores(train, log_of, portrait, tmp_path):
    assert train("tiny", tmp_path, "steps=6", "batch=1", "validation_faces=1") == 0
    first, second, third = ([x["validation"] for x in log_of(tmp_path / f"stage{n}")] for n in (1, 2, 3))
    assert first[-1]["psnr"] > first[0]["psnr"] + 1
    assert second[-1]["code_accuracy"] > second[0]["code_accuracy"]
    assert third[0]["psnr"] == pytest.approx(third[0]["psnr_w0"], abs=1e-3), "new fusion must change nothing"
    assert third[-1]["psnr"] > third[0]["psnr"]
    result = Restorer(weights=str(tmp_path)).restore(portrait)
    assert len(result.faces) == 1 and 0 < result.faces[0].vacuity.mean() < 1


def test_each_stage_learns_its_own_parts(trained):
    code_parts = {"encoder", "position_emb", "feat_emb", "ft_layers", "idx_pred_layer"}
    assert changed_parts(trained / "stage1", trained / "stage2") == {"encoder"}
    assert changed_parts(trained / "stage2", trained / "stage3") == code_parts | {"fuse_convs_dict"}


def test_stage_3_is_labelled_by_stage_1_and_not_by_the_encoder_that_stage_2_changed(trained):
    teacher, first = (load_checkpoint(trained / p) for p in ("teacher.safetensors", f"stage1/{MODEL}"))
    assert all(torch.equal(teacher.tensors[name], tensor) for name, tensor in first.tensors.items())


def test_a_run_leaves_curves_and_sheets_from_step_0(trained, log_of):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = trained / "stage3"
    log, curves = log_of(folder), EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [(line["format_version"], line["step"]) for line in log] == [(1, 0), (1, 2), (1, 4)]
    scores = [line["validation"]["psnr"] for line in log]
    assert [point.value for point in curves.Scalars("validation/psnr")] == pytest.approx(scores)
    assert load_checkpoint(folder / "best.safetensors").provenance["validation"]["psnr"] == max(scores)
    assert Image.open(folder / "samples" / "0000000.jpg").size == (4 * 512, 512)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("stage", [1, 2, 3])
def test_a_run_that_is_killed_in_any_stage_equals_an_unbroken_one(
    train, trained, killed, configs, tmp_path, monkeypatch, stage
):
    folder, step, taken = shutil.copytree(killed / str(stage), tmp_path / "run"), Trainer.step, []

    def noted(self, faces, clock):
        taken.append((self.config.stage, clock.step))
        return step(self, faces, clock)

    def run(config, sources, *more):
        if config.stage > stage:
            raise KeyboardInterrupt
        return train_stage(config, sources, *more)

    monkeypatch.setattr(Trainer, "step", noted)
    monkeypatch.setattr("codeformer_evidential.training.trainer.train_stage", run)
    assert train(configs, folder) == (0 if stage == 3 else 130) and taken == [(stage, 2), (stage, 3)]
    result = MODEL if stage == 3 else f"stage{stage}/{MODEL}"
    assert (folder / result).read_bytes() == (trained / result).read_bytes()


@pytest.mark.usefixtures("no_validation")
def test_a_closed_pipe_does_not_stop_a_run(train, trained, killed, configs, tmp_path, reader_gone):
    folder = shutil.copytree(killed / "1" / "stage1", tmp_path / "run")
    with reader_gone():
        assert train(configs / "stage1.yaml", folder) == 0
    assert not changed_parts(trained / "stage1", folder)


@pytest.mark.slow
def test_two_torchrun_processes_equal_one_that_takes_both_shares(trained, killed, configs, faces, tmp_path):
    """Stage I starts anew. The others resume halfway, with more processes than they began with."""
    for stage in "23":
        shutil.copytree(killed / stage / f"stage{stage}", tmp_path / f"stage{stage}")
    launch = [
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    words = [
        "-m",
        "codeformer_evidential",
        "train",
        configs,
        "--data",
        faces,
        "-o",
        tmp_path,
        "--device",
        "cpu",
    ]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, *words]
    done = subprocess.run(command, env=ONE_THREAD, check=True, stdout=subprocess.PIPE, text=True)
    assert done.stdout.count("Saved") == 1
    assert (tmp_path / MODEL).read_bytes() == (trained / MODEL).read_bytes()


@pytest.mark.usefixtures("no_validation")
def test_a_larger_budget_continues_and_a_clock_ends_a_run(train, trained, configs, log_of, tmp_path):
    shutil.copytree(trained / "stage1", tmp_path / "more")
    assert train(configs / "stage1.yaml", tmp_path / "more", "steps=5") == 0
    assert [line["step"] for line in log_of(tmp_path / "more")] == [0, 2, 4, 5]
    clock = ("steps=null", "minutes=0.001", "check_every=1000")
    assert train(configs / "stage1.yaml", tmp_path / "timed", *clock) == 0
    assert log_of(tmp_path / "timed")[-1]["seconds"] >= 0.06 and (tmp_path / "timed" / MODEL).exists()


@pytest.mark.usefixtures("no_validation")
def test_a_non_finite_loss_never_overwrites_a_good_checkpoint(
    train, trained, configs, tmp_path, monkeypatch, capsys
):
    folder = shutil.copytree(trained / "stage2", tmp_path / "run")
    before = {path: path.read_bytes() for path in folder.glob("*.safetensors")}
    loss = RestorerStage.loss

    def spoiled(self, samples, clock):
        value, terms = loss(self, samples, clock)
        return value * torch.nan, terms

    monkeypatch.setattr(RestorerStage, "loss", spoiled)
    assert train(configs / "stage2.yaml", folder, "steps=100", "micro_batch=2", init=trained / "stage1") == 2
    assert "The loss is not finite at step 9" in capsys.readouterr().err
    assert len(before) == 4 and before == {path: path.read_bytes() for path in before}


@pytest.mark.usefixtures("no_validation")
def test_unusable_pictures_are_skipped_named_and_counted(train, configs, faces, log_of, tmp_path, capsys):
    data = shutil.copytree(faces / "01000", tmp_path / "data")
    (data / "0 [red]cut.png").write_bytes((data / "00003.png").read_bytes()[:200])
    Image.new("RGB", (60, 40)).save(data / "0 wide.jpg")
    assert train(configs / "stage1.yaml", tmp_path / "run", "steps=2", data=data) == 0
    said = capsys.readouterr().err
    assert "Skipped 0 [red]cut.png" in said and "Skipped 0 wide.jpg: It is not square" in said
    assert "Unusable pictures skipped: 2." in said and log_of(tmp_path / "run")[-1]["skipped"] == 2


@pytest.mark.usefixtures("no_pictures")
def test_adapt_trains_vacuity_keeps_the_faces_and_drops_the_old_calibration(train, trained, log_of, tmp_path):
    softmax = replace(
        load_checkpoint(trained / MODEL),
        read_out="softmax",
        calibration={"stale": True},
        calibration_tensors={"head": torch.ones(1)},
    )
    save_checkpoint(softmax, tmp_path / "softmax.safetensors")
    settings = "steps=4", "batch=1", "check_every=2", "optimiser.warm_up=0", "phases=[{damage: heavy}]"
    assert train("adapt", tmp_path / "run", *settings, init=tmp_path / "softmax.safetensors") == 0
    adapted, log = load_checkpoint(tmp_path / "run" / MODEL), log_of(tmp_path / "run")
    assert adapted.read_out == "exp" and adapted.calibration is None and not adapted.calibration_tensors
    assert log[2]["train"]["tracking"] < log[1]["train"]["tracking"]
    picture = torch.rand(1, 3, 512, 512, generator=torch.Generator().manual_seed(0)) * 2 - 1
    with torch.no_grad():
        (old, old_logits), (new, new_logits) = (x.network()(picture, top_t=10) for x in (softmax, adapted))
    np.testing.assert_allclose(new, old, atol=1e-3)
    assert (new_logits - old_logits).abs().mean() > 0.1


def test_a_finished_runs_models_are_written_again_if_they_are_gone(train, trained, configs, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    for path in (folder / MODEL, folder / "stage1" / MODEL, folder / "stage3" / MODEL):
        path.unlink()
    (folder / "stage2" / MODEL).write_bytes(b"")
    assert train(configs, folder) == 0
    assert (folder / MODEL).read_bytes() == (trained / MODEL).read_bytes()


INTERRUPTED_IN_AN_IMPORT = """
import signal, sys
class Hook:
    def find_spec(self, name, *_):
        if name == "{}":
            try:
                signal.raise_signal(signal.SIGINT)
            except BaseException:
                raise ImportError("Your install is broken.")
sys.meta_path.insert(0, Hook())
from codeformer_evidential.cli import main
sys.exit(main(["train", "tiny", "--data=faces", "--output=run"]))
"""


@pytest.mark.parametrize("module", ["codeformer_evidential.cli.train", "torch"])
def test_ctrl_c_during_start_up_ends_quietly_whatever_a_library_makes_of_it(module):
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    done = subprocess.run(
        [sys.executable, "-c", code + INTERRUPTED_IN_AN_IMPORT.format(module)], capture_output=True
    )
    assert (done.returncode, done.stderr.strip()) == (130, b"Interrupted.")
