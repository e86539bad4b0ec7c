"""From a paper size, as people write it, to pixels."""

import re

from .errors import SettingsError

PRINT_DPI = 300

_PER_INCH = {"cm": 2.54, "mm": 25.4, **dict.fromkeys(("in", "inch", "inches", '"', "″", "”"), 1.0)}
_NAMED = {"a6": "148x105mm", "a5": "210x148mm", "a4": "297x210mm", "a3": "420x297mm", "letter": "11x8.5in"}
_SIDE = rf"\s*(\d{{1,4}}(?:[.,]\d{{1,3}})?)\s*({'|'.join(_PER_INCH)})?\s*"
_SHORTEST, _LONGEST = 0.3, 200


def parse_print_size(text: str) -> tuple[float, float]:
    """The long and the short side, in inches."""
    words = str(text).strip().lower()
    if not (match := re.fullmatch(f"{_SIDE}[x×*]{_SIDE}", _NAMED.get(words, words))) or not match[4]:
        raise SettingsError(
            f"print_size is {text!r}, but must be two sides and a unit, such as 15x10cm, 150x100mm or 6x4in, "
            "or one of A3 to A6 or letter."
        )
    sides = [float(match[n].replace(",", ".")) / _PER_INCH[match[n + 1] or match[4]] for n in (1, 3)]
    if min(sides) < _SHORTEST or max(sides) > _LONGEST:
        raise SettingsError(f"print_size is {text!r}, but a side must be from 8 mm to 5 m. Check its unit.")
    return max(sides), min(sides)


def print_pixels(size: tuple[int, int], print_size: str, dpi: int | None) -> tuple[int, int]:
    """The largest (width, height) of the shape of `size` that fits on the paper, turned as the picture is."""
    long, short = (round(side * (dpi or PRINT_DPI)) for side in parse_print_size(print_size))
    scale = min(long / max(size), short / min(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
