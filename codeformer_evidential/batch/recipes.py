"""A photo's recipe: its own settings, masks and values for each face, in a YAML file beside it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from ..core.config import parse_yaml
from ..core.errors import CodeFormerError, InputError, SettingsError, check_version
from ..core.folders import real_path
from ..core.options import options_of
from ..media.masks import read_mask
from ..restore.settings import MASKS, FaceSettings, Settings, face_numbers

FORMAT_VERSION, ENDING = 1, ".restore.yaml"

_OF_THE_JOB = "bg_upsampler", "face_upsample", "bg_tile", "face_parsing", "max_megapixels", "max_faces"
"""They choose networks or lift limits."""

KEYS = (*(name for name in options_of(Settings) if name not in _OF_THE_JOB), "faces")

_FACE_KEYS = tuple(each.name for each in fields(FaceSettings))
_LISTS = "repair", "only_faces", "skip_faces", "box"
_NOTHING = "", "~", "null"
_TRUTH = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_MOST_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Recipe:
    path: Path
    values: dict[str, Any]
    """Checked values of `Settings`. A mask is a path relative to the recipe."""

    def applied_to(self, settings: Settings) -> Settings:
        """With its masks read."""
        values: dict[str, Any] = ({"print_size": ""} if "upscale" in self.values else {}) | self.values
        for key in filter(values.get, MASKS):
            try:
                values[key] = mask = read_mask(self.path.parent / values[key], settings.max_megapixels)
                if key == "scratch_mask":
                    mask.check_fillable()
            except InputError as error:
                raise self.fault(f"{key}: {error}") from error
        try:
            return replace(settings, **values)
        except SettingsError as error:
            raise self.fault(error) from error

    def check_faces(self, found: int) -> None:
        named = {key: face_numbers(key, self.values.get(key, "")) for key in ("only_faces", "skip_faces")}
        for key, numbers in (named | {"faces": set(self.values.get("faces", ()))}).items():
            if (last := max(numbers, default=-1)) >= found:
                has = f"faces 0 to {found - 1}" if found > 1 else "only face 0" if found else "no face"
                raise self.fault(f"{key} names face {last}, but the photo has {has}.")

    def fault(self, cause: object) -> InputError:
        return InputError(f"{self.path.name}: {cause}")


def recipe_path(photo: Path) -> Path:
    return photo.with_name(photo.name + ENDING)


def read_recipe(path: Path, confined: bool = False) -> Recipe:
    """Raises `InputError`, naming the file and the key. `confined` admits no mask outside its folder."""
    try:
        values = _loaded(path)
        version = _converted("format_version", values.pop("format_version", str(FORMAT_VERSION)), int)
        check_version(version, FORMAT_VERSION, "it", SettingsError)
        values = {key: _value(key, value, KEYS) for key, value in values.items()}
        for key in filter(values.get, MASKS):
            values[key] = values[key].replace("\\", "/")
            if confined and _leaves(path.parent, values[key]):
                raise SettingsError(f"{key} must be the name of a file that came with the recipe.")
        Settings(**{key: value for key, value in values.items() if key not in MASKS})
    except SettingsError as error:
        raise InputError(f"{path.name}: {error}") from error
    return Recipe(path, values)


def recipe_text(values: Mapping[str, Any]) -> str:
    """`values` are of `Settings`, with masks as paths relative to the recipe. The job's own are left out."""
    kept = {key: values[key] for key in KEYS if key in values}
    kept = {key: str(value) if isinstance(value, str) else value for key, value in kept.items()}
    faces = {
        int(number): {
            key: value
            for key, value in (asdict(own) if is_dataclass(own) else own).items()  # type: ignore[arg-type]
            if value is not None
        }
        for number, own in kept.pop("faces", {}).items()
    }
    whole = {"format_version": FORMAT_VERSION} | kept | ({"faces": faces} if faces else {})
    return yaml.safe_dump(whole, sort_keys=False, allow_unicode=True)


def masks_of(path: Path) -> list[Path]:
    """What a recipe names as masks, even if it is wrong in other ways. They are no photos."""
    with suppress(CodeFormerError, ValueError):
        named = filter(None, map(_loaded(path).get, MASKS))
        return [real_path(path.parent / name.replace("\\", "/")) for name in named if isinstance(name, str)]
    return []


def _loaded(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            raise SettingsError(f"it must be a text file of at most {_MOST_BYTES // 1024} kB.")
        if not (text := path.read_bytes()).strip():
            raise SettingsError("it is empty. Save it again, or delete it.")
        return _section("it", parse_yaml(text) or {})
    except OSError as error:
        raise SettingsError(f"it cannot be read: {error.strerror}.") from error


def _section(name: str, value: Any) -> dict[str, Any]:
    """A key may be spelt as its flag is."""
    if value in _NOTHING:
        return {}
    if not isinstance(value, dict):
        raise SettingsError(f"{name} must hold lines of the form `key: value`, with a space after the colon.")
    keys = [key.lower().removeprefix("--").replace("-", "_") for key in value]
    if len(set(keys)) < len(keys):
        raise SettingsError(f"{max(keys, key=keys.count)} is given twice.")
    return dict(zip(keys, value.values(), strict=True))


def _value(key: str, value: Any, known: tuple[str, ...], within: str = "") -> Any:
    """YAML gives only text, which the key's type converts: its own guesses would make `tone: no` false."""
    if key not in known:
        if key in (*_OF_THE_JOB, "weights", "device", "output_path", "format", "suffix", "proof"):
            raise SettingsError(f"{within}{key} belongs to the whole job. Give it on the command line.")
        near = get_close_matches(key, known, 1)
        advice = f"Did you mean {near[0]}?" if near else f"Known: {', '.join(known)}."
        raise SettingsError(f"{within + key!r} is an unknown key. {advice}")
    if key == "faces":
        faces = {}
        for number, own in _section(key, value).items():
            if not re.fullmatch(r"[0-9]{1,6}", number) or int(number) in faces:
                raise SettingsError(f"faces has {number!r}, but its keys are face numbers, each given once.")
            section = _section(place := f"faces.{number}", own)
            faces[int(number)] = {
                name: _value(name, section[name], known=_FACE_KEYS, within=f"{place}.") for name in section
            }
        return faces
    if key in _LISTS and isinstance(value, list):
        if key == "only_faces" and not value:
            raise SettingsError("only_faces is empty, which would restore every face. Use strength: 0.")
        value = _joined(key, value)
    option = options_of(Settings).get(key)
    if isinstance(value, str) and value.lower() in _NOTHING and (within or not option or option.optional):
        return None
    value = _converted(within + key, value, option.kind if option else bool)
    return value.lower() if option and option.choices else value


def _joined(key: str, items: list[Any]) -> str:
    """One box is a list of numbers, and several are a list of those."""
    if key == "box" and not all(isinstance(item, str) and "," not in item for item in items):
        return ";".join(_joined("a box", item if isinstance(item, list) else [item]) for item in items)
    return ",".join(_converted(key, item, str) for item in items)


def _converted(name: str, text: Any, kind: Any) -> Any:
    if not isinstance(text, str):
        raise SettingsError(f"{name} must be one value, not a list or a section.")
    if kind not in (bool, int, float):
        return "" if text.lower() in _NOTHING else text
    with suppress(KeyError, ValueError):
        return _TRUTH[text.lower()] if kind is bool else kind(text)
    expected = {bool: "true or false", int: "a whole number", float: "a number, written like 0.5"}[kind]
    raise SettingsError(f"{name} is {text!r}, but must be {expected}.")


def _leaves(folder: Path, name: str) -> bool:
    """The name alone decides first, so that the answer tells nothing of other files."""
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts or name.startswith("~") or re.search(r"[\0\ud800-\udfff]", name):
        return True
    return not real_path(folder / name).is_relative_to(real_path(folder))
