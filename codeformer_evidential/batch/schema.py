"""The fields of a manifest's line that we read back. Any others pass through."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

Number = Annotated[float, Field(gt=-1e15, lt=1e15)]
Box = Annotated[list[Number], Field(min_length=4, max_length=4)]
Status = Literal["restored", "no_faces", "failed"]
Grade = Literal["close to the photo", "partly a guess", "largely a guess", "uncalibrated"]


class Track(TypedDict):
    start: Number
    end: Number
    peak_risk: Number
    peak_time: Number


class Face(TypedDict):
    number: int
    risk: Number
    grade: Grade
    untouched: str | None
    warnings: list[str]
    likeness: NotRequired[Number | None]
    filled: NotRequired[Number]
    track: NotRequired[Track]


class Change(TypedDict):
    box: Box
    kind: str


class Previews(TypedDict):
    photo: dict[str, str]
    faces: list[str | None]
    changes: NotRequired[list[str | None]]


class Settings(TypedDict, total=False):
    suffix: str | None
    format: str


class Added(TypedDict, total=False):
    """Since the first release."""

    previews: Previews | None
    hashes: dict[str, str] | None
    pending: dict[str, list[str]] | None
    in_the_way: list[str] | None
    notes: list[str] | None
    needs: list[str] | None
    repairs: list[str]
    filled: Number
    doubtful: list[Box]
    changes: list[Change]
    sentence: str
    earlier_status: Status


class Line(Added):
    input: str
    root: str
    stem: str
    status: Status
    weights_sha256: str
    input_sha256: str | None
    error: str | None
    result: str | None
    faces: list[Face]
    settings: Settings
    files: list[str]
    other_suffixes: dict[str, list[str]]


_LINE = TypeAdapter(Line)


def fault_of(record: dict[str, Any]) -> str:
    try:
        _LINE.validate_python(record, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        key = [part for part in first["loc"] if isinstance(part, str)][-1]
        return f"its {key!r} is {'missing' if first['type'] == 'missing' else 'of the wrong type or value'}"
    return ""
