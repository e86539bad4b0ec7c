"""The files in which data sets are published. Each reader gives one split's inputs and labels."""

import gzip
import pickle
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from ...core.errors import require_extra
from ...data.pairs import list_pictures
from ...media import read_picture, to_uint8

Part = Literal["train", "test"]
Arrays = tuple[np.ndarray, np.ndarray]
Reader = Callable[[Path, Part], Arrays]

VOCABULARY = 20_000
"""Words are hashed to 1 and up, below this. 0 pads."""

_WORDS = 200


def reader_for(place: Path) -> Reader | None:
    if place.suffix == ".npz":
        return _npz
    signs: dict[str, Reader] = {
        "*-images?idx3-ubyte*": _idx,
        "*_batch": _cifar10,
        "meta": _cifar100,
        "*_32x32.mat": _svhn,
        "train/*/*[0-9].txt": _texts,
        "train/*/": _pictures,
        "test/*/": _pictures,
    }
    return next((reader for sign, reader in signs.items() if any(place.glob(sign))), None)


def _npz(path: Path, part: Part) -> Arrays:
    with path.open("rb") as file:
        archive = np.lib.npyio.NpzFile(file)
        return archive[f"x_{part}"], archive[f"y_{part}"]


def _idx(folder: Path, part: Part) -> Arrays:
    def read(kind: str, axes: int) -> np.ndarray:
        name = f"{'t10k' if part == 'test' else part}-{kind}-idx{axes}-ubyte"
        spellings = name, f"{name}.gz", name.replace("-idx", ".idx")
        path = next(filter(Path.is_file, (folder / each for each in spellings)), folder / name)
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if data[:4] != bytes([0, 0, 8, axes]):
            raise ValueError(f"{path.name} is not an IDX file of bytes")
        return np.frombuffer(data, np.uint8, offset=4 + 4 * axes).reshape(np.frombuffer(data, ">u4", axes, 4))

    return read("images", 3), read("labels", 1)


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR is published as pickles, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "_reconstruct" and module in ("numpy.core.multiarray", "numpy._core.multiarray"):
            return super().find_class("numpy._core.multiarray", name)
        if module == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        raise ValueError(f"a batch holds {module}.{name}, which is not an array")


def _batches(paths: list[Path], labels: str) -> Arrays:
    batches = []
    for path in paths:
        with path.open("rb") as file:
            batches.append(_ArrayUnpickler(file, encoding="latin1").load())
    planes, classes = (np.concatenate([batch[key] for batch in batches]) for key in ("data", labels))
    return planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), classes


def _cifar10(folder: Path, part: Part) -> Arrays:
    names = [f"data_batch_{number}" for number in range(1, 6)] if part == "train" else ["test_batch"]
    return _batches([folder / name for name in names], "labels")


def _cifar100(folder: Path, part: Part) -> Arrays:
    return _batches([folder / part], "fine_labels")


def _svhn(folder: Path, part: Part) -> Arrays:
    require_extra("Reading SVHN", "classify", "scipy")
    from scipy.io import loadmat

    with (folder / f"{part}_32x32.mat").open("rb") as file:
        arrays = loadmat(file)
    return arrays["X"].transpose(3, 0, 1, 2), arrays["y"] % 10  # The digit 0 is stored as 10.


def _classes(folder: Path) -> dict[str, int]:
    """Numbered as in training. IMDB's `unsup` holds reviews with no label."""
    inside = folder / "train" if (folder / "train").is_dir() else folder / "test"
    names = sorted(path.name for path in inside.glob("[!.]*/") if path.name != "unsup")
    return {name: number for number, name in enumerate(names)}


def _labels(folder: Path, names: list[str]) -> np.ndarray:
    classes = _classes(folder)
    if strays := sorted(set(names) - classes.keys()):
        raise ValueError(f"{strays[0]} is not one of the class folders in train")
    return np.array([classes[name] for name in names], int)


def _pictures(folder: Path, part: Part) -> Arrays:
    """All are resized to the size of the first training picture. Tiny-ImageNet's test set has no labels."""
    annotations = folder / "val" / "val_annotations.txt"
    on_val = part == "test" and (annotations.is_file() or not (folder / "test").is_dir())
    inside = folder / ("val" if on_val else part)
    names = list_pictures(inside)
    if on_val and annotations.is_file():
        listed = dict(line.split()[:2] for line in annotations.read_text().splitlines() if line.strip())
        labels = _labels(folder, [listed[Path(name).name] for name in names])
    else:
        labels = _labels(folder, [name.partition("/")[0] for name in names])
    model = folder / "train" if (folder / "train").is_dir() else inside
    size = read_picture(model / list_pictures(model)[0]).pixels.shape[1::-1]
    pictures = (to_uint8(read_picture(inside / name).pixels) for name in names)
    return np.stack([cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in pictures]), labels


def _texts(folder: Path, part: Part) -> Arrays:
    """The last 200 words of each text, padded at the front."""
    paths = [path for path in sorted((folder / part).glob("[!.]*/[!.]*.txt")) if path.parent.name != "unsup"]
    tokens = np.zeros((len(paths), _WORDS), np.int32)
    for row, path in zip(tokens, paths, strict=True):
        words = re.findall(r"[\w']+", path.read_text("utf-8").lower().replace("<br />", " "))[-_WORDS:]
        row[_WORDS - len(words) :] = [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in words]
    return tokens, _labels(folder, [path.parent.name for path in paths])
