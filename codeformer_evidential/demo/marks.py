"""Places that ask for a look: the marks that a repair doubted, and the changes that an audit found."""

import json
from collections.abc import Sequence

import cv2
import numpy as np

from ..batch.report.previews import jpeg, rgb_profile
from ..media import to_uint8
from ..restore.results import Result
from .pictures import MOST_PLACES, image
from .state import Stroke
from .views import counted, section, small

_SIDE, _LEAST_SHOWN, _AMBER = 192, 48, (255, 176, 0)
_DECIDE = '<button id="{0}-{1}" data-decide="{0}">{2}</button>'


def doubtful(result: Result, strokes: Sequence[Stroke]) -> str:
    """A card for each of the largest. It carries its mark's outline, which a click adds to the strokes."""
    cards, boxes = {}, result.doubtful
    for place, box in enumerate(boxes[:MOST_PLACES]):
        assert result.doubted is not None
        left, top, right, bottom = map(int, box)
        _, patches, sizes, _ = cv2.connectedComponentsWithStats(
            result.doubted[top:bottom, left:right].view(np.uint8)
        )
        # Other marks may reach into its box.
        own = patches == 1 + sizes[1:, 2:4].prod(1).argmax()
        outlines = cv2.findContours(
            own.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
        )[0]
        pair = image(jpeg(_pair(result, outlines), rgb_profile(result.source)), f"Doubtful mark {place + 1}")
        points = json.dumps([outline[:, 0].tolist() for outline in outlines])
        cards[f"place-{place}"] = (
            f'<div data-outlines="{points}">{pair}</div><div class="row">{_buttons(place, "it")}</div>'
        )
    undo = '<button id="undecide" data-undo>Undo</button>' * bool(strokes and strokes[-1].outlines)
    text = (
        f"{counted(len(boxes), 'mark')} may be damage, or part of the picture. Each is left until you decide."
    )
    text += f" These are the largest {len(cards)}." * (len(boxes) > len(cards))
    buttons = _buttons("all", "all these") * bool(cards) + undo
    head = f'{small(text if boxes else "All are decided.")}<div class="row">{buttons}</div>'
    return section("Doubtful marks", head, cards, "places") if cards or undo else ""


def _buttons(place: int | str, words: str) -> str:
    return _DECIDE.format("scratch_mask", place, f"Fill {words}") + _DECIDE.format(
        "keep_mask", place, f"Leave {words}"
    )


def _pair(result: Result, outlines: Sequence[np.ndarray]) -> np.ndarray:
    """The user's own pixels round a mark, plain and with its outline."""
    left, top, width, height = cv2.boundingRect(np.vstack(outlines))
    side = max(_LEAST_SHOWN, 3 * max(width, height) // 2)
    corner = np.clip(
        [left + (width - side) // 2, top + (height - side) // 2],
        0,
        np.subtract(result.source.size, side).clip(0),
    )
    part = to_uint8(result.source.pixels[corner[1] : corner[1] + side, corner[0] : corner[0] + side])
    plain = cv2.resize(
        part,
        None,
        fx=_SIDE / side,
        fy=_SIDE / side,
        interpolation=cv2.INTER_AREA if side > _SIDE else cv2.INTER_CUBIC,
    )
    lines = [((outline - corner + 0.5) * _SIDE / side).astype(np.int32) for outline in outlines]
    return np.hstack([plain, cv2.polylines(plain.copy(), lines, True, _AMBER)])
