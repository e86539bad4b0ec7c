"""What a result says of itself."""

from dataclasses import asdict, replace
from pathlib import PurePath

from .. import __version__
from ..media import Provenance
from .results import Result
from .task import Task

_LIMITS = "max_megapixels", "max_faces"
_NETWORKS = "bg_upsampler", "face_parsing"


def marked(result: Result, task: Task, weights_sha256: str) -> Result:
    """With its provenance, which the picture carries only if a network has altered it.

    A mask is only said to exist, and a network is named by its hash, so that no path is published.
    """
    settings = {name: value for name, value in asdict(result.settings).items() if name not in _LIMITS}
    settings |= {name: PurePath(settings[name]).name for name in _NETWORKS}
    settings |= dict([task.mask_path(result.settings)]) | task.recipe(result.settings)
    record = Provenance(
        version=__version__,
        weights_sha256=weights_sha256,
        settings={name: bool(value) if name.endswith("mask") else value for name, value in settings.items()},
        faces=[face.record() for face in result.faces],
        size=result.source.size,
        repairs=result.repairs,
        filled=result.filled,
        summary=result.summary,
    )
    picture, enlarged = result.picture, result.picture.size > result.source.size
    upscaled = settings["bg_upsampler"].startswith("sha256:") or (
        "grain" in result.settings.repairs and enlarged
    )
    if result.repairs or upscaled or not all(face.untouched for face in result.faces):
        picture = replace(picture, metadata=picture.metadata.with_provenance(record))
    return replace(result, picture=picture, provenance=record)
