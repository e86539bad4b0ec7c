"""Which files under a path are inputs."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ..core.errors import InputError, SettingsError
from ..core.folders import real_path, walk
from ..media import PICTURE_SUFFIXES
from .layout import FOLDERS, RESERVED, holds_results
from .manifest import hashes_of, records
from .ownership import intact
from .settings import is_video


@dataclass(slots=True)
class Found:
    root: Path
    """The input folder, or the folder of a single input."""

    names: list[str] = field(default_factory=list)
    """Relative POSIX paths. A folder that cannot be listed is among them, so that it is reported."""

    passed_over: Counter[str] = field(default_factory=Counter)
    """Other files, by extension."""

    left_out: dict[str, int] = field(default_factory=dict)
    """By folder: the pictures and videos that lie among some run's results, and are not that run's."""


def check_input(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {(error.strerror or 'it is missing').lower()}.") from error


def find_inputs(path: Path, output: Path, *masks: str) -> Found:
    check_input(path)
    own = [real_path(output / name) for name in RESERVED]
    if any(map(real_path(path).is_relative_to, own)):
        raise SettingsError(
            f"{path} is among the results in {output}, and could be overwritten. Choose another -o."
        )
    if not path.is_dir():
        return Found(real_path(path.parent), [path.name])
    found, inside = Found(real_path(path)), tuple(f"{place}{os.sep}" for place in own)
    is_output, owned_in = cache(_is_output), cache(_owned_in)

    def keep(entry: Path, real: Path) -> bool:
        if entry.name in RESERVED and is_output(entry.parent):
            strays = _strays(entry, owned_in(entry.parent)) if entry.name in FOLDERS else 0
            found.left_out |= {str(entry): strays} if strays else {}
            return False
        if f"{real}{os.sep}".startswith(inside):
            if holds_results(output):
                return False
            raise SettingsError(f"{entry} is among the inputs, and could be overwritten. Choose another -o.")
        # A video's result lies outside our own subfolders, where the user's may have taken its place.
        for folder in filter(is_output, real.parents if real.suffix == ".mp4" else ()):
            hashes = owned_in(folder).get(real.relative_to(folder).as_posix())
            if hashes is not None and (not hashes or any(intact(str(real), one) for one in hashes)):
                return False
        return True

    mask_files, sidecars = {real_path(Path(mask)) for mask in masks if mask}, []
    for name, real in walk(path, keep):
        if real is None or (_is_input(name) and real not in mask_files):
            found.names.append(name)
        elif (extension := Path(name).suffix.lower()) == ".xmp":
            sidecars.append(name[:-4])
        else:
            found.passed_over[extension] += 1
    if not found.names:
        besides = "".join(
            f", but for {count} among the results in {at}" for at, count in found.left_out.items()
        )
        raise InputError(f"There is no picture or video in {path} or below it{besides}.")
    described = {base for name in found.names for base in (name, name.rpartition(".")[0])} if sidecars else ()
    found.passed_over.update(".xmp" for base in sidecars if base not in described)
    found.names.sort()
    return found


def _is_input(name: str) -> bool:
    return Path(name).suffix.lower() in PICTURE_SUFFIXES or is_video(name)


def _is_output(folder: Path) -> bool:
    with suppress(OSError):
        return holds_results(folder)
    return False


def _owned_in(results: Path) -> dict[str, list[str]]:
    """Only a video's hashes are needed."""
    # Damage to the manifest that matters, the output folder's, is reported when the job reads it.
    with suppress(InputError):
        return {
            file: hashes if file.endswith(".mp4") else []
            for record in records(results)
            for file, hashes in hashes_of(record).items()
        }
    return {}


def _strays(folder: Path, owned: dict[str, list[str]]) -> int:
    names = (f"{folder.name}/{name}" for name, real in walk(folder) if real)
    return sum(name not in owned and _is_input(name) for name in names)
