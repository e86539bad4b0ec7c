"""Training the refiner alone."""

from dataclasses import replace

import pytest
import torch

from codeformer_evidential.models import load_checkpoint, save_checkpoint
from codeformer_evidential.training.assembly import Sources, build_stage
from codeformer_evidential.training.augment import Samples, Stream
from codeformer_evidential.training.config_file import find_configs, read_config
from codeformer_evidential.training.data import Faces
from codeformer_evidential.training.learner import Learner
from codeformer_evidential.training.stage import Moment

CPU, MODEL = torch.device("cpu"), "model.safetensors"
SMALL = (
    *("minutes=null", "steps=6", "samples=2", "batch=2", "check_every=3", "validation_faces=1"),
    *("picture={}", "best_by=psnr", "save_as=float32", "precision=float32", "refiner.width=4"),
    *("optimiser.warm_up=0", "optimiser.rate=0.02", "phases=[{damage: small, fidelity: [0.5, 1], top_t: 3}]"),
)


@pytest.fixture(scope="module")
def refined(train, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refined")
    assert train("refine", folder, *SMALL, init=trained) == 0
    return folder


def stage_of(folder, faces, *settings):
    config, sources = (
        read_config(*find_configs("refine"), (*SMALL, *settings)),
        Sources(data=faces, init=folder / MODEL),
    )
    return build_stage(config, sources, sources.start(), CPU), Samples.of(
        Faces(faces).first(2), [0, 3], 0, CPU
    )


def test_it_adds_a_refiner_that_helps_and_changes_nothing_else(refined, trained, log_of):
    old, new = (load_checkpoint(folder / MODEL) for folder in (trained, refined))
    assert new.architecture == replace(old.architecture, refiner=4)
    assert all(torch.equal(new.tensors[name], tensor) for name, tensor in old.tensors.items())
    first, *_, last = (line["validation"] for line in log_of(refined))
    assert last["psnr"] > first["psnr"] + 0.3 and last["psnr_w0"] == first["psnr_w0"]


def test_it_trains_on_what_the_whole_network_gives(refined, faces):
    stage, samples = stage_of(refined, faces, "refiner.crop=512")
    fidelity = torch.tensor(samples.draw(Stream.FIDELITY, (0.5, 1.0))).view(-1, 1, 1, 1)
    assert fidelity.flatten().sort().values.tolist() == [0.5, 1]
    with torch.no_grad():
        restored, _ = stage.network(samples.damaged(["small"]), fidelity, 3)
    expected = (restored - samples.clean).abs().mean((1, 2, 3))
    torch.testing.assert_close(stage.loss(samples, Moment(0, 0, 0))[1]["l1"], expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize(("setting", "decoded"), [("samples=4", 2), ("samples=null", 4)])
def test_only_samples_that_return_are_kept_and_each_step_crops_anew(refined, faces, setting, decoded):
    (stage, samples), calls = stage_of(refined, faces, setting), []
    stage._frozen.generator.register_forward_hook(lambda *_: calls.append(1))
    first, second = (stage.loss(samples, Moment(step, 0, 0))[1]["l1"] for step in (0, 1))
    assert len(calls) == decoded and (first != second).all()


def test_bfloat16_gives_nearly_the_same_loss(refined, faces):
    (exact, samples), (rounded, _) = (
        stage_of(refined, faces, f"precision={p}") for p in ("float32", "bfloat16")
    )
    with torch.autocast("cpu", torch.bfloat16):
        terms = rounded.loss(samples, Moment(0, 0, 0))[1]
    torch.testing.assert_close(terms["l1"], exact.loss(samples, Moment(0, 0, 0))[1]["l1"], atol=0, rtol=0.05)


def test_a_resumed_run_equals_an_unbroken_one(train, trained, refined, tmp_path, monkeypatch):
    step = Learner.step

    def interrupted(self, faces, moment):
        if moment.step == 4:
            raise KeyboardInterrupt
        return step(self, faces, moment)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "step", interrupted)
        assert train("refine", tmp_path, *SMALL, init=trained) == 130
    assert train("refine", tmp_path, *SMALL, init=trained) == 0
    assert (tmp_path / MODEL).read_bytes() == (refined / MODEL).read_bytes()


def test_a_softmax_checkpoint_stays_one(trained, faces, tmp_path):
    save_checkpoint(replace(load_checkpoint(trained / MODEL), read_out="softmax"), tmp_path / MODEL)
    assert stage_of(tmp_path, faces)[0].checkpoint().read_out == "softmax"


def test_a_later_stage_3_trains_the_refiner_with_the_fusion(train, configs, refined, tmp_path, capsys):
    assert train(configs / "stage3.yaml", tmp_path, "architecture.refiner=8", init=refined) == 2
    assert "its refiner is 4, not 8" in capsys.readouterr().err
    assert train(configs / "stage3.yaml", tmp_path, "steps=1", init=refined) == 0
    old, new = (
        load_checkpoint(folder / MODEL).tensors["refiner.gate.weight"] for folder in (refined, tmp_path)
    )
    assert 0 < (new - old).abs().max() < 0.01 < old.abs().max()
