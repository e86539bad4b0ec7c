"""Errors whose message is meant for the user: one line that names the cause."""

from importlib.util import find_spec


class CodeFormerError(Exception):
    """Base of every error that the command line prints without a traceback."""


class SettingsError(CodeFormerError, ValueError):
    """A flag, argument or config value is wrong."""


class InputError(CodeFormerError):
    """An input is missing, unreadable or past a limit."""


class OutputError(CodeFormerError):
    """A result could not be written."""


class CheckpointError(CodeFormerError):
    """A weights file is missing, damaged or of the wrong kind."""


class RestorationError(CodeFormerError):
    """The network or the paste-back produced no usable result."""


class MissingExtraError(CodeFormerError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str, how: str = "") -> None:
        how = how or f'pip install ".[{extra}]" in the project\'s folder'
        super().__init__(f"{feature} needs the '{extra}' extra: run {how}.")


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit inside one of our messages."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def require_extra(feature: str, extra: str, *modules: str, how: str = "") -> None:
    """Refuse `feature` unless the `modules` that `extra` installs are there."""
    if not all(map(find_spec, modules)):
        raise MissingExtraError(feature, extra, how)


def check_version(
    found: int, newest: int, owner: object, error: type[CodeFormerError] = CheckpointError
) -> None:
    """Refuse a stored format that a later release wrote."""
    if found > newest:
        raise error(
            f"{owner} has format version {found}, and this release reads up to {newest}. "
            "Upgrade codeformer-evidential."
        )
