"""One definition of a setting (default, help, range) for the command line, the demo and the API."""

import math
import shlex
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from .errors import SettingsError


@dataclass(frozen=True, slots=True)
class Option:
    """What is known of one dataclass field that was declared with `option`."""

    name: str
    default: Any
    kind: Any
    """The field's type, less `| None`."""
    optional: bool
    help: str
    short: str | None
    low: float | None
    high: float | None

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def check(self, value: object) -> None:
        if value is None and self.optional:
            return
        if self.choices and value not in self.choices:
            self._refuse(value, "one of " + ", ".join(map(str, self.choices)))
        if self.kind is bool and not isinstance(value, bool):
            self._refuse(value, "true or false")
        if self.kind in (int, float):
            self._check_number(value)

    def _check_number(self, value: Any) -> None:
        noun, number = ("a whole number", Integral) if self.kind is int else ("a number", Real)
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        is_number = isinstance(value, number) and not isinstance(value, bool)
        if not (is_number and math.isfinite(value) and low <= value <= high):
            if self.high is not None:
                noun += f" from {low:g} to {high:g}"
            elif self.low is not None:
                noun += f" of at least {low:g}"
            self._refuse(value, noun)

    def _refuse(self, value: object, expected: str) -> None:
        name = f"{self.name} ({self.short})" if self.short else self.name
        raise SettingsError(f"{name} is {value!r}, but must be {expected}.")


def option(
    default: Any, help: str, *, short: str | None = None, low: float | None = None, high: float | None = None
) -> Any:
    """Declare a dataclass field that is also a flag. `low` and `high` are inclusive."""
    return field(default=default, metadata={"help": help, "short": short, "low": low, "high": high})


@cache
def options_of(settings_class: Any) -> dict[str, Option]:
    hints = get_type_hints(settings_class)
    return {f.name: _describe(f, hints[f.name]) for f in fields(settings_class) if "help" in f.metadata}


def _describe(declared: Field[Any], hint: Any) -> Option:
    optional = get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)
    kind = get_args(hint)[0] if optional else hint
    return Option(declared.name, declared.default, kind, optional, **declared.metadata)


def check_options(settings: Any) -> None:
    """Raise `SettingsError` for the first value of the wrong type or out of range."""
    for name, described in options_of(settings.__class__).items():
        described.check(getattr(settings, name))


def require(condition: object, message: str) -> None:
    """For what `option` cannot declare. The message starts with the setting's name."""
    if not condition:
        raise SettingsError(message)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(settings: Any) -> str:
    """The flags that give these settings, quoted for a POSIX shell. Defaults are left out."""
    words = []
    for name, described in options_of(settings.__class__).items():
        value = getattr(settings, name)
        if value == described.default:
            continue
        if isinstance(value, bool):
            words.append(flag_of(name if value else f"no_{name}"))
        elif str(value).startswith("-"):
            words.append(f"{flag_of(name)}={value}")
        else:
            words += [described.short or flag_of(name), str(value)]
    return shlex.join(words)
