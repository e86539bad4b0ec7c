"""What the risk map, bound and warning add to the time per face: python benchmarks/risk.py

Exits with 1 if they add more than a tenth.
"""

import argparse
import statistics
import sys
from functools import partial

from speed_parts.measuring import machine, seconds, verdict

from codeformer_evidential import Restorer
from codeformer_evidential.core.files import shipped


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--repeats", type=int, default=15)
    arguments = parser.parse_args()
    print(machine(arguments.device))

    calibrated, plain = Restorer(device=arguments.device), Restorer(device=arguments.device)
    plain.calibration = None
    crop = calibrated.restore(shipped("examples") / "grace-hopper.jpg").faces[0].crop
    plain.restore(crop, has_aligned=True)

    def added() -> float:
        with_risk, without = (
            seconds(partial(r.restore, crop, has_aligned=True)) for r in (calibrated, plain)
        )
        return with_risk / without - 1

    shares = [added() for _ in range(arguments.repeats)]
    low, median, high = statistics.quantiles(shares)
    print(f"The risk map adds {median:.1%} to an aligned face (quartiles {low:.1%} and {high:.1%}).")
    return 0 if verdict("at most 10%", median <= 0.1) else 1


if __name__ == "__main__":
    sys.exit(main())
