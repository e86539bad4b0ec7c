"""What is wrong is named in one line, before anything is written."""

import shutil
from dataclasses import replace

import pytest

from codeformer_evidential.models import load_checkpoint, save_checkpoint


@pytest.fixture
def refused(train, tmp_path, capsys):
    def check(message, config, *settings, output=tmp_path / "run", **flags):
        def files():
            return {path: path.stat().st_mtime_ns for path in output.rglob("*")}

        before = files()
        capsys.readouterr()
        assert train(config, output, *settings, **flags) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line and files() == before

    return check


def test_a_stage_without_the_one_before(refused, configs, trained):
    refused("Stage II needs Stage I weights", configs / "stage2.yaml")
    refused("Stage III needs Stage II weights", configs / "stage3.yaml")
    refused("is a VQGAN (Stage I), but this config needs", configs / "stage3.yaml", init=trained / "stage1")
    refused("must name transformer and head", configs / "stage2.yaml", "learn=head", init=trained / "stage1")
    refused("names no architecture", configs / "stage1.yaml", "architecture=null")


def test_a_mismatched_checkpoint(refused, configs, trained, tiny_weights):
    second, third = configs / "stage2.yaml", configs / "stage3.yaml"
    refused("its patch is 16, not 8", "tiny/stage2", init=trained / "stage1")
    refused("its heads is 2, not 4", third, "architecture.heads=4", init=trained / "stage2")
    refused("has another codebook", second, init=trained / "stage1", teacher=tiny_weights)


def test_an_untrained_vacuity_is_not_passed_off_as_evidence(refused, configs, trained, tmp_path):
    softmax = tmp_path / "softmax.safetensors"
    save_checkpoint(replace(load_checkpoint(trained / "model.safetensors"), read_out="softmax"), softmax)
    refused(
        "is read with softmax, so learn must name head", configs / "stage3.yaml", "learn=fusion", init=softmax
    )


def test_steps_that_would_learn_nothing(refused, configs, trained):
    settings = "learn=fusion", "phases=[{picture_every: 2}]"
    refused("picture_every leaves steps", configs / "stage3.yaml", *settings, init=trained)


def test_an_unknown_key_or_config(refused):
    refused("'optimiser.rat' is an unknown key. Did you mean optimiser.rate?", "tiny", "optimiser.rat=1")
    refused("tinny is neither a config file nor a folder", "tinny")


def test_data_that_cannot_be_trained_on(refused, configs, faces, tmp_path):
    config, data = configs / "stage1.yaml", tmp_path / "data"
    refused(f"{data} does not exist", config, data=data)
    data.mkdir()
    (data / "._hidden.png").touch()
    refused(f"{data} holds no pictures", config, data=data)
    (data / "empty.png").touch()
    refused(f"{data} has too few usable faces. Skipped empty.png", config, data=data)
    shutil.copy(next(faces.rglob("*.png")), data / "good.png")
    refused(f"{data} has too few usable faces", config, data=data)
    refused("has no faces but those for validation", config, validation=faces)


def test_an_output_that_would_destroy_something(refused, configs, trained, faces, tmp_path):
    first = configs / "stage1.yaml"
    refused("lies inside", first, output=faces / "run")
    refused("would overwrite its input", first, init=trained / "stage1", output=trained / "stage1")
    refused("its seed was 0, and is now 1", first, "seed=1", output=trained / "stage1")
    refused("its list of faces was", first, data=faces / "00000", output=trained / "stage1")
    (tmp_path / "model.safetensors").write_bytes(b"someone's model")
    refused("is not of a run that can resume", first, output=tmp_path)
    refused("is not of these stages", configs, output=tmp_path)


def test_a_damaged_state(refused, configs, tmp_path):
    (tmp_path / "state.safetensors").write_bytes(b"cut")
    refused("is damaged, so the run cannot resume", configs / "stage1.yaml", output=tmp_path)


def test_missing_backbones_even_of_a_later_stage(refused, configs, tmp_path):
    later = shutil.copytree(configs, tmp_path / "configs") / "stage3.yaml"
    later.write_text(later.read_text().replace("picture: {", "picture: {resnet: 1, "))
    refused("is not timm/resnet18.a1_in1k. Get it with", later.parent, backbones=tmp_path)


def test_an_ablation_whose_rows_could_not_be_compared(refused, configs, trained, faces, tmp_path):
    flags = {"command": "ablate", "init": trained / "stage1", "clean": faces}
    refused("a budget in steps alone", configs / "stage2.yaml", "minutes=1", **flags)
    refused("needs a config with stage: 2", configs / "stage3.yaml", **flags)
    refused("has three stages", configs, **flags)
    (tmp_path / "00000").mkdir()
    (tmp_path / "00000" / "00000.png").touch()
    refused("00000.png", configs / "stage2.yaml", output=trained / "table", degraded=tmp_path, **flags)
