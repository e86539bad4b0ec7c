"""What int8 saves, and what the maps and the preparation add. The two sides of each ratio take turns."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from codeformer_evidential import Restorer
from codeformer_evidential.cli import prefer_huge_pages
from codeformer_evidential.runtime import Decoding
from codeformer_evidential.runtime.kernels.int8 import has_vnni

from .measuring import Run, print_table, seconds, verdict
from .networks import crop, official_file


def ratio(one: Callable[[], object], other: Callable[[], object], repeats: int) -> float:
    one(), other()
    return statistics.median(seconds(one) / seconds(other) for _ in range(repeats))


def report(run: Run) -> bool:
    prefer_huge_pages()
    face, many = crop(), 6 * run.repeats

    def network(restorer: Restorer) -> Callable[[], object]:
        return lambda: list(restorer.runtime.run([face], Decoding()))

    def whole(restorer: Restorer, **changes: Any) -> Callable[[], object]:
        return partial(restorer.restore, face, has_aligned=True, **changes)

    usual, bare = Restorer(device=run.device), Restorer(device=run.device)
    bare.pipeline = replace(bare.pipeline, model=replace(bare.pipeline.model, calibration=None))
    official = partial(Restorer, official_file(run), device=run.device)
    costs = {
        "The preparation": (ratio(whole(usual), whole(usual, prepare=False), many), 1.1),
        "Risk, bound, likeness and warning": (ratio(whole(usual), whole(bare), many), 1.1),
        "The official size's maps": (
            ratio(whole(official()), whole(official(reference="none")), run.repeats),
            1.15,
        ),
    }
    rows = [[name, f"{cost:.2f}×", f"{limit}×"] for name, (cost, limit) in costs.items()]
    print_table(f"With, over without: {usual.description}", ["Part", "Time", "Limit"], rows)
    met = verdict("each within its limit", all(cost <= limit for cost, limit in costs.values()))
    if run.device != "cpu":
        return met
    gain = ratio(network(Restorer(precision="float32")), network(Restorer(precision="int8")), many)
    print(f"\nint8 is {gain:.2f} times as quick as float32.")
    return met and (not has_vnni() or verdict("at least 1.8 times", gain >= 1.8))
