"""`demo`: the page in the browser."""

import argparse
import os
import signal
import time
from contextlib import suppress
from dataclasses import asdict, replace

from ..core.console import say
from ..core.errors import require_extra
from ..demo.settings import PASSWORD_VARIABLE, DemoSettings
from ..restore.settings import ModelSettings
from .flags import add_flags, read_flags


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, DemoSettings, "server")
    add_flags(parser, ModelSettings, "model")
    parser.add_argument(
        "--also-weights",
        action="append",
        default=[],
        metavar="WEIGHTS",
        help="Offer these weights too, under Advanced. May be repeated.",
    )


def run(arguments: argparse.Namespace) -> int:
    arguments.password = arguments.password or os.environ.get(PASSWORD_VARIABLE, "")
    settings, model = read_flags(arguments, DemoSettings), read_flags(arguments, ModelSettings)
    require_extra("The demo", "demo", "gradio")

    from ..demo.server import serving
    from ..restore.restorer import Restorer

    names = dict.fromkeys([model.weights, *arguments.also_weights])
    restorers = {name: Restorer(**asdict(replace(model, weights=name))) for name in names}
    # Closing the terminal, or `kill`, must delete the uploads just as Ctrl+C does.
    for name in {"SIGTERM", "SIGHUP", "SIGBREAK"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(restorers, settings) as address:
        say(f"Open {address} in your browser. Ctrl+C stops the demo and deletes the uploads.")
        while True:
            time.sleep(1)
    return 0
