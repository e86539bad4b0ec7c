"""What a result says of itself."""

from dataclasses import asdict, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from .. import __version__
from ..media import Picture, Provenance
from .plan import Plan
from .results import Result

if TYPE_CHECKING:
    from .pipeline import Pipeline

_LIMITS = "max_megapixels", "max_faces"
_NETWORKS = "bg_upsampler", "face_parsing"


def provenance_of(pipeline: "Pipeline", result: Result) -> Provenance:
    """A mask is only said to exist, and a network is named by its hash, so that no path is published."""
    settings = {name: value for name, value in asdict(result.settings).items() if name not in _LIMITS}
    settings |= {name: PurePath(settings[name]).name for name in _NETWORKS}
    settings |= dict([pipeline.task.mask_path(result.settings)]) | pipeline.task.recipe(result.settings)
    return Provenance(
        version=__version__,
        weights_sha256=pipeline.model.sha256,
        settings={name: bool(value) if name.endswith("mask") else value for name, value in settings.items()},
        faces=[face.record() for face in result.faces],
        size=result.source.size,
    )


def marked(pipeline: "Pipeline", plan: Plan, result: Result) -> Result:
    """With its provenance, if a face, a repair or an upscaling network has altered it."""
    record = replace(provenance_of(pipeline, result), repairs=list(plan.repairs))
    upscaled = record.settings["bg_upsampler"].startswith("sha256:")
    if plan.repairs or upscaled or not all(face.untouched for face in result.faces):
        return replace(result, picture=with_provenance(result.picture, record))
    return result


def with_provenance(picture: Picture, record: Provenance) -> Picture:
    return replace(picture, metadata=picture.metadata.with_provenance(record))
