"""Where weights come from: the package, a file, or a release that is downloaded once and checked."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import torch
from safetensors.torch import load_file
from torch import Tensor

from .console import say
from .errors import CheckpointError, OutputError, SettingsError, first_line, require_extra
from .files import PRIVATE, new_file, sha256_of, shipped

CACHE_VARIABLE = "CODEFORMER_EVIDENTIAL_CACHE"


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or "~/.cache/codeformer-evidential").expanduser()


@dataclass(frozen=True, slots=True)
class Download:
    url: str
    sha256: str

    @property
    def path(self) -> Path:
        return cache_folder() / self.url.rpartition("/")[2]

    def fetch(self) -> Path:
        """The cached file, downloaded first if it is absent."""
        if not self.path.exists():
            try:
                self._download()
            except OutputError as error:
                raise OutputError(f"{error} Set {CACHE_VARIABLE} to a folder that can be written.") from error
        elif sha256_of(self.path) != self.sha256:
            raise CheckpointError(f"{self.path} is damaged (wrong SHA-256). Delete it to download it again.")
        return self.path

    def _download(self) -> None:
        remedy = f"Get it another way and save it as {self.path}."
        with new_file(self.path, PRIVATE) as partial, partial.open("wb") as file:
            try:
                with urlopen(self.url, timeout=30) as response:
                    say(f"Downloading {self.url}", stderr=True)
                    shutil.copyfileobj(response, file)
            except (OSError, HTTPException) as error:
                raise CheckpointError(
                    f"Cannot download {self.url} ({first_line(error)}). {remedy}"
                ) from error
            file.flush()
            if sha256_of(partial) != self.sha256:
                raise CheckpointError(
                    f"The download of {self.url} is incomplete or altered (wrong SHA-256). {remedy}"
                )


MODEL_FILE = "model.safetensors"
RELEASES = "https://github.com/sczhou/CodeFormer/releases/download/v0.1.0/"


_HUB = "hf:", "https://huggingface.co/"
_HUB_ADDRESS = (
    r"(hf:(//)?|https://huggingface\.co/)(?P<repo>[\w.-]+/[\w.-]+)"
    r"((@|/blob/|/resolve/|/tree/)(?P<revision>[^/]+))?(/(?P<file>.*))?"
)

_FACEXLIB = "https://github.com/xinntao/facexlib/releases/download/"

RELEASED = {
    "codeformer": Download(
        RELEASES + "codeformer.pth", "1009e537e0c2a07d4cabce6355f53cb66767cd4b4297ec7a4a64ca4b8a5684b7"
    ),
    "realesrgan": Download(
        "https://github.com/xinntao/Real-ESRGAN/releases/download/v0.2.1/RealESRGAN_x2plus.pth",
        "49fafd45f8fd7aa8d31ab2a22d14d91b536c34494a5cfe31eb5d89c2fa266abb",
    ),
    "retinaface_resnet50": Download(
        _FACEXLIB + "v0.1.0/detection_Resnet50_Final.pth",
        "6d1de9c2944f2ccddca5f5e010ea5ae64a39845a86311af6fdf30841b0a5a16d",
    ),
    "retinaface_mobile0.25": Download(
        _FACEXLIB + "v0.1.0/detection_mobilenet0.25_Final.pth",
        "2979b33ffafda5d74b6948cd7a5b9a7a62f62b949cef24e95fd15d2883a65220",
    ),
    "parsenet": Download(
        _FACEXLIB + "v0.2.2/parsing_parsenet.pth",
        "3d558d8d0e42c20224f13cf5a29c79eba2d59913419f945545d8cf7b72920de2",
    ),
}


def resolve_weights(weights: str | Path = "bundled") -> Path:
    """The file for `bundled`, `codeformer`, a path, or a training run's output folder."""
    if weights == "bundled":
        return shipped("weights") / MODEL_FILE
    if weights == "codeformer":
        return RELEASED["codeformer"].fetch()
    if isinstance(weights, str) and weights.startswith(_HUB):
        return _from_hub(weights)
    path = Path(weights).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise CheckpointError(
            f"The weights file {path} does not exist. Give a file, bundled, codeformer or hf://OWNER/REPO."
        )
    return path


def _from_hub(address: str) -> Path:
    """`hf://OWNER/REPO[@REVISION][/FILE]`, or the address of that repository or file in a browser."""
    found = re.fullmatch(_HUB_ADDRESS, address.partition("?")[0])
    if not found:
        raise SettingsError(f"weights is {address!r}, but must be hf://OWNER/REPO[@REVISION][/FILE].")
    require_extra("Weights from Hugging Face", "hub", "huggingface_hub")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(found["repo"], found["file"] or MODEL_FILE, revision=found["revision"]))
    except Exception as error:  # Its errors share no base with those of the HTTP library under it.
        raise CheckpointError(
            f"Cannot get {address} ({first_line(error)}). "
            "Check the repository's and the file's names, or run `hf auth login` for a private repository."
        ) from error


def require_facexlib(feature: str) -> None:
    """Its own dependencies would put the GUI build of OpenCV over the headless one."""
    how = "pip install torchvision, then pip install --no-deps facexlib"
    require_extra(feature, "facexlib", "facexlib", "torchvision", how=how)


def check_choice(setting: str, choice: str, released: str) -> None:
    if choice.lower() != released and not Path(choice).expanduser().is_file():
        raise SettingsError(f"{setting} is {choice!r}, but must be none, {released} or an existing file.")


def file_of(choice: str) -> Path:
    """A name in `RELEASED`, which is downloaded once, or a path."""
    return RELEASED[choice.lower()].fetch() if choice.lower() in RELEASED else Path(choice).expanduser()


@contextmanager
def tensors_in(path: Path, kind: str) -> Iterator[dict[str, Tensor]]:
    """Runs no code from the file. What goes wrong in the block is taken to mean that it is not `kind`."""
    try:
        safe = path.suffix.lower() == ".safetensors"
        stored = load_file(path) if safe else torch.load(path, map_location="cpu", weights_only=True)
        yield {name.removeprefix("module."): tensor for name, tensor in stored.items()}
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        raise CheckpointError(f"{path} is damaged or is not {kind} ({type(error).__name__}).") from error
