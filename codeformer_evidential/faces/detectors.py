"""The detectors that `detection_model` may name: YuNet, and RetinaFace through facexlib."""

import threading
import warnings
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from ..core.devices import choose_device, device_lock, import_onnxruntime, running_on
from ..core.errors import CheckpointError, SettingsError
from ..core.files import shipped
from ..core.weights import file_of, require_facexlib, tensors_in
from .detection import Detection, Detector

_YUNET = shipped("weights") / "faces" / "yunet.onnx"
_STRIDES = 8, 16, 32
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox", "kps")]
_SAME_BOX = 0.3
"""The intersection over union above which only the better of two boxes is kept, as in OpenCV."""

_RETINAFACE = "retinaface_resnet50", "retinaface_mobile0.25"
_NOT_INCLUDED = "YOLOv5l", "YOLOv5n", "dlib"


def _padded_bgr(rgb: np.ndarray) -> np.ndarray:
    """YuNet's coarsest stride is 32 pixels."""
    below, beside = (-side % 32 for side in rgb.shape[:2])
    return cv2.copyMakeBorder(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), 0, below, 0, beside, cv2.BORDER_CONSTANT)


def _detection(row: np.ndarray) -> Detection:
    """From YuNet's left, top, width, height, five landmarks and score."""
    x, y, width, height = row[:4].tolist()
    return Detection((x, y, x + width, y + height), float(row[14]), row[4:14].reshape(5, 2).astype(float))


class YuNet:
    """The bundled file, in ONNX Runtime. Each call takes one core, so threads search side by side."""

    name = _YUNET.name

    def __init__(self) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        # An arena would hold on to the maps of as many tiles as were ever searched at once.
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self._session = onnxruntime.InferenceSession(_YUNET.read_bytes(), options, ["CPUExecutionProvider"])

    def __call__(self, rgb: np.ndarray, min_score: float) -> list[Detection]:
        planes = np.array(cv2.split(_padded_bgr(rgb)), np.float32)
        outputs = self._session.run(_OUTPUTS, {"input": planes[None]})
        found = []
        for level, stride in enumerate(_STRIDES):
            classes, objects, boxes, landmarks = (each[0] for each in outputs[4 * level : 4 * level + 4])
            scores = np.sqrt((classes * objects).clip(0))[:, 0]
            (cells,) = np.nonzero(scores >= min_score)
            y, x = np.divmod(cells, planes.shape[2] // stride)
            origins, sides = np.stack([x, y], 1), np.exp(boxes[cells, 2:])
            places = [origins + boxes[cells, :2] - sides / 2, sides, np.tile(origins, 5) + landmarks[cells]]
            found.append(np.column_stack([np.hstack(places) * stride, scores[cells]]))
        rows = np.vstack(found)
        kept = cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, 14].tolist(), 0, _SAME_BOX)
        return [_detection(rows[index]) for index in kept]


class YuNetFile:
    """Any YuNet file, in OpenCV: the published ones fix a size, which ONNX Runtime would insist on."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._lock = threading.Lock()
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
        return [] if rows is None else [_detection(row) for row in rows]


def load_detector(name: str = "auto", device: str = "auto") -> Detector:
    """`auto` and `yunet` name the bundled YuNet. It runs on the CPU, RetinaFace on `device`."""
    if name in _NOT_INCLUDED:
        raise SettingsError(
            f"The {name} detector is not included. Leave out --detection-model to use YuNet, or install "
            "the 'facexlib' extra and use retinaface_resnet50."
        )
    if name in _RETINAFACE or (name.lower().endswith(".pth") and Path(name).expanduser().is_file()):
        return RetinaFace(name, device)
    if name in ("auto", "yunet"):
        # ONNX Runtime is twice as quick, but reaches a new Python late.
        return YuNet() if find_spec("onnxruntime") else YuNetFile(_YUNET)
    if Path(name).expanduser().is_file():
        return YuNetFile(Path(name).expanduser())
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
            running_on(chosen),
        ):
            # facexlib passes torchvision an argument that is deprecated.
            warnings.simplefilter("ignore", UserWarning)
            self._network = Network(
                "resnet50" if "body.conv1.weight" in tensors else "mobile0.25", device=chosen
            )
            self._network.load_state_dict(tensors)
        # facexlib keeps each picture's size on the network.
        self.name, self._device, self._lock = path.name, chosen, device_lock(chosen)

    def __call__(self, rgb: np.ndarray, min_score: float) -> list[Detection]:
        with self._lock, running_on(self._device):
            rows = self._network.detect_faces(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), min_score)
        return [
            Detection(tuple(row[:4].tolist()), float(row[4]), row[5:].reshape(5, 2).astype(float))
            for row in rows
        ]
