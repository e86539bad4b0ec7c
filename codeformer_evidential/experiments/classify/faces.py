"""Code prediction as a classification task: the frozen transformer's features, and the true codes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...core.errors import CheckpointError, InputError
from ...core.tensors import to_batch
from ...data.pairs import damaged, list_faces, read_face, seed_of
from ...models import load_checkpoint, resolve_weights
from ...training.assembly import load_teacher
from .config import Experiment
from .data import Data, Split, load_unfamiliar, spaced

_DAMAGE = "heavy", "mild"


@torch.no_grad()
def load_faces(
    experiment: Experiment, folders: Sequence[Path], device: torch.device
) -> tuple[Data, dict[str, Tensor]]:
    """The data, and the transformer's own classifier. Unfamiliar pictures are damaged as the faces are."""
    source, train, test = _paths(experiment, folders)
    options = experiment.network
    checkpoint = load_checkpoint(resolve_weights(options.weights))
    teacher = load_teacher(resolve_weights(options.teacher or options.weights), checkpoint).to(device)
    network, codes = checkpoint.network().to(device), checkpoint.architecture.codes
    if checkpoint.architecture.memory:
        raise CheckpointError(f"{checkpoint.name} has a memory head already. Give weights without one.")
    norm, classifier = network.idx_pred_layer

    def features(face: np.ndarray, part: str, number: int) -> Tensor:
        worn = damaged(face, _DAMAGE[number % len(_DAMAGE)], seed_of(part, number))
        return norm(network.trunk(network.encoder(to_batch([worn], device))[0])).cpu()

    def split(paths: list[Path], part: str) -> Split:
        inputs, labels = [], []
        for number, face in enumerate(map(read_face, paths)):
            inputs.append(features(face, part, number))
            labels.append(teacher.quantize.nearest(teacher.encoder(to_batch([face], device))[0]).cpu())
        return Split(torch.cat(inputs), torch.cat(labels))

    clean = torch.from_numpy(np.stack([read_face(path) for path in test])).permute(0, 3, 1, 2)
    unfamiliar = {
        name: torch.cat([features(x.permute(1, 2, 0).numpy(), "test", n) for n, x in enumerate(pictures)])
        for name, pictures in load_unfamiliar(experiment, folders, clean).items()
    }
    data = Data(source, codes, split(train, "train"), split(test, "test"), unfamiliar)
    return data, classifier.state_dict() | {"bias": torch.zeros(codes)}


def _paths(experiment: Experiment, folders: Sequence[Path]) -> tuple[Path, list[Path], list[Path]]:
    places = [*(folder / experiment.dataset for folder in folders), *folders]
    source = next((x for x in places if (x / "train").is_dir() and (x / "test").is_dir()), None)
    if source is None:
        raise InputError(
            f"{experiment.dataset} is not in {' or '.join(map(str, folders))}. Expected under --data: "
            f"a folder {experiment.dataset} with aligned faces in train/ and test/."
        )
    train, test = list_faces(source / "train"), list_faces(source / "test")
    if experiment.test_on == "validation":
        train, test = train[: len(train) * 5 // 6], train[len(train) * 5 // 6 :]
    if not train:
        raise InputError(f"{source / 'train'} has too few faces to validate on some of them.")
    train, test = (
        [paths[index] for index in spaced(len(paths), limit)]
        for paths, limit in ((train, experiment.train_limit), (test, experiment.test_limit))
    )
    return source, train, test
