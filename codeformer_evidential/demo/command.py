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
from .workspace import Choices, Visit, bare

_PROGRAM = "codeformer-evidential"


def command(visit: Visit, choices: Choices, *words: str) -> str:
    """`words` are the verb and the files. A visitor from elsewhere is told none of this machine's paths."""
    # `scripts/run` puts nothing on the PATH.
    script = shutil.which(_PROGRAM, path=sysconfig.get_path("scripts"))
    program = (
        [_PROGRAM]
        if not visit.local
        else [script]
        if script
        else [sys.executable, "-m", "codeformer_evidential"]
    )
    model = visit.workspace.restorers[choices.weights].model_settings
    for name in "weights", "reference", "detection_model":
        model = replace(model, **{name: (_whole if visit.local else bare)(getattr(model, name))})  # type: ignore[arg-type]
    line = [
        *program,
        *words,
        *shlex.split(" ".join(map(as_flags, (choices.settings, choices.saving, model)))),
    ]
    return for_powershell(line) if os.name == "nt" else shlex.join(line)


def as_argument(name: str) -> str:
    return f"./{name}" if name.startswith(("-", "~")) else name


def _whole(choice: str) -> str:
    return str(Path(choice).resolve()) if os.path.exists(choice) else choice  # noqa: PTH110


def for_powershell(words: list[str]) -> str:
    """It takes curly quotes for straight ones."""
    plain = re.compile(r"--?[a-z-]+|[a-z]+").fullmatch
    quoted = (word if plain(word) else "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'" for word in words)
    return " ".join(["&", *quoted])
