"""What we say of a face and of a photo. It is made from their records, so a stored job reads the same."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..risk.grades import UNCALIBRATED

Record = Mapping[str, Any]
"""Of `Face.record` or `Result.record`. Those of earlier releases lack the newer keys."""


@dataclass(frozen=True, slots=True)
class Verdict:
    label: str
    advice: str
    tone: str
    """bad, fair, good or plain."""


UNTOUCHED, REPAIRED = "untouched", "repaired"
GUESS, PARTLY, CLOSE = "largely a guess", "partly a guess", "close to the photo"

VERDICTS = {
    GUESS: Verdict("Largely a guess", "It may not look like the real person.", "bad"),
    PARTLY: Verdict("Partly a guess", "Check the bright areas against the original.", "fair"),
    CLOSE: Verdict("Close to the photo", "Little of this face had to be guessed.", "good"),
    UNCALIBRATED: Verdict("Not graded", "Compare it with the original yourself.", "plain"),
    REPAIRED: Verdict("Repaired, not restored", "", "plain"),
    UNTOUCHED: Verdict("Left untouched", "", "plain"),
}
"""By `kind_of` a face, the most doubtful first."""

_SPECKS, _MUCH_FILLED = 0.005, 0.05
_WORN = {"fading": "faded", "scratches": "scratched or dusty", "grain": "grainy"}
_TRACK = (
    "That is its mean from {start:.1f} s to {end:.1f} s; the peak is {peak_risk:.1f}, at {peak_time:.1f} s. "
    "In a video, risk is an estimate with no guarantee."
)


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.{int(0 < share < 0.095)}%}"


def kind_of(face: Record) -> str:
    """Its key in `VERDICTS`. A face that was not restored is still a guess where it was filled."""
    if not face["untouched"] or (face.get("filled", 0) >= _SPECKS and face["grade"] in (GUESS, PARTLY)):
        return face["grade"]
    return REPAIRED if face.get("repaired") else UNTOUCHED


def explanation(face: Record) -> str:
    """The sentences under a face's label."""
    filled, likeness = face.get("filled"), face.get("likeness")
    fills = f"Of the face, {percent(filled)} was filled in." if filled else ""
    if face["untouched"] and face.get("repaired"):
        return _joined(f"Not restored, because {face['untouched']}. The photo's repairs changed it.", fills)
    if face["untouched"]:
        return f"Because {face['untouched']}."
    poor = face["grade"] == CLOSE and likeness is not None and likeness < 0.75
    return _joined(
        "Little was changed, but the photo itself shows this face poorly."
        if poor
        else VERDICTS[face["grade"]].advice,
        fills,
        "" if likeness is None else f"Likeness: {likeness:.2f}.",
        f"{'Uncalibrated score' if face['grade'] == UNCALIBRATED else 'Risk'}: {face['risk']:.1f}.",
        "A repair changed its tones, and the risk leaves tone out." if face.get("retoned") else "",
        _TRACK.format(**face["track"]) if "track" in face else "",
    )


def summary(photo: Record) -> str:
    """One sentence on all that was done to a photo."""
    kinds = [kind_of(face) for face in photo["faces"]]
    restored = sum(not face["untouched"] for face in photo["faces"])
    guesses = [
        f"{n} {'is' if n == 1 else 'are'} {kind}" for kind in (GUESS, PARTLY) if (n := kinds.count(kind))
    ]
    faces = f"{_count(restored, 'face')} restored" if restored else "no face was restored"
    filled, doubtful = photo.get("filled"), len(photo.get("doubtful") or ())
    parts = [
        faces + (f" ({_listed(guesses)})" if guesses else ""),
        f"{percent(filled)} of the photo was filled in" if filled else "",
        "its tones were changed" if photo.get("retoned") else "",
        "its grain was smoothed" if "grain" in (photo.get("repairs") or ()) else "",
        f"{_count(doubtful, 'doubtful mark')} left" if doubtful else "",
    ]
    sentence = _listed(list(filter(None, parts)))
    return f"{sentence[0].upper()}{sentence[1:]}."


def lost(parts: Sequence[str], drawn: bool) -> str:
    """The warning for a face with `parts` under its fills."""
    made = "was drawn to match the rest of the face" if drawn else "was only filled in from its surroundings"
    return f"The photo has lost all or part of {_listed(parts)}. What shows there {made}, and is a guess."


def looks_worn(needs: Iterable[str]) -> str:
    return f"The print looks {_listed([_WORN.get(name, name) for name in needs])}."


def riskiest_first(face: Record) -> tuple[int, float, float]:
    """Orders faces as their grades do: by likeness where they have one, and then by risk."""
    likeness = face.get("likeness")
    return list(VERDICTS).index(kind_of(face)), 1 if likeness is None else likeness, -face["risk"]


def kind_of_photo(photo: Record) -> str:
    """Its key in `VERDICTS`: that of its riskiest face, or of its share filled where that is graver."""
    filled = photo.get("filled") or 0
    own = GUESS if filled >= _MUCH_FILLED else PARTLY if filled >= _SPECKS else REPAIRED
    kinds = [own if filled or photo.get("repairs") else UNTOUCHED, *map(kind_of, photo["faces"])]
    return min(kinds, key=list(VERDICTS).index)


def most_guessed_first(photo: Record) -> tuple[float, ...]:
    """Orders photos by their kind, then by a share filled that is more than specks, then by their faces."""
    filled = photo.get("filled") or 0
    _, likeness, risk = min(map(riskiest_first, photo["faces"]), default=(0, 1, 0))
    return list(VERDICTS).index(kind_of_photo(photo)), -filled * (filled >= _SPECKS), likeness, risk, -filled


def _count(number: int, noun: str) -> str:
    return f"1 {noun} was" if number == 1 else f"{number} {noun}s were"


def _listed(parts: Sequence[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)}{' and ' * bool(others)}{last}"


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
