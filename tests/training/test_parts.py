"""The trainer's parts against closed forms and torch's own."""

import json
import math
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from codeformer_evidential.core.distributed import Processes
from codeformer_evidential.core.errors import CheckpointError, SettingsError
from codeformer_evidential.training import data as training_data
from codeformer_evidential.training import state
from codeformer_evidential.training.assembly import Sources
from codeformer_evidential.training.config import Augmentation, Optimisation, PictureLoss, read_config
from codeformer_evidential.training.data import Batch, FaceDataset, Faces
from codeformer_evidential.training.loop import Clock
from codeformer_evidential.training.losses import ImageLoss, tracking_loss
from codeformer_evidential.training.optimiser import EMA, Optimiser, learning_rate, orthogonalise
from codeformer_evidential.training.trainer import Trainer

CPU = torch.device("cpu")
STATE = Path(__file__).parent / "fixtures" / "state-v1.safetensors"


@pytest.fixture
def run_of(faces):
    def build(path, *settings, init=None, processes=1):
        sources = Sources(data=faces, init=init and init / "model.safetensors")
        return Trainer(read_config(path, settings), sources, Processes("cpu", 0, processes))

    return build


@pytest.mark.parametrize("stage", [1, 3])
def test_accumulated_gradients_equal_those_of_the_whole_batch(run_of, configs, trained, stage):
    found = []
    for size in (1, 2):
        run = run_of(configs / f"stage{stage}.yaml", f"micro_batch={size}", init=trained / f"stage{stage}")
        run.step(run.faces.first(2), Clock(0, 20, 0.5))
        found.append({name: x for name, x in run.tensors().items() if "/mean/" in name})
    for network in ("network", "discriminator"):
        split, whole = (torch.cat([x.flatten() for n, x in each.items() if network in n]) for each in found)
        assert (split - whole).norm() < 1e-3 * whole.norm()


def test_a_batch_that_processes_cannot_share_is_refused(run_of, configs):
    with pytest.raises(SettingsError, match="batch is 2, which 3 processes cannot share"):
        run_of(configs / "stage1.yaml", processes=3)


def test_codes_that_nothing_uses_start_again_from_the_batch(run_of, configs, trained):
    run = run_of(configs / "stage1.yaml", init=trained / "stage1")
    stage = run.stage
    stage.codes[:5], stage.usage[:5] = 1e3, 0.1
    run.step(run.faces.first(2), Clock(0, 0, 0))
    assert stage.codes.abs().max() < 100 and len(stage.codes.unique(dim=0)) == len(stage.codes)


def test_a_state_of_version_1_still_resumes(run_of, trained, configs, monkeypatch):
    run = run_of(configs / "stage2.yaml", "learn=evidence", "objective.tracking=true", init=trained)
    # The fixture's --init was trained on another machine, so its hash differs.
    same = json.loads(json.dumps(run.identity)) | {"--init": "fixture"}
    progress = state.load_state(STATE, same, run.tensors())
    assert progress.step == 4 and [record["step"] for record in progress.history] == [0, 2, 4]
    assert all(tensor.any() for tensor in run.tensors().values())
    monkeypatch.setattr(state, "FORMAT_VERSION", 0)
    with pytest.raises(CheckpointError, match="has format version 1, and this release reads up to 0"):
        state.load_state(STATE, same, {})


def test_each_epoch_has_every_face_once_and_none_that_validates(faces):
    def identities(batch):
        return [int(face.sum()) for face in batch.pixels]

    data = FaceDataset(faces)
    everyone, held_out = identities(data.first(5)), identities(data.hold_out(32))
    first, second = map(identities, data.stream([range(4), range(4, 8)], 1, Processes()))
    assert first != second and sorted(first + held_out) == sorted(second + held_out) == sorted(everyone)


def test_validation_faces_inside_the_data_are_not_trained_on(faces):
    data = FaceDataset(faces)
    data.leave_out(faces / "01000")
    assert data.names == [f"00000/0000{index}.png" for index in range(3)]


@given(st.integers(0, 2**32 - 1), st.integers(0, 10**9))
def test_a_sample_is_augmented_alike_in_any_batch(seed, number):
    faces = Faces(torch.randint(256, (3, 3, 16, 16), generator=torch.manual_seed(seed)), np.zeros(3, bool))
    numbers, settings = range(number, number + 3), Augmentation(jitter=0.4, shift=0.4, monochrome=0.5)
    whole = Batch.of(faces, numbers, seed, CPU).augmented(settings).clean
    alone = Batch.of(faces[2:], numbers[2:], seed, CPU).augmented(settings).clean
    assert torch.allclose(whole[2:], alone, atol=1e-5) and whole.abs().max() <= 1


def test_holes_are_magenta_in_the_input_alone(faces):
    batch = Batch.of(FaceDataset(faces).first(1), [0], 0, CPU)
    (whole, _), (holed, target) = (batch.damaged(["light"], share) for share in (0, 1))
    lost = (whole != holed).any(1)[0]
    assert holed[0][:, lost].unique(dim=1).tolist() == [[1], [-1], [1]] and not lost.all()
    assert torch.equal(target.clean, batch.clean)


def test_adam_follows_its_closed_form():
    layer, gradients = nn.Linear(1, 1, bias=False), (2.0, -0.5)
    start, optimiser = layer.weight.item(), Optimiser(layer, Optimisation(rate=0.1), torch.float32)
    for step, gradient in enumerate(gradients):
        layer.weight.grad = torch.tensor([[gradient]])
        optimiser.step(step, 0)
    mean, square = (0.9 * 2 - 0.5) / 1.9, (0.99 * 4 + 0.25) / 1.99
    assert layer.weight.item() == pytest.approx(start - 0.1 - 0.1 * mean / math.sqrt(square), abs=1e-6)


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_muon_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(matrix[None])[0] @ right.T
    assert torch.allclose(values, values.diag().diag(), atol=1e-3)
    assert values.diag().min() > 0.6 and values.diag().max() < 1.25


def test_the_rate_warms_up_holds_and_follows_a_cosine():
    settings = Optimisation(rate=1.0, warm_up=10, final_rate=0.2, decay_from=0.5)
    rates = [learning_rate(settings, step, step / 100) for step in (0, 9, 50, 75, 100)]
    assert rates == pytest.approx([0.1, 1, 1, 0.6, 0.2])


def test_the_average_is_lent_to_the_network_and_taken_back():
    weight = torch.zeros(1)
    average = EMA({"weight": weight}, 0.9)
    weight += 1
    average.update(1000)
    with average.applied():
        assert weight.item() == pytest.approx(0.1)
    assert weight.item() == 1


@pytest.mark.parametrize(("error", "vacuity"), [(5, 0.2), (10, 0.5), (30, 0.9)])
def test_tracking_rests_where_vacuity_matches_the_error(error, vacuity):
    logits = torch.full((1, 1, 8), math.log(1 / vacuity - 1), requires_grad=True)
    gradients = [
        torch.autograd.grad(tracking_loss(logits, torch.tensor([[float(e)]])).sum(), logits)[0].sum()
        for e in (error, 2 * error)
    ]
    assert abs(gradients[0]) < 1e-6 and gradients[1] > 0.01


def test_the_gan_pulls_with_its_share_of_l1_and_only_once_it_has_started():
    torch.manual_seed(0)
    output, clean = torch.rand(2, 2, 3, 64, 64)
    settings = PictureLoss(adversarial=0.25, adversarial_from=0.5, discriminator=(8, 8))
    image_loss = ImageLoss(settings, None, CPU)
    pulls = []
    for progress in (0.4, 0.5):
        picture = output.clone().requires_grad_()
        pulls += torch.autograd.grad(image_loss(picture, clean, progress, (3, 5))[0].sum(), picture)
    l1 = (output - clean).sign() / output[0].numel()
    assert torch.allclose(pulls[0], l1)
    assert (pulls[1] - l1).flatten(1).norm(dim=1).tolist() == pytest.approx(
        [0.25 * float(l1[0].norm())] * 2, rel=1e-3
    )


def test_eyes_and_teeth_pull_harder_and_the_rest_as_before():
    output, loss = (
        torch.zeros(1, 3, 512, 512, requires_grad=True),
        ImageLoss(PictureLoss(eyes_and_mouth=2), None, CPU),
    )
    (pull,) = torch.autograd.grad(loss(output, output.detach() - 1, 0, (0, 0))[0].sum(), output)
    places = {
        "eye": (240, 193),
        "rim": (270, 350),
        "teeth": (380, 256),
        "forehead": (120, 256),
        "ear": (280, 60),
    }
    assert [float(pull[0, 0][x]) * pull.numel() for x in places.values()] == pytest.approx([3, 3, 3, 1, 1])


@pytest.mark.parametrize(
    ("settings", "sharp"), [(Augmentation(shift=1), True), (Augmentation(jitter=1), False)]
)
def test_a_shift_mixes_no_pixels_as_jitter_does(settings, sharp):
    pixels = (60 + 120 * torch.randint(2, (4, 1, 32, 32), generator=torch.manual_seed(0))).expand(
        -1, 3, -1, -1
    )
    moved = Batch.of(Faces(pixels, np.zeros(4, bool)), range(4), 0, CPU).augmented(settings).clean[:, 0]
    assert all((len(face.round(decimals=4).unique()) == 2) == sharp for face in moved)
    assert not any(torch.equal(face > face.mean(), x[0] > 60) for face, x in zip(moved, pixels, strict=True))


def test_faces_that_fit_on_the_device_are_read_once(faces, monkeypatch):
    class OnGpu(Processes):
        device = torch.device("cuda")

    reads, read = [], training_data.read_picture
    monkeypatch.setattr(training_data, "read_picture", lambda *x: reads.append(x) or read(*x))
    monkeypatch.setattr(training_data, "upload", lambda tensor, _: tensor)
    for memory, expected in ((10**9, 0), (10**7, 5)):
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _, x=memory: Mock(total_memory=x))
        data = FaceDataset(faces)
        first = next(data.stream([range(5)], 0, OnGpu()))
        reads.clear()
        assert torch.equal(next(data.stream([range(5)], 0, OnGpu())).pixels, first.pixels)
        assert len(reads) == expected
