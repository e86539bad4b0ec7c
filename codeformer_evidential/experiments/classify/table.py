"""An experiment's main figures as a Markdown table."""

from typing import Any

_SETTINGS = {"method": "{}", "fit": "{}", "kl_weight": "λ₁ {:g}", "shots": "{}-shot"}


def label(row: dict[str, Any], config: dict[str, Any], without: str = "") -> str:
    """The row's method, and whichever other settings the experiment varies."""
    varied = (name for name in _SETTINGS if name != without and (name == "method" or len(config[name]) > 1))
    return ", ".join(_SETTINGS[name].format(row[name]) for name in varied)


def as_text(results: dict[str, Any]) -> str:
    config, rows = results["config"], results["rows"]
    columns = {"accuracy": "Accuracy %", "ece": "ECE %", "nll": "NLL", "vacuity": "Vacuity"}
    columns |= {f"auroc/{name}/entropy": f"AUROC, {name} %" for name in config["unfamiliar"]}
    columns |= {f"fgsm/{epsilon:g}/accuracy": f"FGSM {epsilon:g} %" for epsilon in config["attacks"]}
    columns |= {"corrupted/5/ece": "ECE, severity 5 %"} if config["corrupted"] else {}

    def cell(row: dict[str, Any], name: str) -> str:
        scale, digits = (100, 2) if columns[name].endswith("%") else (1, 3)
        numbers = (row[part][name] for part in ("mean", "deviation") if name in row[part])
        return " ± ".join(f"{scale * number:.{digits}f}" for number in numbers)

    lines = [["Setting", *columns.values()], ["---"] * (len(columns) + 1)]
    lines += [[label(row, config), *(cell(row, name) for name in columns)] for row in rows]
    title = f"{results['source']}: {rows[0]['runs'][0]['tested_on']} {config['test_on']} samples"
    return "\n".join([title, *(f"| {' | '.join(line)} |" for line in lines)])
