"""ComfyUI nodes. Run install.py with the Python of ComfyUI, and copy this folder into `custom_nodes`."""

import gc
from collections.abc import Callable, Iterator
from typing import Any

import comfy.model_management
import comfy.utils
import folder_paths
from torch import Tensor

from codeformer_evidential import CodeFormerError, Restorer, Result, Settings
from codeformer_evidential.core.options import options_of
from codeformer_evidential.restore import wording
from codeformer_evidential.restore.batches import Batch
from codeformer_evidential.restore.settings import REPAIRS
from codeformer_evidential.risk.heatmap import SCALES

_MODELS = "facerestore_models"
"""Where other face restoration nodes keep their weights."""

_ROOM = 2**31
"""Bytes that ComfyUI is asked to free on its device, by unloading other models."""

folder_paths.add_model_folder_path(_MODELS, f"{folder_paths.models_dir}/{_MODELS}")


def _results(weights: str, work: Callable[..., Result], *batches: Tensor) -> Iterator[Result]:
    path = weights if weights == "bundled" else folder_paths.get_full_path_or_raise(_MODELS, weights)
    device = comfy.model_management.get_torch_device()
    comfy.model_management.free_memory(_ROOM, device)
    restorer = Restorer(path, device=str(device) if device.type == "cuda" else "cpu")
    progress = comfy.utils.ProgressBar(len(batches[0]))
    for pictures in zip(*(batch.clamp(0, 1).movedim(-1, 1) for batch in batches), strict=True):
        comfy.model_management.throw_exception_if_processing_interrupted()
        yield work(restorer, *pictures)
        progress.update(1)


def _widget(name: str) -> tuple[str, dict[str, Any]]:
    """From the setting's one definition."""
    option = options_of(Settings)[name]
    if option.kind is bool:
        return "BOOLEAN", {"default": option.default, "tooltip": option.help}
    default = {"fidelity_weight": 1, "min_likeness": 0, "upscale": 1}.get(name, option.default)
    help_text = option.help.partition(" Default:")[0]
    return "FLOAT", {
        "default": default,
        "min": option.low,
        "max": option.high,
        "step": 0.05,
        "tooltip": help_text,
    }


class _Node:
    CATEGORY, FUNCTION = "image/face restoration", "run"
    RETURN_TYPES, RETURN_NAMES = ("IMAGE", "MASK", "STRING"), ("image", "risk", "grades")
    OUTPUT_TOOLTIPS = (
        "The picture.",
        f"The expected error: 0 is close to the photo, and 1 is {SCALES['risk'].top} levels of 255 or more.",
        "A line for each picture, and one for each face with its grade, likeness and risk.",
    )

    def _outputs(
        self, weights: str, work: Callable[..., Result], *batches: Tensor
    ) -> tuple[Tensor, Tensor, str]:
        """ComfyUI's pictures are (B, H, W, C) in [0, 1], and its masks (B, H, W)."""
        results = list(_results(weights, work, *batches))
        # ComfyUI can unload only its own kind of model. Ours loads in a moment, so it is not kept.
        gc.collect()
        comfy.model_management.soft_empty_cache()
        batch = Batch.of(results, batches[0].device)
        lines = [line for number, result in enumerate(results) for line in _grades(number, result)]
        return (
            batch.images.movedim(1, -1),
            (batch.risk[:, 0] / SCALES["risk"].top).clamp(max=1),
            "\n".join(lines),
        )


def _grades(number: int, result: Result) -> list[str]:
    lines = [f"Image {number}: {result.summary}"]
    for face in (face.record() for face in result.faces):
        lines.append(
            f"Image {number}, face {face['number']}: {wording.kind_of(face)}. {wording.explanation(face)}"
        )
    return lines


class Restore(_Node):
    DESCRIPTION = "Restores faces, and shows where the result is a guess."

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        names = "fidelity_weight", "strength", "upscale", "min_likeness", "has_aligned"
        return {
            "required": {
                "image": ("IMAGE",),
                "weights": (["bundled", *folder_paths.get_filename_list(_MODELS)],),
            }
            | {name: _widget(name) for name in names}
            | {
                name: ("BOOLEAN", {"default": False, "tooltip": "Repair the whole photo."})
                for name in REPAIRS
            }
        }

    def run(
        self, image: Tensor, weights: str, min_likeness: float, **values: Any
    ) -> tuple[Tensor, Tensor, str]:
        repair = ",".join(name for name in REPAIRS if values.pop(name))
        settings = Settings(repair=repair, min_likeness=min_likeness or None, **values)
        return self._outputs(weights, lambda restorer, picture: restorer.restore(picture, settings), image)


class Audit(_Node):
    DESCRIPTION = "Maps and grades what any other node made of a picture."

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {"before": ("IMAGE",), "after": ("IMAGE",), "has_aligned": _widget("has_aligned")}
        }

    def run(self, before: Tensor, after: Tensor, has_aligned: bool) -> tuple[Tensor, Tensor, str]:
        if len(before) != len(after):
            raise CodeFormerError(f"There are {len(before)} pictures before and {len(after)} after.")
        return self._outputs(
            "bundled", lambda restorer, *pair: restorer.audit(*pair, has_aligned=has_aligned), before, after
        )


NODE_CLASS_MAPPINGS = {"EvidentialRestore": Restore, "EvidentialAudit": Audit}
NODE_DISPLAY_NAME_MAPPINGS = {
    "EvidentialRestore": "Restore faces (Evidential CodeFormer)",
    "EvidentialAudit": "Audit a restoration (Evidential CodeFormer)",
}
