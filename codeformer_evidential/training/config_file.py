"""Reading a config from YAML.

Every value is read as text and converted by the type of its key. YAML's own guesses would make `1e-4` text,
`010` eight and `1:30` ninety.
"""

from collections.abc import Sequence
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml

from ..core.errors import SettingsError, first_line
from ..core.files import shipped
from ..models import BUNDLED, OFFICIAL, TINY, Architecture
from .config import Config

Settings = TypeVar("Settings")

_ARCHITECTURES = {"official": OFFICIAL, "bundled": BUNDLED, "tiny": TINY}
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise SettingsError(f"{key.value} is given twice (line {key.start_mark.line + 1}).")
        return super().construct_mapping(node, deep)


def find_configs(name: str) -> list[Path]:
    """One file, or a folder's three stages. What is not a path is looked up among the shipped configs."""
    built_in = shipped("configs")
    for path in (Path(name).expanduser(), built_in / name, built_in / f"{name}.yaml"):
        stages = [path / f"stage{number}.yaml" for number in (1, 2, 3)]
        if path.is_file():
            return [path]
        if all(stage.is_file() for stage in stages):
            return stages
    paths = (path for path in built_in.rglob("*.yaml") if path.parent.name != "classify")
    known = sorted(path.relative_to(built_in).with_suffix("").as_posix() for path in paths)
    raise SettingsError(
        f"{name} is neither a config file nor a folder with stage1.yaml to stage3.yaml. "
        f"Shipped: {', '.join([*_ARCHITECTURES, *known])}."
    )


def read_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    return read_settings(path, Config, overrides)


def read_settings(path: Path, kind: type[Settings], overrides: Sequence[str] = ()) -> Settings:
    """`overrides` are `key=value` or `section.key=value`, with the value in YAML."""
    try:
        values = _parse(path.read_bytes())
        if not isinstance(values, dict):
            raise SettingsError("it must hold lines of the form `key: value`.")
        for override in overrides:
            _override(values, override)
        return _convert(values, kind, "")
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error


def _parse(text: bytes | str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f" at line {mark.line + 1}" if mark else ""
        hint = " Replace its no-break spaces." if mark and "\xa0" in (mark.buffer or "") else ""
        raise SettingsError(f"it is not valid YAML{line} ({error.problem}).{hint}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise SettingsError(f"it is not YAML text in UTF-8 ({first_line(error)}).") from error


def _override(values: dict[str, Any], override: str) -> None:
    name, equals, text = override.partition("=")
    if not equals:
        raise SettingsError(f"--set is {override!r}, but must look like steps=100.")
    *sections, key = name.strip().split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise SettingsError(f"--set cannot reach inside {section}. Set it whole.")
    values[key] = "" if (value := _parse(text)) is None else value


def _convert(value: Any, kind: Any, name: str) -> Any:
    if get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind):
        return None if value in ("null", "Null", "NULL", "~") else _convert(value, get_args(kind)[0], name)
    if kind is Architecture and isinstance(value, str):
        return _ARCHITECTURES[_choice(value, tuple(_ARCHITECTURES), name)]
    if is_dataclass(kind):
        return _section(value, kind, name)
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(_convert(item, get_args(kind)[0], name) for item in items)
    if not isinstance(value, str):
        raise SettingsError(f"{name} must be one value, not a list or a section.")
    if kind in (int, float):
        return _number(value, kind, name)
    if kind is bool:
        return _TRUTHS[_choice(value.lower(), tuple(_TRUTHS), name)]
    return _choice(value, _choices(kind), name) if get_origin(kind) else value


def _section(values: Any, kind: Any, name: str) -> Any:
    if not isinstance(values, dict):
        raise SettingsError(f"{name} must be a section, with indented keys under it.")
    prefix, kinds = f"{name}." if name else "", get_type_hints(kind)
    for key in values:
        if key not in kinds:
            near = get_close_matches(key, kinds, 1)
            hint = f"Did you mean {prefix}{near[0]}?" if near else f"Known: {', '.join(kinds)}."
            raise SettingsError(f"{prefix + key!r} is an unknown key. {hint}")
    converted = {key: _convert(value, kinds[key], prefix + key) for key, value in values.items()}
    try:
        return kind(**converted)
    except SettingsError as error:
        raise SettingsError(f"{prefix}{error}") from error


def _number(text: str, kind: type, name: str) -> float:
    try:
        number = float(text)
    except ValueError:
        example = "1000 or 1e3" if kind is int else "0.0001 or 1e-4"
        raise SettingsError(f"{name} is {text!r}, but must be a number, written like {example}.") from None
    if kind is int and not number.is_integer():
        raise SettingsError(f"{name} is {text}, but must be a whole number.")
    return kind(number)


def _choices(kind: Any) -> tuple[str, ...]:
    return get_args(kind) if get_origin(kind) is Literal else sum(map(_choices, get_args(kind)), ())


def _choice(text: str, choices: Sequence[str], name: str) -> str:
    if text not in choices:
        raise SettingsError(f"{name} is {text!r}, but must be one of {', '.join(choices)}.")
    return text
