"""`prepare`: aligned training faces from whole photos."""

import argparse
from dataclasses import dataclass
from typing import Any

from ..core.console import say
from ..core.errors import InputError, MissingExtraError, RestorationError
from ..core.options import check_options, option
from ..restore.settings import ModelSettings
from .flags import add_flags, read_flags, user_path


@dataclass(frozen=True, kw_only=True, slots=True)
class _Choice:
    min_face: int = option(250, "Leave out smaller faces: a model learns the blur of enlarging them.", low=10)
    min_score: float = option(0.8, "Least detector confidence for a face.", low=0.3, high=1)

    def __post_init__(self) -> None:
        check_options(self)


def configure(parser: argparse.ArgumentParser) -> None:
    folder: dict[str, Any] = {"required": True, "type": user_path, "metavar": "DIR"}
    parser.add_argument("-i", "--input-path", help="Sharp photos, in subfolders too.", **folder)
    parser.add_argument("-o", "--output", help="Gets one 512x512 PNG a face, for train's --data.", **folder)
    add_flags(parser, _Choice, "faces")
    add_flags(parser, ModelSettings, "detector", only=["detection_model"])


def run(arguments: argparse.Namespace) -> int:
    from ..core.folders import check_outside
    from ..data.pairs import list_pictures
    from ..faces import load_detector
    from ..training.preparation import prepare_photo

    choice, photos, output = read_flags(arguments, _Choice), arguments.input_path, arguments.output
    names = list_pictures(photos)
    check_outside(output, photos)
    detector, done = load_detector(arguments.detection_model), []
    for number, name in enumerate(names, 1):
        try:
            done.append(prepare_photo(photos / name, output, detector, choice.min_score, choice.min_face))
            outcome = "{} saved, {} too small".format(*done[-1])
        except (InputError, MissingExtraError, RestorationError) as error:
            outcome = f"failed: {error}"
        say(f"[{number}/{len(names)}] {name}: {outcome}")
    saved, small = (sum(each[column] for each in done) for column in (0, 1))
    failed = len(names) - len(done)
    counts = f"Faces under {choice.min_face} pixels (--min-face): {small}. Photos that failed: {failed}."
    if not saved:
        raise InputError(f"{photos} has no face to train on. {counts}")
    say(f"Faces saved in {output}: {saved}. {counts}")
    return 1 if failed else 0
