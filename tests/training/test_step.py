"""The step on an accelerator: it never waits, it compiles whole, and it outlives what can go wrong."""

import runpy
from pathlib import Path

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from codeformer_evidential.core.distributed import Processes
from codeformer_evidential.data import RESTORATION_KINDS
from codeformer_evidential.evidential.memory import etp_loss
from codeformer_evidential.training.assembly import Sources
from codeformer_evidential.training.config import read_config, read_stage
from codeformer_evidential.training.data import _warp
from codeformer_evidential.training.loop import Clock
from codeformer_evidential.training.losses import ImageLoss
from codeformer_evidential.training.trainer import Trainer

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "step.py"))


@pytest.fixture
def stage_3(configs, trained, faces):
    sources = Sources(data=faces, init=trained / "stage2" / "model.safetensors")
    return lambda *settings: (read_config(configs / "stage3.yaml", settings), sources)


def test_the_counter_sees_each_way_of_waiting():
    with BENCHMARK["counting"]() as counts:
        x = torch.ones(3).to("meta", non_blocking=True)
        assert not counts["blocking"]
        x.sum().item(), x.tolist(), x.new_tensor([1.0]), torch.ones(3).to("meta"), x[torch.tensor([0])]
    assert counts["blocking"] == 5


@pytest.mark.slow
def test_a_step_waits_only_to_read_the_losses_before_a_validation(stage_3):
    kinds = f"phases=[{{damage: {list(RESTORATION_KINDS)}, top_t: [1, 3]}}]"
    settings = (
        kinds,
        "batch=24",
        "micro_batch=24",
        "augment.shift=0.5",
        "optimiser.kind=muon",
        "picture.adversarial_from=0",
    )
    assert [step["blocking"] for step in BENCHMARK["count_steps"](*stage_3(*settings), 2)] == [0, 1]


@pytest.mark.slow
def test_the_network_and_the_losses_compile_once_and_with_no_break(stage_3):
    config, sources = stage_3("objective={kl_weight: 0.1}")
    assert BENCHMARK["count_graphs"](config, sources, "eager") == (7, 0)


def test_the_recipe_trains_every_w_and_every_kind_of_damage_on_sharp_targets():
    recipe = read_stage("bundled/continue", ())
    (phase,) = recipe.phases
    assert set(phase.damage) == set(RESTORATION_KINDS) and set(phase.fidelity) == {n / 10 for n in range(11)}
    assert not recipe.augment.jitter and not recipe.picture.adversarial_from and recipe.picture.eyes_and_mouth


@pytest.fixture
def stepped(stage_3):
    def step(*settings):
        trainer = Trainer(*stage_3(*settings), Processes())
        trainer.step(trainer.faces.first(2), Clock(0, 0, 0))
        return trainer

    return step


def same_state(one, other):
    return all(torch.equal(x, other.tensors()[name]) for name, x in one.tensors().items())


def test_neither_a_full_memory_nor_a_broken_compiler_changes_a_step(stepped, monkeypatch, capsys):
    expected, loss, faces = stepped(), ImageLoss.__call__, []

    def scarce(self, output, *arguments):
        faces.append(len(output))
        if len(output) > 1:
            raise torch.OutOfMemoryError
        return loss(self, output, *arguments)

    def broken(function, **_):
        def call(*arguments):
            if len(faces) == 2:  # Once the first face has left its gradients.
                raise RuntimeError("no C compiler")
            return function(*arguments)

        return call

    monkeypatch.setattr(ImageLoss, "__call__", scarce)
    monkeypatch.setattr(torch, "compile", broken)
    assert same_state(stepped("micro_batch=32", "compile=true"), expected) and faces == [2, 1, 1, 1]
    said = capsys.readouterr().err
    assert "going on with micro_batch 1" in said and "Compiling failed (no C compiler)" in said


def test_gradients_that_are_not_finite_count_as_zero(stage_3):
    trainer = Trainer(*stage_3(), Processes())
    before = {name: x.clone() for name, x in trainer.tensors().items() if "/steps/" not in name}
    trainer.stage.network.position_emb.register_hook(lambda gradient: gradient / 0)
    assert not trainer.step(trainer.faces.first(2), Clock(0, 0, 0))["gradient"].isfinite()
    assert all(torch.equal(x, trainer.tensors()[name]) for name, x in before.items())


class LimitsOfMps(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.device.type == "mps":
            assert result.dtype != torch.float64 and "grid_sampler" not in str(function)
        return result


def test_mps_is_asked_for_neither_float64_nor_bicubic_sampling():
    with FakeTensorMode(allow_non_fake_inputs=True), LimitsOfMps():
        logits, faces = torch.empty(4, 3, device="mps"), torch.empty(2, 3, 8, 8, device="mps")
        loss = etp_loss(logits, logits, torch.empty(4, dtype=torch.long, device="mps"))
        assert loss.device.type == _warp(faces, torch.zeros(2, 4)).device.type == "mps"
