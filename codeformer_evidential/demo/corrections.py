"""A photo's corrections as a recipe: one that was uploaded with it, and one to download."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..batch.recipes import Recipe, read_recipe, recipe_path, recipe_text
from ..restore.settings import Settings
from .controls import SETTINGS, SWITCHES, panel
from .workspace import Choices, Workspace


@lru_cache(2)
def uploaded(photo: Path, max_megapixels: float) -> tuple[Recipe, Settings]:
    """The recipe beside it, which may be empty, and its settings. It can name no file but its own uploads."""
    path = recipe_path(photo)
    recipe = read_recipe(path, confined=True) if path.exists() else Recipe(path, {})
    own = recipe.applied_to(Settings(max_megapixels=max_megapixels))
    return recipe, replace(own, max_megapixels=Settings().max_megapixels)


def for_the_panel(workspace: Workspace, weights: str | None, photo: Path) -> dict[str, Any]:
    """What the controls take from the recipe as the photo is opened. From then on they have the last word."""
    recipe, own = uploaded(photo, workspace.limits.max_megapixels)
    named = {
        *recipe.values,
        *SWITCHES * ("repair" in recipe.values),
        *["print_size"] * ("upscale" in recipe.values),
    }
    held = panel(workspace, replace(workspace.choices(weights), settings=own))
    return {name: value for name, value in held.items() if name in named}


def under_the_panel(own: Settings, choices: Choices) -> Choices:
    """The recipe's settings, but for those that have a control. The ticks decide which faces are restored."""
    held = {name: getattr(choices.settings, name) for name in SETTINGS}
    held["dpi"] = held["dpi"] or (None if own.print_size else own.dpi)
    faces = {number: replace(face, skip=None) for number, face in own.faces.items()}
    return replace(choices, settings=replace(own, **held, faces=faces, only_faces="", skip_faces=""))


def files_of(photo: Path, resolved: Settings, masks: Mapping[str, Path]) -> dict[str, bytes]:
    """The recipe and its masks, by name. It spells out what has a control, so as to win over any flag."""
    usual, values = asdict(Settings()), asdict(resolved) | {name: path.name for name, path in masks.items()}
    text = recipe_text({name: v for name, v in values.items() if name in SETTINGS or v != usual[name]})
    return {recipe_path(photo).name: text.encode()} | {
        path.name: path.read_bytes() for path in masks.values()
    }


def as_one(photo: Path, files: Mapping[str, bytes]) -> tuple[str, bytes]:
    """The only file, or a zip of all."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return (f"{photo.stem}_corrections.zip", file.getvalue()) if len(files) > 1 else next(iter(files.items()))
