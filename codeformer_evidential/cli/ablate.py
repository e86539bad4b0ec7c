"""`ablate`: the GRED paper's Table IV."""

import argparse
from typing import Any

from ..core.console import in_terminal, say, say_lines
from .flags import user_path
from .train import add_training_flags


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        default="table4",
        metavar="CONFIG",
        help="A Stage II config: official/stage2 is the paper's scale. Default: table4, which a CPU can run.",
    )
    parser.add_argument(
        "--init",
        default="bundled",
        metavar="CHECKPOINT",
        help="Whose VQGAN all rows share. Default: bundled.",
    )
    folder: dict[str, Any] = {"type": user_path, "metavar": "DIR"}
    parser.add_argument("--clean", required=True, help="Clean, aligned faces to measure on.", **folder)
    parser.add_argument("--degraded", help="Their damaged copies. Default: seeded heavy damage.", **folder)
    add_training_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..core.distributed import join_processes
    from ..core.folders import check_outside
    from ..experiments.ablation import Pairs, train_variants, write_table
    from ..models import resolve_weights
    from ..training.assembly import Sources
    from ..training.config import read_stage

    config, init = read_stage(arguments.config, arguments.set), resolve_weights(arguments.init)
    check_outside(arguments.output, arguments.clean, arguments.degraded)
    pairs = Pairs(arguments.clean, arguments.degraded)
    sources = Sources(data=arguments.data, validation=arguments.validation, init=init)
    with join_processes(arguments.device) as processes:
        train_variants(config, sources, arguments.output, processes)
    if processes.leads:
        say_lines(write_table(config, init, arguments.output, pairs, processes.device, in_terminal))
        say(f"Saved {arguments.output / 'table.md'} and table.json")
    return 0
