"""The detectors that `detection_model` may name: YuNet, and RetinaFace through facexlib."""

import threading
import warnings
from pathlib import Path

import cv2
import numpy as np
import torch

from ..core.devices import choose_device
from ..core.errors import CheckpointError, SettingsError
from ..core.files import shipped
from ..core.weights import file_of, require_facexlib, tensors_in
from .detection import Detection, Detector

YUNET = "face_detection_yunet_2023mar.onnx"
_RETINAFACE = "retinaface_resnet50", "retinaface_mobile0.25"
_NOT_INCLUDED = "YOLOv5l", "YOLOv5n", "dlib"


def _padded_bgr(rgb: np.ndarray) -> np.ndarray:
    """YuNet's coarsest stride is 32 pixels."""
    below, beside = (-side % 32 for side in rgb.shape[:2])
    return cv2.copyMakeBorder(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), 0, below, 0, beside, cv2.BORDER_CONSTANT)


def _detection(box: np.ndarray, score: float, landmarks: np.ndarray) -> Detection:
    x, y, width, height = map(float, box)
    return Detection((x, y, x + width, y + height), float(score), landmarks.reshape(5, 2).astype(float))


class YuNet:
    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._lock = threading.Lock()
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            # From bytes, because OpenCV cannot open every file name on Windows.
            model = np.fromfile(path, np.uint8)
            self._network = cv2.FaceDetectorYN.create("onnx", model, np.empty(0, np.uint8), (32, 32))
            self(np.zeros((32, 32, 3), np.uint8), 0.5)
        except (OSError, cv2.error) as error:
            raise CheckpointError(f"{path} is damaged or is not a YuNet detector.") from error

    def __call__(self, rgb: np.ndarray, min_score: float) -> list[Detection]:
        bgr = _padded_bgr(rgb)
        with self._lock:
            self._network.setInputSize((bgr.shape[1], bgr.shape[0]))
            self._network.setScoreThreshold(min_score)
            rows = self._network.detect(bgr)[1]
        return [] if rows is None else [_detection(row[:4], row[14], row[4:14]) for row in rows]


def load_detector(name: str = "auto", device: str = "auto") -> Detector:
    """`auto`, `yunet` and `yuface` all name the bundled YuNet. It runs on the CPU, RetinaFace on `device`."""
    if name in _NOT_INCLUDED:
        raise SettingsError(
            f"The {name} detector is not included. Leave out --detection-model to use YuNet, or install "
            "the 'facexlib' extra and use retinaface_resnet50."
        )
    if name in _RETINAFACE or (name.lower().endswith(".pth") and Path(name).expanduser().is_file()):
        return RetinaFace(name, device)
    if name in ("auto", "yunet", "yuface"):
        return YuNet(shipped("weights") / YUNET)
    if Path(name).expanduser().is_file():
        return YuNet(Path(name).expanduser())
    raise SettingsError(
        f"detection_model is {name!r}, but must be auto, yunet, {', '.join(_RETINAFACE)}, "
        "a YuNet .onnx file or a RetinaFace .pth file."
    )


class RetinaFace:
    def __init__(self, choice: str, device: str) -> None:
        require_facexlib("RetinaFace")
        from facexlib.detection.retinaface import RetinaFace as Network

        chosen = choose_device(device)
        with (
            tensors_in(path := file_of(choice), "a RetinaFace detector") as tensors,
            warnings.catch_warnings(),
        ):
            # facexlib passes torchvision an argument that is deprecated.
            warnings.simplefilter("ignore", UserWarning)
            self._network = Network(
                "resnet50" if "body.conv1.weight" in tensors else "mobile0.25", device=chosen
            )
            self._network.load_state_dict(tensors)
        # facexlib keeps each picture's size on the network.
        self.name, self._lock = path.name, threading.Lock()

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray, min_score: float) -> list[Detection]:
        with self._lock:
            rows = self._network.detect_faces(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), min_score)
        return [
            Detection(tuple(row[:4].tolist()), float(row[4]), row[5:].reshape(5, 2).astype(float))
            for row in rows
        ]
