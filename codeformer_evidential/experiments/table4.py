"""Table IV's rows, what the paper concludes from them, and our table with its confidence intervals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..evaluation.paired import paired_interval
from ..evidential import ReadOut
from ..training.config import Config


@dataclass(frozen=True, slots=True)
class Variant:
    """One trained model."""

    read_out: ReadOut
    gred: bool = False

    @property
    def name(self) -> str:
        return f"gred-{self.read_out}" if self.gred else self.read_out

    def applied_to(self, config: Config) -> Config:
        objective = replace(config.objective, read_out=self.read_out, correct_evidence=self.gred)
        return replace(config, objective=objective)


@dataclass(frozen=True, slots=True)
class Row:
    variant: Variant
    top_t: int
    paper_psnr: float | None


ROWS = {
    "Softmax": Row(Variant("softmax"), 1, 21.90),
    "ReLU": Row(Variant("relu"), 1, 6.62),
    "SELU": Row(Variant("selu"), 1, 21.31),
    "GRED-SELU": Row(Variant("selu", gred=True), 1, 21.84),
    "Softplus": Row(Variant("softplus"), 1, 21.17),
    "GRED-softplus": Row(Variant("softplus", gred=True), 1, 21.81),
    "Exp": Row(Variant("exp"), 1, 21.46),
    "GRED-exp": Row(Variant("exp", gred=True), 1, 21.79),
    "GRED-exp, t = 5": Row(Variant("exp", gred=True), 5, 22.27),
    "GRED-exp, t = 10": Row(Variant("exp", gred=True), 10, 22.33),
    # Not in the paper. It tells what blending gains without evidence.
    "Softmax, t = 10": Row(Variant("softmax"), 10, None),
}

VARIANTS = tuple(dict.fromkeys(row.variant for row in ROWS.values()))

COMPARISONS = (
    ("Softmax", "ReLU"),
    ("GRED-SELU", "SELU"),
    ("GRED-softplus", "Softplus"),
    ("GRED-exp", "Exp"),
    ("Softmax", "GRED-exp"),
    ("GRED-exp, t = 5", "GRED-exp"),
    ("GRED-exp, t = 10", "GRED-exp"),
    ("GRED-exp, t = 10", "Softmax"),
    ("GRED-exp, t = 10", "Softmax, t = 10"),
)
"""Where the paper has both rows, the first is the better."""


def compare(rows: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    comparisons = []
    for one, other in COMPARISONS:
        gain, low, high = paired_interval(rows[one]["psnr_by_face"], rows[other]["psnr_by_face"])
        better, worse = ROWS[one].paper_psnr, ROWS[other].paper_psnr
        paper = round(better - worse, 2) if better and worse else None
        verdict = "held" if low > 0 else "reversed" if high < 0 else "not shown"
        comparisons.append(
            {"row": one, "against": other, "gain": gain, "interval": [low, high], "paper_gain": paper}
            | {"verdict": verdict if paper else None}
        )
    return comparisons


def as_markdown(rows: Mapping[str, Mapping[str, Any]], comparisons: Sequence[Mapping[str, Any]]) -> str:
    scores = [
        (
            name,
            *(_cell(row[metric], ".2f") for metric in ("psnr", "mse", "l1")),
            _cell(row["vacuity_spearman"], "+.2f"),
            _cell(row["paper_psnr"], ".2f"),
        )
        for name, row in rows.items()
    ]
    claims = [
        (
            f"{each['row']} over {each['against']}",
            _cell(each["gain"], "+.2f"),
            "{:+.2f} to {:+.2f}".format(*each["interval"]),
            _cell(each["paper_gain"], "+.2f"),
            each["verdict"] or "",
        )
        for each in comparisons
    ]
    return "\n".join(
        [
            _table(("Model", "PSNR", "MSE", "L1", "Vacuity against error", "Paper's PSNR"), scores),
            _table(("Comparison", "Gain, dB", "95% interval", "Paper's gain", "Claim"), claims),
        ]
    )


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *lines))
