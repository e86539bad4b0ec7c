import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeformer_evidential.batch import read_manifest
from codeformer_evidential.batch.manifest import Journal, consolidate
from codeformer_evidential.core.errors import InputError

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
        ({"faces": [3]}, "is damaged.*not one JSON object"),
        ({"status": None}, "is damaged.*'status' is missing or of the wrong type"),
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
