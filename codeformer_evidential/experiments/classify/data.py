"""Finding a data set by its name, checking it, and choosing an experiment's samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...core.errors import InputError, MissingExtraError, SettingsError, first_line
from .config import Experiment
from .formats import VOCABULARY, Part, reader_for

_IDX = "train-images-idx3-ubyte, train-labels-idx1-ubyte and the two t10k files, gzipped or not"
_PICTURES = "train/CLASS/*.png and test/CLASS/*.png"
_PUBLISHED = {
    "mnist": ("MNIST", _IDX),
    "fashion-mnist": ("FashionMNIST", _IDX),
    "cifar10": ("cifar-10-batches-py", "data_batch_1 to data_batch_5 and test_batch"),
    "cifar100": ("cifar-100-python", "train, test and meta"),
    "svhn": ("SVHN", "train_32x32.mat and test_32x32.mat"),
    "tiny-imagenet": ("tiny-imagenet-200", "train/CLASS/images, val/images and val/val_annotations.txt"),
    "imdb": ("aclImdb", "train/CLASS/*.txt and test/CLASS/*.txt"),
}
"""The folder that each is unpacked to, and its files."""

MADE = "noise", "upside-down", "covered"
"""Unfamiliar inputs that are made from the test set."""


@dataclass(frozen=True, slots=True)
class Split:
    inputs: Tensor
    """Pictures (N, C, H, W) in uint8, words (N, T) in int32, or features (N, T, D)."""

    labels: Tensor
    """(N,), or (N, T) for features."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(self.inputs[rows], self.labels[rows])


@dataclass(frozen=True, slots=True)
class Data:
    source: Path
    classes: int
    train: Split
    test: Split
    unfamiliar: dict[str, Tensor]


def load_data(experiment: Experiment, folders: Sequence[Path]) -> Data:
    name, held_out = experiment.dataset, experiment.test_on
    source = _find(name, folders, unnamed=True)
    train = test = _read(name, source, "train")
    classes = int(train.labels.max()) + 1
    if held_out == "test":
        test = _read(name, source, "test")
    elif held_out == "validation":
        train, test = train[: len(train) * 5 // 6], train[len(train) * 5 // 6 :]
    if classes < 2 or len(train.labels.unique()) < classes or test.labels.max() >= classes:
        raise _refusal(name, f"{source} must train on two or more classes, numbered from 0 with none missing")
    if train.inputs.shape[1:] != test.inputs.shape[1:]:
        raise _refusal(name, f"{source} has training and test pictures of different shapes")
    if (train.inputs.ndim == 2) != (experiment.network.backbone == "lstm"):
        raise SettingsError(f"network.backbone must be lstm for texts, and for nothing else: see {source}.")
    test = test[spaced(len(test), experiment.test_limit)]
    return Data(source, classes, train, test, load_unfamiliar(experiment, folders, test.inputs))


def load_unfamiliar(experiment: Experiment, folders: Sequence[Path], like: Tensor) -> dict[str, Tensor]:
    """In the shape of `like`. A validation run leaves the other sets' test parts alone too."""
    found = {}
    for name in experiment.unfamiliar:
        if name in MADE:
            found[name] = _made(name, like)
            continue
        part: Part = "train" if experiment.test_on == "validation" else "test"
        other = _read(name, _find(name, folders, unnamed=False), part).inputs
        if other.ndim != like.ndim:
            raise SettingsError(f"unfamiliar names {name}, but texts and pictures cannot be compared.")
        found[name] = _conformed(other[spaced(len(other), len(like))], like)
    return found


def spaced(count: int, limit: int | None) -> Tensor:
    """Up to `limit` indices over the whole range, since a data set may be sorted by class."""
    kept = min(count, limit or count)
    return torch.arange(kept) * count // kept


def draw_training(train: Split, shots: int, limit: int | None) -> Split:
    order = torch.randperm(len(train))
    if shots:
        if (fewest := int(train.labels.bincount().min())) < shots:
            raise SettingsError(f"shots is {shots}, but one class has only {fewest} training samples.")
        labels = train.labels[order]
        picks = torch.cat([(labels == label).nonzero()[:shots, 0] for label in labels.unique()])
        order = order[picks.sort().values]
    return train[order[:limit]]


def _refusal(name: str, cause: str) -> InputError:
    files = _PUBLISHED[name][1] if name in _PUBLISHED else _PICTURES
    return InputError(
        f"{cause}. Expected under --data: a folder {name} with {files}; or {name}.npz with x_train and "
        "x_test (uint8, N×H×W or N×H×W×3) and y_train and y_test (N class numbers)."
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _find(name: str, folders: Sequence[Path], *, unnamed: bool) -> Path:
    """With `unnamed`, a --data folder may itself be the data set, unless it has another's name."""
    known = {_plain(each): key for key, (folder, _) in _PUBLISHED.items() for each in (key, folder)}

    def holds(path: Path) -> str | None:
        path = path.resolve().parent if path.name == "raw" else path.absolute()
        stem = _plain(path.name.removesuffix(".npz"))
        return name if stem == _plain(name) else known.get(stem)

    for folder in folders:
        if not folder.exists():
            raise _refusal(name, f"{folder} does not exist")
    near = [path for folder in folders for path in (folder, *sorted(folder.glob("*")))]
    places = [path for path in near if holds(path) == name]
    places += [path for path in near if path.name.startswith(f"{name}-") and path.suffix == ".npz"]
    places += [folder for folder in folders if unnamed and holds(folder) is None]
    for place in places:
        for inside in (place, place / "raw"):
            if inside.exists() and reader_for(inside):
                return inside
    raise _refusal(name, f"{name} is not in {' or '.join(map(str, folders))}")


def _read(name: str, source: Path, part: Part) -> Split:
    reader = reader_for(source)
    assert reader is not None
    try:
        inputs, labels = reader(source, part)
        return _checked(inputs, labels, texts=source.is_dir() and inputs.ndim == 2)
    except MissingExtraError:
        raise
    except Exception as error:  # Zip, gzip, pickle and MATLAB files each fail in ways of their own.
        cause = first_line(error).strip("'.")
        raise _refusal(name, f"Cannot read the {part} part of {source} ({cause})") from error


def _checked(inputs: np.ndarray, labels: np.ndarray, *, texts: bool) -> Split:
    labels = labels.reshape(-1)
    if not texts:
        pictures = inputs[..., None] if inputs.ndim == 3 else inputs
        if inputs.dtype != np.uint8 or pictures.ndim != 4 or pictures.shape[3] not in (1, 3):
            raise ValueError(f"its pictures are {inputs.dtype} of shape {inputs.shape}")
        inputs = pictures.transpose(0, 3, 1, 2)
    if not inputs.size or len(inputs) != len(labels):
        raise ValueError(f"it has {len(inputs)} samples and {len(labels)} labels")
    if labels.dtype.kind not in "iu" or labels.min() < 0:
        raise ValueError("its labels are not whole numbers from 0")
    return Split(torch.from_numpy(inputs.copy()), torch.from_numpy(labels.astype(np.int64)))


def _conformed(inputs: Tensor, like: Tensor) -> Tensor:
    if inputs.shape[1:] == like.shape[1:]:
        return inputs
    pixels = inputs.float().mean(1, keepdim=True) if like.shape[1] == 1 else inputs.float()
    resized = F.interpolate(pixels, like.shape[2:], mode="bilinear", antialias=True)
    return resized.round().byte().expand(-1, like.shape[1], -1, -1)


def _made(name: str, like: Tensor) -> Tensor:
    if name == "noise":
        low, high = (1, VOCABULARY) if like.ndim == 2 else (0, 256)
        noise = torch.randint_like(like, low, high, generator=torch.Generator().manual_seed(0))
        return noise * (like > 0) if like.ndim == 2 else noise
    if like.ndim == 2:
        raise SettingsError(f"unfamiliar names {name}, which is for pictures. For texts there is noise.")
    if name == "upside-down":
        return like.flip(2, 3)
    covered, (height, width) = like.clone(), like.shape[2:]
    covered[..., height * 3 // 8 : height * 5 // 8, width // 4 : width * 3 // 4] = 128
    return covered
