"""Calibrating a checkpoint: all that is fitted to its weights, in the order in which each needs the last."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import asdict, replace
from typing import TypeVar

import numpy as np
import torch

from ...core.console import Track, untracked
from ...core.errors import SettingsError
from ...core.options import options_of
from ...data.holes import HOLE_COLOUR
from ...data.pairs import read_face, seed_of
from ...data.presets import FAULTS
from ...evaluation.metrics import psnr
from ...faces.preparation import PreparationNetwork
from ...media.picture import resize
from ...models import Checkpoint, InferenceDefaults, load_checkpoint, resolve_weights
from ...restore.pipeline import Pipeline
from ...restore.restoration import Restoration
from ...restore.restorer import Restorer
from ...restore.settings import Settings
from ...risk import Calibration
from ...risk.conformal import conformal_factor, miss_rates
from ...risk.draft import pixel_error, pooled
from ...risk.head import RiskHead
from ...runtime.kernels.int8 import measure_ranges
from ...runtime.pytorch import TorchRuntime
from ...runtime.wrappers import Cached
from .damage import losses
from .examples import ORDINARY, Example, draw_example, draw_kind, draw_pair, pair_of, with_losses
from .ood import SOURCE_SIZE, fit_ood_network
from .preparation import Trial, fit_preparation, lent_to, try_preparations
from .risk_map import fit_head
from .settings import CalibrationSettings
from .split import Split

_THRESHOLD_FACES, _RANGE_FACES, _INT8_FACES = 32, 64, 12
_MOST_EXAMPLES, _EXAMPLES_A_TRIAL = 3000, 2
_LEAST_TOP_T, _LENT = 10, 3
_FALSE_WARNINGS = 0.01
_LOSSES = "holes", "features"

Made = TypeVar("Made")


def calibrate(
    restorer: Restorer,
    faces: Split,
    settings: Settings | None = None,
    options: CalibrationSettings | None = None,
    track: Track = untracked,
) -> Checkpoint:
    """The restorer's checkpoint with a new calibration. `settings` become its defaults."""
    if not restorer.runtime.stages:
        raise SettingsError(
            "Only a CodeFormer's checkpoint can be calibrated. An ONNX file is exported from that."
        )
    options, given = options or CalibrationSettings(), settings or Settings()
    decoding = {name: getattr(restorer.resolve(given), name) for name in options_of(InferenceDefaults)}
    if given.vacuity_threshold is None:
        clean = map(read_face, track(faces.fitting[:_THRESHOLD_FACES], "Choosing the threshold"))
        kinds = options.kinds
        pairs = (_pair(x, kinds[n % len(kinds)], n, options) for n, x in enumerate(clean))
        decoding["vacuity_threshold"] = choose_threshold(restorer, pairs, Settings(**decoding))
    checkpoint = load_checkpoint(resolve_weights(restorer.model_settings.weights))
    checkpoint = replace(checkpoint, defaults=InferenceDefaults(**decoding))
    fit = Fit(restorer.pipeline, faces, Settings(**decoding), options, track)
    fit.preparation()
    fit.head()
    fit.bound()
    fit.int8(checkpoint)
    return fit.calibration.stored_in(checkpoint)


class Fit:
    """Its `calibration` starts as the bundled one, or as new networks, and each stage improves it."""

    def __init__(
        self, pipeline: Pipeline, faces: Split, base: Settings, options: CalibrationSettings, track: Track
    ) -> None:
        assert pipeline.runtime.stages
        self.faces, self.base, self.options, self.track = faces, base, options, track
        self.count = options.examples or min(_MOST_EXAMPLES, 4 * len(faces.fitting))
        self.rng, self.device = (
            np.random.default_rng(options.seed),
            pipeline.runtime.stages.network.codebook.device,
        )
        with torch.random.fork_rng([]):
            torch.manual_seed(options.seed)
            if options.fresh:
                small = [pooled(read_face(path), SOURCE_SIZE) for path in faces.fitting]
                ood = fit_ood_network(small, options.epochs, self.rng, track)
                start = Calibration(head=RiskHead(), familiarity=ood, preparation=PreparationNetwork())
            else:
                bundled = load_checkpoint(resolve_weights("bundled"))
                start = Calibration.load(bundled.calibration, bundled.calibration_tensors, bundled.name)
        record = asdict(options) | {"fitting_faces": len(faces.fitting)}
        self.calibration = replace(
            start, level=options.level, bound_factor=1.0, fill_factor=1.0, provenance=record
        )
        self.pipeline = replace(pipeline, task=Restoration(replace(pipeline.model, calibration=start)))

    def each(self, work: Callable[["Fit", int], Made], count: int, title: str) -> list[Made]:
        """All restoring goes through here, and each result depends on its number alone."""
        return [work(self, number) for number in self.track(range(count), title)]

    def preparation(self) -> None:
        assert self.calibration.preparation
        trials = self.each(Fit._trials, -(-self.count // _EXAMPLES_A_TRIAL), "Trying preparations")
        flat = [trial for alike in trials for trial in alike]
        fit_preparation(self.calibration.preparation, flat, self.options, self.rng, self.track, self.device)

    def _trials(self, number: int) -> list[Trial]:
        clean, kind, rng = self._draw(number, 1, 0.7)
        others = [read_face(self.faces.fitting[n]) for n in rng.integers(len(self.faces.fitting), size=_LENT)]
        (crop, target), *alike = (draw_pair(face, kind, deepcopy(rng)) for face in (clean, *others))
        trial = try_preparations(self.pipeline, crop, target, self.base, ordinary=kind in ORDINARY)
        return [trial, *(lent_to(trial, other) for other, _ in alike)]

    def head(self) -> None:
        examples = self.each(Fit._example, self.count, "Restoring")
        self.calibration.provenance["examples"] = len(examples)
        fit_head(self.calibration.head, examples, self.options, self.rng, self.track, self.device)

    def _example(self, number: int) -> Example:
        clean, kind, rng = self._draw(number, 2)
        return draw_example(self.pipeline, clean, kind, self.base, rng)

    def bound(self) -> None:
        """Each kind of damage gets its own factor. The largest holds for all of them, and for any mix."""
        misses, strangeness = zip(
            *self.each(Fit._misses, len(self.faces.bounding), "Setting the bound"), strict=True
        )
        factors = {
            kind: conformal_factor([x[kind] for x in misses], self.options.level) for kind in misses[0]
        }
        self.calibration = replace(
            self.calibration,
            bound_factor=max(factors[kind] for kind in self.options.kinds),
            fill_factor=max(factors[kind] for kind in _LOSSES),
            strange_above=max(0.0, float(np.quantile(strangeness, 1 - _FALSE_WARNINGS))),
            provenance=self.calibration.provenance | {"bounding_faces": len(misses), "factors": factors},
        )

    def _misses(self, number: int) -> tuple[dict[str, np.ndarray], list[float]]:
        """One face's miss rates by kind, and its strangeness. Under losses, only the fills count."""
        clean, kinds = read_face(self.faces.bounding[number]), self.options.kinds
        pairs = {kind: _pair(clean, kind, number, self.options) for kind in kinds}
        strangeness, rates = [self.calibration.inspect(crop)[0] for crop, _ in pairs.values()], {}
        rng = np.random.default_rng([self.options.seed, 4, number])
        beneath = [*pairs.values(), (clean, clean), (clean, clean)]
        pairs |= {kind: beneath[rng.integers(len(beneath))] for kind in _LOSSES}
        for kind, (crop, target) in pairs.items():
            lost = losses(kind, rng) if kind in _LOSSES else None
            bound = self.calibration.assess(draft := with_losses(self.pipeline, crop, self.base, lost)).bound
            assert bound is not None
            rates[kind] = miss_rates(pixel_error(draft.blended(), target), bound, lost)
        return rates, strangeness

    def int8(self, checkpoint: Checkpoint) -> None:
        """The ranges, and what they cost on the damage where that is most: small faces, or heavy blur."""
        crops = self.each(Fit._shown, min(self.count, _RANGE_FACES), "Measuring ranges for int8")
        ranges = measure_ranges(checkpoint.network().to(self.device), crops, checkpoint.defaults)
        self.calibration = replace(self.calibration, ranges=ranges, int8_cost=None)
        faces = list(map(read_face, self.faces.bounding[:_INT8_FACES]))
        small = [(resize(resize(face, (128, 128)), face.shape[:2]), face) for face in faces]
        heavy = [_pair(face, "heavy", number, self.options) for number, face in enumerate(faces)]

        def scores(precision: str, device: str) -> np.ndarray:
            runtime = TorchRuntime(self.calibration.stored_in(checkpoint), device, precision, 1)
            pipeline = replace(self.pipeline, runtime=runtime)
            each = [psnr(pipeline.draft(crop, self.base).blended(), face) for crop, face in small + heavy]
            return np.reshape(each, (2, -1)).mean(1)

        cost = max(scores("float32", str(self.device)) - scores("int8", "cpu"))
        self.calibration = replace(self.calibration, int8_cost=float(cost))

    def _shown(self, number: int) -> np.ndarray:
        """An input of the network's, for int8."""
        clean, kind, rng = self._draw(number, 3)
        crop = draw_pair(clean, kind, rng)[0]
        if self.pipeline.model.draws_holes and rng.random() < 0.3:
            return np.where(losses("holes", rng)[..., None], HOLE_COLOUR, crop)
        return crop

    def _draw(
        self, number: int, stream: int, ordinary: float = 1.0
    ) -> tuple[np.ndarray, str, np.random.Generator]:
        """A clean face, a kind of damage, and what to draw the rest with."""
        rng = np.random.default_rng([self.options.seed, stream, number])
        path = self.faces.fitting[(number + stream * self.count) % len(self.faces.fitting)]
        return read_face(path), draw_kind(rng, self.options.left_out, ordinary), rng


def _pair(
    clean: np.ndarray, kind: str, number: int, options: CalibrationSettings
) -> tuple[np.ndarray, np.ndarray]:
    seed = seed_of(options.seed, kind, number)
    faults = [fault for fault in FAULTS if fault not in options.left_out]
    return pair_of(clean, faults[seed % len(faults)] if kind == "faults" else kind, seed)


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
        pipeline = replace(restorer.pipeline, runtime=Cached(restorer.runtime), reference=None)
        if number == 0:
            vacuity = pipeline.restore(crop, replace(base, has_aligned=True)).faces[0].vacuity
            assert vacuity is not None
            totals |= dict.fromkeys(np.quantile(vacuity, (0.05, 0.2, 0.5, 0.8)).tolist(), 0.0)
        for threshold in totals:
            draft = pipeline.draft(crop, replace(base, vacuity_threshold=threshold))
            totals[threshold] += psnr(draft.blended(), clean)
    return max(totals, key=totals.__getitem__)
