"""Our speed beside CodeFormer's, in one run: python benchmarks/speed.py [PART ...]

Needs the `dev` extra, and Linux or macOS. Exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from speed_parts import earlier, networks, overheads, photos, quality, start_up
from speed_parts.measuring import Run, machine

PARTS = {
    "networks": networks.report,
    "overheads": overheads.report,
    "folder": photos.report_folder,
    "paste": photos.report_paste,
    "start": start_up.report,
    "quality": quality.report,
    "earlier": earlier.report,
}
USUAL = [name for name in PARTS if name not in ("quality", "earlier")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"quality, earlier, or by default {', '.join(USUAL)}."
    )
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--repeats", type=int, default=3, help="Timed passes, after one to warm up.")
    parser.add_argument("--against", type=Path, metavar="DIR", help="The checkout that `earlier` runs.")
    parser.add_argument("--faces", type=int, default=24, help="How many of each set `quality` restores.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"{unknown.pop()} is not one of {', '.join(PARTS)}")
    print(machine(arguments.device))
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch), arguments.device, arguments.repeats, arguments.against, arguments.faces)
        met = [PARTS[name](run) for name in arguments.parts or USUAL]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
