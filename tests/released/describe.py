"""Prints the installed release's flags and signatures as JSON. `interface.json` is its output at 2aa9e01."""

import argparse
import inspect
import json
from importlib import import_module

from codeformer_evidential import cli

MODULES = "", ".batch", ".evidential", ".media", ".retouch"


def flags(command):
    import_module(f"{cli.__name__}.{command}").configure(parser := argparse.ArgumentParser())
    return {flag: list(action.choices or ()) for action in parser._actions for flag in action.option_strings}


def parameters(value):
    """By position, then by keyword. A required one ends in !."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return [[], []]
    named = [
        (p.kind < p.KEYWORD_ONLY, p.name + "!" * (p.default is p.empty and "*" not in str(p))) for p in found
    ]
    return [[name for placed, name in named if placed == wanted] for wanted in (True, False)]


def signatures():
    for path in MODULES:
        module = import_module(f"codeformer_evidential{path}")
        for name in module.__all__:
            yield f"{path}.{name}", parameters(value := getattr(module, name))
            if inspect.isclass(value) and not issubclass(value, Exception):
                for member, own in inspect.getmembers(value):
                    if not member.startswith("_"):
                        yield f"{path}.{name}.{member}", parameters(own)


if __name__ == "__main__":
    print(
        json.dumps({"flags": {name: flags(name) for name in cli.COMMANDS}, "signatures": dict(signatures())})
    )
