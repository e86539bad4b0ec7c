"""Which pixels of a crop are the head, by facexlib's ParseNet."""

import cv2
import numpy as np
import torch

from ..core.devices import device_lock, running_on
from ..core.files import sha256_of
from ..core.tensors import to_batch
from ..core.weights import check_choice, file_of, require_facexlib, tensors_in

_HEAD = [*range(1, 14), 15]
"""Of CelebAMask-HQ's 19 classes, all but background, hat, necklace, neck and clothes."""

_FEATHER = 15.5
"""In pixels of the crop: what CodeFormer's two blurs with a sigma of 11 come to."""


class FaceParser:
    def __init__(self, choice: str, device: torch.device) -> None:
        check_choice("face_parsing", choice, "parsenet")
        require_facexlib("Face parsing")
        from facexlib.parsing.parsenet import ParseNet

        network = ParseNet(in_size=512, out_size=512, parsing_ch=19)
        with tensors_in(path := file_of(choice), "a ParseNet") as tensors:
            network.load_state_dict(tensors)
        with running_on(device):
            self._network = network.to(device).eval()
        self._device, self._lock, self.sha256 = device, device_lock(device), sha256_of(path)

    def __call__(self, face: np.ndarray) -> np.ndarray:
        """(512, 512) float32 in [0, 1], for an RGB uint8 crop."""
        with self._lock, running_on(self._device):
            classes = self._network(to_batch([face], self._device))[0][0].argmax(0).cpu().numpy()
        return cv2.GaussianBlur(np.isin(classes, _HEAD).astype(np.float32), (0, 0), _FEATHER)
