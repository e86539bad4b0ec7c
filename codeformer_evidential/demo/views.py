"""The page's HTML, from the files in `templates`. Jinja escapes all text."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from ..batch.report.wording import figures_note
from ..restore import wording
from .brush import MASKS


def counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def _figures(faces: Iterable[wording.Record]) -> Markup:
    graded = [face for face in faces if face["calibrated"]]
    return Markup(figures_note(True, any(face["likeness"] is not None for face in graded)) if graded else "")


TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
TEMPLATES.globals.update(
    words=wording,
    masks=MASKS,
    counted=counted,
    figures=_figures,
    base64=lambda data: b64encode(data).decode(),
)


def slots(template: str, **values: Any) -> dict[str, str]:
    """Each part that the template sets, by its name."""
    parts = vars(TEMPLATES.get_template(f"{template}.html").make_module(values))
    return {name: str(part) for name, part in parts.items() if isinstance(part, Markup)}
