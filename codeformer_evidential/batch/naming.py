"""A stem for each input, such that no two inputs ever share an output file."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath

from .layout import EXTENSIONS, RESERVED, Layout
from .settings import is_video

_NAME_BYTES = 255


def folded(name: str) -> str:
    """Equal for two names that macOS or Windows would take for one."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


class Claims:
    """Which stems belong to which inputs."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._owners: dict[str, set[Hashable]] = defaultdict(set)

    def add_earlier(self, owner: Hashable, stem: str, files: Sequence[str]) -> None:
        """An earlier run may have had another layout: its `a_00` is this run's first face of `a`."""
        for taken in {stem, *filter(None, map(self.layout.stem_behind, files))}:
            self._owners[folded(taken)].add(owner)

    def take(self, owner: Hashable, stem: str) -> bool:
        owners = self._owners[folded(stem)]
        if owners <= {owner}:
            owners.add(owner)
        return owners == {owner}


def assign_stems(
    owners: Mapping[str, Hashable], earlier: Mapping[str, str], claims: Claims
) -> dict[str, str]:
    """By input name. An input keeps its `earlier` stem, else gets its own name, else that with its type."""
    stems = {
        name: stem
        for name, stem in earlier.items()
        if not _intrudes(name, stem) and claims.take(owners[name], stem)
    }
    # All plain names first, so that the stand-in for `a.png` cannot displace a real `a_png.jpg`.
    for name in sorted(owners.keys() - stems.keys()):
        if claims.take(owners[name], plain := next(_candidates(name, claims.layout))):
            stems[name] = plain
    for name in sorted(owners.keys() - stems.keys()):
        stems[name] = next(
            stem for stem in _candidates(name, claims.layout) if claims.take(owners[name], stem)
        )
    return stems


def stand_ins(file: str) -> Iterator[str]:
    """`file`, and then names for when a file of the user's has that one. No stem gives them by chance."""
    yield file
    path = PurePosixPath(file)
    for attempt in count():
        ending = f"_new-{hashlib.sha256(os.fsencode(f'{attempt}{file}')).hexdigest()[:6]}{path.suffix}"
        yield str(path.with_name(_fitted(path.stem, _NAME_BYTES - len(ending)) + ending))


def _intrudes(name: str, stem: str) -> bool:
    """A video's result lies at the top of the output folder, beside the folders of the others."""
    top, slash, _ = stem.partition("/")
    return bool(slash) and folded(top) in RESERVED and is_video(name)


def _candidates(name: str, layout: Layout) -> Iterator[str]:
    path = PurePosixPath(name)
    # A folder called `a.png` would stand in the way of the result of `a.jpg`.
    folders = [
        _fitted(f"{part}_", _NAME_BYTES) if part.lower().endswith(EXTENSIONS) else part
        for part in path.parts[:-1]
    ]
    if _intrudes(name, name):
        folders[0] += "_"
    room = _NAME_BYTES - len(os.fsencode(layout.longest_addition))
    typed = f"{path.stem}_{path.suffix[1:].lower()}"
    for attempt in count():
        stem = (path.stem, typed)[attempt] if attempt < 2 else f"{typed}_{attempt}"
        yield "/".join([*folders, _fitted(stem, room)])


def _fitted(name: str, room: int) -> str:
    encoded = os.fsencode(name)
    if len(encoded) <= room:
        return name
    return f"{encoded[: room - 9].decode(errors='ignore')}~{hashlib.sha256(encoded).hexdigest()[:8]}"
