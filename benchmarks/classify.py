"""An ETP epoch against an EDL epoch, and a run's memory: `python benchmarks/classify.py DIR...`.

The folders hold MNIST and Fashion-MNIST. Times are CPU time. The exit status is 1 if a target is missed.
"""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

from codeformer_evidential.core.config import read_settings
from codeformer_evidential.experiments.classify.config import Experiment
from codeformer_evidential.experiments.classify.job import Job

CONFIG = Path(__file__).parents[1] / "configs" / "classify" / "fashion-etp.yaml"
SAMPLES, ROUNDS = 2560, 11
MOST_COST, MOST_GIGABYTES = 1.3, 2.0


def epoch_cost(folders: list[Path]) -> float:
    """The two take turns at short epochs, so that a busy machine slows both alike."""
    experiment = replace(read_settings(CONFIG, Experiment), train_limit=SAMPLES, epochs=ROUNDS, kl_ramp=0)
    job = Job(replace(experiment, method=("etp", "exp")), folders, torch.device("cpu"))
    trainers = [job.trainer(setting, 0).epochs() for setting in job.experiment.settings()]
    ratios = []
    for _ in range(ROUNDS):
        seconds = []
        for trainer in trainers:
            start = time.process_time()
            next(trainer)
            seconds.append(time.process_time() - start)
        ratios.append(seconds[0] / seconds[1])
    return median(ratios)


def peak_gigabytes(folders: list[Path]) -> float:
    """Of `mnist-gred` in a process of its own. Later epochs hold no more than the first."""
    command = [sys.executable, "-m", "codeformer_evidential", "classify", "mnist-gred", "--set=epochs=1"]
    process = subprocess.Popen([*command, *(f"--data={each}" for each in folders)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The MNIST run failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> int:
    if not (folders := [Path(word) for word in sys.argv[1:]]):
        sys.exit(__doc__)
    memory, cost = peak_gigabytes(folders), epoch_cost(folders)
    print(f"An ETP epoch over an EDL epoch: {cost:.2f} (target: at most {MOST_COST})")
    print(f"Peak memory of an MNIST run: {memory:.2f} GB (target: under {MOST_GIGABYTES:g})")
    return int(cost > MOST_COST or memory >= MOST_GIGABYTES)


if __name__ == "__main__":
    sys.exit(main())
