"""Joining a run's result, and making it the bundled model if it is a clear gain."""

from pathlib import Path

from ...core.console import Track, say
from ...core.errors import InputError
from ...core.files import PRIVATE, check_writable, new_file, sha256_of, write_file
from ...evaluation.paired import judge
from ...models import load_checkpoint, resolve_weights, save_checkpoint
from . import parts
from .jobs import Finisher

_PURPOSE = "model from a kit"


def install(result: Path, output: Path, finisher: Finisher | None, track: Track) -> bool:
    """`output` gets the model either way. A `finisher` calibrates and compares it here instead."""
    index, bundled = result / parts.RESULT_INDEX, resolve_weights("bundled")
    check_writable(output, _PURPOSE, [bundled])
    try:
        report = parts.read_index(index)
        with new_file(output, _PURPOSE) as partial, partial.open("wb") as file:
            parts.join(index, file)
    except parts.PartsError as error:
        raise InputError(str(error)) from error
    for note in report.get("notes", ()):
        say(note)
    comparison = report.get("comparison")
    if finisher:
        with new_file(output, _PURPOSE) as partial:
            save_checkpoint(finisher.refit(output, track=track), partial)
        say("Comparing it with the bundled model.")
        comparison = finisher.compare(output)
    say(f"Saved {output}")
    hashes = {"new": sha256_of(output), "old": sha256_of(bundled)}
    if hashes["new"] == hashes["old"]:
        say("It is the bundled model already.")
        return True
    if not comparison or any(comparison[side]["sha256"] != sha256 for side, sha256 in hashes.items()):
        say("Not installed: it was not compared with this bundled model. Give --data and --validation.")
        return False
    better, findings = judge(comparison["new"]["scores"], comparison["old"]["scores"])
    for finding in findings:
        say(finding)
    if comparison["new"]["failed"] > comparison["old"]["failed"]:
        say("Not installed: it failed on faces that the bundled model restores.")
        return False
    if not better or load_checkpoint(output).calibration is None:
        say(f"Not installed: it is not {'calibrated' if better else 'shown to be better'}.")
        return False
    previous = output.with_name(f"bundled-{hashes['old'][:8]}.safetensors")
    write_file(previous, bundled.read_bytes(), "earlier bundled model")
    write_file(bundled, output.read_bytes(), PRIVATE)  # Nothing is lost, now that it has a copy.
    say(f"Installed as {bundled}. The model that it replaces is now {previous}")
    return True
