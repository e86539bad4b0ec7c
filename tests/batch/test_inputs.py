"""Which files a job reads, and what it does with bad ones."""

import os
import struct

import numpy as np
import pytest

from codeformer_evidential import CodeFormerError, Restorer, Settings
from codeformer_evidential.batch import OutputSettings, read_manifest, restore_folder
from codeformer_evidential.batch.console import summary_lines
from codeformer_evidential.models import load_checkpoint, save_checkpoint


def test_bad_files_are_listed_with_their_causes_and_the_rest_finish(run, fill, photos, out, portrait):
    causes = {
        "cut.jpg": "truncated",
        "empty.png": "it is empty",
        "page.jpeg": "it is not a JPEG",
        "clip.MP4": "not a video",
        "dangling.jpg": "no such file",
        "self.jpg": "too many levels of symbolic links",
        "pipe.jpg": "not a regular file",
    }
    bad = {
        "cut.jpg": portrait.read_bytes()[:5000],
        "empty.png": b"",
        "page.jpeg": b"<html>",
        "clip.MP4": b"x",
    }
    fill(photos, bad | {"z.JPEG": 1, "folder.jpg/inner.Png": 2})
    (photos / "dangling.jpg").symlink_to("nowhere")
    (photos / "self.jpg").symlink_to("self.jpg")
    os.mkfifo(photos / "pipe.jpg")
    good = {"z.JPEG": "no_faces", "folder.jpg/inner.Png": "no_faces"}
    assert run() == dict.fromkeys(causes, "failed") | good
    for line in read_manifest(out):
        if line["status"] == "failed":
            assert causes[line["input"]] in line["error"] and line["files"] == []


def test_litter_is_ignored_and_other_files_are_counted(restorer, fill, photos, out):
    litter = ["._a.jpg", ".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX/a.jpg", "@eaDir/a.jpg/thumb.jpg"]
    others = ["a.xmp", "b.xmp", "a.jpg.log", "b.CR2", "c.cr2"]
    fill(photos, dict.fromkeys(litter + others, b"x") | {"a.jpg": 1})
    summary = restore_folder(restorer, photos, out)
    assert [outcome.input for outcome in summary.outcomes] == ["a.jpg"]
    assert summary.passed_over == {".xmp": 1, ".log": 1, ".cr2": 2}


def test_links_are_followed_and_each_folder_is_read_once(run, fill, photos, tmp_path):
    fill(photos, {"real/a.png": 1})
    (photos / "real/up").symlink_to(photos)
    (photos / "alias").symlink_to("real")
    (photos / "disk2").symlink_to(fill(tmp_path / "elsewhere", {"b.png": 2}))
    assert list(run()) == ["disk2/b.png", "real/a.png"]


def test_a_folder_that_cannot_be_listed_is_a_failure(run, fill, photos, out, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("private"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    fill(photos, {"private/a.png": 1, "b.png": 2})
    monkeypatch.setattr(os, "scandir", scandir)
    assert run() == {"b.png": "no_faces", "private": "failed"}
    assert "cannot be listed" in read_manifest(out)[1]["error"]


def test_any_name_is_read_written_and_resumed(run, fill, photos, out):
    stems = [
        "家族/写真",
        "Семья [1]/фото (2)",
        "a.b.c",
        "two\nlines",
        "x" * 251,
        os.fsdecode(b"K\xf6ln"),
        "-i",
    ]
    fill(photos, {f"{stem}.jpg": 1 for stem in stems})
    assert list(run().values()) == ["no_faces"] * len(stems)
    assert all((out / f"final_results/{stem}.png").is_file() for stem in stems if len(stem) < 200)
    assert run() == {f"{stem}.jpg": "skipped" for stem in stems}


@pytest.mark.parametrize("inside", ["", "restored"])
def test_results_among_the_photos_are_never_inputs(run, fill, photos, out, inside):
    before = fill(photos, {"a.png": 1}).joinpath("a.png").read_bytes()
    run(output=photos / inside)
    assert run(output=photos / inside) == {"a.png": "skipped"}
    assert run(output=out) == {"a.png": "no_faces"}
    assert (photos / "a.png").read_bytes() == before


def test_nothing_of_the_users_is_overwritten(run, fill, contents, photos):
    fill(
        photos,
        {"final_results/a.png": 1, "a.png": 2, "site/report.html": b"mine", "ml/manifest.jsonl": b"{}\n"},
    )
    before = contents(photos)
    for source, output, cause in [
        (photos, photos, "among the inputs"),
        (photos / "final_results/a.png", photos, "among the results"),
        (photos / "a.png", photos / "site", "report.html is not ours"),
        (photos / "a.png", photos / "ml", "Line 1 of .* is not ours"),
    ]:
        with pytest.raises(CodeFormerError, match=cause):
            run(source=source, output=output)
    assert before.items() <= contents(photos).items()


def test_a_result_that_is_not_finite_is_never_saved(tiny_weights, fill, face, photos, out, tmp_path):
    checkpoint = load_checkpoint(tiny_weights)
    for name, tensor in checkpoint.tensors.items():
        if name.startswith("generator") and tensor.ndim == 4:
            tensor.mul_(1e30)
    save_checkpoint(checkpoint, weights := tmp_path / "overflowing.safetensors")
    (outcome,) = restore_folder(Restorer(weights), fill(photos, {"a.png": face}), out).outcomes
    assert outcome.status == "failed" and "not finite" in outcome.error
    assert not list(out.glob("*/*"))


def test_a_format_that_cannot_hold_a_photo_fails_only_that_photo(run, fill, photos):
    fill(photos, {"clear.png": np.zeros((4, 4, 4), np.uint8), "solid.png": 1})
    assert run(OutputSettings(format="jpg")) == {"clear.png": "failed", "solid.png": "no_faces"}


def test_photos_among_an_earlier_runs_results_are_counted(restorer, run, fill, photos, out):
    run(source=fill(photos, {"a.png": 1}) / "a.png", output=photos)
    fill(photos, {"previews/mine.jpg": 2, "previews/1950/mine.png": 3, "previews/notes.txt": b""})
    for output in out, photos:
        summary = restore_folder(restorer, photos, output)
        assert [one.input for one in summary.outcomes] == ["a.png"]
        assert summary.left_out == {str(photos / "previews"): 2}
        assert any(line.startswith("Left out: 2 files") for line in summary_lines(summary, output, False))


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(
    ("size", "scale", "format", "cause"),
    [
        ((19_999, 20_000), 3, "png", "3600 megapixels, above the limit"),
        ((8200, 128), 2, "webp", "WebP holds at most 16383"),
        ((128, 10_923), 1.5, "webp", "WebP holds at most 16383"),
        ((33_000, 8), 2, "jpg", "JPEG holds at most 65500"),
    ],
)
def test_a_result_past_a_limit_is_refused_from_the_header(
    restorer, fill, photos, out, size, scale, format, cause, dry_run
):
    fill(photos, {"a.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">LL5B", *size, 8, 2, 0, 0, 0)})
    saving = OutputSettings(format=format)
    (outcome,) = restore_folder(
        restorer, photos, out, Settings(upscale=scale), saving, dry_run=dry_run
    ).outcomes
    assert cause in outcome.error


def test_notes_on_how_a_file_was_read_reach_the_user(restorer, fill, photos, out):
    summary = restore_folder(restorer, fill(photos, {"a.png": 1, "a.xmp": b"<"}), out)
    note = "a.xmp is unreadable (it holds no well-formed XMP), and was left out."
    assert read_manifest(out)[0]["notes"] == [note] and f"  a.png: {note}" in summary_lines(
        summary, out, False
    )
