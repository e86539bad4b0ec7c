"""Real-ESRGAN, or any upscaler that spandrel knows, in tiles that leave no seam."""

from itertools import product

import cv2
import numpy as np
import torch

from ..core.devices import device_lock, running_on
from ..core.errors import CheckpointError, RestorationError, require_extra
from ..core.files import sha256_of
from ..core.weights import check_choice, file_of, tensors_in
from ..media.picture import resize

_CONTEXT = 32
"""Input pixels round a tile that the network sees, and whose results are dropped."""

_OVERLAP = 16
"""Input pixels over which a tile fades into those above it and to its left."""

# Networks that fold pixels into channels, or attend in windows, depend on where their grid starts.
_GRID = 16


class Upscaler:
    def __init__(self, choice: str, device: torch.device) -> None:
        check_choice("bg_upsampler", choice, "realesrgan")
        require_extra("An upscaler", "upscale", "spandrel")
        import spandrel

        with tensors_in(path := file_of(choice), "an upscaler that spandrel knows") as tensors:
            model = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(tensors))
        rgb = model.input_channels == model.output_channels == 3
        if not (isinstance(model, spandrel.ImageModelDescriptor) and rgb and model.purpose != "FaceSR"):
            raise CheckpointError(
                f"{path} is a {model.architecture.name}, which cannot upscale an RGB photo."
            )
        self._model, self.sha256 = model.float().to(device).eval(), sha256_of(path)
        self._lock = device_lock(device)

    def __call__(self, pixels: np.ndarray, size: tuple[int, int], tile: int) -> np.ndarray:
        """RGB uint8 or uint16, by the network's own factor and then to `size`. A `tile` of 0 means none."""
        scale, (height, width) = self._model.scale, pixels.shape[:2]
        tile = tile or max(height, width)
        result = np.zeros((height * scale, width * scale, 3), pixels.dtype)
        for top, left in product(range(0, height, tile), range(0, width, tile)):
            (rows, kept_rows, down), (columns, kept_columns, across) = (
                _span(start, tile, side, scale) for start, side in ((top, height), (left, width))
            )
            new = self._run(pixels[rows, columns])[kept_rows, kept_columns]
            old = result[rows.start * scale :, columns.start * scale :][kept_rows, kept_columns]
            old[:] = np.rint(old + (down[:, None] * across)[..., None] * (new - old))
        if np.array_equal(pixels[..., :2], pixels[..., 1:]):
            result = cv2.cvtColor(cv2.cvtColor(result, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return resize(result, size, cv2.INTER_LANCZOS4)

    def _run(self, pixels: np.ndarray) -> np.ndarray:
        white = np.iinfo(pixels.dtype).max
        batch = torch.from_numpy(pixels.astype(np.float32) / white).movedim(-1, 0)[None]
        with self._lock, running_on(self._model.device, "Lower --bg-tile."):
            output = self._model(batch.to(self._model.device))[0].movedim(0, -1).cpu()
        if not output.sum().isfinite():
            raise RestorationError("The upscaler's output is not finite. Check its weights.")
        return output.numpy() * white


def _span(start: int, tile: int, side: int, scale: int) -> tuple[slice, slice, np.ndarray]:
    """Along one axis: the input that a tile reads, the part of its output that is used, and its weight."""
    first, last = max(0, start - _OVERLAP), min(side, start + tile)
    read = max(0, first - _CONTEXT) // _GRID * _GRID
    fade = (start - first) * scale
    weight = np.minimum(np.arange(1, (last - first) * scale + 1, dtype=np.float32) / (fade + 1), 1)
    return slice(read, last + _CONTEXT), slice((first - read) * scale, (last - read) * scale), weight
