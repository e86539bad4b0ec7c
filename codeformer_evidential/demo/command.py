"""The command line that gives what the page shows."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from ..core.options import as_flags
from .brush import MASKS
from .workspace import Choices, Visit, bare

_PROGRAM = "codeformer-evidential"


def command(visit: Visit, choices: Choices) -> tuple[str, list[str]]:
    """With the files that must lie where it is run, since a browser tells no upload's folder."""
    state, photo = visit.state, visit.state.photo
    masks = {name: Path(path).name for name in MASKS if (path := getattr(choices.settings, name))}
    if state.tab == "audit":
        before = state.before.name if state.before else "photo.jpg"
        after = state.after.name if state.after else "result.png"
        files = [f"before/{before}", f"after/{after}"] if before == after else [before, after]
        words = ["audit", "--before", _argument(files[0]), "--after", _argument(files[1]), "-o", "audit"]
    else:
        files = [source := "photos" if state.tab == "album" else photo.name if photo else "photo.jpg"]
        if state.tab == "photo" and photo and photo.is_example:
            source, files = str(visit.path(photo)) if visit.local else f"examples/{source}", []
        words = ["restore", "-i", _argument(source), "-o", "results"]
    named = choices.but(**{name: _argument(file) for name, file in masks.items()})
    return _line(visit, named, words), [*files, *masks.values()]


def _line(visit: Visit, choices: Choices, words: list[str]) -> str:
    """A visitor from elsewhere is told none of this machine's paths."""
    # `scripts/run` puts nothing on the PATH.
    script = shutil.which(_PROGRAM, path=sysconfig.get_path("scripts"))
    installed = [script] if script else [sys.executable, "-m", "codeformer_evidential"]
    model = visit.workspace.restorers[choices.weights].model_settings
    for name in "weights", "reference", "detection_model":
        model = replace(model, **{name: (_whole if visit.local else bare)(getattr(model, name))})  # type: ignore[arg-type]
    flags = " ".join(map(as_flags, (choices.settings, choices.saving, model)))
    line = [*(installed if visit.local else [_PROGRAM]), *words, *shlex.split(flags)]
    return for_powershell(line) if os.name == "nt" else shlex.join(line)


def _argument(name: str) -> str:
    return f"./{name}" if name.startswith(("-", "~")) else name


def _whole(choice: str) -> str:
    return str(Path(choice).resolve()) if os.path.exists(choice) else choice  # noqa: PTH110


def for_powershell(words: list[str]) -> str:
    """It takes curly quotes for straight ones."""
    plain = re.compile(r"--?[a-z-]+|[a-z]+").fullmatch
    quoted = (word if plain(word) else "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'" for word in words)
    return " ".join(["&", *quoted])
