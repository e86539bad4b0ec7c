"""What the page shows of one photo."""

from ..batch.report.wording import UNCALIBRATED_NOTE, legend
from ..changes.edits import REPAIRED
from ..core.console import Monitor
from ..restore import wording
from ..restore.audit import Audit
from ..restore.results import Result
from . import pictures
from .command import command
from .controls import PRINT
from .errands import Answer
from .one_photo import OnePhoto
from .state import number_at
from .views import counted, slots
from .workspace import Choices, Visit


def photo_view(visit: Visit, choices: Choices, monitor: Monitor) -> Answer:
    state, workspace = visit.state, visit.workspace
    if not (state.before and state.after if state.tab == "audit" else state.photo):
        return {"slots": slots("welcome", tab=state.tab), "command": command(visit, choices)[0]}
    photo = OnePhoto(visit, choices, monitor)
    result, (line, files) = photo.result, command(visit, photo.choices)
    if isinstance(result, Audit):
        own: dict[str, object] = {"places": list(pictures.changes(result))}
    else:
        repairs = choices.settings.repairs
        own = {
            "places": list(pictures.doubtful(result)),
            "advice": [name for name in photo.open.needs if not repairs & {name, "auto"}],
            "others": pictures.alternatives(photo, number_at(state.edits.alternatives_of, photo.found)),
            "codes": state.view == "codes"
            and pictures.codes(photo, number_at(state.edits.codes_of, photo.found)),
        }
    own |= {
        "verdict": _verdict(result),
        "faces": list(pictures.faces(photo, monitor)),
        "frames": {} if own.get("codes") else pictures.frames(photo, state),
        "legend": legend(photo.layer, workspace.restorers[choices.weights].calibrated, state.opacity),
    }
    return {
        "slots": slots("photo", visit=visit, photo=photo, files=files, labels=PRINT, **own),
        "command": line,
    }


def _verdict(result: Result) -> tuple[str, str]:
    """The sentences above the picture, and their tone."""
    record = result.record()
    changed = [face for face in record["faces"] if not face["untouched"]]
    worst = min(changed, key=wording.riskiest_first, default=None)
    tone = wording.VERDICTS[wording.kind_of_photo(record)].tone
    text = f"{counted(result.found, 'face')} found, {len(changed)} restored."
    if isinstance(result, Audit):
        text = f"{counted(result.found, 'face')} found, {len(result.faces)} audited. {result.sentence}"
        tone = "bad" if any(change.kind != REPAIRED for change in result.changes) else tone
    elif result.repairs or result.doubtful:
        text = result.summary
    elif worst and worst["calibrated"]:
        who = "It is" if len(changed) == 1 else f"The least certain, face {worst['number']}, is"
        text += f" {who} {worst['grade']}. {wording.VERDICTS[worst['grade']].advice}"
    if worst and not worst["calibrated"]:
        return f"{text} {UNCALIBRATED_NOTE}", tone
    if warned := sum(bool(face["warnings"]) for face in changed):
        # A warning says that the grade itself may be too kind.
        return f"{text} See the warning{'s' * (warned > 1)} below.", "fair" if tone == "good" else tone
    return text, tone
