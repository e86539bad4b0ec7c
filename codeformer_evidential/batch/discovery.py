"""Which files under a path are inputs."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ..core.errors import InputError, SettingsError
from ..core.folders import check_input, real_path, walk
from ..media import PICTURE_SUFFIXES
from ..media.sidecars import sidecars_of
from .layout import FOLDERS, RESERVED, holds_results
from .manifest import hashes_of, records
from .ownership import intact
from .recipes import ENDING, masks_of
from .settings import is_video

_MEANT_AS_RECIPE = re.compile(r"\.restore(\.ya?ml)?(\.txt)?$", re.IGNORECASE)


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

    masks: set[Path] = field(default_factory=set)
    """The real paths of the job's and the recipes'."""

    notes: list[str] = field(default_factory=list)


def find_inputs(path: Path, output: Path, masks: Collection[Path] = ()) -> Found:
    check_input(path)
    own = [real_path(output / name) for name in RESERVED]
    if any(map(real_path(path).is_relative_to, own)):
        raise SettingsError(
            f"{path} is among the results in {output}, and could be overwritten. Choose another -o."
        )
    if not path.is_dir():
        found = Found(real_path(path.parent), [path.name], masks={*masks})
        beside = path.parent.glob(f"{glob.escape(path.stem)}.*")
        _note_recipes(found, [one.name for one in beside if _MEANT_AS_RECIPE.search(one.name)])
        return found
    found, inside = Found(real_path(path), masks={*masks}), tuple(f"{place}{os.sep}" for place in own)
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

    candidates, recipes, others = [], list[str](), list[str]()
    for name, real in walk(path, keep):
        if real is None or _is_input(name):
            candidates.append((name, real))
        else:
            (recipes if _MEANT_AS_RECIPE.search(name) else others).append(name)
    _note_recipes(found, recipes)
    with_recipe = {name.removesuffix(ENDING) for name in recipes}
    found.names = [name for name, real in candidates if real not in found.masks or name in with_recipe]
    if not found.names:
        besides = "".join(
            f", but for {count} among the results in {at}" for at, count in found.left_out.items()
        )
        raise InputError(f"There is no picture or video in {path} or below it{besides}.")
    described = {side for name in found.names for side in sidecars_of(found.root / name)} if others else ()
    found.passed_over.update(
        Path(name).suffix.lower() for name in others if found.root / name not in described
    )
    found.names.sort()
    return found


def _note_recipes(found: Found, names: list[str]) -> None:
    for name in names:
        if name.endswith(ENDING) and os.path.lexists(found.root / name.removesuffix(ENDING)):
            found.masks.update(masks_of(found.root / name))
        else:
            found.notes.append(
                f"{name} was not used: a recipe has its photo's whole name, as in a.jpg{ENDING}."
            )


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
