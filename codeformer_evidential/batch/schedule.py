"""From the inputs and an earlier manifest to what is to be done."""

import json
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from os.path import lexists
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from .discovery import Found
from .entry import Entry
from .layout import Layout
from .manifest import INTERRUPTED, Record, files_of, records
from .naming import Claims, assign_stems


class _Earlier(NamedTuple):
    root: str
    stem: str
    sha256: str | None
    interrupted: bool
    packed: bytes


@dataclass
class Schedule:
    found: Found
    entries: list[Entry]

    roots: dict[tuple[str, str], str | None]
    """The lines that change, by input and root: the folder that it has moved to, or None to drop the line."""

    def updated(self, record: Record) -> Record | None:
        root = self.roots.get((record["input"], record["root"]), record["root"])
        return None if root is None else record | {"root": root}


def schedule(found: Found, output: Path, layout: Layout) -> Schedule:
    claims, lines, roots = Claims(layout), defaultdict(list), dict[tuple[str, str], str | None]()
    for record in records(output):
        (name, root), files = (record["input"], record["root"]), files_of(record)
        claims.add_earlier((name, root), record["stem"], files)
        interrupted = record["error"] == INTERRUPTED or "started" in record
        packed = zlib.compress(json.dumps(record).encode(), 1)
        lines[name].append(_Earlier(root, record["stem"], record["input_sha256"], interrupted, packed))
        # A failure that left nothing goes when its input does.
        if not files and not lexists(Path(root, name)):
            roots[name, root] = None
    entries, root = [Entry(root=found.root, name=name) for name in found.names], str(found.root)
    earlier = {one.name: line for one in entries if (line := _same_input(one, lines.get(one.name, [])))}
    roots |= {(name, line.root): root for name, line in earlier.items() if line.root != root}
    owners = {name: (name, earlier[name].root if name in earlier else root) for name in found.names}
    stems = assign_stems(owners, {name: line.stem for name, line in earlier.items()}, claims)
    for entry in entries:
        entry.stem, entry.packed = (
            stems[entry.name],
            earlier[entry.name].packed if entry.name in earlier else b"",
        )
    # If one of them is what ended the last run, by filling the memory say, the others still get done.
    entries.sort(key=lambda entry: entry.name in earlier and earlier[entry.name].interrupted)
    return Schedule(found, entries, roots)


def _same_input(entry: Entry, namesakes: list[_Earlier]) -> _Earlier | None:
    """In the same place, or moved with its content unchanged. Another folder's `001.jpg` is another photo."""
    here = [line for line in namesakes if line.root == str(entry.root)]
    with suppress(InputError):
        return next(iter(here or [line for line in namesakes if line.sha256 == entry.sha256]), None)
    return None
