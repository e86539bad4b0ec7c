import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat

from codeformer_evidential.core.errors import InputError, SettingsError
from codeformer_evidential.experiments.classify.config import Experiment
from codeformer_evidential.experiments.classify.data import Split, draw_training, load_data

COLOUR = np.random.default_rng(0).integers(0, 256, (10, 32, 32, 3), np.uint8)
GREY = COLOUR[:, :28, :28, 0]
LABELS = np.repeat(np.arange(2, dtype=np.uint8), 5)
ARRAYS = {"x_train": GREY, "y_train": LABELS, "x_test": GREY, "y_test": LABELS}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def write_idx(folder, suffix=""):
    for part in ("train", "t10k"):
        for kind, array in (("images", GREY), ("labels", LABELS)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            write(folder / f"{part}-{kind}-idx{array.ndim}-ubyte{suffix}", header + array.tobytes())


def write_cifar(folder, names, key):
    planes = COLOUR.transpose(0, 3, 1, 2).reshape(10, -1)
    for name in names:
        write(folder / name, pickle.dumps({"data": planes, key: LABELS.tolist()}, protocol=4))


def write_svhn(folder):
    for part in ("train", "test"):
        arrays = {"X": COLOUR.transpose(1, 2, 3, 0), "y": np.where(LABELS, LABELS, 10)[:, None]}
        savemat(folder / f"{part}_32x32.mat", arrays)


def write_pictures(folder, *patterns):
    for pattern in patterns:
        for number, (picture, label) in enumerate(zip(COLOUR, LABELS, strict=True)):
            path = folder / pattern.format(label=f"n{label}", number=number)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(path)


def write_tiny_imagenet(folder):
    patterns = "train/{label}/images/{number}.png", "val/images/{number}.png", "test/images/{number}.png"
    write_pictures(folder, *patterns)
    lines = (f"{number}.png\tn{label}\t0\t0\t9\t9\n" for number, label in enumerate(LABELS))
    write(folder / "val/val_annotations.txt", "".join(lines).encode())
    write(folder / "train/n0/n0_boxes.txt", b"0.png\t0\t0\t9\t9\n")


CIFAR10 = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
LAYOUTS = [
    ("mnist", lambda root: write_idx(root / "MNIST/raw")),
    ("mnist", write_idx),
    ("mnist", lambda root: np.savez(root / "mnist.npz", **ARRAYS)),
    ("fashion-mnist", lambda root: write_idx(root / "fashion_mnist", ".gz")),
    ("cifar10", lambda root: write_cifar(root / "cifar-10-batches-py", CIFAR10, "labels")),
    (
        "cifar100",
        lambda root: write_cifar(root / "cifar-100-python", ["train", "test", "meta"], "fine_labels"),
    ),
    ("svhn", write_svhn),
    ("tiny-imagenet", lambda root: write_tiny_imagenet(root / "tiny-imagenet-200")),
    (
        "pets",
        lambda root: write_pictures(root / "pets", "train/{label}/{number}.png", "val/{label}/{number}.png"),
    ),
]


@pytest.mark.parametrize(("name", "make"), LAYOUTS)
def test_each_published_layout_gives_its_pixels_and_labels(tmp_path, name, make):
    make(tmp_path)
    data = load_data(Experiment(dataset=name), [tmp_path])
    expected = GREY[:, None] if "mnist" in name else COLOUR.transpose(0, 3, 1, 2)
    for split in (data.train[:10], data.test):
        np.testing.assert_array_equal(split.inputs, expected)
        np.testing.assert_array_equal(split.labels, LABELS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x_test": None}, "x_test"),
        ({"x_train": GREY / 255}, "float64"),
        ({"x_train": GREY.reshape(10, -1)}, r"shape \(10, 784\)"),
        ({"x_test": COLOUR}, "different shapes"),
        ({"y_train": LABELS[:9]}, "10 samples and 9 labels"),
        ({"y_train": LABELS + 0.5}, "whole numbers"),
        ({"y_train": LABELS + 1}, "numbered from 0"),
        ({"y_test": LABELS + 1}, "none missing"),
    ],
)
def test_malformed_arrays_are_refused_with_the_layout(tmp_path, change, cause):
    np.savez(tmp_path / "mnist.npz", **{key: x for key, x in (ARRAYS | change).items() if x is not None})
    with pytest.raises(InputError, match=f"{cause}.*train-images-idx3-ubyte.*mnist.npz with x_train"):
        load_data(Experiment(), [tmp_path])


@pytest.mark.parametrize(("name", "make"), LAYOUTS)
def test_truncated_files_are_refused_with_the_layout(tmp_path, name, make):
    make(tmp_path)
    for path in filter(Path.is_file, list(tmp_path.rglob("*"))):
        path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match=f"^Cannot read the train part .*a folder {name} with"):
        load_data(Experiment(dataset=name), [tmp_path])


def test_a_batch_that_holds_other_objects_is_refused(tmp_path):
    for name in CIFAR10:
        write(tmp_path / name, pickle.dumps(Path("notes")))
    with pytest.raises(InputError, match="which is not an array"):
        load_data(Experiment(dataset="cifar10"), [tmp_path])


def test_one_data_set_is_not_taken_for_its_twin(tmp_path):
    write_idx(tmp_path / "fashion-mnist")
    write_idx(tmp_path / "downloads")
    with pytest.raises(InputError, match=r"^mnist is not in"):
        load_data(Experiment(), [tmp_path / "fashion-mnist"])
    with pytest.raises(InputError, match=r"^mnist is not in"):
        load_data(Experiment(dataset="fashion-mnist", unfamiliar=("mnist",)), [tmp_path / "downloads"])


def test_validation_reads_no_test_part_and_conforms_the_unfamiliar(tmp_path):
    np.savez(tmp_path / "mnist.npz", x_train=GREY, y_train=LABELS)
    np.savez(tmp_path / "red.npz", x_train=np.zeros_like(COLOUR) + np.uint8([90, 0, 0]), y_train=LABELS)
    data = load_data(Experiment(test_on="validation", unfamiliar=("red",)), [tmp_path])
    np.testing.assert_array_equal(data.train.inputs[:, 0], GREY[:8])
    np.testing.assert_array_equal(data.test.inputs[:, 0], GREY[8:])
    np.testing.assert_array_equal(data.unfamiliar["red"], np.full((2, 1, 28, 28), 30))


def test_shots_are_drawn_for_each_class():
    train = Split(torch.arange(10), torch.tensor([0] * 7 + [1] * 3))
    drawn = draw_training(train, 3, None)
    assert drawn.labels.bincount().tolist() == [3, 3]
    assert torch.equal(train.labels[drawn.inputs.unique()], drawn.labels.sort().values)
    with pytest.raises(SettingsError, match="only 3"):
        draw_training(train, 4, None)
