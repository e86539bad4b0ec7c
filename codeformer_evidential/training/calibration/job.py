"""Calibrating a checkpoint: all that is fitted to its weights, in the order in which each needs the last."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import torch

from ...core.console import Track, untracked
from ...core.errors import SettingsError
from ...core.options import options_of
from ...data.pairs import damaged_pair, read_face, seed_of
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
from .examples import ORDINARY, draw_example, draw_kind, draw_pair
from .ood import SOURCE_SIZE, fit_ood_network
from .preparation import Trial, fit_preparation, lent_to, try_preparations
from .risk_map import fit_head
from .settings import CalibrationSettings
from .split import Split

_THRESHOLD_FACES, _RANGE_FACES, _INT8_FACES = 32, 64, 12
_MOST_EXAMPLES, _EXAMPLES_A_TRIAL = 3000, 2
_LEAST_TOP_T, _LENT = 10, 3
_FALSE_WARNINGS = 0.01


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
    base, checkpoint = Settings(**decoding), load_checkpoint(resolve_weights(restorer.model_settings.weights))
    checkpoint = replace(checkpoint, defaults=InferenceDefaults(**decoding))
    fit = Fit(restorer.pipeline, faces, base, options, track)
    calibration = fit.start()
    fit.preparation(calibration)
    fit.head(calibration)
    calibration = fit.bound(calibration)
    return fit.int8(calibration, checkpoint, restorer.runtime.stages.network.codebook.device).stored_in(
        checkpoint
    )


class Fit:
    def __init__(
        self, pipeline: Pipeline, faces: Split, base: Settings, options: CalibrationSettings, track: Track
    ) -> None:
        self.pipeline, self.faces, self.base, self.options, self.track = pipeline, faces, base, options, track
        self.count = options.examples or min(_MOST_EXAMPLES, 4 * len(faces.fitting))
        self.rng = np.random.default_rng(options.seed)

    def start(self) -> Calibration:
        """The networks to train on from: the bundled ones, or new ones."""
        options, faces = self.options, self.faces
        counts = {
            "fitting_faces": len(faces.fitting),
            "bounding_faces": len(faces.bounding),
            "examples": self.count,
        }
        with torch.random.fork_rng([]):
            torch.manual_seed(options.seed)
            if options.fresh:
                small = [pooled(read_face(path), SOURCE_SIZE) for path in faces.fitting]
                ood = fit_ood_network(small, options.epochs, self.rng, self.track)
                start = Calibration(head=RiskHead(), familiarity=ood, preparation=PreparationNetwork())
            else:
                bundled = load_checkpoint(resolve_weights("bundled"))
                start = Calibration.load(bundled.calibration, bundled.calibration_tensors, bundled.name)
        return replace(start, level=options.level, bound_factor=1.0, provenance=asdict(options) | counts)

    def preparation(self, calibration: Calibration) -> None:
        assert calibration.preparation
        draws = self._draws(-(-self.count // _EXAMPLES_A_TRIAL), "Trying preparations", 1, 0.7)
        trials = [trial for draw in draws for trial in self._trials(*draw)]
        rate = 3e-3 if self.options.fresh else 3e-4
        fit_preparation(
            calibration.preparation, trials, -(-self.options.epochs // 2), rate, self.rng, self.track
        )

    def _trials(self, clean: np.ndarray, kind: str, rng: np.random.Generator) -> list[Trial]:
        others = (
            read_face(self.faces.fitting[n]) for n in self.rng.integers(len(self.faces.fitting), size=_LENT)
        )
        (crop, target), *alike = (draw_pair(face, kind, deepcopy(rng)) for face in (clean, *others))
        trial = try_preparations(self.pipeline, crop, target, self.base, ordinary=kind in ORDINARY)
        return [trial, *(lent_to(trial, other) for other, _ in alike)]

    def head(self, calibration: Calibration) -> None:
        pipeline = self._prepared_by(calibration)
        draws = self._draws(self.count, "Restoring", 2)
        examples = [draw_example(pipeline, clean, kind, self.base, rng) for clean, kind, rng in draws]
        fit_head(calibration.head, examples, self.options, self.rng, self.track)

    def bound(self, calibration: Calibration) -> Calibration:
        """Each kind of damage gets its own factor. The largest holds for all of them, and for any mix."""
        pipeline, strangeness = self._prepared_by(calibration), []
        misses: dict[str, list[np.ndarray]] = {kind: [] for kind in self.options.kinds}
        for number, clean in enumerate(map(read_face, self.track(self.faces.bounding, "Setting the bound"))):
            for kind, rates in misses.items():
                crop, target = _pair(clean, kind, number, self.options)
                bound = calibration.assess(draft := pipeline.draft(crop, self.base)).bound
                assert bound is not None
                rates.append(miss_rates(pixel_error(draft.blended(), target), bound))
                strangeness.append(calibration.inspect(crop)[0])
        factors = {kind: conformal_factor(rates, calibration.level) for kind, rates in misses.items()}
        return replace(
            calibration,
            bound_factor=max(factors.values()),
            strange_above=max(0.0, float(np.quantile(strangeness, 1 - _FALSE_WARNINGS))),
            provenance=calibration.provenance | {"factors": factors},
        )

    def int8(self, calibration: Calibration, checkpoint: Checkpoint, device: torch.device) -> Calibration:
        """The ranges, and what they cost on the damage where that is most: small faces, or heavy blur."""
        draws = self._draws(min(self.count, _RANGE_FACES), "Measuring ranges for int8", 3)
        crops = (draw_pair(*each)[0] for each in draws)
        ranges = measure_ranges(checkpoint.network().to(device), crops, checkpoint.defaults)
        calibration = replace(calibration, ranges=ranges, int8_cost=None)
        faces = list(map(read_face, self.faces.bounding[:_INT8_FACES]))
        small = [(resize(resize(face, (128, 128)), face.shape[:2]), face) for face in faces]
        heavy = [_pair(face, "heavy", number, self.options) for number, face in enumerate(faces)]

        def scores(precision: str, device: str) -> np.ndarray:
            runtime = TorchRuntime(calibration.stored_in(checkpoint), device, precision, 1)
            pipeline = replace(self._prepared_by(calibration), runtime=runtime)
            each = [psnr(pipeline.draft(crop, self.base).blended(), face) for crop, face in small + heavy]
            return np.reshape(each, (2, -1)).mean(1)

        return replace(
            calibration, int8_cost=float(max(scores("float32", str(device)) - scores("int8", "cpu")))
        )

    def _prepared_by(self, calibration: Calibration) -> Pipeline:
        assert calibration.preparation
        return replace(self.pipeline, task=Restoration(replace(self.pipeline.model, calibration=calibration)))

    def _draws(
        self, count: int, title: str, stream: int, ordinary: float = 1.0
    ) -> Iterator[tuple[np.ndarray, str, np.random.Generator]]:
        """A clean face, a kind of damage, and what to draw the rest with."""
        for number in self.track(range(count), title):
            rng = np.random.default_rng([self.options.seed, stream, number])
            path = self.faces.fitting[(number + stream * count) % len(self.faces.fitting)]
            yield read_face(path), draw_kind(rng, self.options.left_out, ordinary), rng


def _pair(
    clean: np.ndarray, kind: str, number: int, options: CalibrationSettings
) -> tuple[np.ndarray, np.ndarray]:
    seed = seed_of(options.seed, kind, number)
    faults = [fault for fault in FAULTS if fault not in options.left_out]
    return damaged_pair(clean, faults[seed % len(faults)] if kind == "faults" else kind, seed)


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
