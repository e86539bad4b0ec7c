import json
from contextlib import redirect_stdout
from dataclasses import fields
from typing import get_args

import numpy as np
import pytest
import torch
from PIL import Image

from codeformer_evidential.cli import main
from codeformer_evidential.core.config import read_settings
from codeformer_evidential.core.files import shipped
from codeformer_evidential.experiments.classify.config import Experiment, Method, Network
from codeformer_evidential.experiments.classify.trainer import as_input
from codeformer_evidential.models import load_checkpoint
from codeformer_evidential.training.loop import DivergedError

SMALL = "dataset=bars", "network={widths: 6, kernel: 3}", "batch=24", "optimiser={rate: 0.01}"


def first_trainer(job):
    return job.trainer(job.experiment.settings()[0], 0)


@pytest.mark.parametrize("method", get_args(Method))
def test_every_method_learns_and_has_its_own_kinds_of_variance(job, method):
    mean = job(method=(method,), kl_weight=(0.1,), rate=0.003, epochs=8).run()["rows"][0]["mean"]
    # ReLU can lose a whole class to the zero-evidence region.
    assert mean["accuracy"] > (0.6 if method == "relu" else 0.9)
    assert (mean["variance/reducible"] > 0) == (method in ("bnn", "np", "enp", "etp"))
    assert (
        (mean["variance/irreducible"] > 0) == ("vacuity" in mean) == (method not in ("softmax", "bnn", "np"))
    )


@pytest.mark.parametrize(("method", "escapes"), [("relu", False), ("exp", False), ("gred-exp", True)])
def test_only_gred_learns_from_samples_with_no_evidence(job, method, escapes):
    trainer = first_trainer(job(method=(method,), train_limit=4, rate=0.03, epochs=40))
    torch.nn.init.constant_(trainer.model.dense[-1].bias, -30)
    history = list(trainer.epochs())
    assert min(history[-1]["evidence"]) > 1 if escapes else max(history[-1]["evidence"]) < 1e-6


def test_training_writes_the_memory_and_prediction_does_not(job):
    trainer = first_trainer(job(method=("etp",)))
    next(trainer.epochs())
    model, cells = trainer.model, trainer.model.memory.cells.clone()
    model(as_input(trainer.train.inputs, model))
    assert cells.min() > 0
    assert torch.equal(model.memory.cells, cells)


def test_adversarial_training_resists_the_attack(job):
    plain, hardened = (
        job(adversarial=x, attacks=(0.15,), epochs=8).run()["rows"][0]["mean"] for x in (0, 0.15)
    )
    assert plain["fgsm/0.15/nll"] > max(plain["nll"], hardened["fgsm/0.15/nll"])


def test_a_seed_decides_a_run_whatever_ran_before(job):
    both, alone = (job(method=("etp",), epochs=1, seed=x).run()["rows"][0]["runs"] for x in ((0, 1), (1,)))
    assert both[0]["figures"] != both[1]["figures"] == alone[0]["figures"]


def test_divergence_is_an_error(job):
    with pytest.raises(DivergedError, match="loss is not finite at step 2"):
        job(rate=1e30).run()


@pytest.mark.parametrize(
    "network",
    [
        Network(backbone="resnet18"),
        Network(backbone="test_resnet", side=32),
        Network(backbone="test_vit", side=32),
    ],
    ids=lambda network: network.backbone,
)
def test_gradients_reach_the_first_layer_of_each_backbone(job, network):
    trainer = first_trainer(job(network=network, train_limit=2))
    first = next(x for x in trainer.model.parameters() if x.ndim == 4)
    before = first.clone()
    next(trainer.epochs())
    assert not torch.equal(first, before)


def test_prompt_tuning_changes_only_prompts_and_head_and_remembers_truly(job):
    trainer = first_trainer(job(network=Network(backbone="test_vit", side=32, prompts=2, prompts_from=4)))
    model = trainer.model
    before = {name: x.clone() for name, x in model.state_dict().items()}
    next(trainer.epochs())
    changed = {name for name, x in model.state_dict().items() if not torch.equal(x, before[name])}
    assert changed == {"backbone.prompts", "dense.1.weight", "dense.1.bias"}
    pictures, frozen = as_input(trainer.train.inputs[:5], model), model.backbone.frozen
    assert len(frozen.known) == 96
    torch.testing.assert_close(frozen(pictures), frozen(pictures.clone().requires_grad_()))
    torch.testing.assert_close(
        frozen.vit.norm(frozen.vit.blocks[4:](frozen(pictures))),
        frozen.vit.forward_features(frozen.standardise(pictures)),
    )


def test_an_lstm_learns_sentiment_from_imdbs_layout(job, tmp_path):
    rng, words = np.random.default_rng(0), ["the", "film", "was", "plot", "Naïve", "<br />"]
    for part in ("train", "test"):
        for label, sign in (("neg", "Awful!"), ("pos", "superb,"), ("unsup", "")):
            (folder := tmp_path / "aclImdb" / part / label).mkdir(parents=True)
            for number in range(12):
                text = " ".join(rng.permutation([sign, *rng.choice(words, 3)]))
                (folder / f"{number}_7.txt").write_text(text, "utf-8")
    network = Network(backbone="lstm", widths=(8, 8))
    made = job(
        tmp_path, 0.05, dataset="imdb", network=network, method=("etp",), unfamiliar=("noise",), epochs=15
    )
    mean = made.run()["rows"][0]["mean"]
    assert made.data.classes == 2
    assert mean["accuracy"] > 0.9
    assert mean["auroc/noise/entropy"] > 0.5


def test_heads_on_the_code_transformer_start_from_its_classifier(job, tmp_path, tiny_weights, portrait):
    for part in ("train", "test"):
        (tmp_path / part).mkdir()
        Image.open(portrait).resize((64, 64)).save(tmp_path / part / "face.png")
    network = Network(backbone="codeformer", weights=str(tiny_weights))
    made = job(tmp_path, network=network, method=("etp",), unfamiliar=("covered",))
    own = load_checkpoint(tiny_weights).network().idx_pred_layer[1].weight
    assert torch.equal(first_trainer(made).model.dense[-1].weight, own)
    run = made.run()["rows"][0]["runs"][0]
    assert run["history"][-1]["loss"] < run["history"][0]["loss"]
    assert run["figures"]["auroc/covered/vacuity"] in (0, 1)


def test_the_command_writes_figures_and_curves(bars, tmp_path, capsys):
    settings = *SMALL, "seed=[0, 1]", "kl_weight=[0, 1]", "attacks=0.3", "unfamiliar=noise", "test_on=train"
    words = ["classify", "mnist-gred", f"--data={bars}", *(f"--set={each}" for each in settings)]
    assert main([*words, f"--json={tmp_path}/out.json", f"--plot={tmp_path}/out.png"]) == 0
    results = json.loads((tmp_path / "out.json").read_text())
    row = results["rows"][0]
    losses = [run["figures"]["nll"] for run in row["runs"]]
    assert results["accuracy"] == row["mean"]["accuracy"] > max(0.9, row["mean"]["fgsm/0.3/accuracy"])
    assert (row["mean"]["nll"], row["deviation"]["nll"]) == pytest.approx(
        (np.mean(losses), np.std(losses, ddof=1))
    )
    assert row["mean"]["auroc/noise/entropy"] > 0.5
    assert "| gred-exp, λ₁ 1 |" in capsys.readouterr().out
    assert Image.open(tmp_path / "out.png").width > 1000


def test_a_closed_pipe_does_not_cost_the_figures(bars, tmp_path, reader_gone):
    words = ["classify", "mnist-gred", f"--data={bars}", f"--json={tmp_path}/out.json"]
    with reader_gone():
        assert main([*words, *(f"--set={each}" for each in SMALL)]) == 0
    assert json.loads((tmp_path / "out.json").read_text())["accuracy"] > 0.9


def test_the_table_reaches_a_log_that_has_no_greek_letters(bars, tmp_path):
    words = ["classify", "mnist-gred", f"--data={bars}", *(f"--set={each}" for each in SMALL)]
    with (tmp_path / "log").open("w", encoding="cp1252") as log, redirect_stdout(log):
        assert main([*words, "--set=kl_weight=[0, 1]"]) == 0
    assert rb"| gred-exp, \u03bb\u2081 1 |" in (tmp_path / "log").read_bytes()


def test_corruptions_are_averaged_at_each_severity(job):
    mean = job(corrupted=6).run()["rows"][0]["mean"]
    each = [value for name, value in mean.items() if name.startswith("corrupted/5/ece/")]
    assert len(each) == 19
    assert mean["corrupted/1/ece"] < mean["corrupted/5/ece"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("dataset=cifar10", "a folder cifar10 with data_batch_1"),
        ("method=gred-relu", "must be one of softmax, relu"),
        ("kl_weight=-1", "kl_weight is [-1.0]"),
        ("seed=[1, 1]", "different ones"),
        ("epoch=3", "Did you mean epochs?"),
        ("shots=50", "only 32 training samples"),
        ("network.widths=[4, 4, 4]", "too small"),
        ("network.backbone=lstm", "lstm for texts"),
        ("network.backbone=codeformer", "aligned faces in train/ and test/"),
        ("network.backbone=lenett", "or a timm model"),
        ("network={backbone: test_resnet, prompts: 2}", "plain ViT"),
    ],
)
def test_a_wrong_call_gets_one_line_and_no_result(bars, tmp_path, capsys, setting, message):
    words = ["classify", "mnist-gred", f"--data={bars}", f"--json={tmp_path}/out.json"]
    assert main([*words, *(f"--set={each}" for each in (*SMALL, setting))]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())


def test_the_manual_names_every_key_and_every_shipped_config_is_valid():
    manual = (shipped("configs").parent / "docs" / "classify.md").read_text("utf-8")
    names = [field.name for kind in (Experiment, Network) for field in fields(kind)]
    for path in (shipped("configs") / "classify").glob("*.yaml"):
        read_settings(path, Experiment)
        names.append(path.stem)
    assert [name for name in names if f"`{name}`" not in manual] == []
