"""Other people's face restorers, such as GFPGAN and RestoreFormer, as spandrel reads them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..core.devices import choose_device, device_lock, running_on
from ..core.errors import CheckpointError, SettingsError, require_extra
from ..core.files import sha256_of
from ..core.tensors import to_batch, to_pixels
from ..core.weights import tensors_in
from .base import Decoded, Decoding, ModelInfo, Runtime


class SpandrelRuntime(Runtime):
    """These networks have no `w`, no opinions and no calibration, so they give pixels alone."""

    def __init__(self, path: Path, device: str, precision: str) -> None:
        require_extra(f"{path} is not a CodeFormer checkpoint. Reading another kind", "upscale", "spandrel")
        import spandrel

        with tensors_in(path, "a CodeFormer checkpoint, or a face restorer that spandrel knows") as tensors:
            model = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(tensors))
        if model.purpose != "FaceSR":
            raise CheckpointError(f"{path} is a {model.architecture.name}, which does not restore faces.")
        if precision not in ("auto", "float32"):
            raise SettingsError(f"{path} is a {model.architecture.name}, which runs in float32 only.")
        self.device = choose_device(device)
        self.info = ModelInfo(sha256=sha256_of(path), as_codeformer=True)
        self.description = f"{self.device}, float32, {model.architecture.name}"
        # Both were trained on [−1, 1]. Spandrel's own call gives GFPGAN [0, 1], and new noise each time.
        self._network = model.model.float().to(self.device).eval()
        self._options = {"randomize_noise": False} if model.architecture.id == "GFPGAN" else {}
        self._lock = device_lock(self.device)

    def run(self, crops: Sequence[np.ndarray], decoding: Decoding) -> Iterator[Decoded]:
        for crop in crops:
            with self._lock, running_on(self.device):
                (face,) = to_pixels(self._network(to_batch([crop], self.device), **self._options)[0])
            yield Decoded(face)
