"""The client's proof: one page that shows what was done to a photo, and where the result is a guess."""

import json
import unicodedata
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import typst

from ..core.files import PRIVATE, write_file
from ..media import xmp
from ..restore import wording
from ..restore.heatmaps import photo_heatmap
from ..restore.results import Result
from .report.previews import face_strip, jpeg, provenance_xmp, reduced, rgb_profile

_SIDE, _MOST_FACES, _LONGEST_NAME, _LONGEST_CAPTION = 1600, 3, 200, 600
_NO_LETTER = "□"
_DATED = b"#set document(date: datetime(year: 2000, month: 1, day: 1))\n#sys.inputs.text"

_KEY = "Yellow and orange show where the computer had to guess. Purple and grey follow the photo."
_FOOTER = (
    "A restored photo is a careful reconstruction, made with AI. Where the photo no longer shows something, "
    "the computer's guess may differ from how it really was. Please keep the original."
)


def proof(result: Result, name: str, *, caption: bool = True) -> bytes:
    """An A4 PDF. `name` heads it, and the caption is the photo's own."""
    texts = _shortened(name, _LONGEST_NAME), _shortened(_caption(result) * caption, _LONGEST_CAPTION)
    lacking = sorted(letter for letter in set("".join(texts)) if not _can_show(letter))
    name, described = (text.translate(dict.fromkeys(map(ord, lacking), _NO_LETTER)) for text in texts)
    faces = sorted(result.faces, key=lambda face: wording.riskiest_first(face.record()))
    verdicts = [wording.VERDICTS[wording.kind_of(face.record())] for face in faces[:_MOST_FACES]]
    guessed = bool(result.filled) or any(not face.untouched for face in faces)
    profile, mark = rgb_profile(result.source), provenance_xmp(result, stripped=True)
    files = {
        "proof.typ": Path(__file__).with_suffix(".typ").read_bytes(),
        "before.jpg": jpeg(reduced(result.source, _SIDE), profile),
        "after.jpg": jpeg(reduced(result.picture, _SIDE), rgb_profile(result.picture), mark),
        "guess.jpg": jpeg(photo_heatmap(result, legend=False, max_side=_SIDE // 2)),
    }
    files |= {
        f"{n}.jpg": jpeg(face_strip(face, 192, ()), profile) for n, face in enumerate(faces[:_MOST_FACES])
    }
    others = len(faces) - len(verdicts)
    data = {
        "name": name,
        "caption": described,
        "lacking": _lacking(lacking) if lacking else "",
        "aspect": result.source.size[0] / result.source.size[1],
        "done": _done(result),
        "faces": [
            {"file": f"{n}.jpg", "label": each.label, "advice": each.advice, "tone": each.tone}
            for n, each in enumerate(verdicts)
        ],
        "more": f"These are the {len(verdicts)} least certain of the {len(faces)} faces." if others else "",
        "guessed": guessed,
        "key": _KEY if guessed else "Nothing was filled in, and no face was redrawn.",
        "footer": _FOOTER if guessed or result.repairs else "Please keep the original.",
    }
    with TemporaryDirectory() as folder:
        for file, content in files.items():
            write_file(Path(folder, file), content, PRIVATE)
        inputs = {"data": json.dumps(data)}
        return typst.compile(str(Path(folder, "proof.typ")), font_paths=_fonts(), sys_inputs=inputs)


def _done(result: Result) -> list[str]:
    doubtful = "Some marks may be damage or part of the picture, so they were left as they are."
    repairs = {"fading": "Faded tones were corrected.", "grain": "Grain was smoothed."}
    faces = wording.summary({"faces": [face.record() for face in result.faces]})
    filled = (
        f"Scratches, spots or missing parts were filled in: {wording.percent(result.filled)} of the photo."
    )
    return [
        *[filled] * bool(result.filled),
        *(words for name, words in repairs.items() if name in result.repairs),
        *["Its brightness or colour was changed."] * (result.retoned and "fading" not in result.repairs),
        *[doubtful] * bool(result.doubtful),
        faces,
    ]


def _caption(result: Result) -> str:
    packet = result.source.metadata.xmp_packet()
    return " – ".join(
        dict.fromkeys(filter(None, (xmp.value(packet, f"dc:{x}") for x in ("title", "description"))))
    )


def _shortened(text: str, most: int) -> str:
    """On one line, and without what is no text: control codes, and the stray bytes of a file name."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = "".join("�" if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)
    return text if len(text) <= most else f"{text[:most]}… (shortened)"


def _lacking(letters: list[str]) -> str:
    scripts = sorted({unicodedata.name(letter, "unknown").split()[0].title() for letter in letters})
    named = ", ".join(scripts[:4]).replace("Cjk", "Chinese or Japanese")
    return f"{_NO_LETTER} stands for a letter that no font on this computer can show ({named})."


@cache
def _fonts() -> typst.Fonts:
    """Typst's own, then the computer's. The page embeds those that it uses."""
    return typst.Fonts()


@cache
def _can_show(letter: str) -> bool:
    """PDF/A forbids a missing glyph, where a plain PDF would show an empty box and say nothing."""
    try:
        return letter.isascii() or bool(
            typst.compile(_DATED, font_paths=_fonts(), sys_inputs={"text": letter}, pdf_standards="a-2b")
        )
    except typst.TypstError:
        return False
