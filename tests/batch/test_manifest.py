import json
import math
import shutil
import tempfile
from pathlib import Path
from typing import get_args
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeformer_evidential import Settings
from codeformer_evidential.batch import OutputSettings, VideoSettings, read_manifest
from codeformer_evidential.batch.context import Context
from codeformer_evidential.batch.discovery import Found
from codeformer_evidential.batch.manifest import Journal, consolidate
from codeformer_evidential.batch.report import write_report
from codeformer_evidential.batch.schedule import schedule
from codeformer_evidential.batch.schema import Grade
from codeformer_evidential.core.errors import InputError
from codeformer_evidential.risk.grades import GRADES, UNCALIBRATED

VERSION_1 = Path(__file__).with_name("version-1")


@pytest.fixture(scope="module")
def line():
    return read_manifest(VERSION_1 / "manifest.jsonl")[0]


def test_version_1_stays_readable_and_keeps_its_fields(run, fill, photos, out, unbroken, line):
    assert [(one["input"], one["status"]) for one in read_manifest(VERSION_1)] == [
        ("a.jpg", "restored"),
        ("blank.png", "no_faces"),
        ("empty.png", "failed"),
    ]
    today = next(one for one in read_manifest(unbroken) if one["faces"])
    assert line.keys() <= today.keys() and line["faces"][0].keys() <= today["faces"][0].keys()
    old, new = np.load(VERSION_1 / "a_00.npz"), np.load(unbroken / "uncertainty/a_00.npz")
    assert all((old[name].shape, old[name].dtype) == (new[name].shape, new[name].dtype) for name in old)

    shutil.copytree(VERSION_1, out)
    fill(photos, {"b.png": 1})
    run()
    assert read_manifest(out)[0] == line and "a.jpg" in (out / "report.html").read_text()


names = st.text(st.sampled_from('a"\\\n\u2028é写\udcf6'), min_size=1, max_size=2)


@given(st.lists(st.one_of(st.none(), st.tuples(names, st.text(max_size=3))), max_size=8), st.integers(0, 200))
def test_the_latest_whole_line_of_each_input_wins(line, events, torn):
    """An event is a line, or None for a run's end."""
    with tempfile.TemporaryDirectory() as name:
        folder, expected = Path(name), {}
        for event in events:
            if event is None:
                consolidate(folder)
            else:
                expected[event[0]] = line | {"input": event[0], "error": event[1]}
                Journal(folder, rank=len(event[0])).add(expected[event[0]])
        with (folder / ".journal-1.jsonl").open("a") as journal:
            journal.write(json.dumps(line)[:torn])
        assert read_manifest(folder) == [expected[name] for name in sorted(expected)]
        consolidate(folder)
        (manifest,) = folder.iterdir()
        assert list(map(json.loads, manifest.read_bytes().splitlines())) == [
            expected[n] for n in sorted(expected)
        ]


def test_a_manifest_saved_by_a_windows_editor_reads_the_same(tmp_path):
    text = (VERSION_1 / "manifest.jsonl").read_text("utf-8")
    (tmp_path / "manifest.jsonl").write_text(text.replace("\n", "\n\n").rstrip(), "utf-8-sig", newline="\r\n")
    assert read_manifest(tmp_path) == read_manifest(VERSION_1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "has format version 2, and this release reads up to 1"),
        ({"faces": [{}]}, "is damaged.*'number' is missing"),
        ({"faces": [3]}, "is damaged.*'faces' is of the wrong type"),
        ({"settings": {"suffix": []}}, "is damaged.*'suffix' is of the wrong type"),
        ({"previews": {"photo": {}}}, "is damaged.*'faces' is missing"),
        ({"result": "/photos/a.jpg"}, "is damaged.*outside the results"),
        ({"input": "a\0.jpg"}, "is damaged.*impossible file"),
        ({"status": None}, "is damaged.*'status' is of the wrong type"),
        ({"files": ["final_results/../../photos/a.jpg"]}, "is damaged.*outside the results"),
        ({"other_suffixes": {"x": ["/photos/a.jpg"]}}, "is damaged"),
        ({"stem": "../../a"}, "is damaged"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, change, cause):
    (tmp_path / "manifest.jsonl").write_text(f"{json.dumps(line)}\n{json.dumps(line | change)}\n")
    with pytest.raises(InputError, match=f"Line 2 of .*manifest.jsonl {cause}"):
        read_manifest(tmp_path)


def test_a_folder_without_a_manifest_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"There is no manifest\.jsonl"):
        read_manifest(tmp_path)


def test_deep_nesting_is_named(tmp_path, line):
    nested = "[" * 100_000 + "]" * 100_000
    (tmp_path / "manifest.jsonl").write_text(json.dumps(line | {"mine": "here"}).replace('"here"', nested))
    with pytest.raises(InputError, match=r"Line 1 of .*manifest\.jsonl is damaged"):
        read_manifest(tmp_path)


def edits(value):
    """`value` with one part of it left out, or replaced by another kind of value."""
    yield from (None, True, -1, 10**400, math.nan, "", "x", "\ud800", [], [[]], {}, {"x": {}})
    if isinstance(value, dict):
        for key in value:
            yield {other: inner for other, inner in value.items() if other != key}
            yield from (value | {key: edited} for edited in edits(value[key]))
    elif isinstance(value, list) and value:
        yield value * 2
        yield from ([edited, *value[1:]] for edited in edits(value[0]))


@pytest.mark.slow
def test_any_hand_edit_is_named_or_harmless(restorer, unbroken, album, out):
    line = next(one for one in read_manifest(unbroken) if one["faces"])
    line |= {"settings": {name: line["settings"][name] for name in ("suffix", "upscale", "detection_model")}}
    context = Context(restorer, out, Settings(), OutputSettings(), VideoSettings())
    out.mkdir()
    refused = 0
    for edited in edits(line):
        (out / "manifest.jsonl").write_text(json.dumps(edited))
        try:
            schedule(Found(album, ["a.jpg"]), out, context.layout)
            with mock.patch("os.fsync"):
                write_report(out, read_manifest(out))
        except InputError as error:
            assert "manifest.jsonl" in str(error)
            refused += 1
    assert refused > 200


def test_every_grade_can_be_stored():
    assert {*GRADES, UNCALIBRATED} <= {*get_args(Grade)}
