"""Calibrating a checkpoint: the vacuity threshold, the risk map, then the bound."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from ...core.console import Track, untracked
from ...core.errors import SettingsError
from ...core.options import options_of
from ...data.pairs import damaged, read_face, seed_of
from ...evaluation.metrics import psnr
from ...models import Checkpoint, InferenceDefaults, load_checkpoint, resolve_weights
from ...restore.restorer import Restorer
from ...restore.settings import Settings
from ...risk import Calibration
from ...risk.conformal import conformal_factor, miss_rates, tempered
from ...risk.features import SIGNALS, head_inputs, pixel_error, pooled
from ...risk.head import RiskHead
from ...runtime.wrappers import Cached
from .examples import draw_examples
from .ood import SOURCE_SIZE, fit_ood_network
from .risk_map import fit_head
from .settings import CalibrationSettings
from .split import Split

_THRESHOLD_FACES = 32
_MOST_EXAMPLES = 3000


def calibrate(
    restorer: Restorer,
    faces: Split,
    settings: Settings | None = None,
    options: CalibrationSettings | None = None,
    track: Track = untracked,
) -> Checkpoint:
    """The restorer's checkpoint with a new calibration. `settings` become its defaults."""
    if not restorer.runtime.stages:
        raise SettingsError("An ONNX file cannot be calibrated. Calibrate its checkpoint, then export again.")
    options, given = options or CalibrationSettings(), settings or Settings()
    decoding = {name: getattr(restorer.resolve(given), name) for name in options_of(InferenceDefaults)}
    if given.vacuity_threshold is None:
        clean = map(read_face, track(faces.fitting[:_THRESHOLD_FACES], "Choosing the threshold"))
        kinds = options.kinds
        pairs = (
            (damaged(x, kinds[n % len(kinds)], seed_of(options.seed, n)), x) for n, x in enumerate(clean)
        )
        decoding["vacuity_threshold"] = choose_threshold(restorer, pairs, Settings(**decoding))
    base = Settings(**decoding)
    fitted = _fit(restorer, faces, base, options, track)
    bounding = track(faces.bounding, "Setting the bound")
    calibration = set_bound(fitted, restorer, bounding, options.kinds, base, options.seed)
    checkpoint = load_checkpoint(resolve_weights(restorer.model_settings.weights))
    return calibration.stored_in(replace(checkpoint, defaults=InferenceDefaults(**decoding)))


def _fit(
    restorer: Restorer, faces: Split, base: Settings, options: CalibrationSettings, track: Track
) -> Calibration:
    rng = np.random.default_rng(options.seed)
    count = options.examples or min(_MOST_EXAMPLES, 4 * len(faces.fitting))
    examples = draw_examples(restorer, faces.fitting, track(range(count), "Restoring"), base, options.seed)
    with torch.random.fork_rng([]):
        torch.manual_seed(options.seed)
        if options.fresh:
            small = [pooled(read_face(path), SOURCE_SIZE) for path in faces.fitting]
            head, familiarity = RiskHead(), fit_ood_network(small, options.epochs, rng, track)
        else:
            start = _bundled_calibration()
            head, familiarity = start.head, start.familiarity
    fit_head(head, examples, options, rng, track)
    counts = {"fitting_faces": len(faces.fitting), "bounding_faces": len(faces.bounding), "examples": count}
    return Calibration(
        head=head,
        familiarity=familiarity,
        level=options.level,
        bound_factor=1.0,
        strange_above=0.0,
        provenance=asdict(options) | counts,
    )


def _bundled_calibration() -> Calibration:
    bundled = load_checkpoint(resolve_weights("bundled"))
    return Calibration.load(bundled.calibration or {}, bundled.calibration_tensors, bundled.name)


_LEAST_TOP_T = 10


def choose_threshold(
    restorer: Restorer, pairs: Iterable[tuple[np.ndarray, np.ndarray]], base: Settings
) -> float:
    """The vacuity threshold with the best mean PSNR on (damaged, clean) pairs; 0 blends everywhere.

    It is judged at w = 0, where the codes alone decide. Vacuity has another range in every checkpoint, so
    the candidates are quantiles of the first face's.
    """
    base = replace(base, fidelity_weight=0.0, top_t=max(base.top_t or 0, _LEAST_TOP_T), keep_sharp=False)
    totals = {0.0: 0.0}
    for number, (crop, clean) in enumerate(pairs):
        pipeline = replace(restorer.pipeline, runtime=Cached(restorer.runtime))
        if number == 0:
            vacuity = head_inputs(pipeline.draft(crop, base))[1][SIGNALS.index("vacuity")]
            totals |= dict.fromkeys(np.quantile(vacuity, (0.05, 0.2, 0.5, 0.8)).tolist(), 0.0)
        for threshold in totals:
            draft = pipeline.draft(crop, replace(base, vacuity_threshold=threshold))
            totals[threshold] += psnr(draft.blended(), clean)
    return max(totals, key=totals.__getitem__)


_FALSE_WARNINGS = 0.01


def set_bound(
    calibration: Calibration,
    restorer: Restorer,
    faces: Iterable[Path],
    kinds: Sequence[str],
    settings: Settings,
    seed: int,
) -> Calibration:
    """Each kind of damage gets its own factor. The largest holds for all of them, and for any mix."""
    misses: dict[str, list[np.ndarray]] = {kind: [] for kind in kinds}
    strangeness = []
    for number, path in enumerate(faces):
        clean = read_face(path)
        crops = [damaged(clean, kind, seed_of(seed, kind, number)) for kind in kinds]
        for kind, crop in zip(kinds, crops, strict=True):
            draft = restorer.pipeline.draft(crop, settings)
            _, quantile = calibration.head.predict(*head_inputs(draft))
            misses[kind].append(miss_rates(pixel_error(draft.blended(), clean), tempered(quantile)))
            strangeness.append(calibration.inspect(draft.crop)[0])
    factors = {kind: conformal_factor(rates, calibration.level) for kind, rates in misses.items()}
    return replace(
        calibration,
        bound_factor=max(factors.values()),
        strange_above=max(0.0, float(np.quantile(strangeness, 1 - _FALSE_WARNINGS))),
        provenance=calibration.provenance | {"factors": factors},
    )
