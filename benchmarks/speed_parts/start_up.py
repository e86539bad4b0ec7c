"""What a fresh process waits for."""

import subprocess
import sys
from functools import partial

from codeformer_evidential.core.files import shipped

from .measuring import Run, median_seconds, print_table, seconds, verdict


def report(run: Run) -> bool:
    def python(*words: object) -> partial[object]:
        return partial(subprocess.run, [sys.executable, *map(str, words)], check=True, capture_output=True)

    command = partial(python, "-m", "codeformer_evidential")
    torch_import = median_seconds(python("-c", "import torch"), run.repeats)
    helps = {
        " ".join(words): median_seconds(command(*words), 3 * run.repeats)
        for words in (["--help"], ["restore", "--help"])
    }
    photo = shipped("examples") / "grace-hopper.jpg"
    one_photo = seconds(command("restore", "-i", photo, "-o", run.scratch / "one", "--device", run.device))
    times = {"import torch": torch_import, **helps, "restore, one portrait": one_photo}
    print_table(
        "Start-up",
        ["Command", "Seconds", "Of import torch"],
        [[name, f"{taken:.3f}", f"{taken / torch_import:.2f}"] for name, taken in times.items()],
    )
    verdicts = [verdict(f"{name} in a tenth", taken <= torch_import / 10) for name, taken in helps.items()]
    return all(verdicts)
