import shutil

import numpy as np
import pytest
import torch

from codeformer_evidential import Restorer
from codeformer_evidential.core.tensors import to_batch
from codeformer_evidential.data.pairs import read_face
from codeformer_evidential.models import load_checkpoint

MODEL, CELLS = "model.safetensors", "idx_pred_layer.2.memory.cells"
MEMORY = "objective.memory=true", "learn=head", "optimiser.final_rate=null", "check_every=4"


@pytest.fixture(scope="module")
def remember(train, configs, trained):
    return lambda output, *more: train(configs / "stage2.yaml", output, *MEMORY, *more, init=trained / MODEL)


@pytest.fixture(scope="module")
def halfway(remember, tmp_path_factory):
    folder = tmp_path_factory.mktemp("halfway")
    assert remember(folder, "steps=2") == 0
    return folder


def test_the_memory_starts_as_no_change_and_training_writes_it(halfway, trained):
    before, after = (load_checkpoint(folder / MODEL) for folder in (trained, halfway))
    assert after.architecture.memory and after.tensors[CELLS].min() > 0
    fresh = type(before.network())(after.architecture)
    fresh.load_state_dict(before.tensors, strict=False)
    tokens = torch.randn(5, 32, generator=torch.manual_seed(0))
    torch.testing.assert_close(fresh.idx_pred_layer(tokens), before.network().idx_pred_layer(tokens))


@pytest.mark.usefixtures("no_validation")
def test_resuming_and_splitting_the_batch_change_nothing(halfway, remember, tmp_path):
    shutil.copytree(halfway, tmp_path / "resumed")
    assert remember(tmp_path / "resumed") == remember(tmp_path / "whole", "micro_batch=2") == 0
    half, resumed, whole = (
        load_checkpoint(x / MODEL).tensors for x in (halfway, tmp_path / "resumed", tmp_path / "whole")
    )
    torch.testing.assert_close(resumed[CELLS], whole[CELLS], rtol=1e-3, atol=1e-7)
    assert whole[CELLS].sum() > half[CELLS].sum()


def test_the_fast_path_reads_the_memory_as_the_plain_network_does(halfway, faces):
    crop, network = read_face(faces / "00000" / "00000.png"), load_checkpoint(halfway / MODEL).network()
    face = Restorer(str(halfway), precision="float32").restore(crop, has_aligned=True).faces[0]
    with torch.no_grad():
        expected = network.opinion(network.predict(to_batch([crop]))).vacuity.view(16, 16)
    np.testing.assert_allclose(face.vacuity, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("learn=transformer", "learn must name head"),
        ("objective.tracking=true", "cannot be trained with objective.tracking"),
        ("objective.read_out=selu", "memory needs read_out: exp"),
    ],
)
def test_what_does_not_go_with_it_is_refused(remember, tmp_path, capsys, setting, cause):
    assert remember(tmp_path / "run", setting) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "run").exists()
