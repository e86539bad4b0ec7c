"""How the demo is served. Imports neither Gradio nor torch, so that `--help` stays quick."""

import re
from dataclasses import dataclass

from ..core.errors import SettingsError
from ..core.options import check_options, option

PASSWORD_VARIABLE = "CODEFORMER_EVIDENTIAL_PASSWORD"


@dataclass(frozen=True, kw_only=True, slots=True)
class DemoSettings:
    host: str = option(
        "127.0.0.1", "Listen on this address; 0.0.0.0 is all. Any but loopback needs a password."
    )
    port: int | None = option(None, "Default: the first free one from 7860.", low=1, high=65535)
    password: str = option(
        "", f"Serve nothing without it. {PASSWORD_VARIABLE} keeps it out of process lists."
    )
    share: bool = option(
        False, "Also make a public link, through Gradio's servers. Makes a password if none is given."
    )
    keep_minutes: float = option(60, "Delete uploads and results unused for this long.", low=0.01)
    max_upload_mb: int = option(1000, "Refuse a larger file.", low=1)
    # Both are below those of `restore`, because the demo keeps every face's encoding in memory.
    max_megapixels: float = option(100, "Refuse larger photos, and results over four times that.", low=0)
    max_faces: int = option(100, "Refuse a photo with more faces.", low=1)

    def __post_init__(self) -> None:
        check_options(self)
        if not (is_loopback(self.host) or self.password.strip() or self.share):
            raise SettingsError(
                f"--host {self.host} lets other machines in, and needs a password. "
                f"Set {PASSWORD_VARIABLE}, or give --password."
            )


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.[0-9]{1,3}){3}|::1|\[::1\]", host.lower()))
