"""Third-party weights, fetched once into a cache and checked against their hash."""

import os
import shutil
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from .errors import CheckpointError, OutputError, first_line
from .files import atomic_path, sha256_of
from .terminal import say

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
        with atomic_path(self.path) as partial, partial.open("wb") as file:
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
