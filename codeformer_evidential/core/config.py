"""Reading settings dataclasses from YAML, with pydantic.

Every value is read as text and converted by the type of its key. YAML's own guesses would make `1e-4` text,
`010` eight and `1:30` ninety.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import yaml

from .errors import SettingsError, first_line

Settings = TypeVar("Settings")

_EXPECTED = {
    "int_parsing": "a number, written like 1000 or 1e3",
    "float_parsing": "a number, written like 0.0001 or 1e-4",
    "int_from_float": "a whole number",
    "bool_parsing": "true or false",
}
_HINTS = {
    "\xa0": " Replace its no-break spaces.",
    "```": " Delete its ``` lines.",
    "\t": " Replace its tabs.",
}


def read_settings(
    path: Path,
    kind: type[Settings],
    overrides: Sequence[str] = (),
    named: Mapping[str, Mapping[str, Any]] | None = None,
) -> Settings:
    """`overrides` are `key=value` or `section.key=value`, with the value in YAML.

    `named` has, for a top-level section, the ready-made values that a name may stand for.
    """
    try:
        values = parse_yaml(path.read_bytes())
        if not isinstance(values, dict):
            raise SettingsError("it must hold lines of the form `key: value`.")
        for override in overrides:
            name, equals, text = override.partition("=")
            if not equals:
                raise SettingsError(f"--set is {override!r}, but must look like steps=100.")
            values = _with(
                values, name.strip().split("."), "" if (value := parse_yaml(text)) is None else value
            )
        for key, choices in (named or {}).items():
            if isinstance(name := _null(values.get(key)), str):
                if name not in choices:
                    raise SettingsError(f"{key} is {name!r}, but must be one of {', '.join(choices)}.")
                values[key] = choices[name]
        return _validate(values, kind)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error


def top_level_keys(path: Path) -> set[str]:
    """Empty for a file that `read_settings` will refuse."""
    with suppress(OSError, SettingsError):
        if isinstance(values := parse_yaml(path.read_bytes()), dict):
            return set(values)
    return set()


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        values, keys = super().construct_mapping(node, deep), [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise SettingsError(f"{key.value} is given twice (line {key.start_mark.line + 1}).")
        for merged in _listed(values.pop("<<", [])):
            if not isinstance(merged, dict):
                raise SettingsError("<< must name the anchor of a section, as in `<<: *name`.")
            values = merged | values
        return values


def parse_yaml(text: bytes | str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f" at line {mark.line + 1}" if mark else ""
        hint = next((hint for sign, hint in _HINTS.items() if mark and sign in (mark.buffer or "")), "")
        raise SettingsError(f"it is not valid YAML{line} ({error.problem}).{hint}") from error
    except yaml.YAMLError as error:
        raise SettingsError(f"it is not YAML text in UTF-8 ({first_line(error)}).") from error
    except RecursionError as error:
        raise SettingsError("its lists or sections are nested too deeply.") from error


def _with(section: dict[str, Any], keys: list[str], value: Any) -> dict[str, Any]:
    """A copy, since an anchor may put one section in several places."""
    key, *rest = keys
    if rest and not isinstance(section.get(key, {}), dict):
        raise SettingsError(f"--set cannot reach inside {key}. Set it whole.")
    return section | {key: _with(section.get(key, {}), rest, value) if rest else value}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _null(value: Any) -> Any:
    return None if value in ("null", "Null", "NULL", "~") else value


def _whole(value: Any) -> Any:
    """By way of a float, for `1e3`."""
    if isinstance(value, str) and re.fullmatch(r"\+?[1-9]\d{0,2}\.\d{3}", value):
        raise ValueError(f"is {value}, which is ambiguous: write a whole number with no point.")
    with suppress(TypeError, ValueError):
        return float(value)
    return value


def _validate(values: dict[str, Any], kind: type[Settings]) -> Settings:
    # Imported late: a kit trains on machines that lack them.
    from pydantic import ConfigDict, TypeAdapter, ValidationError
    from pydantic_core import SchemaValidator, core_schema

    def lenient(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return list(map(lenient, schema)) if isinstance(schema, list) else schema
        schema = {key: lenient(part) for key, part in schema.items()}
        convert = {"tuple": _listed, "nullable": _null, "int": _whole}.get(schema.get("type", ""))
        return core_schema.no_info_before_validator_function(convert, schema) if convert else schema

    # A dataclass takes pydantic's config only from a type around it.
    adapter = TypeAdapter(list[kind], config=ConfigDict(extra="forbid"))  # type: ignore[valid-type]
    try:
        return SchemaValidator(lenient(adapter.core_schema)).validate_python([values])[0]
    except ValidationError as error:
        raise SettingsError(_message(error.errors()[0], kind)) from error


def _message(error: Mapping[str, Any], kind: Any) -> str:
    keys, value = [key for key in error["loc"] if isinstance(key, str)], error["input"]
    name, context = ".".join(keys), error.get("ctx", {})
    if cause := context.get("error"):  # A section's own check starts with the key.
        return f"{name}.{cause}".lstrip(".") if isinstance(cause, SettingsError) else f"{name} {cause}"
    if error["type"] == "unexpected_keyword_argument":
        for key in keys[:-1]:
            kind = _section_class(get_type_hints(kind)[key])
        near = get_close_matches(keys[-1], known := get_type_hints(kind), 1)
        advice = f"Did you mean {'.'.join(keys[:-1] + near)}?" if near else f"Known: {', '.join(known)}."
        return f"{name!r} is an unknown key. {advice}"
    if error["type"] == "dataclass_type":
        return f"{name} must be a section, with indented keys under it."
    if error["type"] == "literal_error" and isinstance(value, str):
        choices = context["expected"].replace("'", "").replace(" or ", ", ")
        return f"{name} is {value!r}, but must be one of {choices}."
    if error["type"] in _EXPECTED:
        return f"{name} is {value!r}, but must be {_EXPECTED[error['type']]}."
    if error["type"].endswith(("_type", "literal_error")):
        return f"{name} must be one value, not a list or a section."
    return f"{name}: {error['msg']}."


def from_json(kind: Any, value: Any) -> Any:
    """Settings from what `asdict` and JSON made of them. It needs no pydantic."""
    if isinstance(value, list):
        return tuple(from_json(kind, item) for item in value)
    if not isinstance(value, dict):
        return value
    kind = _section_class(kind)
    return kind(**{key: from_json(get_type_hints(kind)[key], item) for key, item in value.items()})


def _section_class(hint: Any) -> Any:
    """Out of `Section`, `Section | None` or `tuple[Section, ...]`."""
    return next(filter(is_dataclass, (hint, *get_args(hint))))
