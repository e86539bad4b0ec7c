"""The names in an output folder. All are relative POSIX paths."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FINAL, CROPPED, RESTORED, UNCERTAINTY = "final_results", "cropped_faces", "restored_faces", "uncertainty"
PHOTO_HEATMAPS, ALTERNATIVES, REPAIRS, PREVIEWS = "photo_heatmaps", "alternatives", "repairs", "previews"
PROOFS, SET_ASIDE = "proofs", "earlier_results"
FOLDERS = (FINAL, CROPPED, RESTORED, UNCERTAINTY, PHOTO_HEATMAPS, ALTERNATIVES, REPAIRS, PREVIEWS, PROOFS)
MANIFEST, REPORT, LOCK = "manifest.jsonl", "report.html", ".codeformer-evidential.lock"
RESERVED = (*FOLDERS, SET_ASIDE, MANIFEST, REPORT)

EXTENSIONS = (".png", ".npz", ".tiff", ".webp", ".jpg", ".mp4", ".pdf", ".json")


def holds_results(folder: Path) -> bool:
    """A copy of an output folder may lack the hidden lock file, and a killed run has no report yet."""
    return (folder / LOCK).exists() or ((folder / MANIFEST).exists() and (folder / REPORT).exists())


@dataclass(frozen=True, slots=True)
class Layout:
    """Under one layout, different stems never give the same file."""

    aligned: bool
    format: str = "png"
    suffix: str = ""

    @property
    def _ending(self) -> str:
        return self.suffix and f"_{self.suffix}"

    @property
    def longest_addition(self) -> str:
        return f"_0000{self._ending}_alt64.tiff"

    def result(self, stem: str, format: str = "") -> str:
        return f"{RESTORED if self.aligned else FINAL}/{stem}{self._ending}.{format or self.format}"

    def proof(self, stem: str) -> str:
        return f"{PROOFS}/{stem}{self._ending}.pdf"

    def video(self, stem: str) -> str:
        return f"{stem}{self._ending}.mp4"

    def heatmap_video(self, stem: str) -> str:
        return f"{UNCERTAINTY}/{self.video(stem)}"

    def photo_heatmap(self, stem: str) -> str:
        return f"{PHOTO_HEATMAPS}/{stem}{self._ending}.png"

    def repairs(self, stem: str) -> str:
        return f"{REPAIRS}/{stem}{self._ending}.png"

    def crop(self, stem: str, number: int) -> str:
        return f"{CROPPED}/{stem}_{number:02d}.png"

    def face(self, folder: str, stem: str, number: int, extension: str = ".png") -> str:
        return f"{folder}/{stem}{'' if self.aligned else f'_{number:02d}'}{self._ending}{extension}"

    def alternative(self, stem: str, number: int, draw: int) -> str:
        return self.face(ALTERNATIVES, stem, number, f"_alt{draw}.png")

    def stem_behind(self, file: str) -> str | None:
        """The stem that this layout could turn into `file`, whichever layout made it."""
        folder, _, name = file.partition("/")
        pattern = _patterns(self.aligned, self._ending).get(folder)
        return match[1] if pattern and (match := pattern.fullmatch(name)) else None


@cache
def _patterns(aligned: bool, ending: str) -> dict[str, re.Pattern[str]]:
    ending, number = re.escape(ending), "" if aligned else r"_\d{2,}"
    endings = dict.fromkeys((RESTORED, UNCERTAINTY), number + ending)
    endings |= {ALTERNATIVES: rf"{number}{ending}_alt\d+", REPAIRS: ending, PROOFS: ending}
    endings |= {} if aligned else {FINAL: ending, PHOTO_HEATMAPS: ending, CROPPED: number}
    return {name: re.compile(rf"(.+){end}\.\w+", re.DOTALL | re.IGNORECASE) for name, end in endings.items()}
