"""The GRED paper's Table IV: every objective on one frozen VQGAN, at equal budgets."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.console import Track
from ..core.distributed import Processes
from ..core.errors import SettingsError
from ..core.files import sha256_of
from ..data.pairs import damaged, list_faces, pair_up, read_face, seed_of
from ..evaluation.metrics import means, pixel_metrics, spearman
from ..models import GRID_SIZE
from ..restore.restorer import Restorer
from ..restore.results import Face
from ..restore.settings import Settings
from ..risk.draft import pixel_error, pooled
from ..runtime.wrappers import Cached
from ..training.assembly import Sources
from ..training.config import Config
from ..training.restorer_stage import EncoderCache, learnt_parts
from ..training.state import run_file
from ..training.trainer import train_stage
from .table4 import ROWS, VARIANTS, as_markdown, compare

FORMAT_VERSION = 1


class Pairs:
    """Making one reads every file, so that a bad one is found before training and not after."""

    def __init__(self, clean: Path, degraded: Path | None) -> None:
        self.folder = clean
        self.paths: Sequence[tuple[Path, Path | None]] = (
            pair_up(clean, degraded) if degraded else [(path, None) for path in list_faces(clean)]
        )
        self.unrestored = [pixel_metrics(crop, face) for crop, face in self]

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Damaged and clean. Made damage is that of `evaluate`'s defaults."""
        for original, copy in self.paths:
            face, seed = read_face(original), seed_of(0, original.relative_to(self.folder).as_posix())
            yield read_face(copy) if copy else damaged(face, "heavy", seed), face


@dataclass(slots=True)
class _Tally:
    scores: list[dict[str, float]] = field(default_factory=list)
    vacuity: list[np.ndarray | None] = field(default_factory=list)
    errors: list[np.ndarray] = field(default_factory=list)

    def add(self, face: Face, clean: np.ndarray) -> None:
        self.scores.append(pixel_metrics(face.restored, clean))
        self.vacuity.append(face.vacuity)
        self.errors.append(pooled(pixel_error(face.restored, clean), GRID_SIZE))

    def figures(self, paper_psnr: float | None, *, evidential: bool) -> dict[str, Any]:
        return means(self.scores) | {
            "vacuity_spearman": spearman(np.array(self.vacuity), np.array(self.errors))
            if evidential
            else None,
            "paper_psnr": paper_psnr,
            "psnr_by_face": [scores["psnr"] for scores in self.scores],
        }


def score_rows(folder: Path, pairs: Pairs, device: torch.device, track: Track) -> dict[str, dict[str, Any]]:
    """The network's own output in float32 at w = 0, blended at every position."""
    plain = Settings(
        has_aligned=True,
        fidelity_weight=0,
        vacuity_threshold=0,
        keep_colour=False,
        keep_sharp=False,
        monochrome="no",
    )
    figures = {}
    for variant in track(VARIANTS, "Measuring"):
        restorer = Restorer(folder / variant.name, device=str(device), precision="float32", reference="none")
        tallies = {name: _Tally() for name, row in ROWS.items() if row.variant == variant}
        for crop, clean in pairs:
            pipeline = replace(restorer.pipeline, runtime=Cached(restorer.runtime))
            for name, tally in tallies.items():
                tally.add(pipeline.restore(crop, replace(plain, top_t=ROWS[name].top_t)).faces[0], clean)
        for name, tally in tallies.items():
            figures[name] = tally.figures(ROWS[name].paper_psnr, evidential=variant.read_out != "softmax")
    unrestored = _Tally(pairs.unrestored).figures(None, evidential=False)
    return {"Unrestored input": unrestored} | {name: figures[name] for name in ROWS}


def train_variants(config: Config, sources: Sources, folder: Path, processes: Processes) -> None:
    """Each is an ordinary Stage II run in its own subfolder, from the same weights on the same samples."""
    if config.stage != 2 or config.objective.tracking or config.architecture is None:
        raise SettingsError("ablate needs a config with stage: 2, an architecture and no objective.tracking.")
    if config.minutes:
        raise SettingsError("ablate takes a budget in steps alone: minutes would differ from row to row.")
    configs = {variant.name: variant.applied_to(config) for variant in VARIANTS}
    sources = replace(sources, vqgan_only=True)
    if "encoder" not in learnt_parts(config):
        sources = replace(sources, encodings=EncoderCache())
    for name, each in configs.items():
        train_stage(each, sources, folder / name, processes)


def write_table(
    config: Config, init: Path, folder: Path, pairs: Pairs, device: torch.device, track: Track
) -> str:
    """`table.json`, with each face's PSNR, and `table.md`, which is also returned."""
    rows = score_rows(folder, pairs, device, track)
    comparisons = compare(rows)
    record = {
        "format_version": FORMAT_VERSION,
        "config": asdict(config),
        "init_sha256": sha256_of(init),
        "faces": [path.relative_to(pairs.folder).as_posix() for path, _ in pairs.paths],
        "rows": rows,
        "comparisons": comparisons,
    }
    text = as_markdown(rows, comparisons)
    for name, content in (("table.json", json.dumps(record, indent=1)), ("table.md", text)):
        with run_file(folder / name) as partial:
            partial.write_bytes(content.encode())
    return text
