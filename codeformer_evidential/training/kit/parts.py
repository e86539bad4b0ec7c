"""A file in parts of a given size, with an index that names each part's SHA-256.

This module is also a kit's `run.py`: it checks and unpacks the parts beside it, and starts the run. So all
but `split` needs the standard library alone, and the kit's index names the function that runs.
"""

import argparse
import hashlib
import json
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any
from uuid import uuid4

FORMAT_VERSION = 1
KIT_INDEX, RESULT_INDEX = "kit.json", "result.json"
INDEX_PURPOSE = "index of parts"
MEBIBYTE = 2**20


class PartsError(Exception):
    pass


def split(source: IO[bytes], index: Path, size: int, **more: Any) -> list[str]:
    """The parts that `index` named before stay whole until it names the new ones."""
    from ...core.files import PRIVATE, remove_file, write_file

    stem, parts = f"{index.stem}-{uuid4().hex[:8]}", dict[str, str]()
    while data := source.read(size):
        name = f"{stem}.{len(parts) + 1:03d}"
        write_file(index.with_name(name), data, PRIVATE)
        parts[name] = hashlib.sha256(data).hexdigest()
    values = {"format_version": FORMAT_VERSION, "id": stem, "parts": parts} | more
    write_file(index, json.dumps(values).encode(), INDEX_PURPOSE, aside=True)
    for path in index.parent.glob(f"{index.stem}-{'[0-9a-f]' * 8}.[0-9][0-9][0-9]*"):
        if path.name not in parts:
            remove_file(path, PRIVATE)
    return list(parts)


def read_index(index: Path) -> dict[str, Any]:
    try:
        values = json.loads(index.read_bytes())
        if values["format_version"] > FORMAT_VERSION:
            raise PartsError(f"{index} is from a later release. Upgrade codeformer-evidential.")
        return values | {"id": Path(values["id"]).name, "parts": dict(values["parts"])}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise PartsError(f"{index} is missing or damaged. Copy it again.") from error


def join(index: Path, target: IO[bytes]) -> None:
    """Every part that is missing or damaged is named at once, so that one more transfer mends all."""
    faults = []
    for name, sha256 in read_index(index)["parts"].items():
        if not (path := index.parent / Path(name).name).is_file():
            faults.append(f"{name} is missing")
        elif hashlib.sha256(data := path.read_bytes()).hexdigest() != sha256:
            faults.append(f"{name} is damaged")
        else:
            target.write(data)
    if faults:
        raise PartsError(
            f"In {index.parent}, {' and '.join(faults)}. Copy {'them' if faults[1:] else 'it'} again."
        )


def unpack(index: Path, work: Path) -> Path:
    """Once: a later call finds the folder, and needs no part."""
    folder = work / read_index(index)["id"]
    if not folder.is_dir():
        work.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=work) as whole:
            join(index, whole)
            zipfile.ZipFile(whole).extractall(partial := work / f"{folder.name}-partial")
        partial.rename(folder)
    return folder


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and a million")
    return number


def main() -> int:
    started, here = time.time(), Path(__file__).resolve().parent
    parser = argparse.ArgumentParser(description="Train, calibrate and evaluate. The same command resumes.")
    parser.add_argument(
        "--minutes", required=True, type=positive, help="For everything, resumed runs included."
    )
    parser.add_argument("-o", "--output", required=True, type=Path, help="Gets the latest model, in parts.")
    parser.add_argument("--part-size", type=positive, default=15, help="In MiB. Default: 15.")
    parser.add_argument(
        "--work", type=Path, default=here, help="Where to unpack and train. Default: beside this file."
    )
    parser.add_argument("--device", default="cuda", help="Default: cuda.")
    arguments = parser.parse_args()
    try:
        folder = unpack(here / KIT_INDEX, arguments.work.resolve())
    except (PartsError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    sys.path.insert(0, str(folder))
    return resolve_name(read_index(here / KIT_INDEX)["entry"])(folder, arguments, started)


if __name__ == "__main__":
    sys.exit(main())
