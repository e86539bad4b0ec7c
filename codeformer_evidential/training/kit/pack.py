"""All that a run needs, as one archive in parts."""

import io
import json
import tempfile
from dataclasses import asdict, replace
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import torch
from PIL import Image

from ...core.console import Track, say
from ...core.errors import InputError, OutputError, SettingsError
from ...core.files import check_writable, shipped, write_file
from ...core.folders import check_outside
from ...core.weights import MODEL_FILE
from ...evaluation.perceptual import lpips_network
from ...models import resolve_weights
from ..assembly import TEACHER_FILE, Sources, build_stage
from ..backbones import BACKBONES, backbone_file
from ..calibration.split import MOST_BOUNDING
from ..config import Config
from ..data import FaceDataset
from ..losses import VGG_FILE
from . import parts, supervisor
from .jobs import fewest_bounding_faces

_LAUNCHER = "kit launcher"


def pack(
    config: Config, sources: Sources, lpips: Path | None, output: Path, size: int, quality: int, track: Track
) -> list[str]:
    """The parts' names. Whatever would stop the run there stops this."""
    assert sources.init and sources.validation
    if config.stage == 1:
        raise SettingsError("A kit makes a restorer, so its config must be of stage 2 or 3.")
    check_outside(output, sources.data, sources.validation)
    index, launcher = output / parts.KIT_INDEX, output / "run.py"
    try:
        parts.read_index(index)
    except parts.PartsError:  # No kit is there yet.
        check_writable(index, parts.INDEX_PURPOSE)
        check_writable(launcher, _LAUNCHER)
    # VGG-16 is checked as it is packed, from `lpips`.
    plain = replace(config, picture=replace(config.picture, lpips=0, vgg=0), best_by="psnr")
    build_stage(plain, sources, sources.start(), torch.device("cpu"))
    try:
        with tempfile.TemporaryFile() as whole:
            with ZipFile(whole, "w", strict_timestamps=False) as archive:
                archive.writestr("config.json", json.dumps(asdict(config), indent=1))
                _add_networks(archive, config, sources, lpips)
                _add_faces(archive, sources.data, sources.validation, quality, track)
            whole.seek(0)
            names = parts.split(whole, index, size, entry=f"{supervisor.__name__}:main")
    except OSError as error:
        raise OutputError(f"Cannot pack into {output}: {error}.") from error
    write_file(launcher, Path(parts.__file__).read_bytes(), _LAUNCHER, aside=True)
    return names


def _add_folder(archive: ZipFile, folder: Path, name: str) -> None:
    for path in sorted(folder.rglob("*")):
        inside = f"{name}/{path.relative_to(folder).as_posix()}"
        if path.is_file() and path.suffix != ".pyc" and inside not in archive.namelist():
            archive.write(path, inside)


def _add_networks(archive: ZipFile, config: Config, sources: Sources, lpips: Path | None) -> None:
    _add_folder(archive, Path(__file__).parents[2], "codeformer_evidential")
    _add_folder(archive, shipped("weights"), "codeformer_evidential/weights")
    if sources.init and sources.init != resolve_weights("bundled"):
        archive.write(sources.init, f"start/{MODEL_FILE}")
        if (teacher := sources.init.with_name(TEACHER_FILE)).is_file():
            archive.write(teacher, f"start/{TEACHER_FILE}")
    for name, (repository, _) in BACKBONES.items():
        if getattr(config.picture, name):
            inside = f"backbones/{repository.partition('/')[2]}/{MODEL_FILE}"
            archive.write(backbone_file(name, sources.backbones), inside)
    if lpips or config.picture.lpips or config.picture.vgg:
        # The convolutions are a ninth of torchvision's file. The `lpips` package is pure Python.
        layers = lpips_network(lpips).get_submodule("net").state_dict()
        torch.save({f"features.{x.partition('.')[2]}": layers[x] for x in layers}, stored := io.BytesIO())
        archive.writestr(f"backbones/{VGG_FILE}", stored.getvalue())
        _add_folder(archive, Path(getattr(find_spec("lpips"), "origin", "")).parent, "lpips")


def _add_faces(archive: ZipFile, data: Path, validation: Path, quality: int, track: Track) -> None:
    """As WebP. A picture that is in both folders is held out."""
    training, held_out, seen = FaceDataset(data), FaceDataset(validation), set[bytes]()
    training.leave_out(validation)
    fewest = fewest_bounding_faces()
    for name, faces, least, most in (
        ("validation", held_out, fewest, MOST_BOUNDING),
        ("faces", training, 1, None),
    ):
        count = 0
        for _, face in faces.usable(track(faces.names[:most], f"Packing {faces.folder}")):
            pixels = face.pixels[0].permute(1, 2, 0).numpy()
            if (key := sha256(pixels.tobytes()).digest()) not in seen:
                seen.add(key)
                Image.fromarray(pixels).save(
                    file := io.BytesIO(), "WEBP", quality=quality, lossless=quality == 100
                )
                archive.writestr(f"{name}/{count:06d}.webp", file.getvalue())
                count += 1
        for skipped, reason in faces.skipped.items():
            say(f"Skipped {skipped}: {reason}")
        if count < least:
            raise InputError(
                f"{faces.folder} has {count} different faces of its own, but a kit needs {least}."
            )
        say(f"Faces packed from {faces.folder}: {count}.")
