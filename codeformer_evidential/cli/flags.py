"""Command-line flags made from the fields of a settings dataclass."""

import argparse
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from ..core.options import Option, flag_of, options_of

Settings = TypeVar("Settings")

DECODING = "fidelity_weight", "top_t", "vacuity_threshold", "adain"
"""The settings whose defaults a checkpoint stores."""

FINDING = (
    *("has_aligned", "min_score", "min_face", "box", "max_megapixels", "max_faces"),
    *("only_center_face", "only_largest", "only_faces", "skip_faces"),
)
"""The settings that find and choose faces."""

_METAVARS = {int: "N", float: "X"}


def user_path(text: str) -> Path:
    """An unset shell variable gives an empty word, which `Path` would take for the current folder."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (`Path.expanduser` raises on a name like ~photo)


def add_flags(
    parser: argparse.ArgumentParser, settings_class: Any, title: str, only: Collection[str] | None = None
) -> None:
    """Add a group with a flag for each field declared with `option`, or for those named in `only`."""
    group = parser.add_argument_group(title)
    for described in options_of(settings_class).values():
        if only is None or described.name in only:
            add_flag(group, described)


def add_flag(group: Any, described: Option) -> None:
    group.add_argument(*filter(None, (described.short, flag_of(described.name))), **_behaviour(described))


def _behaviour(described: Option) -> dict[str, Any]:
    text = described.help.replace("%", "%%")
    if described.default not in (None, "") and described.default is not False:
        text += f" Default: {'on' if described.default is True else described.default}."
    common = {"default": described.default, "help": text}
    if described.kind is bool:
        return common | {
            "action": "store_true" if described.default is False else argparse.BooleanOptionalAction
        }
    if described.choices:
        return common | {"choices": described.choices, "type": type(described.choices[0])}
    kind = described.kind if described.kind in _METAVARS else str
    return common | {"type": kind, "metavar": _METAVARS.get(kind, described.name.rpartition("_")[2].upper())}


def with_hyphens(word: str) -> str:
    """`--has_aligned` becomes `--has-aligned`. A value after `=` is left alone."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def read_flags(arguments: argparse.Namespace, settings_class: type[Settings]) -> Settings:
    names = options_of(settings_class).keys() & vars(arguments).keys()  # type: ignore[arg-type]
    return settings_class(**{name: getattr(arguments, name) for name in names})
