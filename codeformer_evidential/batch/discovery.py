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
from .layout import FOLDERS, MANIFEST, REPORT, holds_results
from .manifest import videos_in
from .settings import is_video

_RESULTS = *FOLDERS, MANIFEST, REPORT


@dataclass(slots=True)
class Found:
    root: Path
    """The input folder, or the folder of a single input."""

    names: list[str] = field(default_factory=list)
    """Relative POSIX paths. A folder that cannot be listed is among them, so that it is reported."""

    passed_over: Counter[str] = field(default_factory=Counter)
    """Other files, by extension."""


def check_input(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {(error.strerror or 'it is missing').lower()}.") from error


def find_inputs(path: Path, output: Path, mask: str = "") -> Found:
    check_input(path)
    own = [real_path(output / name) for name in _RESULTS]
    if any(map(real_path(path).is_relative_to, own)):
        raise SettingsError(
            f"{path} is among the results in {output}, and could be overwritten. Choose another -o."
        )
    if not path.is_dir():
        return Found(real_path(path.parent), [path.name])
    found, results, inside = (
        Found(real_path(path)),
        _videos(real_path(output)),
        tuple(f"{p}{os.sep}" for p in own),
    )

    @cache
    def note_results(folder: Path) -> None:
        with suppress(OSError):
            if holds_results(folder):
                results.update(_videos(folder), (folder / name for name in _RESULTS))

    def keep(entry: Path, real: Path) -> bool:
        note_results(entry.parent)
        ours = f"{real}{os.sep}".startswith(inside)
        if ours and entry not in results and not holds_results(output):
            raise SettingsError(f"{entry} is among the inputs, and could be overwritten. Choose another -o.")
        return not ours and entry not in results

    mask_file = mask and real_path(Path(mask))
    for name, real in walk(path, keep):
        extension = Path(name).suffix.lower()
        if real is None or ((extension in PICTURE_SUFFIXES or is_video(name)) and real != mask_file):
            found.names.append(name)
        else:
            found.passed_over[extension] += 1
    if not found.names:
        raise InputError(f"There is no picture or video in {path} or below it.")
    found.names.sort()
    return found


def _videos(results: Path) -> set[Path]:
    # Damage to the manifest that matters, the output folder's, is reported when the job reads it.
    with suppress(InputError):
        return videos_in(results)
    return set()
