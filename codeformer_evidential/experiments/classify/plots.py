"""An experiment's curves as one picture. Curves of a single run are those of the first seed."""

import io
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .corruptions import SEVERITIES
from .metrics import MOST_CONFIDENT
from .table import label

Row = dict[str, Any]
Curve = list[tuple[float, float]]


def _curves(row: Row, config: dict[str, Any]) -> dict[tuple[str, str, str], Curve]:
    """By title and the two axes' names."""
    mean, run = row["mean"], row["runs"][0]
    found = {
        ("Training", "Epoch", "Training accuracy"): [
            (n, x["accuracy"]) for n, x in enumerate(run["history"], 1)
        ],
        ("Reliability", "Confidence", "Accuracy"): run["curves"]["reliability"],
        ("Accuracy and vacuity", "Vacuity threshold", "Accuracy"): run["curves"].get("by_vacuity", []),
        ("The most confident", "Per cent kept", "Accuracy"): [
            (percent, mean[f"most_confident/{percent}"]) for percent in MOST_CONFIDENT
        ],
    }
    for name in ("accuracy", "vacuity") if config["attacks"] else ():
        attacked = ((x, mean.get(f"fgsm/{x:g}/{name}")) for x in sorted(config["attacks"]))
        found["FGSM", "ε", name.capitalize()] = [(0, mean[name]), *attacked] if name in mean else []
    if config["corrupted"]:
        found["Corruptions", "Severity", "Mean ECE"] = [(x, mean[f"corrupted/{x}/ece"]) for x in SEVERITIES]
    return found


def as_png(results: dict[str, Any]) -> bytes:
    config, rows = results["config"], results["rows"]
    curves = [_curves(row, config) for row in rows]
    panels = [panel for panel in curves[0] if any(each[panel] for each in curves)]
    extras = [_by_kl_weight] if len(config["kl_weight"]) > 1 else []
    extras += [_evidence] if config["test_on"] == "train" else []
    height = (len(panels) + len(extras) + 1) // 2
    page = Figure((11, 3.4 * height), layout="constrained")
    cells = (page.add_subplot(height, 2, number + 1) for number in range(2 * height))
    for panel, axes in zip(panels, cells, strict=False):
        for number, each in enumerate(curves):
            x, y = ([point[axis] for point in each[panel]] for axis in (0, 1))
            axes.plot(x, y, ".-", color=_colour(number), label=label(rows[number], config))
        if panel[0] == "Reliability":
            axes.axline((0, 0), slope=1, color="k", linestyle="--", linewidth=1)
        axes.set(title=panel[0], xlabel=panel[1], ylabel=panel[2])
    for draw, axes in zip(extras, cells, strict=False):
        draw(axes, rows, config)
    page.legend(*page.axes[0].get_legend_handles_labels(), loc="outside right upper", fontsize="small")
    page.suptitle(config["dataset"])
    buffer = io.BytesIO()
    page.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def _colour(number: int) -> Any:
    """Ten strong colours, and then their pale twins."""
    return colormaps["tab20"](2 * number % 20 + number // 10 % 2)


def _by_kl_weight(axes: Axes, rows: list[Row], config: dict[str, Any]) -> None:
    lines: dict[str, Curve] = {}
    for row in sorted(rows, key=lambda row: row["kl_weight"]):
        point = f"{row['kl_weight']:g}", row["mean"]["accuracy"]
        lines.setdefault(label(row, config, without="kl_weight"), []).append(point)  # type: ignore[arg-type]
    for name, points in lines.items():
        axes.plot(*zip(*points, strict=True), "o-", label=name)
    axes.set(title="Incorrect-evidence weight", xlabel="λ₁", ylabel="Accuracy")
    axes.legend(fontsize="small")


def _evidence(axes: Axes, rows: list[Row], config: dict[str, Any]) -> None:
    for number, row in enumerate(rows):
        axes.plot(
            [x["evidence"] for x in row["runs"][0]["history"] if "evidence" in x], color=_colour(number)
        )
    axes.set_yscale("symlog", linthresh=0.1)
    axes.set(title="The first four samples", xlabel="Epoch", ylabel="Total evidence")
