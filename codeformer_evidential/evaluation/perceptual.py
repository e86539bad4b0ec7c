"""Metrics that need another network's weights."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import torch

from ..core.errors import CheckpointError, first_line, require_extra
from ..core.tensors import to_batch
from ..faces.alignment import fit_alignment
from ..faces.geometry import invert, warp

Metric = Callable[[np.ndarray, np.ndarray], float]

# Where ArcFace expects the eyes, nose and mouth corners in its 112×112 input.
_ARCFACE_TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


def cached_vgg() -> Path | None:
    path = Path(torch.hub.get_dir()) / "checkpoints" / "vgg16-397923af.pth"
    return path if path.is_file() and find_spec("lpips") else None


def lpips_network(path: Path | None = None) -> torch.nn.Module:
    """LPIPS 0.1, the VGG variant, frozen. With no `path`, torchvision downloads its VGG-16 once."""
    require_extra("LPIPS", "lpips", "lpips")
    from lpips import LPIPS

    try:
        with warnings.catch_warnings(action="ignore"):  # It calls torchvision in a deprecated way.
            network = LPIPS(net="vgg", pnet_rand=path is not None, verbose=False)
        if path:
            stored, names = torch.load(path, map_location="cpu", weights_only=True), network.net.state_dict()
            network.net.load_state_dict({x: stored[f"features.{x.partition('.')[2]}"] for x in names})
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        failure = f"read {path} as" if path else "download"
        raise CheckpointError(f"Cannot {failure} torchvision's VGG-16 ({first_line(error)}).") from error
    return network.requires_grad_(False)


def load_lpips(path: Path, device: torch.device | str = "cpu") -> Metric:
    network = lpips_network(path).to(device)
    return lambda picture, clean: float(network(*to_batch([picture, clean], device).split(1)))


def load_identity(path: Path) -> Metric:
    """The cosine between two faces' embeddings. The network takes 1×3×112×112, RGB in [−1, 1]."""
    to_input = invert(fit_alignment(_ARCFACE_TEMPLATE))

    def embed(face: np.ndarray) -> np.ndarray:
        network.setInput(to_batch([warp(face, to_input, (112, 112))]).contiguous().numpy())
        embedding = network.forward().ravel()
        return embedding / np.linalg.norm(embedding)

    try:
        network = cv2.dnn.readNetFromONNX(np.fromfile(path, np.uint8))
        embed(np.zeros((512, 512, 3), np.uint8))
    except (OSError, cv2.error) as error:
        raise CheckpointError(f"{path} is missing, or is not an ONNX network for 112×112 faces.") from error
    return lambda picture, clean: float(embed(picture) @ embed(clean))
