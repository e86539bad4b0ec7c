"""Clean faces with their damaged copies, read from folders or made with a seed."""

import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError, MissingExtraError
from ..core.folders import walk
from ..core.tensors import to_batch
from ..media import PICTURE_SUFFIXES, read_picture
from ..media.picture import aligned_crop
from .degradation import degraded_pair
from .toning import tone


def list_pictures(folder: Path) -> list[str]:
    """Relative names, sorted, from subfolders too."""
    if not folder.is_dir():
        raise InputError(f"The folder {folder} does not exist.")
    names = sorted(
        name for name, real in walk(folder) if real and Path(name).suffix.lower() in PICTURE_SUFFIXES
    )
    if not names:
        raise InputError(f"The folder {folder} holds no pictures.")
    return names


def list_faces(folder: Path) -> list[Path]:
    return [folder / name for name in list_pictures(folder)]


def pair_up(clean: Path, degraded: Path) -> list[tuple[Path, Path]]:
    """Each damaged face after the clean one that has its name, whatever their extensions."""
    originals, copies = _by_stem(clean), _by_stem(degraded)
    if orphans := sorted(copies.keys() - originals.keys()):
        raise InputError(f"{copies[orphans[0]]} has no clean face of its name in {clean}.")
    return [(originals[stem], copy) for stem, copy in copies.items()]


def _by_stem(folder: Path) -> dict[Path, Path]:
    paths: dict[Path, Path] = {}
    for path in list_faces(folder):
        if (other := paths.setdefault(path.relative_to(folder).with_suffix(""), path)) != path:
            raise InputError(f"{other} and {path.name} have the same name, so they cannot be paired.")
    return paths


def read_face(path: Path) -> np.ndarray:
    """(512, 512, 3) uint8, resized as `restore --has-aligned` does."""
    try:
        return aligned_crop(read_picture(path))
    except (InputError, MissingExtraError) as error:
        raise InputError(f"{path}: {error}") from error


def seed_of(*keys: int | str) -> int:
    """A face's damage then depends on its own name, and not on what else is in the folder."""
    return zlib.crc32(ascii(keys).encode())


def damaged_pair(face: np.ndarray, kind: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The damaged face, and its target: `face`, in the tone that fading or exposure may have given both."""
    crop, target = degraded_pair(to_batch([face]), kind, torch.Generator().manual_seed(seed))
    return _pixels(crop), _pixels(target)


def damaged(face: np.ndarray, kind: str, seed: int) -> np.ndarray:
    return damaged_pair(face, kind, seed)[0]


def toned(face: np.ndarray, seed: int) -> np.ndarray:
    """As a grey or a sepia print."""
    return _pixels(tone(to_batch([face]), 1.0, torch.Generator().manual_seed(seed)))


def _pixels(batch: Tensor) -> np.ndarray:
    return ((batch[0] + 1) * 127.5).round().byte().permute(1, 2, 0).contiguous().numpy()
