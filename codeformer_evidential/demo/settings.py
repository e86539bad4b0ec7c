"""How the demo is served. Imports neither Gradio nor torch, so that `--help` stays quick."""

from dataclasses import dataclass

from ..core.options import check_options, option


@dataclass(frozen=True, kw_only=True, slots=True)
class DemoSettings:
    port: int | None = option(None, "On 127.0.0.1. Default: the first free one from 7860.", low=1, high=65535)
    share: bool = option(False, "Also make a public link, through Gradio's servers. It has no password.")
    keep_minutes: float = option(60, "Delete uploads and results unused for this long.", low=0.01)
    max_upload_mb: int = option(1000, "Refuse a larger file.", low=1)
    # Both are below those of `restore`, because the demo keeps every face's encoding in memory.
    max_megapixels: float = option(100, "Refuse larger photos, and results over four times that.", low=0)
    max_faces: int = option(100, "Refuse a photo with more faces.", low=1)

    def __post_init__(self) -> None:
        check_options(self)
