"""Splitting a folder of scans into one file for each print."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ..core.errors import InputError, MissingExtraError, OutputError, SettingsError
from ..core.files import check_writable, sha256_of
from ..core.folders import real_path
from ..faces.detection import Detector
from ..media import read_picture, write_picture
from ..prints.cutting import split_picture
from .discovery import find_inputs
from .naming import folded
from .settings import is_video


def print_name(scan: str, number: int) -> str:
    """In the scan's own format if we write that without loss, and else as a PNG."""
    stem, _, suffix = scan.rpartition(".") if PurePosixPath(scan).suffix else (scan, "", "")
    return f"{stem}_{number:02d}.{suffix.lower() if suffix.lower() in ('tif', 'tiff', 'webp') else 'png'}"


def split_folder(
    source: Path, output: Path, detector: Detector, max_megapixels: float = 400
) -> Iterator[tuple[str, list[Path] | Exception]]:
    """Each scan's name with the files of its prints, or with why it failed. Subfolders are mirrored."""
    if source.is_dir() and real_path(source) == real_path(output):
        raise SettingsError(f"The prints would lie among the scans in {source}. Choose another -o.")
    found = find_inputs(source, output)
    names = [name for name in found.names if not is_video(name)]
    if source.is_dir() and real_path(output).is_relative_to(found.root):
        names = [name for name in names if not (found.root / name).is_relative_to(real_path(output))]
    if not names:
        raise InputError(f"There is no picture in {source}.")
    # `restore` names its results by the stem, so `a.jpg` and `a.tif` must not share one.
    stems = Counter(folded(name.rpartition(".")[0]) for name in names)
    for name in names:
        stem, _, suffix = name.rpartition(".")
        known_as = f"{stem}_{suffix}.{suffix}" if stems[folded(stem)] > 1 else name
        try:
            yield name, _split(found.root / name, known_as, output, detector, max_megapixels)
        except (InputError, MissingExtraError, OutputError) as error:
            yield name, error


def _split(path: Path, name: str, output: Path, detector: Detector, max_megapixels: float) -> list[Path]:
    prints = list(split_picture(read_picture(path, max_megapixels), detector))
    files, purpose = [output / print_name(name, n) for n in range(len(prints))], f"print of {sha256_of(path)}"
    for file in files:
        check_writable(file, purpose, [path])
    for file, picture in zip(files, prints, strict=True):
        write_picture(picture, file, purpose)
    return files
