"""What a face network is used for: restoring, inpainting or colouring."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from ..faces.alignment import BORDER, beyond_photo
from ..media import Picture
from ..risk.draft import Draft
from ..runtime import Decoded, Decoding, Runtime
from .plan import AlignedFace, Plan, aligned
from .results import Patch
from .settings import Settings


class Task(ABC):
    """How a crop is prepared, finished and pasted. The pipeline calls these in the order written."""

    takes_video = False

    as_codeformer = False
    """Faces are aligned and bordered as CodeFormer does it, which other people's weights expect."""

    def mask_path(self, settings: Settings) -> tuple[str, str]:
        """What its mask is called in a manifest, and that mask, if there is one."""
        return "protect_mask", settings.protect_mask

    @abstractmethod
    def recipe(self, settings: Settings) -> dict[str, Any]:
        """JSON values that decide its result, beyond the text of `settings`."""

    def open(self, plan: Plan) -> Plan:
        """Settle what must be known before faces are sought."""
        return plan

    def searched(self, plan: Plan) -> Picture:
        """What the detector is shown."""
        return plan.picture

    def align(self, plan: Plan) -> Plan:
        return aligned(plan, self.as_codeformer)

    def mend(self, plan: Plan, face: AlignedFace, runtime: Runtime) -> AlignedFace:
        """Settle what is to be done about the face's fills."""
        return face

    def prepare(self, plan: Plan, face: AlignedFace) -> np.ndarray:
        """The network's input."""
        return self.bordered(plan, face, face.crop, BORDER)

    @abstractmethod
    def finish(self, plan: Plan, face: AlignedFace, decoded: Decoded) -> Draft: ...

    @abstractmethod
    def paste(self, plan: Plan, patches: Sequence[Patch]) -> Picture: ...

    def bordered(self, plan: Plan, face: AlignedFace, pixels: np.ndarray, border: Any) -> np.ndarray:
        if not self.as_codeformer or plan.settings.has_aligned:
            return pixels
        return np.where(beyond_photo(face.to_crop, plan.picture.size), border, pixels)


def decoding_of(resolved: Settings) -> Decoding:
    return Decoding(**{each.name: getattr(resolved, each.name) for each in fields(Decoding)})


def drafted(plan: Plan, face: AlignedFace, decoded: Decoded, **values: Any) -> Draft:
    """`values` are the fields that differ from task to task."""
    decoding = decoding_of(plan.settings.for_face(face.number))
    shared: dict[str, Any] = {"crop": face.crop, "filled": face.filled, "signals": decoded.signals}
    return Draft(fidelity=decoding.fidelity_weight, top_t=decoding.top_t, **shared, **values)
