"""What an earlier result is worth to this run: whether it still holds, and else whether it may be dropped."""

import re
from dataclasses import asdict, dataclass
from posixpath import splitext

from .. import __version__
from ..faces.detectors import YuNet
from ..restore.settings import Settings
from .context import Context, as_stored
from .layout import PREVIEWS, PROOFS
from .manifest import Record, files_of
from .settings import OutputSettings, VideoSettings

_DEFAULTS = as_stored(asdict(Settings()) | asdict(OutputSettings()) | asdict(VideoSettings()))

# Raising a limit for one large scan must not restore the whole archive again.
_IGNORED = dict.fromkeys(("max_megapixels", "max_faces", "format", "proof"))
_INPUT = "input_sha256", "companions_sha256"

# As earlier releases wrote them.
_YUNETS = "yuface", "face_detection_yunet_2023mar.onnx"
_BUNDLED = (
    "f56ec138a5cf603365c2ce84a860c0a8fec5a65d88311615f5a84e05814d9dc6",
    "ba4a0de37d27b21eee961fee510f39072b64de15a416987e29741e7165a84760",
)
_BUNDLED_DEFAULTS = {"fidelity_weight": 1.0, "top_t": 10, "vacuity_threshold": 0.0, "adain": False}


def holds(line: Record, now: Record, context: Context) -> bool:
    """Whether `line` has what a run that would write the fields `now` asks for."""
    stored, saving = _DEFAULTS | line["settings"], context.saving
    faces_only = stored.get("task") == "audit" and "version" not in line
    if faces_only or (saving.redo_older and line.get("version") != __version__):
        return False
    delivered = {*saving.formats} <= {*stored["format"].split(",")} and (stored["proof"] or not saving.proof)
    return delivered and (
        _same_picture(line, now) or _same_picture(line, _before_the_upgrade(line, now, context))
    )


def _same_picture(line: Record, now: Record) -> bool:
    # A setting that is newer than the line had its default value then.
    then, asked = (_DEFAULTS | each["settings"] | _IGNORED for each in (line, now))
    if then.get("detection_model") in _YUNETS:
        then["detection_model"] = YuNet.name
    return then == asked and _alike(line, now, *_INPUT, "weights_sha256")


def _before_the_upgrade(line: Record, now: Record, context: Context) -> Record:
    """What the same command meant with the bundled weights of the release that wrote `line`."""
    model, settings = context.restorer.model_settings, dict(now["settings"])
    if model.weights == "bundled" and line["weights_sha256"] in _BUNDLED:
        unset = {
            key: value for key, value in _BUNDLED_DEFAULTS.items() if getattr(context.asked, key) is None
        }
        return now | {"settings": settings | unset, "weights_sha256": line["weights_sha256"]}
    reference = line["settings"].get("reference")
    if model.reference == "bundled" and "version" not in line and reference in (None, *_BUNDLED):
        settings.pop("reference", None)
        return now | {"settings": settings | ({"reference": reference} if reference else {})}
    return now


def _alike(line: Record, now: Record, *names: str) -> bool:
    return all(line.get(name) == now[name] for name in names)


@dataclass(frozen=True, slots=True)
class Fates:
    """Of an input's earlier files, once it has new ones."""

    staying: dict[str, list[str]]
    """By suffix: they keep their places, unless a new file has the name."""

    expendable: set[str]
    """They can be made again, and may be replaced or deleted. Any other is set aside."""

    reason: str
    """Why the latest result cannot be made again, if it cannot."""


def fates(line: Record, now: Record, saving: OutputSettings) -> Fates:
    latest = [file for file in line["files"] if not file.startswith(f"{PREVIEWS}/")]
    staying = dict(line["other_suffixes"])
    its_suffix = line["settings"].get("suffix") or ""
    staying[its_suffix] = [*staying.get(its_suffix, ()), *latest]
    # Asking for a JPEG is no reason to lose the master.
    same, stem, suffix = _same_picture(line, now), splitext(now["result"] or "")[0], saving.suffix
    others = "|".join({"png", "tiff", "webp", "jpg"}.difference(saving.formats)) or "(?!)"
    final = re.compile(rf"{re.escape(stem)}(_new-\w{{6}})?\.({others})")
    staying[suffix] = [
        file
        for file in staying.get(suffix, ())
        if (final.fullmatch(file) and _alike(line, now, "input_sha256")) or (file.startswith(PROOFS) and same)
    ]
    if not _alike(line, now, *_INPUT):
        reason = "its input has changed"
    elif line.get("version") != __version__:
        reason = "an earlier release made it"
    elif not _alike(line, now, "weights_sha256") or line["settings"].get("task") != now["settings"].get(
        "task"
    ):
        reason = "other weights made it"
    else:
        reason = "it had masks or settings of its own" if line.get("own") and not same else ""
    previews = {file for file in files_of(line) if file.startswith(f"{PREVIEWS}/")}
    return Fates(staying, previews | set(() if reason else latest), reason)
